"""Writing any stored model as a Hugging Face or an Orbax folder."""

import dataclasses
import json
import logging
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from mutjax.errors import MutjaxError
from mutjax.model import LlamaConfig
from mutjax.mutation import rule_class
from mutjax.weights import mutations, orbax, runs
from mutjax.weights.huggingface import DTYPES, WEIGHTS_FILE, read_json
from mutjax.weights.loading import open_stored
from mutjax.weights.tensors import Tensor

log = logging.getLogger(__name__)

SHARD_BYTES = 5 * 10**9


def convert(
    source: str | Path, destination: Path, to: Literal["orbax", "hf"], dtype: str | None = None
) -> None:
    """Copy a model tensor by tensor, with LoRA merged. `destination` appears only once it is whole.

    Without `dtype`, no bit is lost: weights keep their stored type, and merged ones are float32.
    """
    destination = destination.expanduser().resolve()
    if destination.is_file() or any(destination.glob("*")):
        raise MutjaxError(f"{destination} already exists: choose a new folder, or remove that one")
    config, tensors, folder = open_stored(source)
    has_mutation = mutations.has_mutation(folder)
    if to == "hf" and has_mutation:
        _require_right_without_mutation(folder)
    if dtype is not None:
        tensors = {name: tensor.astype(dtype) for name, tensor in tensors.items()}

    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{destination.name}.", dir=destination.parent) as scratch:
        partial = Path(scratch, "model")
        log.info("Writing %.2f GB to %s", sum(t.nbytes for t in tensors.values()) / 1e9, destination)
        if to == "orbax":
            orbax.write_tensors(partial, tensors)
            runs.write_versioned(partial / runs.ORBAX_FILE, {})
        else:
            _write_safetensors(partial, tensors)
        runs.copy_description(folder, partial)
        _update_config(partial / "config.json", config, tensors)
        if has_mutation:
            for name in (mutations.ARRAYS_FILE, mutations.DESCRIPTION_FILE):
                shutil.copyfile(folder / name, partial / name)
        partial.replace(destination)
    if to == "hf" and has_mutation:
        log.warning(
            "transformers will run these weights without their mutation. It is beside them, in %s, "
            "where mutjax.load finds it.",
            mutations.ARRAYS_FILE,
        )


def _require_right_without_mutation(folder: Path) -> None:
    name = read_json(folder / mutations.DESCRIPTION_FILE)["rule"]
    try:
        replaces = rule_class(name).replaces
    except ValueError as error:
        raise MutjaxError(str(error)) from error
    if replaces:
        raise MutjaxError(
            f"this model was trained with the {name} mutation, which transformers can't run, and its weights "
            "are wrong without it: open it with mutjax.load, or convert it with --to orbax"
        )


def _update_config(path: Path, config: LlamaConfig, tensors: Mapping[str, Tensor]) -> None:
    """Write the keys of both transformers 4 and 5: each silently ignores some of the other's."""
    dtypes = {tensor.dtype.name for tensor in tensors.values()}
    dtype = dtypes.pop() if len(dtypes) == 1 else "float32"
    scaling = config.rope_scaling and {"rope_type": "llama3", **dataclasses.asdict(config.rope_scaling)}
    keys = {
        "dtype": dtype,
        "torch_dtype": dtype,
        "rope_theta": config.rope_theta,
        "rope_scaling": scaling,
        "rope_parameters": (scaling or {"rope_type": "default"}) | {"rope_theta": config.rope_theta},
    }
    path.write_text(json.dumps(read_json(path) | keys, indent=2) + "\n")


def _write_safetensors(folder: Path, tensors: Mapping[str, Tensor]) -> None:
    shards: list[dict[str, Tensor]] = [{}]
    for name, tensor in tensors.items():
        if shards[-1] and sum(other.nbytes for other in shards[-1].values()) + tensor.nbytes > SHARD_BYTES:
            shards.append({})
        shards[-1][name] = tensor
    folder.mkdir()
    if len(shards) == 1:
        _write_shard(folder / WEIGHTS_FILE, tensors)
        return
    files: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        _write_shard(folder / file, shard)
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {"total_size": sum(t.nbytes for t in tensors.values())}, "weight_map": files}
    (folder / f"{WEIGHTS_FILE}.index.json").write_text(json.dumps(index, indent=2) + "\n")


def _write_shard(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """The safetensors library writes only from memory, a whole file at once. This streams the same format."""
    codes = {dtype: code for code, dtype in DTYPES.items()}
    widest_first = sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize)  # keeps each aligned
    entries, offset = {}, 0
    for name, tensor in widest_first:
        span = [offset, offset := offset + tensor.nbytes]
        entries[name] = {"dtype": codes[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
    header = json.dumps({"__metadata__": {"format": "pt"}, **entries}).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for _, tensor in widest_first:
            file.writelines(np.ascontiguousarray(block).tobytes() for block in tensor.blocks())
