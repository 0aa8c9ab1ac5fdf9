"""One way in for every kind of stored model: a hub id, a Hugging Face or Orbax folder, or a run."""

from pathlib import Path
from typing import Any, NamedTuple

from jax.sharding import Mesh
from jax.typing import DTypeLike

from mutjax.errors import MutjaxError
from mutjax.model import Llama, LlamaConfig
from mutjax.model.sharding import standard_mesh
from mutjax.weights import huggingface, lora, runs
from mutjax.weights.mutations import fingerprint, has_mutation
from mutjax.weights.tensors import Tensor, build_llama, require_llama


class StoredModel(NamedTuple):
    config: LlamaConfig
    tensors: dict[str, Tensor]
    folder: Path  # holds the config, the tokenizer and, if the model has one, its own mutation


class OpenModel(NamedTuple):
    llama: Llama
    folder: Path  # as above
    fingerprint: str


def open_model(model: str | Path, dtype: DTypeLike, mesh: Mesh | None = None) -> OpenModel:
    """Load a model onto the default device, or straight into its shards on `mesh`."""
    config, tensors, folder = open_stored(model)
    llama = build_llama(config, tensors, dtype, None if mesh is None else standard_mesh(mesh))
    return OpenModel(llama, folder, fingerprint(tensors))


def open_stored(model: str | Path) -> StoredModel:
    """Find and check a model without reading its weights. Of a run, this is the newest checkpoint."""
    folder = huggingface.model_folder(model)
    if (folder / runs.RUN_FILE).exists():
        return _open_run(folder, runs.latest_checkpoint(folder))
    if (folder / runs.FILES / runs.PROGRESS_FILE).exists():
        return _open_run(folder.resolve().parents[1], folder)
    config = huggingface.read_config(folder)
    if not (folder / runs.ORBAX_FILE).exists():
        return StoredModel(config, huggingface.read_tensors(folder), folder)
    runs.read_versioned(folder / runs.ORBAX_FILE)
    tensors = _read_orbax(folder)
    require_llama(tensors, config, folder)
    return StoredModel(config, tensors, folder)


def _open_run(run: Path, checkpoint: Path | None) -> StoredModel:
    record = runs.read_versioned(run / runs.RUN_FILE)
    if checkpoint is None:
        if not has_mutation(run):
            raise MutjaxError(f"the run in {run} has saved nothing yet: repeat its command to finish it")
        return _open_base(run, record)._replace(folder=run)

    files, trained = checkpoint / runs.FILES, _read_orbax(checkpoint)
    progress, config = runs.read_versioned(files / runs.PROGRESS_FILE), huggingface.read_config(files)
    if progress["weights"] == "all":
        tensors = {name: tensor for name, tensor in trained.items() if not name.startswith(runs.MUTATION)}
    else:
        tensors = lora.merge(_open_base(run, record).tensors, trained, progress["lora_scale"])
    require_llama(tensors, config, checkpoint)
    return StoredModel(config, tensors, files)


def _open_base(run: Path, record: dict[str, Any]) -> StoredModel:
    model, remedy = record["model"], f'set "model" in {run / runs.RUN_FILE} to where the original is'
    try:
        base = open_stored(run / model if (run / model).is_dir() else model)
    except MutjaxError as error:
        raise MutjaxError(f"{run} needs the model that it began from ({error}): {remedy}") from error
    if fingerprint(base.tensors) != record["contents"]["model"]:
        raise MutjaxError(f"the weights of {model} have changed since {run} began from them: {remedy}")
    return base


def _read_orbax(checkpoint: Path) -> dict[str, Tensor]:
    from mutjax.weights import orbax  # slow to import, and most loads don't need it

    return orbax.read_tensors(checkpoint)
