"""`fbod-search strategies`: all that an experiment file can name."""

from rich.console import Console

from fbod.models import MODELS
from strategies.registry import DISCREPANCIES, PICKS, STRATEGIES


def print_catalogue(console: Console) -> None:
    for title, registry in (
        ("Strategies", STRATEGIES),
        ("Picks", PICKS),
        ("Discrepancies", DISCREPANCIES),
        ("Models", MODELS),
    ):
        console.print(title, style="bold")
        width = max(map(len, registry)) + 2
        for part in registry.values():
            console.print(f"  {part.name:{width}}{part.summary}")
            defaults = [
                key if parameter.default is parameter.empty else f"{key}={parameter.default}"
                for key, parameter in part.parameters.items()
            ]
            if defaults:
                console.print(f"  {'':{width}}{'  '.join(defaults)}", style="dim")
        console.print()
