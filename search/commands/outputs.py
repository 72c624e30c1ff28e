"""Guards that keep a command's output from destroying anything else."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from fbod.data.footage import VIDEO_SUFFIXES
from fbod.data.readers.parsing import begins_like
from fbod.errors import InputError
from fbod.inference.sources import Source, Stream

# How the tables and the COCO files that the commands write begin.
OUR_FILES = (
    r'^(path,frame,(uncertainty|x1,y1,x2,y2,score)|\{"info": \{"description": "Detections by)'
)


def refuse_overwriting(outputs: Sequence[Path | None], sources: Iterable[Source]) -> None:
    """An earlier output may be replaced. The footage, labels and anything else may not."""
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{paths[0]}: two outputs cannot be one file.")
    inputs = [file for source in sources if not isinstance(source, Stream) for file in source.files]
    for path in filter(Path.exists, paths):
        if not path.is_file():
            raise InputError(f"{path}: is not a file. Name the file to write.")
        is_video = path.suffix.lower() in VIDEO_SUFFIXES
        if is_video or (path.stat().st_size and not begins_like(path, OUR_FILES)):
            what = "part of the input" if any(map(path.samefile, inputs)) else "already there"
            raise InputError(f"{path}: is {what}, and is left as it is. Choose another name.")


def require_empty(folder: Path | None) -> None:
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: is not an empty folder. Choose another.")
