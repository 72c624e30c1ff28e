"""Seeds for each use of chance, which paired trials share and a resumed one can work out."""

from fbod.storage import digest


def derive_seed(*purpose: str | int) -> int:
    return int(digest(*purpose)[:15], 16)
