"""Whether a detection is part of the scenery, such as a mast's tip.

It is if it touches something, and has not moved against that. Comparing only its surroundings
takes the camera's motion out, even where the rest of the frame is blank sky.
"""

import cv2
import numpy as np

from fbod.media.boxes import centres, sizes

SIDE = 24  # of a box, in a patch that is three times as wide
LEAST_SIDE = 16  # source pixels
TOUCHING = 0.2  # of the object's contrast, that the ring around its box must have
RING = 4
ALIKE, ALIKE_AROUND = 0.7, 0.6  # correlations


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


def is_fixed(now: np.ndarray, earlier: np.ndarray) -> bool:
    """Line two `surroundings` up, and see whether both the box and what is around it then fit."""
    if not _touches(now):
        return False
    half = SIDE // 2
    now = now[half:-half, half:-half]
    x, y = cv2.minMaxLoc(cv2.matchTemplate(earlier, now, cv2.TM_CCOEFF_NORMED))[3]
    then, in_box = (
        earlier[y:, x:][: len(now), : len(now)],
        np.pad(np.ones((SIDE, SIDE), bool), half),
    )

    def likeness(part: np.ndarray) -> float:
        a, b = now[part], then[part]
        return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-6))

    return likeness(in_box) > ALIKE and likeness(~in_box) > ALIKE_AROUND


def _touches(patch: np.ndarray) -> bool:
    margin = SIDE - 2 * RING
    ring = np.abs(patch[margin:-margin, margin:-margin])
    contrast = ring[2 * RING : -2 * RING, 2 * RING : -2 * RING].max()
    ring[RING:-RING, RING:-RING] = 0  # with a gap, for the box is never exact
    return bool(ring.max() > TOUCHING * contrast)
