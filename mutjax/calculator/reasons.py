"""Why the display stays dark."""

from enum import IntEnum, auto

import jax.numpy as jnp
from jaxtyping import Array, Int


class Reason(IntEnum):
    """Where several hold, the first is given."""

    NONE = 0
    UNSURE_KEY = auto()
    UNREADABLE_PART = auto()
    TOO_LONG = auto()
    MALFORMED = auto()
    OPERAND_TOO_LONG = auto()
    LOOKALIKE = auto()
    UNITS_DIFFER = auto()
    AMBIGUOUS = auto()
    ZERO_DIVISOR = auto()
    NOT_WHOLE = auto()
    OUTSIDE_DOMAIN = auto()
    OVERFLOW = auto()
    DIGIT_IN_DOUBT = auto()
    MISSING_PIECE = auto()
    ANOTHER_MEANING = auto()
    STATED_OTHERWISE = auto()
    WORKING_STEP = auto()


def first_reason(*checks: tuple[Reason | Array, Array | bool]) -> Int[Array, ""]:
    """Each check is a reason, which may be `NONE`, and whether it applies."""
    found = jnp.int32(Reason.NONE)
    for reason, applies in reversed(checks):
        found = jnp.where(applies & (reason != Reason.NONE), reason, found)
    return found
