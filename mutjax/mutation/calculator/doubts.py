"""Well-formed expressions that may mean something else. Silence beats a wrong number."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator.expression import SLOTS, Expression
from mutjax.mutation.calculator.keys import among
from mutjax.mutation.calculator.rationals import first_reason
from mutjax.mutation.calculator.tape import BITWISE, Note, Reason, Symbol, Trigger

_ADDITIVE = (Symbol.ADD, Symbol.SUBTRACT, Symbol.TIGHT_DASH, Symbol.NEXT, Symbol.TO, Symbol.FROM)
_DIVISIONS = (Symbol.DIVIDE, Symbol.TIGHT_SLASH, Symbol.FRACTION_BAR)
_EVERYDAY = (Symbol.TIGHT_DASH, Symbol.TIGHT_SLASH, Symbol.TIGHT_X, Symbol.NEGATE)


def noted(notes: Array, note: Note) -> Bool[Array, ""]:
    return notes & int(note) != 0


def doubt(expression: Expression, notes: Array, trigger: Array) -> Int[Array, ""]:
    """The `Reason` to stay dark, if there is one."""
    return first_reason(
        (Reason.LOOKALIKE, _looks_like_something_else(expression, notes, trigger)),
        (Reason.UNITS_DIFFER, _converts_units(expression, notes)),
        (
            Reason.AMBIGUOUS,
            _has_two_readings(expression, notes) | _no_result_is_wanted(expression, notes, trigger),
        ),
    )


def _small_values(expression: Expression) -> Int[Array, "operands"]:
    """Each operand's last four digits."""
    return (expression.operands.numerator[:, :4] * jnp.array([1, 10, 100, 1000])).sum(axis=1)


def _looks_like_something_else(expression: Expression, notes: Array, trigger: Array) -> Array:
    values, count, only = _small_values(expression), expression.count, expression.only
    a, b, c = values[:3]
    alike = (expression.decimals == expression.decimals[0]) | (count <= SLOTS)
    small = ((expression.digits <= 4) & alike).all()
    plain = small & (expression.decimals[0] == 0) & ~expression.grouped & ~noted(notes, Note.MONEY)
    asked = noted(notes, Note.ASKED)
    stated = (trigger >= Trigger.IS) & ~asked  # "1280 x 720 is" says less than "1280 x 720 ="
    dashes, slashes = only(Symbol.TIGHT_DASH), only(Symbol.TIGHT_SLASH)

    def lengths(*wanted: int) -> Array:
        return (count == len(wanted)) & (expression.digits[: len(wanted)] == jnp.array(wanted)).all()

    def year(value: Array) -> Array:
        return (value >= 1500) & (value <= 2100)

    def day_and_month(one: Array, other: Array) -> Array:
        return (jnp.minimum(one, other) <= 12) & (jnp.maximum(one, other) <= 31)

    short_year = slashes & (expression.digits[2] == 2)
    date = (count == 3) & ((year(a) & (b <= 12) & (c <= 31)) | (day_and_month(a, b) & (year(c) | short_year)))
    phone = lengths(3, 4) | lengths(3, 3, 4) | lengths(1, 3, 3, 4) | lengths(3, 2, 4)
    rises = 2 * a < values.sum()
    bare = (expression.depths == 0).all()
    range_ = small & bare & dashes & rises & ~asked & (trigger != Trigger.TIGHT_EQUALS)
    soon_after = (a % 50 != 0) & (b > a % 100) & (b <= a % 100 + 10) & (b < 100)
    later = (year(b) & rises) | soon_after  # 1990 – 1995, 1914 – 18
    years = only(Symbol.TIGHT_DASH, Symbol.SUBTRACT) & (count == 2) & year(a) & later
    small_fraction = (count == 2) & (expression.digits <= 2).all() & (a % jnp.maximum(b, 1) != 0)
    named = slashes & (trigger >= Trigger.IS) & jnp.isin(100 * a + b, jnp.array([24_07, 9_11]))
    idiom = small_fraction & (named | (only(Symbol.FRACTION_BAR) & stated))  # or ½ as a sentence's subject

    short, long = jnp.minimum(a, b), jnp.maximum(a, b)
    proportioned = (short >= 240) & (10 * long >= 12 * short) & (10 * long <= 24 * short)
    screen = (count == 2) & proportioned & (long % 2 == 0) & ((short % 8 == 0) | (short % 10 == 0))
    hexadecimal = ((expression.joints == Symbol.TIGHT_X) & (expression.digits == 1) & (values == 0)).any()
    shaped = (
        ((dashes | slashes) & date)
        | (dashes & phone)
        | years
        | (screen & (only(Symbol.TIGHT_X) | (only(Symbol.MULTIPLY) & stated & ((a | b) % 8 == 0))))
    )
    return idiom | hexadecimal | range_ | (plain & shaped)


def _converts_units(expression: Expression, notes: Array) -> Array:
    units = jax.lax.population_count(notes // int(Note.UNIT_1))
    mixed_sum = (units > 1) & among(expression.joints[0], _ADDITIVE)  # 2 hours + 30 minutes
    a, b = _small_values(expression)[:2]
    measured = (units > 0) & ~noted(notes, Note.MONEY)
    simple = (expression.digits <= jnp.where(a < b, 4, 2)).all()
    fraction = (expression.count == 2) & simple & ~noted(notes, Note.LABELLED_FIRST)
    quantity = (measured & expression.only(Symbol.TIGHT_SLASH, Symbol.FRACTION_BAR)) | (
        (measured | noted(notes, Note.WORDY)) & (a < b) & expression.only(*_DIVISIONS)
    )
    return mixed_sum | (fraction & quantity)  # 1/2 hour


def _has_two_readings(expression: Expression, notes: Array) -> Array:
    joints, depths, operands = expression.joints, expression.joint_depths, expression.operands
    previous = jnp.where(SLOTS > 0, jnp.roll(joints, 1), Symbol.BLANK)
    level = depths == jnp.roll(depths, 1)
    divided = level & among(previous, [Symbol.DIVIDE, Symbol.TIGHT_SLASH])
    share = operands.percent | (expression.decimals > 0) | among(previous, _DIVISIONS)
    return (
        (divided & (joints == Symbol.ADJACENT)).any()  # 6/2(1 + 2)
        | (divided & (previous == Symbol.DIVIDE) & (joints == Symbol.TIGHT_SLASH)).any()  # 6 ÷ 2/3
        | ((joints == Symbol.OF) & ~share).any()  # 3 of 5
        | (expression.has(Symbol.POWER) & expression.has(*BITWISE))  # there ^ may be XOR
        | (
            noted(notes, Note.WORD_POWER)
            & (level & (previous == Symbol.NEGATE) & (joints == Symbol.POWER)).any()
        )
    )


def _no_result_is_wanted(expression: Expression, notes: Array, trigger: Array) -> Array:
    """Without an equals sign, the expression has to stand clear of the sentence and look like arithmetic."""
    everyday = expression.only(*_EVERYDAY) & ~noted(notes, Note.ASKED)  # 3-2, 1/2, 4x4
    misapplied = among(expression.function, [Symbol.MEAN, Symbol.VARIANCE]) & ~expression.is_list
    return (trigger >= Trigger.IS) & (noted(notes, Note.IN_PROSE | Note.WORDY) | everyday | misapplied)
