"""Matrix products: computed in the left operand's dtype, and summed in float32."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_HARMFUL_PASSES = (
    "tree_reduction_rewriter",  # stores the terms of a sum before adding them
    "while-loop-invariant-code-motion",  # widens the weights ahead of the decoding loop
    "cse_barrier_expander",  # drops the barrier in `_fused`
    "small-while-loop-hoisting",  # may put the whole decoding loop on one thread
)
# For the programs that generate. Without these, `_fused` gives the same values up to 40 times more slowly.
CPU_OPTIONS = {
    "xla_disable_hlo_passes": ",".join(_HARMFUL_PASSES),
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",  # and not for sums
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # widens a weight just before its use
}
FUSED_ROWS = {"float32": 8, "bfloat16": 4}  # beyond these, the CPU's matrix kernels win


def inner(
    a: Float[Array, "... rows n"], b: Float[Array, "... columns n"]
) -> Float[Array, "... rows columns"]:
    """Each row of `a` with each row of `b`."""
    if a.shape[-2] > FUSED_ROWS[a.dtype.name]:
        return _matrix(a, b)
    return jax.lax.platform_dependent(a, b, cpu=_fused, default=_matrix)


def _matrix(a: Array, b: Array, subscripts: str = "...rn,...cn->...rc") -> Array:
    precision = "highest" if a.dtype == jnp.float32 else None  # or GPU and TPU would drop bits
    return jnp.einsum(
        subscripts, a, b.astype(a.dtype), precision=precision, preferred_element_type=jnp.float32
    )


def _fused(a: Array, b: Array) -> Array:
    """One loop that widens `b` as it reads it, and so runs at the speed of memory."""
    wide_a = jax.lax.optimization_barrier(a.astype(jnp.float32))  # or it is computed anew for each column
    wide_b = b.astype(a.dtype).astype(jnp.float32)
    return (wide_a[..., :, None, :] * wide_b[..., None, :, :]).sum(axis=-1)


def ordered_bits(x: Float[Array, "..."]) -> Array:
    """Integers that sort as the float32 values do. XLA's CPU code finds their maximum ten times faster."""
    return _flip_negatives(jax.lax.stop_gradient(x).view(jnp.int32))


def largest(x: Float[Array, "... n"]) -> Float[Array, "... 1"]:
    return _flip_negatives(ordered_bits(x).max(axis=-1, keepdims=True)).view(jnp.float32)


def likeliest(logits: Float[Array, "... n"]) -> Array:
    """As `argmax`."""
    bits, count = ordered_bits(logits), logits.shape[-1]
    return jnp.where(bits == bits.max(axis=-1, keepdims=True), jnp.arange(count, dtype=jnp.int32), count).min(
        axis=-1
    )


def _flip_negatives(bits: Array) -> Array:
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@jax.custom_vjp
def project(x: Float[Array, "rows inputs"], weight: Float[Array, "outputs inputs"]) -> Array:
    return inner(x, weight)


def _project_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Left to JAX, the float32 gradient would make both products float32, at half the speed or less."""
    x, weight = saved
    gradient = gradient.astype(x.dtype)
    return (
        _matrix(gradient, weight, "ro,oi->ri").astype(x.dtype),
        _matrix(gradient.T, x, "or,ri->oi").astype(weight.dtype),
    )


project.defvjp(lambda x, weight: (project(x, weight), (x, weight)), _project_backward)
