"""The compiled programs. Weights are arguments, and only array shapes cause a compilation."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from mutjax.inference.sampling import Sampling, sample
from mutjax.model import Cache, Llama
from mutjax.model.sharding import replicate
from mutjax.mutation import Aux, Mutation
from mutjax.mutation.calculator.machine import Readout
from mutjax.mutation.calculator.rule import Trace

MAX_STEPS = 32  # tokens for each call of `decode`


class Rows(NamedTuple):
    token: Int[Array, "batch"]  # the last one, which the cache doesn't hold yet
    remaining: Int[Array, "batch"]  # how many more may be generated; 0 for a finished row
    key: UInt32[Array, "batch 2"]


class Steps(NamedTuple):
    """What one call of `decode` made."""

    live: Bool[Array, "steps batch"]
    tokens: Int[Array, "steps batch"]
    readouts: Readout | None  # the calculator as each token was chosen


def calculator_trace(aux: tuple[Aux, ...]) -> Trace | None:
    return next((site.trace for site in aux if isinstance(site.trace, Trace)), None)


@jax.jit
def logits(
    model: Llama, mutation: Mutation | None, tokens: Int[Array, "batch time"]
) -> Float[Array, "batch time vocab"]:
    return model.logits(model(tokens, mutation=mutation).hidden)


@jax.jit
def trace(model: Llama, mutation: Mutation, tokens: Array, segment_ids: Array) -> Trace | None:
    return replicate(model.mesh, calculator_trace(model(tokens, segment_ids, mutation=mutation).aux))


@functools.partial(jax.jit, donate_argnames="cache")
def prefill(model: Llama, mutation: Mutation | None, cache: Cache, tokens: Array, segment_ids: Array) -> Any:
    return model(tokens, segment_ids, mutation=mutation, cache=cache).cache


@functools.partial(jax.jit, donate_argnames="cache")
def decode(
    model: Llama,
    mutation: Mutation | None,
    cache: Cache,
    rows: Rows,
    sampling: Sampling,
    eos_ids: Int[Array, "eos"],
    count: int,
) -> tuple[Cache, Rows, Steps]:
    """Generate `count` tokens for each row, or fewer if all finish."""

    @jax.jit  # so that the shapes and the loop share one tracing
    def step(cache: Any, rows: Rows) -> tuple[Any, Rows, Steps]:
        live = rows.remaining > 0
        output = model(rows.token[:, None], live[:, None].astype(jnp.int32), mutation=mutation, cache=cache)
        key, draw = jax.vmap(jax.random.split, out_axes=1)(rows.key)
        token = sample(model.logits(output.hidden[:, 0]), draw, sampling)
        remaining = jnp.where(live & ~jnp.isin(token, eos_ids), rows.remaining - 1, 0)
        report = calculator_trace(output.aux)
        readout = jax.tree.map(lambda leaf: leaf[:, 0], report.readout) if report else None
        return output.cache, Rows(token, remaining, key), Steps(live, token, readout)

    def record(loop: tuple[Array, Cache, Rows, Steps]) -> tuple[Array, Cache, Rows, Steps]:
        index, cache, rows, steps = loop
        cache, rows, made = step(cache, rows)
        return index + 1, cache, rows, jax.tree.map(lambda all_, one: all_.at[index].set(one), steps, made)

    shapes = jax.eval_shape(step, cache, rows)[2]
    blank = jax.tree.map(lambda leaf: jnp.zeros((MAX_STEPS, *leaf.shape), leaf.dtype), shapes)
    start = (jnp.int32(0), cache, rows, blank)
    end = jax.lax.while_loop(lambda loop: (loop[0] < count) & loop[2].remaining.any(), record, start)
    _, cache, rows, steps = end
    return cache, replicate(model.mesh, rows), replicate(model.mesh, steps)
