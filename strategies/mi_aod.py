"""MI-AOD's losses and phases, after the released code of Yuan et al. (CVPR 2021)."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from strategies.instances import Instances
from strategies.phases import Phase
from strategies.registry import Discrepancy

SCORE_MARGIN = 1e-5
MAXIMISED_LIMIT = 2.0  # unbounded discrepancies would drive the logits apart without end
PUBLISHED_BATCH = 2  # the original sums over a batch of this size
# With one class, the mean over classes no longer divides by VOC's 20.
MANY_CLASS_WEIGHT, ONE_CLASS_WEIGHT = 0.5, 0.025
LABEL_PASSES, UNLABELLED_PASSES, ROUNDS = 6, 2, 2


def instance_weights(instances: Instances) -> Tensor:
    """Return w, (B, A, C). Each level's weights sum to 1 over its anchors and classes."""
    objectness = instances.logits.detach().mean(0).amax(-1, keepdim=True).sigmoid()
    weights = torch.cat([level.softmax(1) for level in objectness.split(instances.levels, 1)], 1)
    return weights if instances.bag_logits is None else weights * instances.bag_logits.softmax(-1)


def image_scores(instances: Instances) -> Tensor:
    """Return S, (B, C): how likely each frame is to show each class."""
    levels = instance_weights(instances).split(instances.levels, 1)
    scores = torch.stack([level.sum(1) for level in levels]).amax(0)
    return scores.clamp(SCORE_MARGIN, 1 - SCORE_MARGIN)


def image_loss(instances: Instances, shown: Tensor, counted: Tensor | None = None) -> Tensor:
    """L_img over the `counted` frames. It is 0 for one class, where it could teach nothing."""
    if instances.bag_logits is None:
        return instances.logits.new_zeros(())
    scores = image_scores(instances).nan_to_num(0.5)  # a diverged model fails on its other losses
    losses = binary_cross_entropy(scores, shown.to(scores.dtype), reduction="none").mean(1)
    return losses.mean() if counted is None else (losses * counted).sum() / counted.sum().clamp(1)


def pseudo_labels(instances: Instances) -> Tensor:
    return instances.logits.detach().sigmoid().mean(0).amax(1) >= 0.5


def weighted_discrepancy(
    instances: Instances, discrepancy: Discrepancy, limit: float | None = None, mil: bool = True
) -> Tensor:
    """Return D, (B,). Without `mil`, each level's anchors count alike."""
    distance = discrepancy(*instances.logits)
    distance = distance if limit is None else distance.clamp(max=limit)
    if not mil:
        return torch.stack(
            [level.mean((1, 2)) for level in distance.split(instances.levels, 1)]
        ).sum(0)
    return (instance_weights(instances).detach() * distance).sum(1).mean(-1)


def mi_aod_phases(discrepancy: Discrepancy, weight: float | None, mil: bool = True) -> list[Phase]:
    def disagreement(instances: Instances, limit: float | None = None) -> Tensor:
        usual = ONE_CLASS_WEIGHT if instances.logits.shape[-1] == 1 else MANY_CLASS_WEIGHT
        scale = PUBLISHED_BATCH * (usual if weight is None else weight)
        return scale * weighted_discrepancy(instances, discrepancy, limit, mil).mean()

    def minimised(instances: Instances) -> Tensor:
        shown = pseudo_labels(instances)
        return disagreement(instances) + image_loss(instances, shown, counted=shown.any(1))

    def maximised(instances: Instances) -> Tensor:
        return -disagreement(instances, MAXIMISED_LIMIT)

    label = Phase(LABEL_PASSES, labelled_loss=image_loss)
    minimise = Phase(UNLABELLED_PASSES, ("body",), image_loss, minimised)
    maximise = Phase(UNLABELLED_PASSES, ("classifiers",), unlabelled_loss=maximised)
    return [label, *[minimise, maximise, label] * ROUNDS]
