"""What decoding remembers: keys, values and the rule's state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from mutjax.model.config import LlamaConfig
from mutjax.mutation import Mutation


class LayerCache(NamedTuple):
    keys: Float[Array, "batch kv_heads capacity dim"]
    values: Float[Array, "batch kv_heads capacity dim"]

    def write(self, new: "LayerCache", start: Int[Array, ""]) -> "LayerCache":
        return jax.tree.map(
            lambda old, part: jax.lax.dynamic_update_slice_in_dim(old, part, start, 2), self, new
        )


class Cache(NamedTuple):
    """Rows fill in step, so shorter prompts are padded on the left.

    XLA clamps a write past the end, so callers must stay within the capacity.
    """

    layers: tuple[LayerCache, ...]
    segment_ids: Int[Array, "batch capacity"]
    filled: Int[Array, ""]
    rule_states: tuple[Any, ...]

    @classmethod
    def empty(
        cls,
        config: LlamaConfig,
        batch: int,
        capacity: int,
        dtype: DTypeLike,
        mutation: Mutation | None = None,
    ) -> "Cache":
        shape = (batch, config.num_key_value_heads, capacity, config.head_dim)
        return cls(
            layers=tuple(
                LayerCache(jnp.zeros(shape, dtype), jnp.zeros(shape, dtype))
                for _ in range(config.num_hidden_layers)
            ),
            segment_ids=jnp.zeros((batch, capacity), jnp.int32),
            filled=jnp.zeros((), jnp.int32),
            rule_states=mutation.init_state(batch) if mutation else (),
        )
