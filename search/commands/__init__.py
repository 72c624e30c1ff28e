"""The commands other than the search itself: what each reads, calls and prints."""
