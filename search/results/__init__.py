"""What finished trials come to: the table, the winner and the verdicts."""
