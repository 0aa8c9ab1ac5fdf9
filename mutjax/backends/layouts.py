"""Ways to hold XLA to the layout in memory, and the order, that we ask for."""

import jax.numpy as jnp
from jax.lax import optimization_barrier
from jaxtyping import Array

from mutjax.backends import devices


def stored(x: Array) -> Array:
    """Written to memory, row after row. A barrier alone would leave XLA the choice of layout."""
    return optimization_barrier(x.ravel()).reshape(x.shape)


def transposed(x: Array) -> Array:
    """In memory. If XLA folds a transposition into a bfloat16 product on a CPU, the product fails."""
    return stored(optimization_barrier(x).mT)


def widened_for(x: Array, weight: Array) -> Array:
    """`weight` in the dtype of `x`, once `x` is ready. XLA would widen all weights first, and hold them."""
    if weight.dtype.itemsize >= x.dtype.itemsize:
        return weight.astype(x.dtype)
    return weight.astype(x.dtype) * _ones_from(x.ravel()[0])


def as_cpu_multiplies(a: Array, b: Array) -> tuple[Array, Array]:
    """Where bfloat16 is emulated, a float32 product of the same terms is up to 1.6 times as fast."""
    if a.dtype != jnp.bfloat16 or not devices.cpu_emulates_bfloat16():
        return a, b
    return stored(a.astype(jnp.float32)), b.astype(a.dtype) if b.dtype == jnp.float32 else b


def computed_once(x: Array) -> Array:
    """As `stored`, even under a plain `jit`, which drops barriers. XLA never repeats a division."""
    return stored((x.ravel() / _ones_from(x.ravel())).reshape(x.shape))


def _ones_from(x: Array) -> Array:
    """Ones that XLA can't foresee."""
    return jnp.minimum(1 + jnp.isnan(x), 1).astype(x.dtype)
