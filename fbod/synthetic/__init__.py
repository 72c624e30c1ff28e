"""Generated footage with labels."""
