"""Keeping the leading detector in `best/` while a search runs for the first time."""

from contextlib import suppress
from dataclasses import dataclass, field

from search.config.plugins import Plugin
from search.results.files import write_best
from search.results.search_results import SearchResults
from search.results.winner import leading_model
from search.store.data import SearchData
from search.store.folder import SearchFolder
from search.store.jobs import Result
from search.store.manifest import Manifest
from strategies.errors import InputError


@dataclass
class EarlyBest:
    folder: SearchFolder
    manifest: Manifest
    data: SearchData
    plugins: list[Plugin]
    ended: dict[str, Result]  # which the planner fills
    _seen: int = field(default=0, init=False)
    _written: int | None = field(default=None, init=False)

    def update(self) -> None:
        """A detector that a finished search has handed over stays until the next has finished."""
        # Each look reads every trial, so it waits for a quarter more of them.
        if len(self.ended) <= 1.25 * self._seen or self.folder.summary.exists():
            return
        with suppress(InputError, OSError):  # the leader may be overtaken and tidied away meanwhile
            results, ended = SearchResults(self.folder, self.manifest), len(self.ended)
            if results.entries and (number := results.winner[0].number) != self._written:
                write_best(results, leading_model(results, self.data), self.plugins)
                self._written = number
            self._seen = ended if results.entries else 0
