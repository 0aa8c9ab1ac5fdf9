"""Gradient descent, and the rounding of what it finds."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array


def minimise(
    loss: Callable[[Any, Any, Array], Array],
    start: Any,
    data: Any,
    key: Array,
    *,
    steps: int,
    lr: float,
    decay: float = 0,
) -> Any:
    """Adam on `loss(weights, data, key)`, which draws its own batch."""
    schedule = optax.warmup_cosine_decay_schedule(lr / 10, lr, min(50, steps - 1), steps)
    optimizer = optax.adamw(schedule, b2=0.99, weight_decay=decay)

    @jax.jit
    def step(weights: Any, state: Any, data: Any, key: Array) -> tuple[Any, Any, Array]:
        key, draw = jax.random.split(key)
        updates, state = optimizer.update(jax.grad(loss)(weights, data, draw), state, weights)
        return optax.apply_updates(weights, updates), state, key

    weights, state, data = start, optimizer.init(start), jax.device_put(data)
    for _ in range(steps):
        weights, state, key = step(weights, state, data, key)
    return weights


def in_eight_bits(weight: Array | np.ndarray) -> Array:
    """Rounded so that a mutation's file holds each column as int8."""
    steps = np.float32(np.abs(weight).max(axis=0) / 127).astype(jnp.bfloat16).astype(np.float32)
    counts = np.clip(np.round(np.asarray(weight) / np.maximum(steps, 1e-30)), -127, 127)
    counts[np.abs(counts).argmax(axis=0), np.arange(counts.shape[1])] *= 127 / np.abs(counts).max(
        axis=0
    ).clip(1)
    return jnp.asarray(np.round(counts) * steps, jnp.float32)
