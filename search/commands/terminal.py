"""Printing, such that a user's names stay text and no password shows."""

from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from fbod.errors import printable, without_credentials


class Terminal(Console):
    def __init__(self) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def print_error(message: str, errors: TextIO) -> None:
    print(f"error: {printable(without_credentials(message))}", file=errors)
