"""The detector of small flying objects: data, models, training, metrics and inference."""

from fbod.data.dataset import Dataset, read_dataset
from fbod.models import ModelSpec, register_model
from fbod.models.recipe import Recipe
from fbod.runtime.process import prepare_process
from fbod.trained.model import TrainedModel, load_model
from fbod.training.bootstrap import bootstrap
from fbod.training.train import train
from strategies.errors import InputError

__all__ = [
    "Dataset",
    "InputError",
    "ModelSpec",
    "Recipe",
    "TrainedModel",
    "bootstrap",
    "load_model",
    "prepare_process",
    "read_dataset",
    "register_model",
    "train",
]
