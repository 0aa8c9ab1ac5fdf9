"""Writing files safely, and where the cache is."""

import fcntl
import os
from pathlib import Path
from typing import IO, Any

from mutjax.errors import MutjaxError

VOLUME_ENTRIES = ("lost+found",)  # what the top of a new, empty volume holds


def cache_folder() -> Path:
    """For downloads and compiled programs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mutjax"


def compiled_folder() -> str:
    return str(cache_folder() / "compiled")


def write_whole(path: Path, content: bytes) -> None:
    """A reader finds the old file or the new one, never a part."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def lock(file: IO[Any], folder: Path) -> None:
    """Keep other processes out of `folder`. The system lifts the lock however this one ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise MutjaxError(
            f"{folder} is in use by a run that is still going: stop it, or choose another output"
        ) from error
