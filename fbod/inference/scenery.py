"""Whether a detection is part of the scenery, such as a mast's tip.

It is if it touches something, and has not moved against that. Comparing only its surroundings
takes the camera's motion out, even where the rest of the frame is blank sky.
"""

import cv2
import numpy as np

from fbod.media.boxes import centres, sizes

SIDE = 24  # of a box, in a patch that is three times as wide
LEAST_SIDE = 16  # source pixels
TOUCHING = 0.35  # of the object's contrast, that the ring around its box must have
RING = 4
ALIKE = 0.7  # a correlation


def side_of(box: np.ndarray) -> float:
    return max(LEAST_SIDE, float(sizes(box).max()))


def surroundings(image: np.ndarray, box: np.ndarray, side: float) -> np.ndarray:
    """Return the fine detail around `box`, scaled so that `side` pixels become SIDE."""
    patch = cv2.getRectSubPix(image, [round(3 * side)] * 2, (centres(box) - 0.5).tolist())
    grey = cv2.resize(
        cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY).astype(np.float32),
        [3 * SIDE] * 2,
        interpolation=cv2.INTER_AREA,
    )
    return cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 3)


def is_fixed(earlier: np.ndarray, later: np.ndarray) -> bool:
    """Take two `surroundings` of one track."""
    if not _touches(later):
        return False
    half = SIDE // 2
    scenery = earlier[half:-half, half:-half]
    _, likeness, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(later, scenery, cv2.TM_CCOEFF_NORMED))
    then, now = earlier[SIDE:-SIDE, SIDE:-SIDE], later[y + half :, x + half :][:SIDE, :SIDE]
    return min(likeness, cv2.matchTemplate(now, then, cv2.TM_CCOEFF_NORMED).item()) > ALIKE


def _touches(patch: np.ndarray) -> bool:
    margin = SIDE - 2 * RING
    ring = np.abs(patch[margin:-margin, margin:-margin])
    contrast = ring[2 * RING : -2 * RING, 2 * RING : -2 * RING].max()
    ring[RING:-RING, RING:-RING] = 0  # with a gap, for the box is never exact
    return bool(ring.max() > TOUCHING * contrast)
