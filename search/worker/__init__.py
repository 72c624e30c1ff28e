"""Running one job in a worker's process."""
