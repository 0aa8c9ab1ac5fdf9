"""The matrix product as a primitive, for derivatives of either mode.

Left to JAX, a float32 gradient would make both products of a backward pass float32, at half the speed or
less. A `custom_vjp` could prevent that, but would rule out forward mode.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.lax import optimization_barrier
from jaxtyping import Array

from mutjax.backends.layouts import as_cpu_multiplies, stored, transposed, widened_for


class Axes(NamedTuple):
    """The last two of each operand and of the result, as for `einsum`."""

    a: str = "rn"
    b: str = "cn"
    result: str = "rc"


INNER = Axes()


def matrix_product(a: Array, b: Array, axes: Axes = INNER) -> Array:
    """Computed in the dtype of `a`, and summed in float32."""
    precision = "highest" if a.dtype == jnp.float32 else None  # or GPU and TPU would drop bits
    subscripts = "...{},...{}->...{}".format(*axes)
    return jnp.einsum(
        subscripts, a, b.astype(a.dtype), precision=precision, preferred_element_type=jnp.float32
    )


def tangent_product(a: Array, b: Array, axes: Axes = INNER) -> Array:
    """The same, and its transpositions are computed in that dtype too."""
    return _product.bind(a, b, axes=axes)


def _on_cpu(a: Array, b: Array, axes: Axes) -> Array:
    """The kernels can't read a transposed left operand, so the smaller side is transposed in memory."""
    a, b = as_cpu_multiplies(a, b)
    b = widened_for(a, b)
    if axes.a[1] in axes.b:
        return optimization_barrier(matrix_product(stored(a), b, axes))
    if axes.b[0] in axes.a and b.size + a.shape[-1] * b.size // b.shape[-2] < a.size:
        swapped = Axes(axes.b[::-1], axes.a, axes.result[::-1])
        return transposed(matrix_product(transposed(b), stored(a), swapped))
    return optimization_barrier(matrix_product(transposed(stored(a)), b, axes._replace(a=axes.a[::-1])))


def _transpose_a(gradient: Array, a: Any, b: Array, axes: Axes) -> Array:
    dtype = a.aval.dtype
    return tangent_product(gradient.astype(dtype), b, Axes(axes.result, axes.b, axes.a)).astype(dtype)


def _transpose_b(gradient: Array, a: Array, b: Any, axes: Axes) -> Array:
    return tangent_product(gradient.astype(a.dtype), a, Axes(axes.result, axes.a, axes.b)).astype(
        b.aval.dtype
    )


def _batched(operands: tuple[Array, Array], dims: tuple[Any, Any], axes: Axes) -> tuple[Array, int]:
    a, b = jax.vmap(lambda *both: both, dims)(*operands)  # each with the new axis first
    return tangent_product(a, b, axes), 0


_product = Primitive("tangent_product")
_product.def_impl(matrix_product)
_product.def_abstract_eval(
    lambda a, b, axes: jax.make_jaxpr(partial(matrix_product, axes=axes))(a, b).out_avals[0]
)
ad.defbilinear(_product, _transpose_a, _transpose_b)
batching.primitive_batchers[_product] = _batched
mlir.register_lowering(_product, mlir.lower_fun(matrix_product, multiple_results=False))
mlir.register_lowering(_product, mlir.lower_fun(_on_cpu, multiple_results=False), platform="cpu")
