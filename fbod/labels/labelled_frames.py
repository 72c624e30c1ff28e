"""Which frames of which files have labels, by the files' content, wherever they now lie."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fbod.labels.clip import Clip
from fbod.media.footage import Footage
from fbod.media.video import Video
from fbod.storage.hashes import file_key


@dataclass(frozen=True)
class LabelledFrames:
    spans: dict[str, list[list[int]]] = field(default_factory=dict)  # by key: firsts and ends

    @classmethod
    def of(cls, labelled: Iterable[tuple[Footage, np.ndarray]]) -> "LabelledFrames":
        """Take each clip's footage and the rising numbers of its labelled frames."""
        spans: dict[str, list[list[int]]] = {}
        for footage, frames in labelled:
            if not isinstance(footage, Video):
                spans |= {file_key(footage.file_of(frame)): [[0, 1]] for frame in frames.tolist()}
            elif len(frames):
                runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
                own = spans.setdefault(file_key(footage.path), [])
                own += [[int(run[0]), int(run[-1]) + 1] for run in runs]
        return cls(spans)

    @classmethod
    def in_clips(cls, clips: Iterable[Clip]) -> "LabelledFrames":
        return cls.of((clip.footage, clip.frames) for clip in clips)

    def __or__(self, other: "LabelledFrames") -> "LabelledFrames":
        keys = self.spans | other.spans
        return LabelledFrames({k: self.spans.get(k, []) + other.spans.get(k, []) for k in keys})

    def frames_of(self, footage: Footage) -> set[int]:
        if not self.spans:
            return set()
        if isinstance(footage, Video):
            spans = self.spans.get(file_key(footage.path), [])
            return {frame for first, end in spans for frame in range(len(footage))[first:end]}
        return {frame for frame, path in footage.by_frame.items() if file_key(path) in self.spans}
