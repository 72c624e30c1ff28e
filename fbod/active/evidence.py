"""Gathering what trained peers make of a batch of frames, for a pick to judge them by."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from fbod.inference.nms import survivors
from fbod.inference.runner import Runner
from fbod.media.boxes import centres
from fbod.models import Detector, Prediction
from strategies import Evidence, Found, Scores, StrategyError

LabelledScores = Callable[[], tuple[Scores, Tensor]]


def _no_labels() -> tuple[Scores, Tensor]:
    raise StrategyError("its pick needs the labelled boxes, and there are none here")


def evidence_of(
    peers: Sequence[Runner],
    windows: Tensor,
    pictures: np.ndarray,
    score_labelled: LabelledScores = _no_labels,
) -> Evidence:
    """`windows` are (B, frames, 3, H, W), and `pictures` their (B, 4) corners between the bars."""
    predictions = [peer.predict(windows) for peer in peers]
    detector, first, size = (
        peers[0].detector,
        predictions[0],
        (windows.shape[-1], windows.shape[-2]),
    )
    x, y = detector.anchor_centres(first, size).T
    x1, y1, x2, y2 = torch.as_tensor(pictures, device=x.device).T[..., None]

    def pooled_features() -> Tensor:
        if first.deepest is None:
            raise StrategyError("its pick needs features, which this model does not give")
        return first.deepest.float().mean((2, 3))

    return Evidence(
        torch.stack([detector.instances(each).logits for each in predictions]),
        (x >= x1) & (x <= x2) & (y >= y1) & (y <= y2),
        detector.top_anchors(len(x)),
        pooled_features,
        lambda: _found(detector, first, size),
        score_labelled,
    )


def _found(detector: Detector, prediction: Prediction, size: tuple[int, int]) -> list[Found]:
    if not prediction.hidden:
        raise StrategyError("its pick needs features, which this model does not give")
    candidates = detector.candidates(prediction)
    points = (2 * centres(candidates[..., :4]) / candidates.new_tensor(size) - 1)[:, :, None]
    on_levels = torch.stack(
        [grid_sample(m.float(), points, "bilinear", "border", False) for m in prediction.hidden]
    )
    ends = candidates.new_tensor(detector.instances(prediction).levels).cumsum(0)
    levels = torch.bucketize(candidates[..., 6].contiguous(), ends, right=True)
    features = on_levels[..., 0].take_along_dim(levels[None, :, None], dim=0)[0].mT.cpu()
    candidates = candidates.cpu()
    kept = survivors(candidates, detector.nms_iou)
    return [
        Found(rows[keep, 4], rows[keep, 5].long(), own[keep])
        for rows, own, keep in zip(candidates, features, kept, strict=True)
    ]
