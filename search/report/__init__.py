"""`report.html`, and the tables that go beside it."""
