"""`figures/`: each plot of the report as an SVG and a PDF file."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from fbod.storage.outputs import output, recorded, remove_if_ours
from search.report.charts import data_uri, saved


class FigureFiles:
    def __init__(self, folder: Path) -> None:
        self._folder, self._stems = folder, set[str]()

    def add(self, figure: Figure, *name: str) -> str:
        """Write its files, and return it as a data URI."""
        stem = "-".join(re.findall(r"[a-z0-9]+", " ".join(name).lower()))[:120]
        stem = f"{stem}-{len(self._stems)}" if stem in self._stems else stem
        self._stems.add(stem)
        contents = {kind: saved(figure, kind) for kind in ("svg", "pdf")}
        for kind, content in contents.items():
            with output(self._folder / f"{stem}.{kind}") as draft:
                draft.write_bytes(content)
        return data_uri(contents["svg"])

    def remove_others(self) -> None:
        for path in recorded(self._folder):
            if path.stem not in self._stems:
                remove_if_ours(path)
