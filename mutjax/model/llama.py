"""The decoder, and the point in each MLP where a mutation enters."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from mutjax.model.attention import Attention, Context
from mutjax.model.cache import Cache, LayerCache
from mutjax.model.config import LlamaConfig
from mutjax.model.layers import Linear, RMSNorm, WeightSource
from mutjax.mutation import Aux, Mutation, Site, mutate_step


class Output(NamedTuple):
    hidden: Float[Array, "batch time embed"]  # before the final norm; `Llama.logits` takes it from here
    cache: Cache | None
    aux: tuple[Aux, ...]  # one for each site of the mutation
    activations: tuple[Float[Array, "batch time mlp"], ...]  # each layer's z; `jit` drops those not used


class Block(nnx.Module):
    """A decoder layer, up to the MLP's activations. `down_proj` finishes it."""

    def __init__(self, config: LlamaConfig, source: WeightSource, name: str) -> None:
        embed, mlp, epsilon = config.hidden_size, config.intermediate_size, config.rms_norm_eps
        self.attention_norm = RMSNorm(source, f"{name}.input_layernorm", embed, epsilon)
        self.attention = Attention(config, source, f"{name}.self_attn")
        self.mlp_norm = RMSNorm(source, f"{name}.post_attention_layernorm", embed, epsilon)
        self.gate_proj = Linear(source, f"{name}.mlp.gate_proj", mlp=mlp, embed=embed)
        self.up_proj = Linear(source, f"{name}.mlp.up_proj", mlp=mlp, embed=embed)
        self.down_proj = Linear(source, f"{name}.mlp.down_proj", embed=embed, mlp=mlp)

    def __call__(
        self, x: Float[Array, "batch time embed"], context: Context, cache: LayerCache | None
    ) -> tuple[Float[Array, "batch time embed"], Float[Array, "batch time mlp"], LayerCache]:
        attended, cache = self.attention(self.attention_norm(x), context, cache)
        x = x + attended
        normed = self.mlp_norm(x)
        return x, jax.nn.silu(self.gate_proj(normed)) * self.up_proj(normed), cache


class Llama(nnx.Module):
    """Computes in `dtype`, whatever the dtype of the weights that `source` gives."""

    def __init__(self, config: LlamaConfig, source: WeightSource, dtype: DTypeLike = jnp.float32) -> None:
        self.config, self.dtype = config, jnp.dtype(dtype)
        table = {"vocab": config.vocab_size, "embed": config.hidden_size}
        self.embedding = Linear(source, "model.embed_tokens", **table)
        self.blocks = nnx.List(
            Block(config, source, f"model.layers.{layer}") for layer in range(config.num_hidden_layers)
        )
        self.norm = RMSNorm(source, "model.norm", config.hidden_size, config.rms_norm_eps)
        self.head = None if config.tie_word_embeddings else Linear(source, "lm_head", **table)

    def __call__(
        self,
        tokens: Int[Array, "batch time"],
        segment_ids: Int[Array, "batch time"] | None = None,
        *,
        mutation: Mutation | None = None,
        cache: Cache | None = None,
    ) -> Output:
        """Tokens attend within their own run of one segment id. Id 0 marks padding."""
        segment_ids = jnp.ones_like(tokens) if segment_ids is None else segment_ids
        context = Context.of(self.config, segment_ids, cache)
        sites = mutation.sites if mutation else ()
        states = list(cache.rule_states if cache else mutation.init_state(len(tokens)) if mutation else ())
        activations, memories, aux = [], [], []

        x = self.embedding.weight[...][tokens].astype(self.dtype)
        for layer, block in enumerate(self.blocks):
            with jax.named_scope(f"layer_{layer}"):
                x, z, memory = block(x, context, cache.layers[layer] if cache else None)
                activations.append(z)
                memories.append(memory)
                for index, site in enumerate(sites):
                    if site.layers[-1] == layer:
                        z, states[index], report = _mutate_site(site, activations, states[index], segment_ids)
                        aux.append(report)
                x = x + block.down_proj(z)

        if cache is not None:
            cache = Cache(
                tuple(memories), context.key_segments, cache.filled + tokens.shape[1], tuple(states)
            )
        return Output(x, cache, tuple(aux), tuple(activations))

    def logits(self, hidden: Float[Array, "... embed"]) -> Float[Array, "... vocab"]:
        return (self.head or self.embedding)(self.norm(hidden), jnp.float32)

    def weights(self) -> dict[str, Array]:
        """The base weights under their Hugging Face names."""
        params = (node for _, node in nnx.iter_graph(self) if type(node) is nnx.Param)
        return {param.spec.name: param.get_value() for param in params}


@jax.named_scope("mutation")
def _mutate_site(
    site: Site, activations: list[Array], state: Any, segment_ids: Array
) -> tuple[Array, Any, Aux]:
    z = jnp.concatenate([activations[layer] for layer in site.layers], axis=-1)
    z_hat, state, aux = mutate_step(z, site.mask, site.params, state, segment_ids)
    return z_hat[..., -activations[-1].shape[-1] :], state, aux
