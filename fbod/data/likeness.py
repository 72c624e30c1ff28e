"""Which footage looks alike: by features that line up, or by thumbnails, also mirrored."""

from collections import Counter
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import scipy

from fbod.media.looks import Arrays

# On the Halmstad birds, other scenes reach 9 matching features, and the same scenes 12 or more.
MATCHES = 12
DIFFERING_BITS = 58  # of 256, up to which two features may be the same
TOLERANCE = 0.005  # of the longer side
# A clock, a logo or dust stays in place in every scene, but covers little or has few features.
OVERLAY_CELLS, OVERLAY_SHARE = 10, 0.2  # of 8×8, and of the features
OBJECT_SIDE = 0.15  # features within this are one object, which may fly through any scene
ALIKE = 0.9  # the correlation of two thumbnails
CONTRAST = 2.0  # in grey levels, below which a thumbnail is empty sky
NEIGHBOURS = 6
COMPARED_FEATURES = 1_500_000
TRIES = 12  # after so many of its likeliest partners were other scenes, a clip is left alone


def join_alike(looks: Sequence[Arrays]) -> list[list[int]]:
    """Return the groups of two or more. Only likely pairs are compared, so it scales."""
    groups, failed = scipy.cluster.hierarchy.DisjointSet(range(len(looks))), Counter[int]()
    owners = np.repeat(np.arange(len(looks)), [len(each["thumbnails"]) for each in looks])
    details = detail_of(np.concatenate([each["thumbnails"] for each in looks]))
    for a, b in _alike_thumbnails(details, owners):
        groups.merge(owners[a], owners[b])

    features = [
        (each["points"][own], each["descriptors"][own])
        for each in looks
        for own in (each["image"] == number for number in range(len(each["thumbnails"])))
    ]
    most = COMPARED_FEATURES // len(features)
    codes = [described[:: -(-len(described) // max(1, most)) or 1] for _, described in features]
    images = np.repeat(np.arange(len(codes)), list(map(len, codes)))
    for a, b in _likely_pairs(np.concatenate(codes), images, owners, least=3):
        first, second = int(owners[a]), int(owners[b])
        if not groups.connected(first, second) and min(failed[first], failed[second]) < TRIES:
            if _line_up(features[a], features[b], float((details[a] * details[b]).sum())):
                groups.merge(first, second)
            else:
                failed.update((first, second))
    return sorted(sorted(map(int, group)) for group in groups.subsets() if len(group) > 1)


def detail_of(thumbnails: np.ndarray) -> np.ndarray:
    """Take out what rows and columns share, as skies and horizons do. Scale the rest to norm 1."""
    detail = thumbnails.astype(np.float32)
    for axis in (1, 2):
        detail -= detail.mean(axis, keepdims=True)
    # One dark object in the same place does not make two scenes alike.
    most = 3 * np.median(np.abs(detail), (1, 2), keepdims=True)
    detail = detail.clip(-most, most)
    spread = detail.std((1, 2), keepdims=True)
    return np.where(spread > CONTRAST, detail / (spread.clip(min=CONTRAST) * detail.shape[1]), 0)


def turns_of(images: np.ndarray) -> list[np.ndarray]:
    """Return the (..., height, width) `images` in all eight turns and mirrorings."""
    return [np.rot90(each, n, (-2, -1)) for each in (images, images[..., ::-1]) for n in range(4)]


def _alike_thumbnails(details: np.ndarray, owners: np.ndarray) -> Iterator[tuple[int, int]]:
    shown = np.flatnonzero(details.any((1, 2)))
    shuffled = np.random.default_rng(0).permutation(details[0].size)
    signs = np.concatenate(turns_of(details[shown] > 0)).reshape(-1, len(shuffled))[:, shuffled]
    codes = np.ascontiguousarray(np.packbits(signs, axis=1))
    for a, b in _likely_pairs(codes, np.tile(shown, 8), owners, least=1):
        if (np.array(turns_of(details[a])) * details[b]).sum((1, 2)).max() > ALIKE:
            yield a, b


def _likely_pairs(
    codes: np.ndarray, images: np.ndarray, owners: np.ndarray, least: int
) -> list[list[int]]:
    """Return the images of two owners that share `least` 256-bit codes, the most first.

    Alike codes are found as neighbours, when all are sorted from one byte or another.
    """
    found, words = [np.empty(0, np.int64)], codes.view(np.uint64)
    for start in range(0, 32, 2):
        order = np.roll(codes, -start, 1)[:, :8].copy().view(">u8")[:, 0].argsort(kind="stable")
        ordered, owned = words[order], owners[images[order]]
        for step in range(1, NEIGHBOURS + 1):
            near = np.bitwise_count(ordered[step:] ^ ordered[:-step]).sum(1) <= DIFFERING_BITS
            near &= owned[step:] != owned[:-step]
            a, b = order[step:][near], order[:-step][near]
            found.append(np.minimum(a, b) * len(codes) + np.maximum(a, b))
    # With counts NumPy sorts, which for millions is far quicker than its hashing.
    matched, _ = np.unique(np.concatenate(found), return_counts=True)
    ends = np.sort(images[np.array(np.divmod(matched, max(1, len(codes))))], 0)
    pairs, counts = np.unique(ends[0] * len(owners) + ends[1], return_counts=True)
    ranked = pairs[np.argsort(-counts, kind="stable")][: (counts >= least).sum()]
    return np.column_stack(np.divmod(ranked, len(owners))).tolist()


def _line_up(
    a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray], alike: float
) -> bool:
    """Whether one shift, turn and zoom takes enough of one image's features to the other's."""
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(a[1], b[1])
    pairs = np.array([(m.queryIdx, m.trainIdx) for m in matches if m.distance <= DIFFERING_BITS])
    if len(pairs) < MATCHES:
        return False
    here, there = a[0][pairs[:, 0]], b[0][pairs[:, 1]]
    move, fitting = cv2.estimateAffinePartial2D(
        here, there, ransacReprojThreshold=TOLERANCE, maxIters=500
    )
    if move is None or not 0.3 < np.hypot(*move[0, :2]) < 3:
        return False
    if len(points := here[fitting[:, 0] > 0]) < MATCHES:
        return False
    in_place = np.abs(move - np.eye(2, 3)).max() < TOLERANCE
    cells, share = (
        len(np.unique(points // (1 / 8), axis=0)),
        len(points) / min(len(a[0]), len(b[0])),
    )
    if in_place and alike < 0.5 and (cells < OVERLAY_CELLS or share < OVERLAY_SHARE):
        return False
    if np.ptp(points, axis=0).max() < OBJECT_SIDE:
        return False
    return len(np.unique(points // 0.01, axis=0)) >= MATCHES
