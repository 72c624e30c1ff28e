"""Data sets: their splits, leaks between those, and label noise."""
