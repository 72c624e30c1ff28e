"""Seeds for each use of chance, which paired trials share and a resumed one can work out."""

from typing import Annotated

from annotated_types import Interval

from fbod.storage.hashes import digest

Seed = Annotated[int, Interval(ge=0, lt=2**32)]


def derive_seed(*purpose: str | int) -> int:
    return int(digest(*purpose)[:15], 16)
