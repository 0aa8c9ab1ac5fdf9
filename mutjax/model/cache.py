"""What decoding remembers: keys, values and the rule's state."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from mutjax.model.config import LlamaConfig
from mutjax.model.sharding import AnyMesh, constrain
from mutjax.mutation import Mutation


class LayerCache(NamedTuple):
    keys: Float[Array, "batch kv_heads capacity dim"]
    values: Float[Array, "batch kv_heads capacity dim"]

    def write(self, new: "LayerCache", start: Int[Array, ""]) -> "LayerCache":
        return jax.tree.map(
            lambda old, part: jax.lax.dynamic_update_slice_in_dim(old, part.astype(old.dtype), start, 2),
            self,
            new,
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
        mesh: AnyMesh | None = None,
    ) -> "Cache":
        if mesh is not None:
            return _empty_in_shards(mesh, config, batch, capacity, dtype, mutation)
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

    def on(self, mesh: AnyMesh | None) -> "Cache":
        """Split by rows, and keys and values by heads too."""
        layers = jax.tree.map(lambda x: constrain(mesh, x, "tensor"), self.layers)
        segment_ids, states = jax.tree.map(partial(constrain, mesh), (self.segment_ids, self.rule_states))
        return Cache(layers, segment_ids, self.filled, states)


@partial(jax.jit, static_argnums=range(5))
def _empty_in_shards(mesh: AnyMesh, *arguments: Any) -> Cache:
    return Cache.empty(*arguments).on(mesh)
