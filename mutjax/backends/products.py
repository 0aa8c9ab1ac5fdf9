"""Matrix products: computed in the left operand's dtype, and summed in float32.

Each is `matrix_product` in a form that steers the device's compiler to its fast code.
"""

import math
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.lax import optimization_barrier, platform_dependent
from jaxtyping import Array, Float

from mutjax.backends.layouts import as_cpu_multiplies, computed_once, transposed, widened_for
from mutjax.backends.tangents import Axes, matrix_product, tangent_product

_FUSED_ROWS = 8  # beyond these, the CPU's matrix kernels win
_FUSED_BFLOAT16_ROWS = 4  # of a weight's product, where those kernels are twice as fast
_STREAMED_ROWS = 64  # beyond these, repacking a weight is a small part of the work
_HEADS_OF_A_TOKEN = 64
_CACHED = 2**20  # weights, as many as stay in a core's cache
_LEAST_BLOCK = 128  # rows of a weight; with 64, the kernels run at half their speed


@jax.custom_jvp
def inner(
    a: Float[Array, "... rows n"], b: Float[Array, "... columns n"]
) -> Float[Array, "... rows columns"]:
    """Each row of `a` with each row of `b`, in float32. `b` may be narrower than `a`, or integers."""
    return platform_dependent(a, b, cpu=_on_cpu, cuda=_on_gpu, default=matrix_product)


def _on_gpu(a: Array, b: Array) -> Array:
    """For one token, a plain sum. It reads `b` as fast, and XLA can fuse it with its neighbours."""
    if math.prod(a.shape[:-1]) > (1 if a.ndim == 2 else _HEADS_OF_A_TOKEN):
        return matrix_product(a, b)
    wide_a, wide_b = a.astype(jnp.float32), b.astype(a.dtype).astype(jnp.float32)
    return (wide_a[..., :, None, :] * wide_b[..., None, :, :]).sum(axis=-1)


def _on_cpu(a: Array, b: Array) -> Array:
    rows, is_weight = a.shape[-2], a.ndim == 2
    if rows <= (_FUSED_BFLOAT16_ROWS if is_weight and a.dtype == jnp.bfloat16 else _FUSED_ROWS):
        return _fused(a, b)
    if is_weight:
        a, b = as_cpu_multiplies(a, b)
    if is_weight and rows <= _STREAMED_ROWS and (a.dtype == jnp.float32 or b.size > _CACHED):
        return _streamed(a, b)
    return matrix_product(a, widened_for(a, b))


def _fused(a: Array, b: Array) -> Array:
    """One loop that widens `b` as it reads it, and so runs at the speed of memory."""
    wide_a = computed_once(a.astype(jnp.float32))  # or it is computed anew for each column
    wide_b = b.astype(a.dtype).astype(jnp.float32)
    by_column = _sum_in_one_pass(wide_b[..., :, None, :] * wide_a[..., None, :, :])
    return (optimization_barrier(by_column) if a.shape[-2] > 1 else by_column).mT  # `b` is read only once


def _sum_in_one_pass(terms: Array) -> Array:
    """By default XLA stores a sum's terms, to add them as a tree. It leaves alone one that also counts."""
    total, count = jax.lax.reduce(
        (terms, jnp.ones(terms.shape, jnp.int32)),
        (np.float32(0), np.int32(0)),
        lambda ours, theirs: (ours[0] + theirs[0], ours[1] + theirs[1]),
        [terms.ndim - 1],
    )
    return jnp.where(count > 0, total, 0)


def _streamed(x: Array, weight: Array) -> Array:
    """The kernels repack their right operand at every call, so the weight goes on the left."""
    by_column = transposed(x)

    def times_x(block: Array) -> Array:
        return matrix_product(widened_for(x, block), by_column, Axes("cn", "nr", "cr"))

    halvings = min(weight.size // _CACHED, len(weight) // (2 * _LEAST_BLOCK)).bit_length()
    blocks = math.gcd(len(weight), 1 << halvings)
    if weight.dtype == x.dtype or blocks == 1:
        by_weight = times_x(weight)
    else:
        by_weight = jax.lax.map(times_x, weight.reshape(blocks, -1, x.shape[1])).reshape(-1, len(x))
    return optimization_barrier(by_weight).T  # or XLA swaps the operands back


@partial(inner.defjvp, symbolic_zeros=True)
def _inner_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (a, b), (of_a, of_b) = primals, tangents
    pairs = [
        pair for pair in [(of_a, b), (a, of_b)] if not any(isinstance(one, SymbolicZero) for one in pair)
    ]
    return inner(a, b), reduce(jnp.add, (tangent_product(*pair) for pair in pairs))
