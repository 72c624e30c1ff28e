"""Running a detector: on a batch, and on footage as it is decoded."""
