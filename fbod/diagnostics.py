"""What the user should hear of after files have been read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from strategies.errors import InputError


@dataclass
class Diagnostics:
    """A fault stops the reading, unless it is to `keep_going`."""

    keep_going: bool = False
    remarks: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.keep_going:
                raise
            self.faults.append(str(error))

    @property
    def notes(self) -> list[str]:
        counts = [f"Left out {count} {what}." for what, count in self.left_out.items() if count]
        return self.remarks + counts
