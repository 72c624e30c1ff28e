"""Using a trained detector on new footage, a few frames in memory at a time."""
