"""The errors that a user can act on, and what they may not show."""

import re


class InputError(ValueError):
    """A file or setting is wrong. The message names it and gives the cause."""


class TrainingDiverged(ArithmeticError):
    """The loss stopped being a finite number."""


def without_credentials(text: str) -> str:
    """Blank the user and password, and any secret among the options, of each URI in `text`."""
    text = re.sub(r"(\w://)\S*@", r"\1***@", text)
    return re.sub(
        r"(?i)([?&;]\w*(?:pass|pwd|token|secret|key|sig|auth)\w*=)[^&;\s]*", r"\1***", text
    )
