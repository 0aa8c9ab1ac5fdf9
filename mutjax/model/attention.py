"""Grouped-query attention within segments."""

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Bool, Float, Int

from mutjax.model import rope
from mutjax.model.cache import Cache, LayerCache
from mutjax.model.config import LlamaConfig
from mutjax.model.kernels import TILE, Kernel, fused_attention
from mutjax.model.layers import Linear, WeightSource
from mutjax.model.products import inner, largest
from mutjax.model.sharding import AnyMesh, constrain

Heads = Float[Array, "batch time heads dim"]


@struct.dataclass
class Context:
    """Where the new tokens stand; the same for every layer. Segment 0 is padding."""

    segments: Int[Array, "batch time"]
    positions: Int[Array, "batch time"]  # within the segment
    rotation: rope.Rotation
    mesh: AnyMesh | None = struct.field(pytree_node=False)
    kernel: Kernel = struct.field(pytree_node=False)

    @classmethod
    def of(
        cls,
        config: LlamaConfig,
        segments: Int[Array, "batch time"],
        cache: Cache | None,
        mesh: AnyMesh | None = None,
        kernel: Kernel = "reference",
    ) -> "Context":
        slots = jnp.arange(segments.shape[1])
        if cache is None:
            starts = jnp.where(segments != jnp.roll(segments, 1, axis=1), slots, 0)
            positions = slots - jax.lax.cummax(starts, axis=1)
        else:
            positions = slots + cache.filled[:, None]
        kernel = "reference" if len(slots) % TILE else kernel
        return cls(segments, positions, rope.rotation(config, positions), mesh, kernel)


def reference_attention(
    queries: Heads,
    keys: Float[Array, "batch kv_heads keys dim"],
    values: Float[Array, "batch kv_heads dim keys"],
    visible: Bool[Array, "batch time keys"],
) -> Heads:
    (batch, time, _, dim), (_, kv_heads, count, _) = queries.shape, keys.shape
    # The heads that share keys become rows of one plain batched product, which XLA's CPU kernels need.
    rows = queries.reshape(batch, time, kv_heads, -1, dim).swapaxes(1, 2).reshape(batch, kv_heads, -1, dim)
    scores = inner(rows, keys).reshape(batch, kv_heads, time, -1, count)
    scores = jnp.where(visible[:, None, :, None], scores * dim**-0.5, -jnp.inf)
    weights = jnp.exp(scores - largest(scores)).astype(queries.dtype).reshape(batch, kv_heads, -1, count)
    # The softmax's division is left to the end, where there is less to divide.
    attended = inner(weights, values) / weights.sum(axis=-1, keepdims=True, dtype=jnp.float32)
    attended = attended.astype(queries.dtype).reshape(batch, kv_heads, time, -1, dim)
    return attended.swapaxes(1, 2).reshape(queries.shape)


def attend_within_segments(queries: Heads, keys: Heads, values: Heads, context: Context) -> Heads:
    segments, (keys, values) = context.segments, (keys.swapaxes(1, 2), values.swapaxes(1, 2))
    if context.kernel != "reference":
        inputs = (queries.swapaxes(1, 2), keys, values, segments)
        return fused_attention(context.kernel, context.mesh, *inputs).swapaxes(1, 2)
    return reference_attention(queries, keys, values.mT, jnp.tril(segments[:, :, None] == segments[:, None]))


def _attend_to_cache(queries: Heads, cache: LayerCache, context: Context) -> Heads:
    keys, values = (part.view(queries.dtype) for part in cache)
    return reference_attention(
        queries, keys, values, jnp.arange(keys.shape[2]) <= context.positions[..., None]
    )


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
    ) -> tuple[Float[Array, "batch time embed"], LayerCache | None]:
        queries, keys, values = (
            constrain(context.mesh, project(x), None, "tensor").reshape(*x.shape[:2], -1, self.head_dim)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        queries, keys = rope.rotate(queries, context.rotation), rope.rotate(keys, context.rotation)
        if cache is None:
            attended = attend_within_segments(queries, keys, values, context)
        else:
            cache = cache.write(keys, values, context.positions)
            attended = _attend_to_cache(queries, cache, context)
        return self.o_proj(attended.reshape(*x.shape[:2], -1)), cache
