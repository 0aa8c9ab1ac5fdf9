"""Splits a tape into operands and the symbols that join them, all positions at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator.keys import among
from mutjax.mutation.calculator.naturals import PLACES, WIDTH
from mutjax.mutation.calculator.rationals import Rational, first_reason
from mutjax.mutation.calculator.tape import (
    FUNCTIONS,
    MAX_OPERANDS,
    OPERAND_DIGITS,
    OPERATORS,
    SEPARATORS,
    TAPE_LENGTH,
    Reason,
    Symbol,
)

SLOTS = np.arange(MAX_OPERANDS, dtype=np.int32)


class Expression(NamedTuple):
    """Joint `i` stands between operands `i` and `i + 1`. A prefix operator has an empty operand before it."""

    function: Int[Array, ""]  # or BLANK
    count: Int[Array, ""]  # type: ignore[assignment]
    operands: Rational
    digits: Int[Array, "operands"]
    decimals: Int[Array, "operands"]
    depths: Int[Array, "operands"]
    joints: Int[Array, "operands"]  # BLANK after the last operand
    joint_depths: Int[Array, "operands"]
    is_list: Bool[Array, ""]
    grouped: Bool[Array, ""]  # written with thousands commas
    reason: Int[Array, ""]

    def has(self, *symbols: Symbol) -> Bool[Array, ""]:
        return among(self.joints, symbols).any()

    def only(self, *symbols: Symbol) -> Bool[Array, ""]:
        return among(self.joints, [*symbols, Symbol.BLANK]).all()


def _ahead(values: Array, steps: int, fill: int = 0) -> Array:
    """What stands `steps` places further on; negative steps look back."""
    padded = jnp.pad(values, abs(steps), constant_values=fill)
    return padded[abs(steps) + steps :][: len(values)]


def _read_commas(tape: Array) -> tuple[Array, Array, Array]:
    """Tight commas all mark thousands or all separate items. Gives the tape, `grouped`, and any conflict."""
    digit, comma = tape < 10, tape == Symbol.COMMA
    three_after = _ahead(digit, 1) & _ahead(digit, 2) & _ahead(digit, 3) & ~_ahead(digit, 4)
    four_before = _ahead(digit, -2) & _ahead(digit, -3) & _ahead(digit, -4)
    index = jnp.arange(TAPE_LENGTH)
    in_fraction = jax.lax.cummax(jnp.where(digit | comma, 0, 2 * index + (tape == Symbol.POINT))) % 2 == 1
    thousands = (~comma | (three_after & ~four_before & ~in_fraction)).all()
    spaced_items = (among(tape, SEPARATORS) & _ahead(digit, -1)).any()
    grouped = comma.any() & thousands & (spaced_items | ~(tape == Symbol.OPEN_SQUARE).any())
    return jnp.where(comma & ~grouped, Symbol.NEXT, tape), grouped, comma.any() & ~grouped & spaced_items


def _read_brackets(tape: Array) -> tuple[Array, Array]:
    """The depth at each place, and whether the brackets fail to pair."""
    round_, square = (
        jnp.cumsum((tape == opener).astype(jnp.int32) - (tape == closer))
        for opener, closer in [(Symbol.OPEN, Symbol.CLOSE), (Symbol.OPEN_SQUARE, Symbol.CLOSE_SQUARE)]
    )
    return round_ + square, (jnp.minimum(round_, square) < 0).any() | (round_[-1] + square[-1] != 0)


def split(symbols: Int[Array, "tape"]) -> Expression:
    tape, grouped, mixed_commas = _read_commas(symbols.astype(jnp.int32))
    depth, unpaired = _read_brackets(tape)
    digit, point = tape < 10, tape == Symbol.POINT

    is_list = among(tape, SEPARATORS).any()
    sign = is_list & (tape == Symbol.NEGATE) & (_ahead(digit, 1) | _ahead(point, 1))
    joint = among(tape, OPERATORS | SEPARATORS) & ~sign
    slot = jnp.cumsum(joint) - joint
    count = joint.sum() + 1

    def per_operand(values: Array) -> Array:
        return jnp.where(slot == SLOTS[:, None], values, 0).sum(axis=1)

    digits_so_far = jnp.cumsum(digit)
    digits, points = per_operand(digit), per_operand(point)
    ends = jnp.cumsum(digits)
    decimals = points * (ends - per_operand(point * digits_so_far))
    place = jnp.where(digit, ends[slot] - digits_so_far, WIDTH)
    numerators = jnp.zeros((MAX_OPERANDS, WIDTH), jnp.int32).at[slot, place].set(tape, mode="drop")

    joints = jnp.where(count - 1 > SLOTS, per_operand(joint * tape), Symbol.BLANK)
    percent = per_operand(tape == Symbol.PERCENT) > 0
    inverts = joints == Symbol.NOT  # NOT n is -1 - n
    operands = Rational(
        negative=(per_operand(sign) > 0) | inverts,
        numerator=numerators + (inverts[:, None] & (PLACES == 0)),
        denominator=((decimals + 2 * percent)[:, None] == PLACES).astype(jnp.int32),
        percent=percent,
    )

    inside_number = among(_ahead(tape, -1, Symbol.BLANK), [*range(10), Symbol.POINT, Symbol.COMMA])
    leading_zero = (tape == 0) & ~inside_number & (_ahead(digit, 1) | (_ahead(tape, 1) == Symbol.COMMA))
    empty = (count > SLOTS) & (digits == 0) & ~among(joints, [Symbol.NEGATE, Symbol.NOT])
    bare_zero = per_operand((tape == 0) & ~inside_number)  # the 0 of 0.5 isn't counted
    reason = first_reason(
        (Reason.TOO_LONG, count > MAX_OPERANDS),
        (Reason.MALFORMED, (count == 1) | mixed_commas | unpaired | empty.any() | (points > 1).any()),
        (Reason.OPERAND_TOO_LONG, (digits - bare_zero > OPERAND_DIGITS).any()),
        (Reason.LOOKALIKE, leading_zero.any()),  # 01, 0101
    )
    return Expression(
        function=jnp.where(among(tape[0], FUNCTIONS), tape[0], Symbol.BLANK),
        count=count,
        operands=operands,
        digits=digits,
        decimals=decimals,
        depths=per_operand(digit * depth) // jnp.maximum(digits, 1),
        joints=joints,
        joint_depths=per_operand(joint * depth),
        is_list=is_list,
        grouped=grouped,
        reason=reason,
    )
