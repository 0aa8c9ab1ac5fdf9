"""Exact fractions, and the few instructions that every operator is built from."""

from enum import IntEnum, auto
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator import naturals as nat
from mutjax.mutation.calculator.naturals import Natural
from mutjax.mutation.calculator.tape import Reason


class Rational(NamedTuple):
    """Not in lowest terms: only common factors of ten are removed."""

    negative: Bool[Array, "*batch"]
    numerator: Natural
    denominator: Natural
    percent: Bool[Array, "*batch"]  # to be written as a percentage


class Op(IntEnum):
    ADD = 0
    SUBTRACT = auto()
    DISTANCE = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    FLOOR = auto()
    WHOLE = auto()  # the operand itself, which must be an integer
    COUNT = auto()  # likewise, and not negative
    POWER = auto()  # the exponent has passed through WHOLE
    AND = auto()  # so have both operands of these three
    OR = auto()
    XOR = auto()


Outcome = tuple[Rational, Int[Array, ""]]  # a value, and the `Reason` if there is none


def first_reason(*checks: tuple[Reason, Array | bool]) -> Int[Array, ""]:
    return jnp.select([failed for _, failed in checks], [jnp.int32(reason) for reason, _ in checks], 0)


def apply(op: Array, a: Rational, b: Rational) -> Outcome:
    family = jnp.searchsorted(jnp.array([Op.FLOOR, Op.POWER, Op.AND]), op, "right", method="compare_all")
    value, reason = jax.lax.switch(family, [_field, _floor, _power, _bitwise], op, a, b)
    parts = jnp.stack([value.numerator, value.denominator])
    numerator, denominator = nat.shift(parts, -nat.trailing_zeros(parts).min())
    return Rational(value.negative & numerator.any(), numerator, denominator, value.percent), reason


def _field(op: Array, a: Rational, b: Rational) -> Outcome:
    adds, divides = op <= Op.DISTANCE, op == Op.DIVIDE
    (left, right, denominator), overflow = nat.multiply(
        jnp.stack([a.numerator, a.denominator, a.denominator]),
        jnp.stack(
            [
                jnp.where(op == Op.MULTIPLY, b.numerator, b.denominator),
                jnp.where(adds, b.numerator, 0),
                jnp.where(divides, b.numerator, b.denominator),
            ]
        ),
    )
    b_negative = b.negative ^ (op != Op.ADD)
    left_wins = nat.at_least(left, right)
    larger, smaller = jnp.where(left_wins, left, right), jnp.where(left_wins, right, left)
    total = jnp.where(a.negative == b_negative, nat.settle(left + right), nat.subtract(larger, smaller))
    total_negative = jnp.where(left_wins, a.negative, b_negative) & (op != Op.DISTANCE)

    # 20% + 5%, 40% / 2, 50% * 50% and 3/4 * 100% are percentages; 20% * 50 is not.
    converts = b.percent & (b.numerator == b.denominator).all()
    percent = jnp.select(
        [adds, divides], [b.percent, a.percent & ~b.percent], (a.percent & b.percent) | converts
    )
    value = Rational(jnp.where(adds, total_negative, a.negative ^ b.negative), total, denominator, percent)
    return value, first_reason(
        (
            Reason.AMBIGUOUS,
            adds & (a.percent != b.percent) & (a.percent | a.numerator.any()),
        ),  # 50 + 10% may mean 55
        (Reason.ZERO_DIVISOR, divides & ~b.numerator.any()),
        (Reason.OVERFLOW, overflow.any() | (nat.length(total) > nat.MAX_DIGITS)),
    )


def _integer(negative: Array, magnitude: Natural) -> Rational:
    return Rational(negative, magnitude, nat.natural(1), jnp.bool_(False))


def _floor(op: Array, a: Rational, _: Rational) -> Outcome:
    quotient, exact = nat.divide(a.numerator, a.denominator)
    magnitude = nat.settle(quotient + nat.natural(a.negative & ~exact))
    refused = ((op != Op.FLOOR) & ~exact) | ((op == Op.COUNT) & a.negative)
    return _integer(a.negative, magnitude), first_reason((Reason.NOT_WHOLE, refused))


def _power(_: Array, a: Rational, b: Rational) -> Outcome:
    base = jnp.stack([a.numerator, a.denominator])

    def step(loop: tuple[Natural, Natural, Natural, Array]) -> tuple[Natural, Natural, Natural, Array]:
        exponent, result, square, _ = loop
        odd, rest = exponent[0] % 2 == 1, nat.halve(exponent)
        (product, squared), overflow = nat.multiply(jnp.stack([result, square]), jnp.stack([square, square]))
        failed = (odd & overflow[0].any()) | (rest.any() & overflow[1].any())
        return rest, jnp.where(odd, product, result), squared, failed

    start = (b.numerator, jnp.broadcast_to(nat.natural(1), base.shape), base, jnp.bool_(False))
    _, result, _, overflow = jax.lax.while_loop(lambda loop: loop[0].any() & ~loop[3], step, start)
    numerator, denominator = jnp.where(b.negative, result[::-1], result)
    zero_base = ~a.numerator.any()
    return Rational(
        a.negative & (b.numerator[0] % 2 == 1), numerator, denominator, jnp.bool_(False)
    ), first_reason(
        (Reason.AMBIGUOUS, zero_base & ~b.numerator.any()),
        (Reason.ZERO_DIVISOR, zero_base & b.negative),
        (Reason.OVERFLOW, overflow),
    )


def _bitwise(op: Array, a: Rational, b: Rational) -> Outcome:
    """Two's complement of unbounded width, as in Python: the bits of -n are those of n - 1, inverted."""

    def combine(bits: Array) -> Array:
        return jnp.select(
            [op == Op.AND, op == Op.OR], [bits[0] & bits[1], bits[0] | bits[1]], bits[0] ^ bits[1]
        )

    signs = jnp.stack([a.negative, b.negative])
    negative = combine(signs)

    def step(loop: tuple[Natural, Natural, Natural]) -> tuple[Natural, Natural, Natural]:
        operands, weight, columns = loop
        bit = combine((operands[:, 0] % 2 == 1) ^ signs) ^ negative
        return nat.halve(operands), nat.double(weight), columns + bit * weight

    operands = nat.subtract(jnp.stack([a.numerator, b.numerator]), signs[:, None] * nat.natural(1))
    start = (operands, nat.natural(1), nat.natural(negative))
    _, _, columns = jax.lax.while_loop(lambda loop: loop[0].any(), step, start)
    return _integer(negative, nat.carry(columns)), jnp.int32(Reason.NONE)
