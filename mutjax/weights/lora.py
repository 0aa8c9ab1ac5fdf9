"""LoRA adapters among named weights, and merging them into the matrices that they adapt."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from mutjax.weights.tensors import Index, Tensor, to_host

DOWN, UP = ".lora_down", ".lora_up"  # suffixes to a matrix's name


def adapter_pairs(weights: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    names = (name.removesuffix(DOWN) for name in weights if name.endswith(DOWN))
    return {name: (weights[name + DOWN], weights[name + UP]) for name in names}


def merge(base: Mapping[str, Tensor], trained: Mapping[str, Any], scale: float) -> dict[str, Any]:
    """The model that a run has made: `base`, with `trained` weights in place and its adapters added."""
    merged = {name: trained.get(name, tensor) for name, tensor in base.items()}
    for name, (down, up) in adapter_pairs(trained).items():
        read = partial(_read_merged, base[name], down, up, scale)
        merged[name] = Tensor(base[name].shape, np.dtype(np.float32), read)
    return merged


def _read_merged(base: Tensor, down: Any, up: Any, scale: float, index: Index) -> np.ndarray:
    # In float64 on the host, so that every machine and mesh rounds to the same weights and fingerprint.
    rows, columns = index
    change = to_host(up[rows]).astype(np.float64) @ (scale * to_host(down[:, columns]).astype(np.float64))
    change += base[index].astype(np.float32)
    return change.astype(np.float32)
