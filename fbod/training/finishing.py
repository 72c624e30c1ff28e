"""The last touches to the one model that is handed over: its average, calibration and threshold."""

from dataclasses import replace

from fbod.evaluation.calibrating import calibrated
from fbod.evaluation.evaluate import evaluate
from fbod.evaluation.metrics import Matches
from fbod.trained.model import TrainedModel
from fbod.training.data import TrainingData

ENOUGH_CLIPS = 5  # to choose a threshold on
TRAINING_FRAMES = 250


def finished(
    model: TrainedModel, data: TrainingData, alone: Matches, metric: str, calibrates: bool = True
) -> TrainedModel:
    """`alone` is what its detecting peer found in the selection frames."""
    selection, count = alone, data.judged("selection")
    if model.peers[1:]:
        averaged = replace(model, averaged=True)
        (together,) = evaluate([averaged.runner()], data.frames("selection"), count)
        if together.metrics(model.protocol)[metric] > alone.metrics(model.protocol)[metric]:
            model, selection = replace(averaged, threshold=together.best_cut()), together
    if not calibrates or model.protocol == "authors":  # whose AP counts raw scores above 0.3
        return model
    parts = [selection]
    if len(data.dataset.selection) < ENOUGH_CLIPS:
        parts += evaluate([model.runner()], data.frames("train"), TRAINING_FRAMES)
    fitted = calibrated(parts)
    return replace(model, calibration=fitted[0], threshold=fitted[1]) if fitted else model
