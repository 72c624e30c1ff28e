"""The errors that a user can act on, and what they may not show."""

import re

from strategies.errors import InputError

__all__ = [
    "DamagedFile",
    "InputError",
    "TrainingDiverged",
    "first_line",
    "printable",
    "without_credentials",
]


class DamagedFile(InputError):
    """A file that the product stored is missing or cannot be parsed."""


class TrainingDiverged(ArithmeticError):
    """The loss stopped being a finite number."""


def first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0]


def printable(text: str) -> str:
    """Spell out what a terminal would obey, and the bytes of a file name that are not UTF-8."""
    unsafe = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\udc80-\udcff]"
    return re.sub(unsafe, lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def without_credentials(text: str) -> str:
    """Blank the user and password, and any secret among the options, of each URI in `text`."""
    text = re.sub(r"(\w://)\S*@", r"\1***@", text)
    return re.sub(
        r"(?i)([?&;]\w*(?:pass|pwd|token|secret|key|sig|auth)\w*=)[^&;\s]*", r"\1***", text
    )
