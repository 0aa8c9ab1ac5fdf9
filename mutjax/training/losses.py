"""Losses as sums over tokens. Dividing is left to the step, which knows the count for the whole batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mutjax.data.packing import Batch
from mutjax.model import Llama
from mutjax.model.sharding import constrain
from mutjax.training.learner import Learner, Weights


class Losses(NamedTuple):
    language: Array  # over the target tokens
    keys: Array  # over all tokens; zero without a calculator


def summed_losses(learner: Learner, trainable: Weights, frozen: Weights, batch: Batch) -> Losses:
    llama, mutation, train = (
        learner.llama(trainable, frozen),
        learner.mutation_of(trainable),
        learner.config.train,
    )
    output = llama(batch.tokens, batch.segment_ids, mutation=mutation, remat=train.remat)
    # An example's first token is never a target, so nothing is predicted across examples or round the end.
    labels, is_target = (jnp.roll(part, -1, axis=1) for part in (batch.tokens, batch.is_target))
    language = language_loss(llama, output.hidden, labels, is_target, train.loss_chunk)
    keys = jnp.zeros(())
    if learner.calculator:
        each_site = [cross_entropy(aux.reading, batch.keys, batch.segment_ids) for aux in output.aux]
        keys = jnp.mean(jnp.stack(each_site))
    return Losses(language, keys)


def language_loss(
    llama: Llama,
    hidden: Float[Array, "batch time embed"],
    labels: Int[Array, "batch time"],
    counts: Int[Array, "batch time"],
    chunk: int,
) -> Array:
    """Logits are the largest activation, so both passes make only `chunk` positions of them at a time."""
    chunk = min(chunk, labels.shape[1])

    def in_chunks(x: Array) -> Array:
        x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % chunk)] + [(0, 0)] * (x.ndim - 2))
        return x.reshape(len(x), -1, chunk, *x.shape[2:]).swapaxes(0, 1)

    @jax.checkpoint
    def of_chunk(parts: tuple[Array, ...]) -> Array:
        hidden, labels, counts = parts
        return cross_entropy(constrain(llama.mesh, llama.logits(hidden), None, "tensor"), labels, counts)

    return jax.lax.map(of_chunk, tuple(map(in_chunks, (hidden, labels, counts)))).sum()


def cross_entropy(logits: Float[Array, "... classes"], labels: Array, counts: Array) -> Array:
    # Picking the label by a comparison keeps a sharded vocabulary sharded, where indexing would gather it.
    chosen = jnp.where(jnp.arange(logits.shape[-1]) == labels[..., None], logits, 0).sum(axis=-1)
    return jnp.where(counts > 0, jax.nn.logsumexp(logits, axis=-1) - chosen, 0).sum()
