"""MOT: gt/gt.txt in each sequence's folder, a row per box."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fbod.diagnostics import Diagnostics
from fbod.labels.annotation import MAX_FRAMES, Annotation, Format, Label, frame_number
from fbod.labels.parsing import read_lines
from fbod.media.files import Files, folded


def _claim(files: Files) -> list[Path]:
    return [path for path in files.ending({".txt"}) if folded(path.name) == "gt.txt"]


def _read(path: Path, files: Files, diagnostics: Diagnostics) -> Iterator[Annotation]:
    name_list = path.with_name("labels.txt")
    names = dict(enumerate(read_lines(name_list), start=1)) if name_list.exists() else {}
    # MOTChallenge counts pixels from 1 and has this file. CVAT counts from 0 and does not.
    origin = int((path.parent.parent / "seqinfo.ini").exists())
    frames = defaultdict(list)
    for line in read_lines(path):
        if not (cells := line.replace('"', "").rstrip(",; \t")):
            continue
        values = [float(cell or "nan") for cell in re.split(r" *[,;\t] *| +", cells)]
        if len(values) < 6 or values[0] < 1:
            raise ValueError(f"{line!r} is not a frame (from 1), a track and a box")
        frame, _, x, y, width, height, *rest = values
        # The oldest form has ten columns, with world coordinates in place of the class.
        number = int(rest[1]) if len(rest) in (2, 3) and rest[1] > 0 else 0
        corners = x - origin, y - origin, x - origin + width, y - origin + height
        label = Label.of(corners, names.get(number, number or ""), ignored=rest[:1] == [0])
        frames[frame_number(frame) - 1].append(label)
    yield Annotation(path, "", frames, "position", empty=range(MAX_FRAMES))


MOT = Format("mot", _claim, _read, "Every frame of a sequence that has no row is labelled empty.")
