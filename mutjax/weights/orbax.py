"""Orbax checkpoints of named weights, written in batches and read slice by slice."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorstore
from orbax.checkpoint import v1 as ocp

from mutjax.errors import MutjaxError
from mutjax.weights.runs import WEIGHTS
from mutjax.weights.tensors import Index, Tensor

_CHUNK_BYTES = 2**22  # the unit of reading, so that any mesh can fetch just its own slices
_BATCH_BYTES = 2**27


def silence_logs() -> None:
    """For commands: Orbax logs a page of traceback for each failure that `writing` puts in one line."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)


@contextmanager
def writing(what: str) -> Iterator[None]:
    """Orbax's settings, and its failures as one line."""
    context = ocp.Context()
    context.array.saving.storage_options.chunk_byte_size = _CHUNK_BYTES
    try:
        with context:
            yield
    except MutjaxError:
        raise
    except (OSError, ValueError) as error:  # TensorStore raises ValueError, with the cause deep inside
        number = re.search(r"os_error_code='(\d+)'", str(error))
        cause = os.strerror(int(number[1])) if number else " ".join(str(error).split())[:200]
        raise MutjaxError(
            f"can't write {what} ({cause}): make room on the disk, then repeat the command"
        ) from error


def write_tensors(folder: Path, tensors: Mapping[str, Tensor]) -> None:
    batch: dict[str, np.ndarray] = {}
    for count, (name, tensor) in enumerate(tensors.items(), 1):
        batch[name] = tensor[:]
        if count == len(tensors) or sum(array.nbytes for array in batch.values()) >= _BATCH_BYTES:
            _write_undisturbed(ocp.partial.save, folder.resolve(), batch)
            batch = {}
    _write_undisturbed(ocp.partial.finalize, folder.resolve())


def _write_undisturbed(write: Callable[..., object], *arguments: object) -> None:
    """A signal waits for the write. Interrupted, Orbax's threads would go on filling a deleted folder."""

    def run() -> None:
        with writing("the Orbax folder"):
            write(*arguments)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()  # it is joined only if no signal came while it started
        thread.submit(run).result()


def read_tensors(checkpoint: Path) -> dict[str, Tensor]:
    """Orbax restores only whole arrays, so this opens the TensorStore that it keeps them in."""
    base = {"driver": "file", "path": f"{(checkpoint / WEIGHTS).resolve()}/"}

    def tensor(name: str) -> Tensor:
        spec = {"driver": "zarr3", "fill_missing_data_reads": False}
        stored = tensorstore.open(spec, kvstore=store / f"{name}/", read=True).result()

        def read(index: Index) -> np.ndarray:
            with reading(checkpoint):
                return stored[index].read().result()

        return Tensor(stored.shape, stored.dtype.numpy_dtype, read)

    with reading(checkpoint):
        store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
        keys = [key.decode() for key in store.list().result()]
        names = [key.removesuffix("/zarr.json") for key in keys if key.endswith("/zarr.json")]
        if not names:
            raise FileNotFoundError
        return {name: tensor(name) for name in names}


@contextmanager
def reading(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, FileNotFoundError) as error:
        raise MutjaxError(
            f"{checkpoint} is cut off or damaged: copy it again, or remove it to use an earlier checkpoint"
        ) from error
