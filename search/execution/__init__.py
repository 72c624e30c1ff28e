"""Running a search: what is next, Ray Tune, the workers, MLflow and the progress display."""
