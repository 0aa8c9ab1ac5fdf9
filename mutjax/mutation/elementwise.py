"""The paper's rule as written: fixed operations on fixed groups of lanes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mutjax.mutation.rule import register_rule

GROUP = 4  # lanes in a group
LIMIT = 2.0**15  # inputs and outputs are clipped to this, so nothing overflows

Operation = Callable[[Float[Array, "... 4"]], Float[Array, "... 4"]]


def _partners(group: Array) -> Array:
    return jnp.roll(group, -1, axis=-1)


def _pairwise(operation: Callable[[Array, Array], Array]) -> Operation:
    """Each lane is the left operand; the next lane round the group is the right one."""
    return lambda group: operation(group, _partners(group))


def _bitwise(operation: Callable[[Array, Array], Array]) -> Operation:
    return _pairwise(lambda a, b: operation(*jnp.round(jnp.stack([a, b])).astype(jnp.int32)).astype(a.dtype))


def _dividing(operation: Callable[[Array, Array], Array]) -> Operation:
    """A zero divisor gives zero."""
    return _pairwise(lambda a, b: jnp.where(b == 0, 0, operation(a, jnp.where(b == 0, 1, b))))


def _aggregate(operation: Callable[..., Array]) -> Operation:
    return lambda group: jnp.broadcast_to(operation(group, axis=-1, keepdims=True), group.shape)


def _square_matrix(group: Array) -> Array:
    matrix = group.reshape(*group.shape[:-1], 2, 2)
    return jnp.matmul(matrix, matrix, precision="highest").reshape(group.shape)


OPERATIONS: dict[str, Operation] = {
    "add": _pairwise(jnp.add),
    "subtract": _pairwise(jnp.subtract),
    "multiply": _pairwise(jnp.multiply),
    "divide": _dividing(jnp.divide),
    "power": _pairwise(lambda a, b: jnp.abs(a) ** b),
    "modulo": _dividing(jnp.mod),
    "xor": _bitwise(jnp.bitwise_xor),
    "and": _bitwise(jnp.bitwise_and),
    "or": _bitwise(jnp.bitwise_or),
    "not": _bitwise(lambda a, _: ~a),
    "shift_left": _bitwise(lambda a, b: a << jnp.clip(b, 0, 15)),
    "shift_right": _bitwise(lambda a, b: a >> jnp.clip(b, 0, 15)),
    "sum": _aggregate(jnp.sum),
    "mean": _aggregate(jnp.mean),
    "variance": _aggregate(jnp.var),
    "min": _aggregate(jnp.min),
    "max": _aggregate(jnp.max),
    "matmul": _square_matrix,
}


@register_rule
@dataclass(frozen=True)
class Elementwise:
    """Group `g` of four lanes gets `operations[g % len(operations)]`. Finite in, finite out."""

    name: ClassVar[str] = "elementwise"
    replaces: ClassVar[bool] = True
    operations: tuple[str, ...] = tuple(OPERATIONS)

    def __post_init__(self) -> None:
        if not self.operations or not set(self.operations) <= set(OPERATIONS):
            raise ValueError(f"operations must be among {', '.join(OPERATIONS)}, not {self.operations}")

    def widths(self, lanes: int) -> tuple[int, int]:
        if lanes % GROUP:
            raise ValueError(f"the elementwise rule needs a multiple of {GROUP} lanes, not {lanes}")
        return lanes, lanes

    def init_state(self, batch: int) -> tuple[()]:
        return ()

    def __call__(
        self, reading: Float[Array, "batch time lanes"], state: Any, segment_ids: Int[Array, "batch time"]
    ) -> tuple[Float[Array, "batch time lanes"], Any, None]:
        # W_pre itself can overflow on activations near the float32 limit.
        bounded = jnp.clip(jnp.nan_to_num(reading), -LIMIT, LIMIT)
        groups = bounded.reshape(*reading.shape[:-1], -1, GROUP)
        output = groups
        for index, name in enumerate(self.operations[: groups.shape[-2]]):
            own = (..., slice(index, None, len(self.operations)), slice(None))
            output = output.at[own].set(OPERATIONS[name](groups[own]))
        return jnp.clip(output, -LIMIT, LIMIT).reshape(reading.shape), state, None
