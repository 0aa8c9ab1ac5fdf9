"""Making a folder that no reader finds half written."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mutjax.errors import MutjaxError
from mutjax.files import VOLUME_ENTRIES, lock

_INNER_STAGE = ".mutjax.partial"


def require_vacant(destination: Path) -> None:
    names = {path.name for path in destination.glob("*")}
    if destination.is_file() or names - {_INNER_STAGE, *VOLUME_ENTRIES}:
        raise MutjaxError(f"{destination} already exists: choose a new folder, or remove that one")


@contextmanager
def staged(destination: Path, last: str) -> Iterator[Path]:
    """Gives the path of a folder to make, whose contents become `destination`'s when the block ends well.

    A destination that exists may be a mount point, which can't be replaced or reached by a rename from
    outside. So it is filled from within, and the file `last`, without which it doesn't open, arrives last.
    """
    exists = destination.exists()
    stage = destination / _INNER_STAGE if exists else destination.with_name(f".{destination.name}.partial")
    stage.mkdir(parents=True, exist_ok=True)
    with (stage / "lock").open("w") as held:
        lock(held, destination)
        try:
            require_vacant(destination)
            for left_by_a_kill in filter(Path.is_dir, list(stage.iterdir())):
                shutil.rmtree(left_by_a_kill)
            yield (made := stage / "contents")
            if exists:
                for path in sorted(made.iterdir(), key=lambda path: path.name == last):
                    path.rename(destination / path.name)
            else:
                made.rename(destination)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
