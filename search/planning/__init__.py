"""What runs next, and what it will cost."""
