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


def mutate(
    z: Float[Array, "batch time hidden"], mask: Bool[Array, "hidden"], params: Params
) -> Float[Array, "batch time hidden"]:
    """Mutate the masked lanes of `z`, each row being one whole sequence."""
    chex.assert_rank(z, 3)
    segment_ids = jnp.ones(z.shape[:2], jnp.int32)
    return mutate_step(z, mask, params, params.rule.init_state(len(z)), segment_ids)[0]


def mutate_step(
    z: Float[Array, "batch time hidden"],
    mask: Bool[Array, "hidden"],
    params: Params,
    state: Any,
    segment_ids: Int[Array, "batch time"],
) -> tuple[Float[Array, "batch time hidden"], Any, Aux]:
    """Mutate the next tokens of each row, carrying the rule's state on from the tokens before."""
    z = jnp.asarray(z)
    chex.assert_shape(mask, z.shape[-1:])
    read, written = _lane_indices(mask, params)

    selected = z[..., read]
    reading = _read(selected, params)
    output, state, trace = _apply_rule(params, reading, state, segment_ids)
    decoded = _project(output, params.w_post, params.b_post)
    gate = jax.nn.sigmoid(decoded)
    z_hat = _scatter(z, written, gate, params.scale)

    return _checked(z_hat, mask, params), state, Aux(reading, trace)


def _lane_indices(mask: Bool[Array, "hidden"], params: Params) -> tuple[Array, Array]:
    read, written = params.lanes_read, params.w_post.shape[0]
    ranks, room = jnp.cumsum(mask), read + written
    lanes = (
        jnp.zeros(room, ranks.dtype)
        .at[jnp.where(mask, ranks - 1, room)]
        .set(jnp.arange(len(mask)), mode="drop")
    )
    return lanes[:read], jax.lax.dynamic_slice_in_dim(lanes, ranks[-1] - written, written)


def _checked(z_hat: Array, mask: Bool[Array, "hidden"], params: Params) -> Array:
    """A traced mask can't raise an error, so there the wrong number of lanes gives NaN."""
    read, written = params.lanes_read, params.w_post.shape[0]
    count = mask.sum() if isinstance(mask, jax.core.Tracer) else np.count_nonzero(mask)
    fits = (count == read + written) | ((count == read) & (read == written))
    if not isinstance(fits, jax.core.Tracer) and not fits:
        raise ValueError(f"the mask selects {count} lanes, but params read {read} and write {written}")
    return jnp.where(fits, z_hat, jnp.nan)


def _project(x: Array, weight: Array, bias: Array | None) -> Array:
    y = jnp.einsum("...i,oi->...o", x.astype(jnp.float32), weight, precision="highest")
    return y if bias is None else y + bias


def _read(selected: Array, params: Params) -> Array:
    if params.w_deep is None:
        return _project(selected, params.w_pre, params.b_pre)
    early, deep = jnp.split(selected, [params.w_pre.shape[1]], axis=-1)
    blocks = _project(early, params.w_pre, None), _project(deep, params.w_deep, None)
    return jnp.concatenate(blocks, axis=-1) + params.b_pre


def _apply_rule(params: Params, reading: Array, state: Any, segment_ids: Array) -> tuple[Array, Any, Any]:
    constant = jax.lax.stop_gradient(reading)
    output, state, trace = params.rule(constant, state, segment_ids)
    return (output + (reading - constant) if params.straight_through else output), state, trace


def _scatter(z: Array, lanes: Array, gate: Array, scale: Array | None) -> Array:
    if scale is None:
        return z.at[..., lanes].set(gate.astype(z.dtype))
    # Where R gives zeros the gate is exactly one half, and exactly nothing is added.
    return z.at[..., lanes].add((scale * (2 * gate - 1)).astype(z.dtype))


def init_params(key: Array, rule: Rule, lanes: int, *, straight_through: bool = False) -> Params:
    """Fresh weights for `lanes` masked lanes. A rule that adds starts as the identity."""
    inputs, outputs = rule.widths(lanes)
    if straight_through and inputs != outputs:
        raise ValueError(f"straight_through needs a rule with as many outputs as inputs, unlike {rule.name}")
    pre_key, post_key = jax.random.split(key)
    normal = jax.nn.initializers.lecun_normal(in_axis=1, out_axis=0)
    return Params(
        rule=rule,
        w_pre=normal(pre_key, (inputs, lanes)),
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
