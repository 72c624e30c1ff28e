"""A trained model: its folder on disk, and its export."""
