"""What the detector in `best/` does on every test frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fbod.evaluation.metrics import Matches, Protocol
from fbod.storage.formats import is_whole, read_table, write_table
from fbod.trained.model import TrainedModel
from search.results.search_results import SearchResults
from search.store.data import SearchData


@dataclass(frozen=True)
class Delivery:
    matches: Matches
    threshold: float
    averaged: bool

    @classmethod
    def measured(cls, results: SearchResults, model: TrainedModel, data: SearchData) -> "Delivery":
        """`model` is the winner's, as it is handed over."""
        stored = cls.stored(results)
        if stored and (stored.threshold, stored.averaged) == (model.threshold, model.averaged):
            return stored
        matches = model.matches(data.dataset.test)
        table = matches.table(model.threshold)
        details = {"threshold": repr(model.threshold), "averaged": "yes" * model.averaged}
        table = table.replace_schema_metadata(table.schema.metadata | details)
        write_table(results.folder.delivered_file(results.winner[0]), table, compressed=True)
        return cls(matches, model.threshold, model.averaged)

    @classmethod
    def stored(cls, results: SearchResults) -> "Delivery | None":
        if not is_whole(path := results.folder.delivered_file(results.winner[0])):
            return None
        details = (table := read_table(path)).schema.metadata
        return cls(
            Matches.from_table(table), float(details[b"threshold"]), bool(details[b"averaged"])
        )

    @property
    def detections(self) -> np.ndarray:
        return self.matches.above(self.threshold)

    def as_json(self, protocol: Protocol) -> dict[str, Any]:
        own = {"threshold": self.threshold} | self.matches.at_threshold(self.threshold)
        return {"test": self.matches.metrics(protocol), "averaged": self.averaged} | own
