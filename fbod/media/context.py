"""The neighbouring frames that a detector sees with each frame."""

from typing import NamedTuple

import numpy as np

MAX_REACH = 2
WINDOW = np.arange(-MAX_REACH, MAX_REACH + 1)  # a window's frames, relative to the labelled one


class TemporalContext(NamedTuple):
    reach: int  # neighbours on each side of the middle one: 0 to 2
    repeat_edges: bool  # beyond a clip's ends it sees the middle frame again, else black
