"""What a search keeps of the format that it was begun in, so that its trials stay comparable."""

from dataclasses import replace

from fbod.data.clip import Clip
from fbod.data.dataset import Dataset


def with_ignored_boxes_as_begun(dataset: Dataset, begun_in: int) -> Dataset:
    """Before format 4 they were left out of training, and a crowd was one box like any other."""
    if begun_in >= 4:
        return dataset

    def without_crowds(clip: Clip) -> Clip:
        boxes = clip.boxes.copy()
        boxes["crowd"] = False
        return replace(clip, boxes=boxes)

    return replace(
        dataset,
        train=[replace(clip, boxes=clip.objects) for clip in dataset.train],
        selection=list(map(without_crowds, dataset.selection)),
        test=list(map(without_crowds, dataset.test)),
    )
