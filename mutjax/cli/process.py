"""Settings for the whole process, which a command may make and a library may not."""

import ctypes
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """On CPU, XLA frees its scratch space after each step, and faulting it back in takes a third of a step.

    Call this before JAX starts its threads.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in [(_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)]:
            ctypes.CDLL(None).mallopt(option, value)


def quieten_libraries() -> None:
    import datasets

    from mutjax.weights import orbax

    orbax.silence_logs()
    if not sys.stderr.isatty():
        datasets.disable_progress_bars()


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python on the spot, and no `finally` cleans up."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
