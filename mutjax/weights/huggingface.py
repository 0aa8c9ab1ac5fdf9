"""Hugging Face model folders, read tensor by tensor and without PyTorch."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from safetensors import SafetensorError, safe_open

from mutjax.errors import MutjaxError
from mutjax.model import Llama, LlamaConfig, WeightSpec

WEIGHTS_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"


def model_folder(model: str | Path) -> Path:
    """The folder itself, or the local copy of a hub id, downloaded if need be."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    try:
        # The config comes first, so that another architecture is refused before its weights are fetched.
        read_config(Path(huggingface_hub.hf_hub_download(str(model), "config.json")).parent)
        wanted = [
            "*.json",
            "*.jinja",
            "*.txt",
            "tokenizer.model",
            "model*.safetensors",
            "mutation.safetensors",
        ]
        return Path(
            huggingface_hub.snapshot_download(str(model), allow_patterns=wanted, ignore_patterns="*/*")
        )
    except huggingface_hub.errors.GatedRepoError as error:
        raise MutjaxError(
            f"{model} is gated: accept its licence on the hub, then run `hf auth login`"
        ) from error
    except huggingface_hub.errors.LocalEntryNotFoundError as error:
        raise MutjaxError(
            f"can't fetch {model} from the hub: check the name and the network, or give a folder"
        ) from error
    except (huggingface_hub.errors.HfHubHTTPError, huggingface_hub.errors.HFValidationError) as error:
        raise MutjaxError(
            f"{model} is neither a folder nor a model on the hub: check the spelling"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise MutjaxError(f"{path.parent} has no {path.name}: check the folder") from error
    except ValueError as error:
        raise MutjaxError(f"{path} isn't valid JSON ({error}): restore the file") from error


def read_config(folder: Path) -> LlamaConfig:
    return LlamaConfig.from_hf(read_json(folder / "config.json"))


def open_safetensors(path: Path) -> Any:
    try:
        return safe_open(path, framework="numpy")
    except FileNotFoundError as error:
        raise MutjaxError(f"{path} is missing: download or copy it again") from error
    except SafetensorError as error:
        raise MutjaxError(f"{path} is cut off or damaged ({error}): download or copy it again") from error


class Checkpoint:
    """The tensors of a folder, checked against its config before any is read."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.config = folder, read_config(folder)
        index = folder / INDEX_FILE
        names = set(read_json(index)["weight_map"].values()) if index.exists() else {WEIGHTS_FILE}
        shards = [open_safetensors(folder / name) for name in sorted(names)]
        self._shards = {tensor: shard for shard in shards for tensor in shard.keys()}  # noqa: SIM118
        self._check()

    def read(self, name: str) -> np.ndarray:
        return self._shards[name].get_tensor(name)

    def _check(self) -> None:
        expected = Llama(self.config, lambda spec: jax.ShapeDtypeStruct(spec.shape, jnp.float32)).weights()
        for name, weight in expected.items():
            if name not in self._shards:
                raise MutjaxError(f"{self.folder} lacks the tensor {name}: download the model again")
            if (shape := tuple(self._shards[name].get_slice(name).get_shape())) != weight.shape:
                raise MutjaxError(f"{name} has shape {shape}, but config.json implies {weight.shape}")
        for name in self._shards.keys() - expected.keys():
            if not (name.endswith("inv_freq") or self._is_tied_copy(name)):
                raise MutjaxError(f"{self.folder} holds {name}, which its config.json has no use for")

    def _is_tied_copy(self, name: str) -> bool:
        return name == "lm_head.weight" and np.array_equal(
            self.read(name), self.read("model.embed_tokens.weight")
        )


def load_llama(folder: Path, dtype: DTypeLike = jnp.float32) -> Llama:
    checkpoint = Checkpoint(folder)

    def read(spec: WeightSpec) -> jax.Array:
        return jax.device_put(checkpoint.read(spec.name).astype(dtype, copy=False))

    return Llama(checkpoint.config, read, dtype)
