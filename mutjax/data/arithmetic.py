"""Generated arithmetic on the four operations, with exact values from `Fraction`."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

RESULT_DIGITS, SIGNIFICANT_DIGITS = 40, 10

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


class Problem(NamedTuple):
    expression: str
    answer: str  # without commas, currency or padding zeros


def written(value: Fraction | int) -> str | None:
    """`value` in full if it terminates, or else rounded. None if it needs too many digits."""
    size = abs(Fraction(value))
    magnitude = len(str(int(size))) if size >= 1 else 0
    decimals = RESULT_DIGITS - magnitude
    if decimals < 0 or (size * 10**decimals).denominator != 1:
        while size < Fraction(10) ** (magnitude - 1):
            magnitude -= 1
        decimals = max(SIGNIFICANT_DIGITS - magnitude, 0)
    whole, part = divmod(math.floor(size * 10**decimals + Fraction(1, 2)), 10**decimals)
    if decimals > RESULT_DIGITS or whole >= 10**RESULT_DIGITS:
        return None
    return "-" * (value < 0) + f"{whole}.{part:0{decimals}}".rstrip("0").rstrip(".")


def solved(expression: str, value: Fraction | int) -> Problem:
    answer = written(value)
    assert answer is not None
    return Problem(expression, answer)


def integer(rng: Random, digits: int, least: int = 1) -> int:
    """Lengths from `least` to `digits` are equally likely."""
    length = rng.randint(least, max(digits, least))
    return rng.randrange(10 ** (length - 1), 10**length)


def binary(rng: Random, digits: int, sign: str | None = None, least: int = 1) -> Problem:
    """`a op b`. Half the divisions are exact."""
    sign = sign or rng.choice(list(ARITHMETIC))
    a, b, exact = integer(rng, digits, least), integer(rng, digits, least), rng.random() < 0.5
    if sign == "/" and exact:
        a, b = max(a, b) // min(a, b) * min(a, b), min(a, b)
    while sign == "/" and not exact and a % b == 0:
        a, b = integer(rng, digits, least), integer(rng, digits, least)
    return solved(f"{a} {sign} {b}", ARITHMETIC[sign](Fraction(a), b))


def chain(rng: Random, digits: int) -> Problem:
    """Two to five operands, some negative or decimal, with the brackets that their grouping needs."""

    def operand() -> tuple[str, Fraction, int]:
        text = str(integer(rng, digits))
        if rng.random() < 0.2:
            cut = rng.randrange(len(text))
            text = f"{text[:cut] or 0}.{text[cut:]}"
        text = "-" * (rng.random() < 0.1) + text
        return text, Fraction(text), 3

    def tree(count: int) -> tuple[str, Fraction, int]:
        if count == 1:
            return operand()
        sign, cut = rng.choice(list(ARITHMETIC)), rng.randrange(1, count)
        level = 1 if sign in "+-" else 2
        (left, a, left_level), (right, b, right_level) = tree(cut), tree(count - cut)
        left, right = (
            f"({left})" if left_level < level else left,
            f"({right})" if right_level <= level else right,
        )
        return f"{left} {sign} {right}", ARITHMETIC[sign](a, b), level

    count = rng.randint(2, 5)
    while True:
        try:
            expression, value, _ = tree(count)
        except ZeroDivisionError:
            continue
        if answer := written(value):
            return Problem(expression, answer)
