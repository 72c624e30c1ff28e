"""Going on from the model folder that `model.weights` names."""

from fbod.inference.runner import Weights
from fbod.labels.clip import Clip
from fbod.models import ModelSpec
from fbod.trained.model import TrainedModel, load_model
from strategies.errors import InputError


def earlier_model(spec: ModelSpec) -> TrainedModel | None:
    if (folder := spec.meta_model().goes_on_from) is None:
        return None
    earlier = load_model(folder)
    shapes = (
        {name: tensor.shape for name, tensor in each.meta_model().state_dict().items()}
        for each in (spec, earlier.model)
    )
    if next(shapes) != next(shapes):
        options = {key: v for key, v in earlier.model.options.items() if key != "weights"}
        keys = "".join(f", model.{key} to {value}" for key, value in options.items())
        raise InputError(
            f"{folder}: holds another network. Set model.name to {earlier.model.name}{keys}."
        )
    return earlier


def check_earlier(spec: ModelSpec, test: list[Clip]) -> list[str]:
    """Return a note if the earlier model has studied any of the `test` clips."""
    earlier = earlier_model(spec)
    known = [clip for clip in test if earlier and earlier.studied.frames_of(clip.footage)]
    note = (
        f"{spec.meta_model().goes_on_from} has learnt from {len(known)} of the {len(test)} test "
        "clips, so the test figures flatter."
    )
    return [note] if known else []


def carried_over(earlier: TrainedModel, peer: int, fresh: Weights) -> Weights:
    """Twin heads that only one of the two has stay as they are in `fresh`."""
    known = earlier.peers[(earlier.detecting_peer + peer) % len(earlier.peers)]
    return {name: known.get(name, tensor) for name, tensor in fresh.items()}
