"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from typer import Argument, Option

from search import __version__

if TYPE_CHECKING:
    from rich.console import Console

    from fbod.trained.model import TrainedModel

UNFINISHED, BAD_INPUT = 1, 2
HELP = ["-h", "--help"]
LARGEST_SIZE = (8192, 8192)

app = typer.Typer(
    help="Find which pacing strategy trains the best detector of small flying objects.\n\n"
    "Run a search with: fbod-search FILE [--output DIR] [--set KEY=VALUE]... [--dry-run]",
    add_completion=False,
    context_settings={"help_option_names": HELP},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Folder = Annotated[Path, Argument(metavar="DIR", help="A search's output folder.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A folder such as DIR/best.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Labelled footage: a folder or a label file.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="The plug-in that defines the model."),
]
DataKeys = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A key of `data`, as in data.format=coco."),
]
Confidence = Annotated[
    float | None, Option(min=0, max=1, metavar="C", help="Default: the model's threshold.")
]
Table = Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fbod-search {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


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
    address: Annotated[
        str | None, Option(metavar="RAY", help="Run on this Ray cluster: auto, or HOST:PORT.")
    ] = None,
) -> None:
    """Run, resume or extend a search. The word `run` is optional."""
    from search.config.experiment import load_experiment

    experiment = load_experiment(file, overrides or [])
    from search.commands.run import run_search

    try:
        finished = run_search(experiment, output, dry_run, address, _console())
    except KeyboardInterrupt:
        _console().print("The same command goes on from the last finished epoch.")
        raise
    except OSError:
        _console().print("Stopped. Nothing finished is lost, and the same command goes on.")
        raise
    if not finished:
        raise typer.Exit(UNFINISHED)


@app.command()
def ui(folder: Folder, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI for a search, on this machine only."""
    from search.commands.ui import serve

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
    """List strategies, picks, discrepancies and models, with their defaults."""
    from search.commands.catalogue import print_catalogue
    from search.config.plugins import load_plugins

    load_plugins([file] if file else [])
    print_catalogue(_console())


@app.command()
def inspect(
    data: Data,
    as_json: AsJson = False,
    sheet: Annotated[Path, Option(metavar="FILE.jpg")] = Path("runs/contact-sheet.jpg"),
    keys: DataKeys = None,
) -> None:
    """Count a data set, find what would spoil a study of it, and draw a contact sheet."""
    from fbod.data.audit import Audit
    from fbod.labels.assembly import Layout
    from search.commands.inspect import inspect
    from search.commands.outputs import refuse_overwriting
    from search.config.experiment import read_data_keys

    given = read_data_keys(data, keys or [])
    refuse_overwriting(sheet)
    audit = Audit.of(data, Layout(**given.layout), given.classes, given.size)
    if not inspect(audit, sheet, as_json, _console()):
        _fail(audit.diagnostics.faults[:1])


@app.command()
def init(
    data: Data,
    output: Annotated[Path, Option(metavar="FILE")] = Path("experiments.yaml"),
    keys: DataKeys = None,
) -> None:
    """Write a starting experiment file that suits the data and this machine."""
    from fbod.data.audit import Audit
    from fbod.labels.assembly import Layout
    from search.commands.starter import write_starter
    from search.config.experiment import read_data_keys

    given = read_data_keys(data, keys or [])
    audit = Audit.of(data, Layout(**given.layout), given.classes, LARGEST_SIZE, decode=False)
    write_starter(audit, data, given.layout | {"classes": given.classes}, output)
    for note in audit.diagnostics.notes:
        _console().print(note)
    _console().print(f"Wrote {output}. Run it with: fbod-search {shlex.quote(str(output))}")


@app.command()
def bootstrap(
    videos: Annotated[Path, Argument(metavar="VIDEOS", help="A video, or a folder of them.")],
    box: Annotated[float, Option(metavar="PIXELS", help="The side of the boxes to draw.")],
    output: Annotated[Path, Option(metavar="MODEL", help="A new folder.")],
    steps: Annotated[int | None, Option(min=1, metavar="N", help="Default: 3,000.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Train a detector on footage that has no labels."""
    import fbod
    from fbod.storage.atomic import draft_folder
    from fbod.storage.outputs import replace_outputs
    from search.commands.outputs import require_empty

    require_empty(output)
    fbod.prepare_process()
    console = _console()
    with draft_folder(output) as draft, console.status("Reading the footage") as status:
        model = fbod.bootstrap(videos, box, steps=steps, seed=seed, report=status.update)
        model.save(draft)
        replace_outputs(draft, output, last="model.json")
    console.print(
        f"Wrote {output}. Use it with: fbod-search detect {shlex.quote(str(output))} VIDEO"
    )


@app.command()
def evaluate(
    model: Model,
    data: Data,
    as_json: AsJson = False,
    confidence: Confidence = None,
    plugins: Plugins = None,
    keys: DataKeys = None,
) -> None:
    """Measure a detector on a data set's test clips."""
    from search.commands.evaluate import evaluate
    from search.config.experiment import read_data_keys

    trained, given = _load(model, plugins), read_data_keys(data, keys or [])
    evaluate(trained, data, given, confidence, as_json, _console())


@app.command()
def detect(
    model: Model,
    videos: Annotated[
        list[str],
        Argument(
            metavar="VIDEO...",
            help="Videos, images and folders, or stream URLs and camera numbers.",
        ),
    ],
    output: Table,
    confidence: Confidence = None,
    tile: Annotated[
        bool | None,
        Option(help="Search tiles at full resolution. Default: also tile larger frames."),
    ] = None,
    annotated: Annotated[Path | None, Option(metavar="FILE.mp4", help="Draw the boxes.")] = None,
    coco: Annotated[Path | None, Option(metavar="FILE.json", help="Also write COCO JSON.")] = None,
    events: Annotated[
        Path | None, Option(metavar="DIR", help="Link detections into events, with thumbnails.")
    ] = None,
    mask: Annotated[
        Path | None, Option(metavar="IMAGE", help="Report nothing where it is black.")
    ] = None,
    thorough: Annotated[
        bool, Option("--thorough", help="Search every frame whole, not five a second.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Find objects in new footage."""
    from search.commands.detect import Outputs, detect

    outputs = Outputs(output, annotated, coco, events)
    trained = _load(model, plugins)
    pipeline = trained.pipeline(confidence, tile, mask, thorough)
    _fail(detect(trained, videos, outputs, pipeline, _console()))


@app.command()
def review(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model, or a search's folder.")],
    output: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    footage: Annotated[
        Path | None, Argument(metavar="[FOOTAGE]", help="Without it: the search's suspect labels.")
    ] = None,
    confidence: Confidence = None,
    plugins: Plugins = None,
) -> None:
    """Write a page on which to accept, reject or name whole tracks."""
    from search.commands.review import review_footage, review_suspects

    if footage:
        trained = _load(model, plugins)
        _fail(review_footage(trained, footage, confidence, output, _console()))
    else:
        review_suspects(model, output, _console())


@app.command()
def export(
    model: Model, output: Annotated[Path, Option(metavar="FILE.onnx")], plugins: Plugins = None
) -> None:
    """Write a detector as ONNX, and check it against PyTorch."""
    from fbod.trained.export import export_onnx

    scores, corners = export_onnx(_load(model, plugins), output)
    _console().print(
        f"Wrote {output}. In onnxruntime its scores are within {scores:.1g} of PyTorch's, and its "
        f"corners within {corners:.1g} pixels."
    )


@app.command()
def select(
    model: Model,
    pool: Annotated[Path, Argument(metavar="POOL", help="Unlabelled videos or images.")],
    count: Annotated[int, Option(min=1, metavar="N")],
    output: Table,
    frames: Annotated[
        Path | None, Option(metavar="DIR", help="Write the frames and suggested boxes, for CVAT.")
    ] = None,
    labelled: Annotated[
        list[Path] | None, Option(metavar="DATA", help="More labels, whose frames to leave out.")
    ] = None,
    include_labelled: Annotated[bool, Option("--include-labelled", help="Leave none out.")] = False,
    sharp: Annotated[
        Path | None, Option(metavar="FILTER.json", help="Leave out what this blur filter rejects.")
    ] = None,
    step: Annotated[int, Option(min=1, metavar="N", help="Score every N-th frame.")] = 1,
    plugins: Plugins = None,
) -> None:
    """Choose the frames most worth labelling next."""
    from search.commands.select import Request, select

    request = Request(
        pool=pool,
        count=count,
        table=output,
        frames=frames,
        labelled=labelled or [],
        include_labelled=include_labelled,
        sharp=sharp,
        step=step,
    )
    _fail(select(_load(model, plugins), request, _console()))


@app.command()
def blur(
    model: Model,
    data: Data,
    as_json: AsJson = False,
    sigma: Annotated[float, Option(min=0.3, max=50, help="Of the blur, in source pixels.")] = 3.0,
    output: Annotated[Path, Option(metavar="DIR")] = Path("runs/blur"),
    apply: Annotated[
        Path | None, Option(metavar="FOLDER", help="Mark the blurred frames of this footage.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Decides which half is blurred.")] = 0,
    plugins: Plugins = None,
    keys: DataKeys = None,
) -> None:
    """Fit and test a filter for blurred frames."""
    from fbod.data.dataset import read_dataset
    from search.commands.blur import Request, blur
    from search.config.experiment import read_data_keys

    trained, given = _load(model, plugins), read_data_keys(data, keys or [])
    dataset = read_dataset(data, given.classes, **given.layout)
    _fail(blur(trained, dataset, Request(sigma, seed, output, apply), as_json, _console()))


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete them.")] = False) -> None:
    """Show how much disk the cache takes."""
    from fbod.storage.archives import clear_unpacked, unpacked_bytes
    from fbod.storage.cache import cache_files, cache_folder, cache_limit, clear_cache

    if clear:
        clear_cache()
        clear_unpacked()
    size = sum(path.stat().st_size for path in cache_files())
    zips = (
        f" Unpacked ZIP files take {own / 1e6:,.0f} MB more." if (own := unpacked_bytes()) else ""
    )
    _console().print(
        f"{cache_folder()} holds {size / 1e6:,.0f} MB of decoded frames, of at most "
        f"{cache_limit() / 1e9:g} GB.{zips}"
    )


def execute(arguments: list[str], errors: TextIO) -> int:
    """Run a command, and return its exit status."""
    commands = [each.callback.__name__ for each in app.registered_commands if each.callback]
    if arguments and arguments[0] not in (*commands, *HELP, "--version"):
        arguments = ["run", *arguments]
    log, notes = logging.getLogger("fbod"), _Notes(errors)
    log.addHandler(notes)
    try:
        return app(arguments, prog_name="fbod-search", standalone_mode=False) or 0
    except typer.TyperException as error:
        error.show(errors)  # type: ignore[attr-defined]
        return error.exit_code
    except (ValueError, OSError, MemoryError) as error:
        from search.commands.terminal import print_error

        for message in _messages(error):
            print_error(message, errors)
        return BAD_INPUT
    finally:
        log.removeHandler(notes)


class _Notes(logging.Handler):
    """Shows each of the library's warnings once."""

    def __init__(self, errors: TextIO) -> None:
        super().__init__()
        self._errors, self._shown = errors, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        from fbod.errors import printable

        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            print(printable(message), file=self._errors)


def _messages(error: Exception) -> Sequence[str]:
    from strategies.errors import InputError

    if isinstance(error, InputError):
        return error.args
    if isinstance(error, MemoryError):
        return ["the machine has run out of memory."]
    if isinstance(error, OSError):
        return [f"{error.filename}: {error.strerror}." if error.filename else str(error)]
    raise error


def _fail(messages: list[str]) -> None:
    from strategies.errors import InputError

    if messages:
        raise InputError(*messages)


def _load(folder: Path, plugins: list[Path] | None) -> "TrainedModel":
    from fbod.runtime.process import prepare_process
    from fbod.trained.model import load_model
    from search.config.plugins import load_plugins

    prepare_process()
    load_plugins(plugins or [])
    return load_model(folder)


def _console() -> "Console":
    from search.commands.terminal import Terminal

    return Terminal()
