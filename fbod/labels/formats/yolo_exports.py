"""What lies around YOLO's label files: class names, `data.yaml`, and lists of images."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent

from fbod.labels.parsing import decoded, label_errors, read_bytes, read_lines
from fbod.media.files import Files, folded, shared_start, split_named, stated_path

MAX_NAMES_BYTES = 2**18
NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Export:
    file: Path | None = None
    names: dict[int, str] = field(default_factory=dict)
    keypoints: bool = False
    splits: list[tuple[str, str]] = field(default_factory=list)  # with a folder or a list

    def split_of(self, folder: tuple[str, ...]) -> str | None:
        """Its paths may be another machine's, so the one whose end fits best is taken."""
        own = _telling(folder)
        fits = [
            (
                max(
                    shared_start(own[n::-1], _telling(stated_path(place).parts)[::-1])
                    for n in range(len(own))
                ),
                split,
            )
            for split, place in (self.splits if own else ())
        ]
        best = {split for fit, split in fits if fit and fit == max(fits)[0]}
        return next((split for split in SPLITS if split in best), None)


class Exports:
    """One folder may hold several exports, each with its own names and lists."""

    def __init__(self, files: Files) -> None:
        self._files = files
        found = filter(None, map(_read_yaml, files.ending({".yaml", ".yml"})))
        lists = [p for p in files.ending({".txt", ".names"}) if folded(p.name) in NAME_LISTS]
        self._all = [
            *found,
            *(Export(p, dict(enumerate(read_lines(p, MAX_NAMES_BYTES)))) for p in lists),
        ]
        named = {
            folded(stated_path(place).name): s for e in self._all for s, place in e.splits[::-1]
        }
        self.lists = {
            path: split
            for path in files.ending({".txt"})
            if (split := split_named([path.stem]) or named.get(folded(path.name)))
        }
        self._listed = defaultdict(list)
        for path, split in self.lists.items():
            with label_errors(path):
                for line in map(stated_path, read_lines(path)):
                    self._listed[folded(line.stem)].append((path, line, split))
        self.of = cache(self._of)

    def listing(self, path: Path) -> tuple[Path, PurePosixPath, str] | None:
        """Return the list that names the image of `path`, with its line and split."""
        own = self._files.parts(path.parent)

        def likeness(listed: tuple[Path, PurePosixPath, str]) -> tuple[int, int]:
            near = shared_start(self._files.parts(listed[0].parent), own)
            return near, shared_start(_telling(listed[1].parent.parts)[::-1], _telling(own)[::-1])

        return max(self._listed[folded(path.stem)][::-1], key=likeness, default=None)

    def _of(self, folder: Path) -> Export:
        """Return the nearest. In one folder, a `data.yaml` comes before a list of names."""
        own = self._files.parts(folder)

        def nearness(export: Export) -> tuple[int, int, bool]:
            home = self._files.parts(export.file.parent) if export.file else ()
            return shared_start(home, own), -len(home), str(export.file).endswith("ml")

        best, *others = sorted(self._all, key=nearness, reverse=True) or [Export()]
        for other in others:
            if nearness(other) == nearness(best) and other.names != best.names:
                raise ValueError(f"{best.file} and {other.file} name its classes differently")
        return best


exports_in = lru_cache(maxsize=1)(Exports)


def _read_yaml(path: Path) -> Export | None:
    if b"names" not in (content := read_bytes(path, MAX_NAMES_BYTES)).replace(b"\0", b""):
        return None
    with label_errors(path):
        found = _parsed(decoded(content))
        names = found.get("names") or []
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        places = ((split, found.get(split) or []) for split in SPLITS)
        splits = [
            (s, each) for s, own in places for each in ([own] if isinstance(own, str) else own)
        ]
        numbered = {int(number): str(name) for number, name in pairs}
        return Export(path, numbered, "kpt_shape" in found, splits) if numbered else None


def _parsed(text: str) -> Any:
    try:
        if any(isinstance(event, AliasEvent) for event in YAML(typ="safe").parse(text)):
            raise ValueError("it uses YAML aliases, which can expand without bound")
        return YAML(typ="base").load(text)  # as text: 007 is a name
    except YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def _telling(parts: Iterable[str]) -> list[str]:
    return [part for part in map(folded, parts) if part not in ("images", "labels", "..")]
