"""Experiments: the file, the search, its statistics and report, and the command line."""

__version__ = "0.4.0"
