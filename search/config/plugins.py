"""Users' strategies, discrepancies and models: from files, or from installed packages."""

import hashlib
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from fbod.errors import first_line, printable, without_credentials
from fbod.models import MODELS
from fbod.storage.hashes import digest
from strategies import StrategyError
from strategies.errors import InputError
from strategies.registry import DISCREPANCIES, PICKS, STRATEGIES, Registered

ENTRY_POINT_GROUP = "fbod_search.strategies"
MODULE_PREFIX = "fbod_plugin_"
OWN_PACKAGES = ("strategies", "fbod", "search")


@dataclass(frozen=True)
class Plugin:
    """A file's text. Workers get this, so the file is read once and is never on `sys.path`."""

    path: Path
    source: bytes

    @classmethod
    def load(cls, path: Path) -> "Plugin":
        try:
            plugin = cls(path, path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
        plugin.run()
        return plugin

    def run(self) -> None:
        """Execute it, once in this process, under a name that no package has."""
        name = MODULE_PREFIX + hashlib.sha256(self.source).hexdigest()[:20]
        if name in sys.modules:
            return
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self.path)
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{self.path}: cannot be loaded: {describe_fault(error)}") from error


def load_plugins(files: Iterable[Path]) -> None:
    load_installed_plugins()
    for file in files:
        Plugin.load(file)


@cache
def load_installed_plugins() -> None:
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            raise InputError(
                f"The plug-in {entry_point.value} cannot be loaded: {describe_fault(error)}"
            ) from error


def plugin_files() -> set[str]:
    """Return the files that define what users have registered."""
    parts = (part for each in (STRATEGIES, PICKS, DISCREPANCIES, MODELS) for part in each.values())
    return {str(sys.modules[part.module].__file__) for part in parts if code_version(part)}


def code_version(part: Registered) -> str | None:
    """Return a name that changes when a plug-in's code does; None for what is built in."""
    return _package_version(part.module.partition(".")[0])


@cache
def _package_version(name: str) -> str | None:
    if name in OWN_PACKAGES:
        return None
    if name.startswith(MODULE_PREFIX):
        return name.removeprefix(MODULE_PREFIX)
    package = sys.modules[name]
    files = [
        file for folder in getattr(package, "__path__", []) for file in Path(folder).rglob("*.py")
    ]
    sources = [file.read_bytes() for file in sorted(files) or [Path(str(package.__file__))]]
    return digest([hashlib.sha256(source).hexdigest() for source in sources])


def describe_fault(error: BaseException) -> str:
    """Say what went wrong in one line, with the line of the plug-in file that led to it."""
    if isinstance(error, StrategyError):
        return str(error)
    places = [
        f" ({frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX)
    ]
    cause = printable(without_credentials(first_line(error)))
    return f"{type(error).__name__}: {cause}{places[-1] if places else ''}"
