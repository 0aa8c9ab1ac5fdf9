"""Rotary position embeddings, in Hugging Face's layout: the two halves of a head rotate together."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mutjax.model.config import LlamaConfig

Rotation = tuple[Float[Array, "batch time 1 half"], Float[Array, "batch time 1 half"]]


def frequencies(config: LlamaConfig) -> Float[np.ndarray, "half"]:
    # Rounded to float32 at the same points as in transformers: long positions magnify the last bit.
    exponents = np.arange(0, config.head_dim, 2, dtype=np.float32) / config.head_dim
    plain = 1 / (config.rope_theta ** exponents.astype(np.float64)).astype(np.float32)
    if (scaling := config.rope_scaling) is None:
        return plain
    turns = scaling.original_max_position_embeddings / (2 * np.pi / plain)
    kept = np.clip(
        (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor), 0, 1
    )
    return (1 - kept) * plain / scaling.factor + kept * plain


def rotation(config: LlamaConfig, positions: Int[Array, "batch time"]) -> Rotation:
    angles = positions[..., None, None].astype(jnp.float32) * frequencies(config)
    return jax.lax.optimization_barrier((jnp.cos(angles), jnp.sin(angles)))  # or each head computes its own


def rotate(x: Float[Array, "batch time heads dim"], by: Rotation) -> Float[Array, "batch time heads dim"]:
    cos, sin = by
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)
