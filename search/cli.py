"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from rich.console import Console

NO_TRIAL_FINISHED, BAD_INPUT = 1, 2

app = typer.Typer(
    help="Find which pacing strategy trains the best detector of small flying objects.\n\n"
    "Run a search with: fbod-search FILE [--output DIR] [--set KEY=VALUE]... [--dry-run]",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Folder = Annotated[Path, Argument(metavar="DIR", help="A search's output folder.")]


@app.command()
def run(
    file: Annotated[Path, Argument(metavar="FILE", help="The experiment file.")],
    output: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/NAME.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Replace a value, as in training.epochs=10."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the trials, and measure the time and disk they need.")
    ] = False,
) -> None:
    """Run, resume or extend a search. The word `run` is optional."""
    from search.config.experiment import load_experiment

    experiment = load_experiment(file, overrides or [])
    from search.run import run_search

    try:
        finished = run_search(experiment, output, dry_run, _console())
    except KeyboardInterrupt:
        _console().print("Stopped. The same command goes on from the last finished epoch.")
        raise
    if not finished:
        raise typer.Exit(NO_TRIAL_FINISHED)


@app.command()
def ui(folder: Folder, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI for a search, on this machine only."""
    from search.ui import serve

    serve(folder, port, _console())


@app.command()
def report(folder: Folder) -> None:
    """Rebuild report.html, also while the search runs."""
    from search.report.page import rebuild_report

    _console().print(str(rebuild_report(folder)))


@app.command()
def strategies(
    file: Annotated[Path | None, Argument(metavar="[FILE.py]", help="A plug-in to add.")] = None,
) -> None:
    """List strategies, discrepancies and models, with their defaults."""
    from search.catalogue import print_catalogue
    from search.plugins import load_plugins

    load_plugins([file] if file else [])
    print_catalogue(_console())


@app.command()
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder such as DIR/best.")],
    data: Annotated[Path, Argument(metavar="DATA", help="Labelled footage.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON and nothing else.")] = False,
    plugin: Annotated[
        list[Path] | None, Option(metavar="FILE", help="The plug-in that defines the model.")
    ] = None,
) -> None:
    """Measure a detector on a data set's test clips."""
    from fbod.data.dataset import read_test_clips
    from fbod.trained import load_model
    from search.plugins import load_plugins
    from search.wording import PROTOCOLS

    load_plugins(plugin or [])
    trained = load_model(model)
    matches = trained.matches(read_test_clips(data, trained.classes))
    metrics, by_grade = matches.metrics(trained.protocol), matches.recall_by_grade()
    if as_json:
        print(json.dumps(metrics | {"recall_by_grade": by_grade, "protocol": trained.protocol}))
        return
    if len(by_grade) > 1:
        metrics |= {f"  grade {grade}": recall for grade, recall in by_grade.items()}
    lines = [f"{name:10}{value:.3f}" for name, value in metrics.items()]
    _console().print("\n".join([*lines, PROTOCOLS[trained.protocol]]))


def main() -> None:
    arguments = sys.argv[1:]
    commands = [
        command.callback.__name__ for command in app.registered_commands if command.callback
    ]
    if arguments and arguments[0] not in (*commands, "--help"):
        arguments.insert(0, "run")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as for Ctrl-C
    try:
        app(arguments, prog_name="fbod-search")
    except (ValueError, OSError) as error:
        from fbod.errors import InputError

        if not isinstance(error, InputError | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _console() -> "Console":
    from rich.console import Console

    # Users' names stay text.
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
