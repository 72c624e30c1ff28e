"""Settings for a whole process. The library never applies them: the command and its workers do."""

import ctypes
import platform

import torch

from fbod.runtime.limits import usable_cores

MALLOC_OPTIONS = {-1: 2**29, -2: 2**26, -3: 2**25}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def prepare_process(threads: int | None = None) -> None:
    """Use `threads`, or as many as a container allows, and keep freed memory for reuse."""
    torch.set_num_threads(threads or min(torch.get_num_threads(), usable_cores()))
    # glibc gives each large tensor back, and faulting it in again can double a pass's time.
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
