"""Which tokens each piece of the display should raise or lower."""

from collections.abc import Callable, Sequence

import numpy as np

from mutjax.calculator.display.offers import LIFT
from mutjax.calculator.display.pieces import Hint
from mutjax.calculator.keys import Sense
from mutjax.errors import MutjaxError

NEXT_SENSES = [Sense.DIGIT_NEXT, Sense.MINUS_NEXT, Sense.OPERATOR_NEXT, Sense.DIGIT_SURE]

_OPERATORS = ("+", "-", "*", "×", "/", "÷", "^", "x", "plus", "minus")
_COMMANDS = ("times", "cdot", "div")  # after a backslash
_END_PUSH, _GLUED_PUSH = (
    0.6,
    0.2,
)  # of `LIFT`: the more that a hint forbids, the more it disturbs the choice among the rest


def _is_digits(text: str) -> bool:
    return text.isascii() and text.isdigit()


def _changes_a_result(text: str) -> bool:
    """As in 0.25%, 10 + 4, 7 = 8 and 5e-08. Words that may be units, such as "times", stay allowed."""
    body = text.strip(" ")
    signs = body[:1] in "+-*×/÷^=%" and not body.startswith("**")
    return _is_digits(body) or signs or text in ("e", "E", *_COMMANDS) or body in (*_OPERATORS, "percent")


_RAISED: dict[str, Callable[[str], bool]] = {
    Hint.MONEY: {" ", " $", " €", " £"}.__contains__,
    Hint.TIMES: {" x", " *", " ×", " \\", "x", "*", "×", "\\"}.__contains__,
    Hint.POWER: {"^", "^{"}.__contains__,
    Hint.PERCENT: {"%", "%.", "%,", " percent"}.__contains__,
    Hint.OPERATOR: {*"+-*/×^%()}\\", *(f" {sign}" for sign in "+-*/×÷x\\("), "}{", "^{"}.__contains__,
    Hint.CLOSE: {"}", "}$", "}.", "}\\", "}}", "}$."}.__contains__,
    Hint.END_LINE: {"\n", "\n\n"}.__contains__,
}


def piece_shifts(
    pieces: Sequence[str], texts: Sequence[str], eos_ids: Sequence[int]
) -> dict[str, np.ndarray]:
    """How far to move each token's logit, for the pieces that this vocabulary can write."""

    def where(test: Callable[[str], bool]) -> np.ndarray:
        return np.array([test(text) for text in texts], np.float32)

    ids, ends = {text: token for token, text in enumerate(texts)}, np.isin(np.arange(len(texts)), eos_ids)
    ids.setdefault(" -", ids.get(" ", -1))  # the display then shows the sign by itself
    glued = _GLUED_PUSH * where(lambda text: text[:1].isalpha())  # or else junk would take a digit's place
    shifts = {
        **{hint: where(test) for hint, test in _RAISED.items()},
        Hint.END_TURN: np.float32(ends),
        Hint.END: -np.maximum(_END_PUSH * where(lambda text: bool(text) and _changes_a_result(text)), glued),
        Hint.NO_DIGIT: -where(_is_digits) - glued,
        **{piece: np.float32(np.arange(len(texts)) == ids[piece]) for piece in pieces if piece in ids},
    }
    shifts[Hint.END_LINE] += ends
    if missing := [piece for piece in pieces if piece not in shifts and (len(piece) == 1 or piece.isdigit())]:
        raise MutjaxError(f"the tokenizer has no token for {missing[0]!r}: use a model with a byte-level one")
    return {piece: LIFT * shifts[piece] for piece in pieces if piece in shifts}


def foreseen_tokens(texts: Sequence[str]) -> np.ndarray:
    """For each of `NEXT_SENSES`, the tokens that it tells of."""
    operators = {*(f" {sign}" for sign in _OPERATORS), *_COMMANDS}
    tests = _is_digits, {"-", " -"}.__contains__, operators.__contains__, _is_digits
    return np.array([[test(text) for text in texts] for test in tests])
