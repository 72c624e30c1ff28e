"""The command as a process: however it ends, standard error holds only its own words."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, TextIO

from search.offline import stay_offline

DEBUG = "FBOD_SEARCH_DEBUG"
FAILED, INTERRUPTED = 1, 130
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def main() -> None:
    status, received = FAILED, list[int]()
    # Registered first, so it runs last. Tearing down the libraries would take a second or more.
    atexit.register(lambda: _exit(status))
    gc.set_threshold(100_000)  # searching their many objects for cycles slows importing them
    stay_offline()
    errors = sys.stderr if os.environ.get(DEBUG) else _take_standard_error()
    try:
        _interrupt_on_signals(received)
        from search.commands.cli import execute

        status = execute(sys.argv[1:], errors)
    except BaseException as error:
        if received:  # a library may turn the interruption into any error
            status = INTERRUPTED
        elif os.environ.get(DEBUG):
            raise
        else:
            _report_unexpected(error, errors)
    for number in STOPPING:  # a second signal must not cut the cleaning up short
        signal.signal(number, signal.SIG_IGN)
    if status == INTERRUPTED and received:
        status = 128 + received[0]
        with suppress(OSError):  # the terminal may be gone
            print(f"Stopped by {signal.Signals(received[0]).name}.", file=errors)


def _take_standard_error() -> TextIO:
    """Return it, and give the libraries none: their C code writes there past any logging."""
    own = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    return own


def _interrupt_on_signals(received: list[int]) -> None:
    def interrupt(number: int, _: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def interrupt_again(ignored: Any) -> None:
        if ignored.exc_type is KeyboardInterrupt:  # it fell in a destructor, which drops it
            threading.Timer(0.05, os.kill, (os.getpid(), received[0])).start()

    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    sys.unraisablehook = interrupt_again


def _report_unexpected(error: BaseException, errors: TextIO) -> None:
    from search.commands.terminal import print_error
    from search.config.plugins import describe_fault

    print_error(f"unexpected {describe_fault(error)}. To see where, set {DEBUG}=1.", errors)


def _exit(status: int) -> None:
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
