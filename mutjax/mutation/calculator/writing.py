"""Writes results as the keys that typing them would press."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator import naturals as nat
from mutjax.mutation.calculator.keys import Key
from mutjax.mutation.calculator.naturals import PLACES
from mutjax.mutation.calculator.programs import MAX_RESULTS, Program, register
from mutjax.mutation.calculator.rationals import Rational
from mutjax.mutation.calculator.tape import RESULT_DIGITS, SIGNIFICANT_DIGITS

TEXT_LENGTH = 256
GLYPHS = {
    **{Key(digit): str(digit) for digit in range(10)},
    Key.DASH: "-",
    Key.POINT: ".",
    Key.COMMA: ",",
    Key.PERCENT: "%",
    Key.SPACE: " ",
    Key.OPEN_SQUARE: "[",
    Key.CLOSE_SQUARE: "]",
}

_DECIMALS = RESULT_DIGITS + 1  # one more than is ever written, to round by
_NUMBER_SLOTS, _FRAME_SLOTS = 2 * RESULT_DIGITS + 3, 4


def spell_text(glyphs: Iterable[int]) -> str:
    return "".join(GLYPHS.get(Key(glyph), "") for glyph in glyphs)


def write_results(
    registers: Rational, program: Program, cents: Array
) -> tuple[Int[Array, "2 text"], Bool[Array, ""]]:
    """The text as a plain number and as money, and whether it is beyond the limits."""

    def write(index: Array, loop: tuple[Array, Array]) -> tuple[Array, Array]:
        slots, failed = _write_number(register(registers, program.first_result + index), cents)
        return loop[0].at[:, index].set(slots), loop[1] | failed

    blank = jnp.full((2, MAX_RESULTS + 1, _NUMBER_SLOTS), Key.NOTHING, jnp.int32)
    numbers, failed = jax.lax.fori_loop(
        0, jnp.maximum(program.shape, 1).prod(), write, (blank, jnp.bool_(False))
    )
    frame = jnp.asarray(_frames())[program.shape[0], program.shape[1]]
    slots = jnp.concatenate([jnp.stack([frame, frame]), numbers], axis=-1).reshape(2, -1)

    used = slots != Key.NOTHING
    position = jnp.where(used, jnp.cumsum(used, axis=1) - 1, TEXT_LENGTH)
    texts = jnp.full((2, TEXT_LENGTH), Key.NOTHING, jnp.int8)
    texts = texts.at[np.arange(2)[:, None], position].set(slots.astype(jnp.int8), mode="drop")
    return texts, failed | (used[0].sum() > TEXT_LENGTH - 4)


def _frames() -> np.ndarray:
    """For each shape, the brackets and commas before each entry and after the last."""
    keys = {glyph: key for key, glyph in GLYPHS.items()}
    frames = np.full((4, 4, MAX_RESULTS + 1, _FRAME_SLOTS), Key.NOTHING, np.int32)
    for shape in np.ndindex(4, 4):
        written = str(np.zeros([side for side in shape if side], int).tolist())
        for index, part in enumerate(written.split("0")):
            frames[shape][index, : len(part)] = [keys[glyph] for glyph in part]
    return frames


def _write_number(value: Rational, cents: Array) -> tuple[Int[Array, "2 slots"], Bool[Array, ""]]:
    numerator = nat.shift(value.numerator, 2 * value.percent)
    fixed, exact = nat.divide(numerator, value.denominator, _DECIMALS)
    magnitude = nat.length(fixed) - _DECIMALS  # the number of integer digits, or minus the leading zeros
    terminates = exact & (jnp.maximum(magnitude, 0) + _decimals(fixed) <= RESULT_DIGITS)
    plain = jnp.where(terminates, RESULT_DIGITS, jnp.maximum(SIGNIFICANT_DIGITS - magnitude, 0))
    kept = jnp.stack([plain, jnp.where(~terminates & (magnitude >= 0), 2, plain)])[:, None]

    rounded = nat.settle(fixed + 5 * (_DECIMALS - kept - 1 == PLACES)) * (_DECIMALS - kept <= PLACES)
    integers = nat.length(rounded)[:, None] - _DECIMALS
    decimals = _decimals(rounded)
    decimals = decimals.at[1].max(2 * (cents | (decimals[1] > 0)))[:, None]

    def glyph(key: Key, shown: Array) -> Array:
        return jnp.broadcast_to(jnp.where(shown, key, Key.NOTHING), (2, 1))

    order = np.arange(RESULT_DIGITS)
    integer_part = jnp.where(
        order[::-1] < jnp.maximum(integers, 1), rounded[:, _DECIMALS + order[::-1]], Key.NOTHING
    )
    fraction = jnp.where(order < decimals, rounded[:, _DECIMALS - 1 - order], Key.NOTHING)
    sign, point, percent = (
        glyph(Key.DASH, value.negative),
        glyph(Key.POINT, decimals > 0),
        glyph(Key.PERCENT, value.percent),
    )
    too_large = (integers[0, 0] > RESULT_DIGITS) | (
        nat.length(numerator) - nat.length(value.denominator) > RESULT_DIGITS
    )
    slots = jnp.concatenate([sign, integer_part, point, fraction, percent], axis=1)
    return slots, too_large | (plain > RESULT_DIGITS)


def _decimals(fixed: Array) -> Array:
    return jnp.maximum(_DECIMALS - nat.trailing_zeros(fixed), 0)
