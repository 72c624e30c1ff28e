"""Ending a process whose training has stopped moving, and saying where it stood."""

import faulthandler
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fbod.models.recipe import Recipe
from fbod.runtime.executors import Executor
from search.config.plugins import plugin_files
from search.wording import duration

COMPILING_SECONDS = 1800
SLOWEST_STEPS = 10  # a slow machine gets this many times its longest step


@contextmanager
def ended_if_stalled(seconds: float, recipe: Recipe, stack_file: Path) -> Iterator[None]:
    """The timer is faulthandler's, which fires also while a hung call holds Python's lock."""
    done, limit = threading.Event(), max(seconds, COMPILING_SECONDS if recipe.compile else 0)

    def postpone_while_moving() -> None:
        seen, since, longest = Executor.activity, time.monotonic(), 0.0
        while not done.wait(min(1.0, limit / 10)):
            if Executor.activity != seen:
                longest = max(longest, time.monotonic() - since)
                seen, since = Executor.activity, time.monotonic()
                patience = max(limit, SLOWEST_STEPS * min(longest, limit))
                faulthandler.dump_traceback_later(patience, file=file, exit=True)

    with stack_file.open("w") as file:
        faulthandler.dump_traceback_later(limit, file=file, exit=True)
        (watchdog := threading.Thread(target=postpone_while_moving, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            watchdog.join()
            faulthandler.cancel_dump_traceback_later()
            stack_file.unlink()


def stall_in(stack_file: Path) -> tuple[str, bool] | None:
    """Return what to say of a stall, if there was one, and whether it was in a plug-in."""
    stack = stack_file.read_text(errors="replace") if stack_file.exists() else ""
    if not (timeout := re.match(r"Timeout \((\d+):(\d+):(\d+)", stack)):
        return None
    hours, minutes, seconds = map(int, timeout.groups())
    waited = f"It made no step for {duration(3600 * hours + 60 * minutes + seconds)}"
    # The stack spells out what is not ASCII.
    plugins = {file.encode("ascii", "backslashreplace").decode(): file for file in plugin_files()}
    for file, line in re.findall(r'File "(.*)", line (\d+)', stack):
        if file in plugins:
            return f"{waited}, at {plugins[file]}:{line}.", True
    return f"{waited}. If the machine is that slow, raise search.stall_limit.", False
