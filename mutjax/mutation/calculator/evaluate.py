"""From a tape to a result, or to the reason why there is none."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator import naturals as nat
from mutjax.mutation.calculator.doubts import doubt, noted
from mutjax.mutation.calculator.expression import Expression, split
from mutjax.mutation.calculator.keys import Key
from mutjax.mutation.calculator.lists import list_program
from mutjax.mutation.calculator.parser import Parser
from mutjax.mutation.calculator.programs import infix_program, run
from mutjax.mutation.calculator.rationals import first_reason
from mutjax.mutation.calculator.tape import OPERAND_DIGITS, TAPE_LENGTH, Note, Reason, Symbol, Trigger
from mutjax.mutation.calculator.writing import TEXT_LENGTH, write_results

MEMORABLE_DIGITS = 5  # models copy shorter and rounder numbers well enough unaided


class Result(NamedTuple):
    tape: Int[Array, "tape"]
    texts: Int[Array, "2 text"]  # plain, and as money; without thousands commas
    integer_end: Int[Array, ""]  # where the integer part ends; 0 for a matrix
    grouped: Bool[Array, ""]
    money: Bool[Array, ""]
    distinct_after: Int[Array, ""]  # how many digits tell it from every operand, if it is worth recalling

    @classmethod
    def blank(cls) -> "Result":
        texts, no = jnp.full((2, TEXT_LENGTH), Key.NOTHING, jnp.int8), jnp.bool_(False)
        return cls(Parser.fresh().tape, texts, jnp.int32(0), no, no, jnp.int32(TEXT_LENGTH))


def evaluate(parser: Parser, trigger: Array) -> tuple[Result, Int[Array, ""]]:
    """The result counts only if the `Reason` beside it is `NONE`."""
    expression, notes = split(parser.symbols), parser.notes
    listed, known_form = list_program(expression)
    program = jax.tree.map(
        lambda a, b: jnp.where(expression.is_list, a, b), listed, infix_program(expression)
    )
    reason = _first(
        first_reason(
            (Reason.UNSURE_KEY, noted(notes, Note.UNSURE)),
            (Reason.UNREADABLE_PART, noted(notes, Note.SPOILED)),
            (Reason.TOO_LONG, parser.length > TAPE_LENGTH),
            (Reason.MALFORMED, trigger == Trigger.CUT_SHORT),
        ),
        expression.reason,
        first_reason((Reason.MALFORMED, expression.is_list & ~known_form)),
        doubt(expression, notes, trigger),
    )

    def compute() -> tuple[Result, Array]:
        registers, failure = run(program, expression)
        money = noted(notes, Note.MONEY)
        texts, beyond_limits = write_results(registers, program, money & (expression.decimals == 2).any())
        start = (texts[0, 0] == Key.DASH).astype(jnp.int32)
        integer_end = jnp.argmax((texts[0] > 9) & (jnp.arange(TEXT_LENGTH) >= start))
        distinct_after = _distinct_after(jnp.roll(texts[0], -start), integer_end - start, expression)
        result = Result(parser.symbols, texts, integer_end, expression.grouped, money, distinct_after)
        return result, _first(failure, first_reason((Reason.OVERFLOW, beyond_limits)))

    return jax.lax.cond(reason == Reason.NONE, compute, lambda: (Result.blank(), reason))


def _first(*reasons: Array) -> Array:
    return jnp.select([reason != Reason.NONE for reason in reasons], reasons, 0)


def _distinct_after(digits: Array, integer_digits: Array, expression: Expression) -> Array:
    """One more than the longest start that the result shares with an operand."""
    numerators, order = expression.operands.numerator, jnp.arange(OPERAND_DIGITS + 1)
    places = nat.length(numerators)[:, None] - 1 - order
    leading = jnp.where(
        places >= 0, jnp.take_along_axis(numerators, jnp.maximum(places, 0), axis=1), Symbol.POINT
    )
    shared = jnp.argmax(leading != digits[order], axis=1).max()
    index = jnp.arange(TEXT_LENGTH)
    significant = jnp.max(jnp.where((index < integer_digits) & (digits != 0), index + 1, 0))
    return jnp.where(significant >= MEMORABLE_DIGITS, shared + 1, TEXT_LENGTH)
