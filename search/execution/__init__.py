"""Running a search: what is next, Ray Tune, the workers, MLflow and the progress display."""

import gc

# A worker imports this before torch. Searching its many objects for cycles would slow its start.
gc.set_threshold(100_000)
