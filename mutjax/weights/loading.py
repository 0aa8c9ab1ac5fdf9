"""One way in for every kind of stored model."""

from pathlib import Path
from typing import NamedTuple

from jax.sharding import Mesh
from jax.typing import DTypeLike

from mutjax.model import Llama
from mutjax.weights.huggingface import load_llama, model_folder
from mutjax.weights.mutations import fingerprint


class OpenModel(NamedTuple):
    llama: Llama
    folder: Path  # holds the tokenizer and, if the model has one, its own mutation
    fingerprint: str


def open_model(model: str | Path, dtype: DTypeLike, mesh: Mesh | None = None) -> OpenModel:
    folder = model_folder(model)
    llama = load_llama(folder, dtype)
    return OpenModel(llama, folder, fingerprint(llama.weights()))
