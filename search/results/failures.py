"""The runs that did not finish, entry by entry."""

from dataclasses import dataclass

from search.results.standings import Finished, Standing


@dataclass(frozen=True)
class Failures:
    label: str
    standing: Standing | None  # None if no search trial of the entry is complete
    searches: list[Finished]  # that failed
    interrupted: list[Finished]  # by the machine, which does not count against the entry

    @classmethod
    def of(cls, label: str, entries: list[Standing], finished: list[Finished]) -> "Failures":
        own = [(trial, result) for trial, result in finished if trial.label == label]
        return cls(
            label,
            next((entry for entry in entries if entry.label == label), None),
            [(t, r) for t, r in own if (t.stage, r.outcome) == ("search", "failed")],
            [(trial, result) for trial, result in own if result.retryable],
        )

    @property
    def reruns(self) -> list[Finished]:
        return self.standing.failed if self.standing else []

    @property
    def decisive(self) -> bool:
        """Whether the verdict is `failed`. One bad setting among others that work is not."""
        return bool(self.reruns if self.standing else self.searches)

    @property
    def error(self) -> str | None:
        return next((r.error for _, r in self.reruns + self.searches + self.interrupted), None)

    @property
    def sentences(self) -> list[str]:
        found = []
        if self.standing and self.reruns:
            complete = self.standing.confirmed + self.standing.spare + self.standing.rotated
            count = f"{len(self.reruns)} of {len(self.reruns) + len(complete)}"
            found.append((f"failed in {count} reruns, which rank as 0", self.reruns))
        if self.searches:
            count = str(len(self.searches)) if self.standing else "all"
            found.append((f"failed in {count} of its search trials", self.searches))
        if self.interrupted:
            count = str(len(self.interrupted))
            found.append(
                (f"had {count} of its trials interrupted by the machine", self.interrupted)
            )
        return [f"{self.label} {what}: {runs[0][1].error.rstrip('.')}." for what, runs in found]
