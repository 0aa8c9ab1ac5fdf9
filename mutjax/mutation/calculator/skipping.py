"""Finds the prose that R can skip, since it takes the other tokens one after another.

With no digit and no equals, a machine at rest stays dark. A full stop or comma then leaves the parser in
one state, whatever came before it, so pressing that mark does the work of the whole stretch.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from mutjax.mutation.calculator.keys import DIGITS, Key, among

# Besides those that can call for a result, the dialogue remembers three, and a backslash can hide a comma.
WAKING_KEYS = (*DIGITS, Key.EQUALS, Key.SETTING, Key.TASK, Key.BOUNDARY, Key.BACKSLASH)


def next_stops(
    chords: Int[Array, "batch time keys"], segment_ids: Int[Array, "batch time"]
) -> Int[Array, "batch time"]:
    """For each token, the one that a machine at rest may take in its place."""
    slots = jnp.arange(segment_ids.shape[1])
    goes_on = (segment_ids != 0) & (segment_ids == jnp.roll(segment_ids, 1, axis=1)) & (slots > 0)
    wakes = among(chords, WAKING_KEYS).any(axis=-1) | ~goes_on
    spaced = among(chords[..., 0], [Key.SPACE, Key.NEWLINE]) & goes_on  # so it continues no word or number
    is_mark = among(chords[..., 0], [Key.POINT, Key.COMMA]) & (chords[..., 1] == Key.NOTHING)

    latest_pause = jax.lax.cummax(jnp.where(is_mark & jnp.roll(spaced, -1, axis=1), slots, 0), axis=1)
    next_waking = jax.lax.cummin(jnp.where(wakes, slots, len(slots)), axis=1, reverse=True)
    pause = jnp.take_along_axis(latest_pause, jnp.maximum(next_waking - 1, 0), axis=1)
    return jnp.where(spaced, jnp.maximum(pause, slots), slots)
