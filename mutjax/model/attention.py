"""Grouped-query attention within segments."""

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Float, Int

from mutjax.model import rope
from mutjax.model.cache import Cache, LayerCache
from mutjax.model.config import LlamaConfig
from mutjax.model.kernels import TILE, Kernel, fused_attention
from mutjax.model.layers import Linear, WeightSource, contract
from mutjax.model.sharding import AnyMesh, constrain


@struct.dataclass
class Context:
    """Where the new tokens stand; the same for every layer. Segment 0 is padding."""

    query_segments: Int[Array, "batch time"]
    key_segments: Int[Array, "batch keys"]
    start: Int[Array, ""]  # the slot of the first new token among the keys
    rotation: rope.Rotation
    mesh: AnyMesh | None = struct.field(pytree_node=False)
    kernel: Kernel = struct.field(pytree_node=False)

    @classmethod
    def of(
        cls,
        config: LlamaConfig,
        segment_ids: Int[Array, "batch time"],
        cache: Cache | None,
        mesh: AnyMesh | None = None,
        kernel: Kernel = "reference",
    ) -> "Context":
        start, keys = jnp.zeros((), jnp.int32), segment_ids
        if cache is not None:
            start = cache.filled
            keys = jax.lax.dynamic_update_slice_in_dim(cache.segment_ids, segment_ids, start, 1)
        slots = jnp.arange(keys.shape[1])
        segment_starts = jax.lax.cummax(jnp.where(keys != jnp.roll(keys, 1, axis=1), slots, 0), axis=1)
        positions = jax.lax.dynamic_slice_in_dim(slots - segment_starts, start, segment_ids.shape[1], 1)
        if cache is not None or segment_ids.shape[1] % TILE:
            kernel = "reference"
        return cls(segment_ids, keys, start, rope.rotation(config, positions), mesh, kernel)


def reference_attention(
    queries: Float[Array, "batch time heads dim"], memory: LayerCache, context: Context
) -> Float[Array, "batch time heads dim"]:
    batch, time, _, dim = queries.shape
    (_, kv_heads, keys, _), dtype = memory.keys.shape, memory.keys.dtype
    causal = jnp.arange(keys) <= context.start + jnp.arange(time)[:, None]
    visible = causal & (context.query_segments[:, :, None] == context.key_segments[:, None, :])

    # The heads that share keys become rows of one plain batched product, which XLA's CPU kernels need.
    rows = queries.reshape(batch, time, kv_heads, -1, dim).swapaxes(1, 2).reshape(batch, kv_heads, -1, dim)
    scores = contract("bkrd,bksd->bkrs", rows.astype(dtype), memory.keys).reshape(
        batch, kv_heads, time, -1, keys
    )
    weights = jax.nn.softmax(jnp.where(visible[:, None, :, None], scores * dim**-0.5, -jnp.inf))
    weights = weights.astype(dtype).reshape(batch, kv_heads, -1, keys)
    attended = contract("bkrs,bksd->bkrd", weights, memory.values).astype(queries.dtype)
    return attended.reshape(batch, kv_heads, time, -1, dim).swapaxes(1, 2).reshape(queries.shape)


def _attend(queries: Array, memory: LayerCache, context: Context) -> Array:
    if context.kernel == "reference":
        return reference_attention(queries, memory, context)
    inputs = (queries.swapaxes(1, 2), memory.keys, memory.values, context.query_segments)
    return fused_attention(context.kernel, context.mesh, *inputs).swapaxes(1, 2)


class Attention(nnx.Module):
    def __init__(self, config: LlamaConfig, source: WeightSource, name: str) -> None:
        embed, self.head_dim = config.hidden_size, config.head_dim
        heads, kv_heads = (
            config.num_attention_heads * self.head_dim,
            config.num_key_value_heads * self.head_dim,
        )
        self.q_proj = Linear(source, f"{name}.q_proj", heads=heads, embed=embed)
        self.k_proj = Linear(source, f"{name}.k_proj", kv_heads=kv_heads, embed=embed)
        self.v_proj = Linear(source, f"{name}.v_proj", kv_heads=kv_heads, embed=embed)
        self.o_proj = Linear(source, f"{name}.o_proj", embed=embed, heads=heads)

    def __call__(
        self, x: Float[Array, "batch time embed"], context: Context, cache: LayerCache | None
    ) -> tuple[Float[Array, "batch time embed"], LayerCache]:
        queries, keys, values = (
            constrain(context.mesh, project(x), None, "tensor").reshape(*x.shape[:2], -1, self.head_dim)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        memory = LayerCache(rope.rotate(keys, context.rotation).swapaxes(1, 2), values.swapaxes(1, 2))
        if cache is not None:
            memory = cache.write(memory, context.start)
        attended = _attend(rope.rotate(queries, context.rotation), memory, context)
        return self.o_proj(attended.reshape(*x.shape[:2], -1)), memory
