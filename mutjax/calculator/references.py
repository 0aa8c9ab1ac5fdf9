"""Each operation in plain Python, for the table's entries that need more than a built-in."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

_DIGITS = 150


def real(formula: Callable[..., Any] | str) -> Callable[..., Fraction]:
    """A function of mpmath's, by name, or a formula that takes mpmath first. Raises outside the reals."""

    def reference(*operands: Fraction) -> Fraction:
        import mpmath

        with mpmath.workdps(_DIGITS):
            given = [mpmath.mpf(operand.numerator) / operand.denominator for operand in operands]
            value = getattr(mpmath, formula)(*given) if isinstance(formula, str) else formula(mpmath, *given)
            if not isinstance(value, mpmath.mpf) or not mpmath.isfinite(value):
                raise ValueError("outside the domain")
            return Fraction(mpmath.nstr(value, _DIGITS - 20))

    return reference


def on_integers(function: Callable[..., int]) -> Callable[..., int]:
    def reference(*operands: Fraction) -> int:
        if any(operand.denominator != 1 for operand in operands):
            raise ValueError("not whole")
        return function(*map(int, operands))

    return reference


def power(base: Fraction, exponent: Fraction) -> Fraction:
    return base ** int(exponent) if exponent.denominator == 1 else real("power")(base, exponent)


def root(value: Fraction, degree: Fraction) -> Fraction:
    return -root(-value, degree) if value < 0 and degree % 2 else real("root")(value, degree)


def round_to(value: Fraction, step: Fraction) -> Fraction:
    return (-1 if value < 0 else 1) * math.floor(abs(value) / step + Fraction(1, 2)) * step


def round_to_figures(value: Fraction, figures: Fraction) -> Fraction:
    step = Fraction(10) ** (len(str(value.numerator)) - int(figures))
    while value and abs(value) < step * 10 ** (figures - 1):
        step /= 10
    return round_to(value, step)
