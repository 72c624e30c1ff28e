"""The detector of small flying objects: data, models, training, metrics and inference."""

from fbod.data.dataset import Dataset, read_dataset
from fbod.errors import InputError
from fbod.models import ModelSpec, register_model
from fbod.recipe import Recipe
from fbod.trained import TrainedModel, load_model
from fbod.training.train import train

__all__ = [
    "Dataset",
    "InputError",
    "ModelSpec",
    "Recipe",
    "TrainedModel",
    "load_model",
    "read_dataset",
    "register_model",
    "train",
]
