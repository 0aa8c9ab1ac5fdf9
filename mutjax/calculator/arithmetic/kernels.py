"""The operations that are exact. These functions are never called: `assembler` reads their source."""

from typing import Any

from mutjax.calculator.arithmetic.assembler import Primitive, Register
from mutjax.calculator.arithmetic.numbers import Op
from mutjax.calculator.arithmetic.registers import SHAPE
from mutjax.calculator.reasons import Reason

Real = Any  # a register that holds a `Number`
Items = Any  # the number of the first of several registers

truncate, expand, log2, blur = map(Primitive, [Op.TRUNCATE, Op.EXPAND, Op.LOG2, Op.BLUR])
is_exact, raw_denominator = Primitive(Op.IS_EXACT), Primitive(Op.DENOMINATOR)
# Of a matrix product.
INNER_SIZE: Real = Register(SHAPE[0])
COLUMNS: Real = Register(SHAPE[1])


def identity(a: Real) -> Real:
    return a


def add(a: Real, b: Real) -> Real:
    return a + b


def subtract(a: Real, b: Real) -> Real:
    return a - b


def multiply(a: Real, b: Real) -> Real:
    return a * b


def divide(a: Real, b: Real) -> Real:
    return a / b


def negate(a: Real) -> Real:
    return -a


def absolute(a: Real) -> Real:
    if a < 0:
        return -a
    return a


def distance(a: Real, b: Real) -> Real:
    return absolute(a - b)


def maximum(a: Real, b: Real) -> Real:
    if a < b:
        return b
    return a


def minimum(a: Real, b: Real) -> Real:
    if a > b:
        return b
    return a


def floor(a: Real) -> Real:
    below = truncate(a)
    if a < below:
        below -= 1
    # Always true, but undecidable where the error reaches past a whole number.
    assert a >= below and a < below + 1, Reason.DIGIT_IN_DOUBT
    return below


def ceiling(a: Real) -> Real:
    return -floor(-a)


def floor_divide(a: Real, b: Real) -> Real:
    return floor(a / b)


def modulo(a: Real, b: Real) -> Real:
    return a - b * floor(a / b)


def remainder(a: Real, b: Real) -> Real:
    """In words, conventions differ on negative numbers."""
    assert a >= 0 and b >= 0, Reason.AMBIGUOUS
    return modulo(a, b)


def whole(a: Real) -> Real:
    assert a == truncate(a), Reason.NOT_WHOLE
    return a


def natural(a: Real) -> Real:
    assert whole(a) >= 0, Reason.OUTSIDE_DOMAIN
    return a


def whole_power(base: Real, exponent: Real) -> Real:
    if exponent < 0:
        base = 1 / base
        exponent = -exponent
    product = 1
    while exponent > 0:
        half = truncate(exponent / 2)
        if exponent > 2 * half:
            product *= base
        if half > 0:
            base *= base
        exponent = half
    return product


def scale(a: Real, exponent: Real) -> Real:
    return a * whole_power(10, whole(exponent))


def denominator(a: Real) -> Real:
    """In lowest terms, by continued fractions, in which no number grows."""
    earlier = 0
    found = 1
    assert is_exact(a) == 1, Reason.DIGIT_IN_DOUBT
    a -= truncate(a)
    while a != 0:
        a = 1 / a
        term = truncate(a)
        a -= term
        following = term * found + earlier
        earlier = found
        found = following
    return absolute(found)


def gcd(a: Real, b: Real) -> Real:
    if whole(b) == 0:
        return absolute(whole(a))
    return truncate(absolute(b) / denominator(whole(a) / b))


def lcm(a: Real, b: Real) -> Real:
    if whole(b) == 0:
        return 0
    return absolute(whole(a)) * denominator(a / b)


def common_denominator(a: Real, b: Real) -> Real:
    first = denominator(a)
    return first * denominator(b * first)


def factorial(a: Real) -> Real:
    assert natural(a) <= 1000, Reason.OVERFLOW
    product = 1
    while a > 1:
        product *= a
        a -= 1
    return product


def binomial(n: Real, k: Real) -> Real:
    if natural(n) < natural(k):
        return 0
    k = minimum(k, n - k)
    assert k <= 500, Reason.OVERFLOW
    ways = 1
    chosen = 0
    while chosen < k:
        ways *= n - chosen
        chosen += 1
        ways /= chosen
        if log2(ways) < 300:  # still exact, so dividing out keeps it short
            ways = truncate(ways)
    return ways


def round_to(a: Real, step: Real) -> Real:
    """Halves go away from zero."""
    assert step > 0, Reason.OUTSIDE_DOMAIN
    if a < 0:
        return -floor(0.5 - a / step) * step
    return floor(a / step + 0.5) * step


def round_to_places(a: Real, places: Real) -> Real:
    return round_to(a, scale(1, -places))


def round_in_code(a: Real, places: Real) -> Real:
    """Languages differ on halves."""
    rounded = round_to_places(a, places)
    assert scale(distance(rounded, a), places) != 0.5, Reason.AMBIGUOUS
    return rounded


def round_to_figures(a: Real, figures: Real) -> Real:
    assert figures > 0, Reason.OUTSIDE_DOMAIN
    if a == 0:
        return 0
    above = scale(1, truncate(log2(a) * 0.30103) - 1)
    while above <= absolute(a):
        above *= 10
    return round_to(a, scale(above, -figures))


def less(a: Real, b: Real) -> Real:
    if a < b:
        return 1
    return 0


def at_most(a: Real, b: Real) -> Real:
    return 1 - less(b, a)


def differ(a: Real, b: Real) -> Real:
    return less(a, b) + less(b, a)


def equal(a: Real, b: Real) -> Real:
    return 1 - differ(a, b)


def divisible(a: Real, b: Real) -> Real:
    return equal(modulo(whole(a), whole(b)), 0)


def odd(a: Real) -> Real:
    return 1 - divisible(a, 2)


def bitwise_and(a: Real, b: Real) -> Real:
    """Two's complement of unbounded width: in the end only zeros are left, or only ones."""
    a = whole(a)
    b = whole(b)
    bits = 0
    weight = 1
    while a * (a + 1) != 0 and b * (b + 1) != 0:
        half_a = floor(a / 2)
        half_b = floor(b / 2)
        bits += weight * (a - 2 * half_a) * (b - 2 * half_b)
        weight *= 2
        a = half_a
        b = half_b
    return bits - weight * a * b


def bitwise_or(a: Real, b: Real) -> Real:
    return a + b - bitwise_and(a, b)


def bitwise_xor(a: Real, b: Real) -> Real:
    return a + b - 2 * bitwise_and(a, b)


def bitwise_not(a: Real) -> Real:
    return -1 - whole(a)


def shift_left(a: Real, count: Real) -> Real:
    return whole(a) * whole_power(2, natural(count))


def shift_right(a: Real, count: Real) -> Real:
    return floor(whole(a) / whole_power(2, natural(count)))


def mean(items: Items, count: Real) -> Real:
    total = 0
    index = 0
    while index < count:
        total += items[index]
        index += 1
    return total / count


def variance(items: Items, count: Real) -> Real:
    total = 0
    index = 0
    while index < count:
        total += items[index] * items[index]
        index += 1
    centre = mean(items, count)
    return total / count - centre * centre


def sample_variance(items: Items, count: Real) -> Real:
    return variance(items, count) * count / (count - 1)


def mean_deviation(items: Items, count: Real) -> Real:
    centre = mean(items, count)
    total = 0
    index = 0
    while index < count:
        total += distance(items[index], centre)
        index += 1
    return total / count


def ranked(items: Items, count: Real, rank: Real) -> Real:
    """The largest item that has at most `rank` smaller ones."""
    best = -1e21  # below every operand
    index = 0
    while index < count:
        item = items[index]
        if item > best:
            smaller = 0
            other = 0
            while other < count:
                if items[other] < item:
                    smaller += 1
                other += 1
            if smaller <= rank:
                best = item
        index += 1
    return best


def median(items: Items, count: Real) -> Real:
    return (ranked(items, count, (count - 1) / 2) + ranked(items, count, count / 2)) / 2


def product_entry(row: Items, column: Items) -> Real:
    total = 0
    index = 0
    while index < INNER_SIZE:
        total += row[index] * column[index * COLUMNS]
        index += 1
    return total


def digits(a: Real) -> Real:
    return expand(a)


def digits_of_product(a: Real, b: Real) -> Real:
    return expand(a * b)


def short_denominator(a: Real) -> Real:
    """Finding a long one would take many steps, for a form that nobody writes."""
    assert log2(raw_denominator(a)) < 60, Reason.OVERFLOW
    return denominator(a)


def written_denominator(a: Real) -> Real:
    return raw_denominator(a)
