"""Kernels for roots, logarithms and angles. Each series is cut at about 50 digits, and owns up to the cut."""

from decimal import Context
from fractions import Fraction
from typing import Any

from mutjax.calculator.arithmetic.assembler import Constant
from mutjax.calculator.arithmetic.kernels import (
    Items,
    Real,
    absolute,
    blur,
    denominator,
    is_exact,
    log2,
    sample_variance,
    truncate,
    variance,
    whole,
    whole_power,
)
from mutjax.calculator.reasons import Reason

PI: Any = Constant(Fraction("3.14159265358979323846264338327950288419716939937510582097"), pis=1)
E: Any = Constant(Fraction(Context(80).exp(1)), error=-78)
LN_2: Any = Constant(Fraction(Context(80).ln(2)), error=-79)


def pi() -> Real:
    return PI


def e() -> Real:
    return E


def nearest(a: Real) -> Real:
    """A whole number near `a`, whatever its error."""
    return truncate(2 * a) - truncate(a)


def is_exactly(a: Real, b: Real) -> Real:
    """Never in doubt: it gives 0 unless both are exact."""
    if is_exact(a - b) == 1 and a == b:
        return 1
    return 0


def exp(a: Real) -> Real:
    doublings = nearest(a / LN_2)
    a -= doublings * LN_2
    total = 1
    term = 1
    index = 0
    while index < 36:
        index += 1
        term *= a / index
        total += term
    return blur(total, term) * whole_power(2, doublings)


def odd_series(a: Real, ratio: Real, end: Real) -> Real:
    """a + a r / 3 + a r² / 5 + ... up to the divisor `end`, for r within a fifth of zero."""
    total = a
    index = 1
    while index < end:
        index += 2
        a *= ratio
        total += a / index
    return blur(total, a)


def ln(a: Real) -> Real:
    assert a > 0, Reason.OUTSIDE_DOMAIN
    doublings = log2(a)
    a /= whole_power(2, doublings)
    a = (a - 1) / (a + 1)
    return 2 * odd_series(a, a * a, 71) + doublings * LN_2


def logarithm(a: Real, base: Real) -> Real:
    assert base != 1, Reason.OUTSIDE_DOMAIN
    value = ln(a) / ln(base)
    if is_exactly(whole_power(base, nearest(value)), a) == 1:
        return nearest(value)
    return value


def root(a: Real, degree: Real) -> Real:
    assert whole(degree) > 0, Reason.OUTSIDE_DOMAIN
    if a == 0:
        return 0
    value = exp(ln(absolute(a)) / degree)
    if a < 0:
        assert degree != 2 * truncate(degree / 2), Reason.OUTSIDE_DOMAIN
        value = -value
    if is_exact(a) == 1 and log2(a) < 400 and log2(a) > -300:
        below = denominator(a)  # a multiple of the root's, if that is rational
        guess = nearest(value * below) / below
        if degree < 400 and is_exactly(whole_power(guess, degree), a) == 1:
            return guess
    return value


def power(a: Real, exponent: Real) -> Real:
    if is_exactly(exponent, truncate(exponent)) == 1:
        assert exponent != 0 or a != 0, Reason.AMBIGUOUS
        return whole_power(a, exponent)
    if a == 0:
        assert exponent > 0, Reason.ZERO_DIVISOR
        return 0
    assert a > 0, Reason.OUTSIDE_DOMAIN  # the real root and the principal one differ
    if is_exact(exponent) == 1:
        degree = denominator(exponent)
        if degree < 400:
            return whole_power(root(a, degree), truncate(exponent * degree))
    return exp(exponent * ln(a))


def sine_of_half_turns(a: Real) -> Real:
    a -= 2 * nearest(a / 2)
    if nearest(a) != 0:
        a = nearest(a) - a
    if is_exactly(a * a * 36, 1) == 1:  # these and zero are all the rational sines
        return 3 * a
    if is_exactly(a * a * 4, 1) == 1:
        return 2 * a
    term = a * PI
    ratio = -term * term
    total = term
    index = 1
    while index < 51:
        index += 2
        term *= ratio / (index * (index - 1))
        total += term
    return blur(total, term)


def sine(a: Real) -> Real:
    return sine_of_half_turns(a / PI)


def cosine(a: Real) -> Real:
    return sine_of_half_turns(a / PI + 0.5)


def tangent(a: Real) -> Real:
    below = cosine(a)
    assert below != 0, Reason.OUTSIDE_DOMAIN
    value = sine(a) / below
    eighths = 4 * a / PI
    if is_exactly(eighths, truncate(eighths)) == 1:
        return nearest(value)
    return value


def arctangent(a: Real) -> Real:
    angle = 0
    while truncate(2.4142 * a) != 0:  # turn by 45° towards zero
        side = truncate(2.4142 * a)
        side = truncate(side / absolute(side))
        angle += side / 4
        a = (a - side) / (1 + side * a)
    return angle * PI + odd_series(a, -a * a, 133)


def arcsine(a: Real) -> Real:
    return 2 * arctangent(a / (1 + root(1 - a * a, 2)))


def arccosine(a: Real) -> Real:
    if a == -1:
        return PI
    return 2 * arctangent(root((1 - a) / (1 + a), 2))


def from_degrees(a: Real) -> Real:
    return a * PI / 180


def to_degrees(a: Real) -> Real:
    return a * 180 / PI


def deviation(items: Items, count: Real) -> Real:
    return root(variance(items, count), 2)


def sample_deviation(items: Items, count: Real) -> Real:
    return root(sample_variance(items, count), 2)
