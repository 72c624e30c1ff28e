"""What a few frames look like, in so little that all of a data set's can be compared."""

from collections.abc import Sequence

import cv2
import numpy as np

Arrays = dict[str, np.ndarray]

LONGEST_SIDE = 640
THUMBNAIL_SIDE = 16
FEATURES = 300


def looks_of(images: Sequence[np.ndarray]) -> Arrays:
    """Return each BGR image's thumbnail, and ORB features with the number of their `image`."""
    orb = cv2.ORB.create(FEATURES, nlevels=4, edgeThreshold=16, patchSize=21, fastThreshold=8)
    thumbnails, points = [], []
    descriptors: list[np.ndarray] = [np.empty((0, 32), np.uint8)]
    for number, image in enumerate(images):
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if (scale := LONGEST_SIDE / max(grey.shape)) < 1:
            size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        thumbnails.append(cv2.resize(grey, [THUMBNAIL_SIDE] * 2, interpolation=cv2.INTER_AREA))
        found, described = orb.detectAndCompute(grey, None) if min(grey.shape) > 32 else ((), None)
        if described is not None:
            points += [(number, *np.divide(point.pt, max(grey.shape))) for point in found]
            descriptors.append(described)
    table = np.array(points, np.float32).reshape(-1, 3)
    return {
        "thumbnails": np.array(thumbnails),
        "image": table[:, 0].astype(np.int8),
        "points": table[:, 1:],  # in shares of the longer side
        "descriptors": np.concatenate(descriptors),
    }
