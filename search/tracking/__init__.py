"""Mirroring the output folder in MLflow and in Optuna's storage."""

from search.offline import stay_offline

stay_offline()
