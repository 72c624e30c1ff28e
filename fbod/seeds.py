"""Seeds for each use of chance, so that paired trials share them and a resumed one needs no state."""

from fbod.storage import digest


def derive_seed(*purpose: str | int) -> int:
    return int(digest(*purpose)[:15], 16)
