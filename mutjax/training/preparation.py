"""From a config to a learner. Whatever can be refused is refused here, before the long work."""

import hashlib
from pathlib import Path

import jax
import numpy as np

from mutjax.data.calculator import blank_calculator
from mutjax.errors import MutjaxError
from mutjax.model import LlamaConfig, make_mesh
from mutjax.model.kernels import fastest_kernel
from mutjax.model.sharding import AnyMesh, require_divides
from mutjax.mutation import Calculator, Mutation, rule_class
from mutjax.training.config import RunConfig
from mutjax.training.learner import Learner
from mutjax.weights.loading import StoredModel
from mutjax.weights.mutations import find_mutation, has_mutation, load_mutation
from mutjax.weights.tensors import usual_dtype
from mutjax.weights.tokenizer import Tokenizer


def make_learner(config: RunConfig, base: StoredModel, fingerprint: str, tokenizer: Tokenizer) -> Learner:
    mesh, train = make_mesh(**config.mesh.model_dump()), config.train
    require_fits(config, base.config, mesh)
    dtype = usual_dtype() if train.dtype == "auto" else train.dtype
    kernel = fastest_kernel(dtype, base.config.head_dim) if train.attention == "auto" else "reference"
    mutation = _starting_mutation(config, base, fingerprint, tokenizer)
    return Learner(config, base.config, mesh, dtype, kernel, mutation)


def require_fits(config: RunConfig, shape: LlamaConfig, mesh: AnyMesh) -> None:
    require_divides(mesh, shape)
    train, shards = config.train, mesh.shape["data"] * mesh.shape["fsdp"]
    if train.batch_size % (shards * train.microbatches):
        raise MutjaxError(
            f"train.batch_size={train.batch_size} doesn't split into {train.microbatches} microbatches on "
            f"{shards} data and FSDP shards: choose a multiple of {shards * train.microbatches}"
        )
    if config.data.length > shape.max_position_embeddings:
        raise MutjaxError(
            f"data.length={config.data.length} is beyond the model's context: "
            f"choose at most {shape.max_position_embeddings}"
        )


def layout_digest(mutation: Mutation) -> str:
    """A hash of the lanes, which a checkpoint's arrays don't hold."""
    lanes = [(site.layers, np.flatnonzero(site.mask).tolist()) for site in mutation.sites]
    return hashlib.sha256(repr(lanes).encode()).hexdigest()[:32]


def _starting_mutation(
    config: RunConfig, base: StoredModel, fingerprint: str, tokenizer: Tokenizer
) -> Mutation | None:
    start = config.mutation.start
    if start is None and has_mutation(base.folder):
        raise MutjaxError(
            f"{config.model} has a mutation: set mutation.start=auto to train it too, or none to drop it"
        )
    if start is None or start == "none":
        return None
    if start == "auto":
        if (folder := find_mutation(base.folder, fingerprint)) is None:
            raise MutjaxError(
                f"no mutation is known for {config.model}: fit one with "
                f"`mutjax train model={config.model} output=DIR`, then set mutation.start=DIR"
            )
        return load_mutation(folder, fingerprint)
    if has_mutation(folder := Path(start).expanduser()):
        return load_mutation(folder, fingerprint)
    return _new_mutation(config, start, base.config, tokenizer)


def _new_mutation(config: RunConfig, name: str, shape: LlamaConfig, tokenizer: Tokenizer) -> Mutation:
    settings, depth = config.mutation, shape.num_hidden_layers
    if outside := [layer for layer in settings.layers if not -depth <= layer < depth]:
        raise MutjaxError(f"mutation.layers has {outside[0]}: choose from the model's 0 to {depth - 1}")
    try:
        rule = blank_calculator(tokenizer) if name == Calculator.name else rule_class(name)()
        return Mutation.create(
            jax.random.key(config.seed),
            rule,
            layers=[layer % depth for layer in settings.layers],
            hidden=shape.intermediate_size,
            lanes=settings.lanes,
            straight_through=settings.straight_through,
        )
    except ValueError as error:
        raise MutjaxError(
            f"mutation.start={name} is no mutation's folder, and as a new one: {error}"
        ) from error
