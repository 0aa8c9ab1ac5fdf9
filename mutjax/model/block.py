"""One layer of the decoder."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from mutjax.model.attention import Attention
from mutjax.model.cache import LayerCache
from mutjax.model.config import LlamaConfig
from mutjax.model.context import Context
from mutjax.model.layers import Linear, RMSNorm
from mutjax.model.sharding import constrain
from mutjax.model.specs import WeightSource

Hidden = Float[Array, "batch time embed"]
Activations = Float[Array, "batch time mlp"]


class MLP(nnx.Module):
    def __init__(self, config: LlamaConfig, source: WeightSource, name: str) -> None:
        embed, mlp = config.hidden_size, config.intermediate_size
        self.gate_proj = Linear(source, f"{name}.gate_proj", mlp=mlp, embed=embed)
        self.up_proj = Linear(source, f"{name}.up_proj", mlp=mlp, embed=embed)
        self.down_proj = Linear(source, f"{name}.down_proj", embed=embed, mlp=mlp)

    def __call__(self, x: Hidden, context: Context) -> tuple[Hidden, Activations]:
        """The output, and the activations `z` that `down_proj` made it from."""
        gate = jax.nn.silu(self.gate_proj(x, jnp.float32))
        z = constrain(context.mesh, (gate * self.up_proj(x, jnp.float32)).astype(x.dtype), None, "tensor")
        return self.down_proj(z), z

    def keep_lanes(self, lanes: Int[Array, "kept"]) -> None:
        """Drop the other lanes of `z`, and the weights that make or use them."""
        self.gate_proj.keep(outputs=lanes)
        self.up_proj.keep(outputs=lanes)
        self.down_proj.keep(inputs=lanes)


class BlockOutput(NamedTuple):
    """The next layer gets `residual + update`. A mutation makes `update` anew, from mutated activations."""

    residual: Hidden
    update: Hidden
    activations: Activations
    cache: LayerCache | None


class Block(nnx.Module):
    def __init__(self, config: LlamaConfig, source: WeightSource, layer: int) -> None:
        name, epsilon, embed = f"model.layers.{layer}", config.rms_norm_eps, config.hidden_size
        self.input_layernorm = RMSNorm(source, f"{name}.input_layernorm", epsilon, embed=embed)
        self.self_attn = Attention(config, source, f"{name}.self_attn", layer)
        self.post_attention_layernorm = RMSNorm(
            source, f"{name}.post_attention_layernorm", epsilon, embed=embed
        )
        self.mlp = MLP(config, source, f"{name}.mlp")

    def __call__(self, x: Hidden, context: Context, cache: LayerCache | None) -> BlockOutput:
        attended, cache = self.self_attn(self.input_layernorm(x), context, cache)
        x = constrain(context.mesh, x + attended)
        update, z = self.mlp(self.post_attention_layernorm(x), context)
        return BlockOutput(x, update, z, cache)
