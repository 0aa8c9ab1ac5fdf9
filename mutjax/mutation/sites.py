"""Where in a model the mutation acts."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Bool

from mutjax.mutation.pipeline import Params, init_params, lane_mask
from mutjax.mutation.rule import Rule


@struct.dataclass
class Site:
    """One call of `mutate`. Its `z` is the MLP activations of `layers`, side by side.

    Only the last layer is written, so a site with several reads early and writes late.
    """

    layers: tuple[int, ...] = struct.field(pytree_node=False)
    mask: Bool[Array, "layers*hidden"]
    params: Params

    @property
    def only_adds_to_its_last_layer(self) -> bool:
        """It reads none of that layer. False also where a traced mask leaves it unknown."""
        if self.params.scale is None or isinstance(self.mask, jax.core.Tracer):
            return False
        earlier = np.asarray(self.mask).reshape(len(self.layers), -1)[:-1]
        return earlier.sum() >= self.params.lanes_read


@struct.dataclass
class Mutation:
    """Every site of one model, in order. No two write the same layer."""

    sites: tuple[Site, ...]

    @classmethod
    def create(
        cls,
        key: Array,
        rule: Rule,
        *,
        layers: Sequence[int],
        hidden: int,
        lanes: int,
        straight_through: bool = False,
    ) -> "Mutation":
        """An untrained site on the first `lanes` of the `hidden` lanes in each of `layers`."""
        mask = lane_mask(hidden, lanes)

        def site(layer: int) -> Site:
            params = init_params(
                jax.random.fold_in(key, layer), rule, lanes, straight_through=straight_through
            )
            return Site((layer,), mask, params)

        return cls(tuple(site(layer) for layer in sorted(set(layers))))

    @property
    def rule(self) -> Rule:
        return self.sites[0].params.rule

    def init_state(self, batch: int) -> tuple[Any, ...]:
        return tuple(site.params.rule.init_state(batch) for site in self.sites)
