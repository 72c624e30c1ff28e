"""Finding and decoding videos, images and live streams."""
