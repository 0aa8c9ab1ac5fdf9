"""A held result may mend the digits of a number that restates it, but of no other."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.calculator.arrays import ahead, first, last, lookup, packed, places
from mutjax.calculator.display.decimals import NUMBER_LENGTH
from mutjax.calculator.keys import Key

if TYPE_CHECKING:
    from mutjax.calculator.display.spelling import Spellings

MEMORABLE_DIGITS = 5  # models copy shorter and rounder numbers well enough unaided
RECALL_DIGITS = 4  # how many the model must restate by itself
_COMPARED = 20


def distinct_after(history: Int[Array, "keys"], spellings: "Spellings") -> Int[Array, ""]:
    """One more than the longest start that the result shares with another number of the text."""
    digits, whole = spellings.heads[0, :_COMPARED], spellings.whole[0]
    keys = packed(
        history, (history != Key.COMMA) | (ahead(history, 1, Key.NOTHING) > 9), len(history), Key.NOTHING
    )
    begins = (keys < 10) & (ahead(keys, -1, Key.NOTHING) > 9) & (ahead(keys, -1) != Key.POINT)
    shared = jnp.minimum(first(lookup(keys, places(keys)[:, None] + np.arange(_COMPARED)) != digits), whole)
    same = (shared == whole) & (lookup(keys, places(keys) + whole) > 9)
    memorable = last((digits != 0) & (places(digits) < whole)) + 1 >= MEMORABLE_DIGITS
    rivals = jnp.where(begins & ~same, shared, 0).max()
    return jnp.where(
        memorable & (spellings.most[0] > 0), jnp.maximum(rivals + 1, RECALL_DIGITS), NUMBER_LENGTH
    )


class Restatement(NamedTuple):
    """The number that the text ends in, beside the integer part of the held result."""

    length: Int[Array, ""]  # in digits
    shared: Int[Array, ""]
    grouped: Bool[Array, ""]


def restatement(recent: Int[Array, "recent"], spellings: "Spellings") -> Restatement:
    start = last((recent > 9) & (recent != Key.COMMA))
    inside = (lookup(recent, jnp.maximum(start, 0)) != Key.POINT) & (places(recent) > start)
    digits = packed(recent, inside & (recent < 10), NUMBER_LENGTH, Key.NOTHING)
    shared = jnp.minimum(first(digits != spellings.heads[0]), spellings.whole[0])
    return Restatement(first(digits > 9), shared, (inside & (recent == Key.COMMA) & ahead(inside, -1)).any())
