"""The mutation itself: select, W_pre, R, W_post, sigmoid, scatter."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from mutjax.mutation.rule import Rule

Mask = Bool[Array | np.ndarray, "hidden"]


@struct.dataclass
class Params:
    """A rule and the float32 weights around it.

    W_pre reads the first masked lanes and `w_post` writes the last. In the paper
    both are all of them.
    """

    rule: Rule = struct.field(pytree_node=False)
    w_pre: Float[Array, "inputs read"]
    b_pre: Float[Array, "inputs"]
    w_post: Float[Array, "written outputs"]
    b_post: Float[Array, "written"] | None = None  # rules that replace
    scale: Float[Array, "written"] | None = None  # rules that add
    # A second diagonal block of W_pre: further inputs, from the lanes after those of `w_pre`.
    w_deep: Float[Array, "deep_inputs deep_read"] | None = None
    # Lets `w_pre` learn from the language loss, as if R were the identity.
    straight_through: bool = struct.field(pytree_node=False, default=False)

    @property
    def lanes_read(self) -> int:
        return self.w_pre.shape[1] + (0 if self.w_deep is None else self.w_deep.shape[1])


class Aux(NamedTuple):
    reading: Float[Array, "batch time inputs"]  # what R was given; differentiable
    trace: Any  # whatever the rule reports
    output: Float[Array, "batch time outputs"]  # what R gave


def mutate(
    z: Float[Array, "batch time hidden"], mask: Mask, params: Params
) -> Float[Array, "batch time hidden"]:
    """`z` with its masked lanes mutated, each row being one whole sequence. `mask` may be traced."""
    chex.assert_rank(z, 3)
    segment_ids = jnp.ones(z.shape[:2], jnp.int32)
    return mutate_step(z, mask, params, params.rule.init_state(len(z)), segment_ids)[0]


def mutate_step(
    z: Float[Array, "batch time hidden"],
    mask: Mask,
    params: Params,
    state: Any,
    segment_ids: Int[Array, "batch time"],
) -> tuple[Float[Array, "batch time hidden"], Any, Aux]:
    """Mutate the next tokens of each row, carrying the rule's `state` on from the tokens before.

    Segment 0 is padding, and a new id starts the rule afresh. Returns `z` mutated, the next state, and
    what R was given and gave.
    """
    z = jnp.asarray(z)
    chex.assert_shape(mask, z.shape[-1:])
    read, written, fits = _lane_indices(mask, params)

    selected = z[..., read]
    reading = _read(selected, params)
    output, state, trace = _apply_rule(params, reading, state, segment_ids)
    decoded = _project(output, params.w_post, params.b_post)
    gate = jax.nn.sigmoid(decoded)
    z_hat = _scatter(z, written, gate, params.scale)

    return jnp.where(fits, z_hat, jnp.nan), state, Aux(reading, trace, output)


def _lane_indices(mask: Mask, params: Params) -> tuple[Any, Any, Any]:
    """The lanes to read and to write, and whether the mask has that many: a traced one can't raise."""
    read, written = params.lanes_read, params.w_post.shape[0]
    xp: Any = jnp if isinstance(mask, jax.core.Tracer) else np  # a known mask costs nothing at run time
    lanes, count = xp.argsort(xp.logical_not(mask), stable=True), xp.count_nonzero(mask)
    fits = (count == read + written) | ((count == read) & (read == written))
    if xp is np and not fits:
        raise ValueError(f"the mask selects {count} lanes, but params read {read} and write {written}")
    return lanes[:read], lanes[count - written + xp.arange(written)], fits


def _project(x: Array, weight: Array, bias: Array | None) -> Array:
    y = jnp.einsum("...i,oi->...o", x.astype(jnp.float32), weight, precision="highest")
    return y if bias is None else y + bias


def _read(selected: Array, params: Params) -> Array:
    if params.w_deep is None:
        return _project(selected, params.w_pre, params.b_pre)
    early, deep = jnp.split(selected, [params.w_pre.shape[1]], axis=-1)
    blocks = _project(early, params.w_pre, None), _project(deep, params.w_deep, None)
    # Fused with the join, a GPU would sum each of the few deep rows on a single thread.
    return jnp.concatenate(jax.lax.optimization_barrier(blocks), axis=-1) + params.b_pre


def _apply_rule(params: Params, reading: Array, state: Any, segment_ids: Array) -> tuple[Array, Any, Any]:
    constant = jax.lax.stop_gradient(reading)
    output, state, trace = params.rule(constant, state, segment_ids)
    return (output + (reading - constant) if params.straight_through else output), state, trace


def _scatter(z: Array, lanes: Array, gate: Array, scale: Array | None) -> Array:
    if scale is None:
        return z.at[..., lanes].set(gate.astype(z.dtype))
    # Where R gives zeros the gate is exactly one half, and exactly nothing is added.
    return z.at[..., lanes].add((scale * (2 * gate - 1)).astype(z.dtype))


def init_params(
    key: Array, rule: Rule, lanes: int, *, lanes_read: int | None = None, straight_through: bool = False
) -> Params:
    """Fresh weights that write `lanes` masked lanes. A rule that adds starts as the identity.

    They read the same lanes, unless the mask selects `lanes_read` others before those.
    """
    inputs, outputs = rule.widths(lanes)
    if straight_through and inputs != outputs:
        raise ValueError(f"straight_through needs a rule with as many outputs as inputs, unlike {rule.name}")
    pre_key, post_key = jax.random.split(key)
    normal = jax.nn.initializers.lecun_normal(in_axis=1, out_axis=0)
    return Params(
        rule=rule,
        w_pre=normal(pre_key, (inputs, lanes_read or lanes)),
        b_pre=jnp.zeros(inputs),
        w_post=normal(post_key, (lanes, outputs)) if rule.replaces else jnp.zeros((lanes, outputs)),
        b_post=jnp.zeros(lanes) if rule.replaces else None,
        scale=None if rule.replaces else jnp.ones(lanes),
        straight_through=straight_through,
    )


def lane_mask(hidden: int, lanes: int | Sequence[int] | np.ndarray) -> Bool[Array, "hidden"]:
    """A mask over `hidden` lanes that selects the given ones or, given a count, the first so many."""
    indices = np.arange(lanes) if isinstance(lanes, int) else np.asarray(lanes)
    if not indices.size or indices.min() < 0 or indices.max() >= hidden:
        raise ValueError(f"choose at least one lane, and only from the {hidden} that there are")
    return jnp.asarray(np.isin(np.arange(hidden), indices))
