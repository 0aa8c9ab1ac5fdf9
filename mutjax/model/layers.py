"""The modules that hold weights."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from mutjax.backends.indexing import take_rows
from mutjax.backends.products import inner
from mutjax.model.specs import WeightSource, declare

_ALL = slice(None)


class Adapter(nnx.Module):
    """LoRA: a matrix acts as `weight + up @ down`."""

    def __init__(self, down: Float[Array, "rank inputs"], up: Float[Array, "outputs rank"]) -> None:
        self.down, self.up = nnx.LoRAParam(down), nnx.LoRAParam(up)

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        return inner(inner(x, self.down[...]).astype(x.dtype), self.up[...])


class Linear(nnx.Module):
    """A matrix stored as in Hugging Face, outputs first: `Linear(source, name, mlp=8192, embed=2048)`."""

    def __init__(self, source: WeightSource, name: str, *, bias: bool = False, **sizes: int) -> None:
        (axis, outputs), _ = sizes.items()
        self.weight = declare(source, f"{name}.weight", **sizes)
        self.bias = declare(source, f"{name}.bias", **{axis: outputs}) if bias else None
        self.scale: nnx.Variable | None = nnx.data(None)  # of each row, where `weight` holds integers
        self.adapter: Adapter | None = nnx.data(None)

    def __call__(
        self, x: Float[Array, "... inputs"], dtype: DTypeLike | None = None
    ) -> Float[Array, "... outputs"]:
        rows = x.reshape(-1, x.shape[-1])
        y = inner(rows, self.weight[...])
        if self.scale is not None:
            y *= self.scale[...]
        if self.bias is not None:
            y += self.bias[...]
        if self.adapter is not None:
            y += self.adapter(rows)
        return y.reshape(*x.shape[:-1], -1).astype(dtype or x.dtype)

    def keep(self, outputs: Array | slice = _ALL, inputs: Array | slice = _ALL) -> None:
        """Become the part of the matrix that joins these inputs to these outputs."""
        parts = [(self.weight, (outputs, inputs)), (self.bias, outputs), (self.scale, outputs)]
        if self.adapter is not None:
            parts += [(self.adapter.up, outputs), (self.adapter.down, (_ALL, inputs))]
        for variable, index in parts:
            if variable is not None:
                variable.set_value(variable[index])


class Embedding(Linear):
    """A row for each token. Called as a `Linear`, it is a tied head."""

    def embed(self, tokens: Int[Array, "..."]) -> Float[Array, "... embed"]:
        rows = take_rows(self.weight[...], tokens)
        return rows if self.scale is None else rows * self.scale[...][tokens][..., None]


class RMSNorm(nnx.Module):
    def __init__(self, source: WeightSource, name: str, epsilon: float, **size: int) -> None:
        self.weight = declare(source, f"{name}.weight", **size)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "... n"]) -> Float[Array, "... n"]:
        wide = x.astype(jnp.float32)
        normed = wide * jax.lax.rsqrt(jnp.mean(wide**2, axis=-1, keepdims=True) + self.epsilon)
        return (normed * self.weight[...]).astype(x.dtype)
