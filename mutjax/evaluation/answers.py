"""Whether a reply is right."""

import re
from collections.abc import Sequence
from fractions import Fraction
from string import ascii_uppercase

from mutjax.errors import MutjaxError
from mutjax.evaluation.choices import final_letter
from mutjax.evaluation.gold import read_gold
from mutjax.evaluation.spans import QUANTITY, answer_span
from mutjax.evaluation.values import Value, plain_text, read_value, same_value

_QUANTITY = re.compile(QUANTITY, re.VERBOSE)


def is_right(reply: str, gold: str | float, options: Sequence[str] | None = None) -> bool:
    """Whether a reply's final answer is `gold`: a number, a formula, or the letter of one of `options`.

    `options` are the texts of a multiple-choice question, A first.
    """
    if not isinstance(reply, str):
        raise MutjaxError(f"a reply must be a string, not {type(reply).__name__}: give a generation's .text")
    if options is not None or re.fullmatch(r"\(?[A-J]\)?", str(gold).strip()):
        return _chooses(reply, str(gold).strip(), options)
    target, value = read_gold(str(gold)), final_value(reply)
    return value is not None and same_value(value, target)


def _chooses(reply: str, gold: str, options: Sequence[str] | None) -> bool:
    if options is None:
        return final_letter(reply) == gold.strip("()")
    texts = dict(zip(ascii_uppercase, (str(option).strip() for option in options), strict=False))
    right = texts.get(gold.strip("()").upper(), gold)
    if isinstance(options, str) or right not in texts.values():
        raise MutjaxError(f"gold must be the letter or the text of one of a list of options, not {gold!r}")
    # A question may list its right option twice.
    return texts.get(final_letter(reply, list(texts.values())) or "") == right


def final_value(reply: str) -> Value | None:
    span = answer_span(reply)
    return read_value(span) if span else None


def final_number(reply: str) -> Fraction | None:
    value = final_value(reply)
    return value.number if value else None


def leading_number(text: str) -> Fraction | None:
    """The number that `text` begins with, unless what follows makes it another: 34,315,80 or 0.25%."""
    found = _QUANTITY.match(text := plain_text(text).lstrip())
    value = read_value(found[0]) if found and not re.match(r"[.,]?\d", text[found.end() :]) else None
    return value.number if value and not value.is_percentage else None


def opens_with(reply: str, answer: str) -> bool:
    """Whether a reply begins with exactly this value, in any manner, or with this matrix."""
    return (
        reply.lstrip().startswith(answer)
        if answer.startswith("[")
        else leading_number(reply) == final_number(answer)
    )
