"""The detectors, and the registry through which a plug-in adds one."""

from fbod.models import compact, fbod_net, retinanet  # noqa: F401  (these register themselves)
from fbod.models.detector import Detector, Prediction, Targets
from fbod.models.heat_map import HeatMapDetector
from fbod.models.registry import MODELS, ModelSpec, register_model

__all__ = [
    "MODELS",
    "Detector",
    "HeatMapDetector",
    "ModelSpec",
    "Prediction",
    "Targets",
    "register_model",
]
