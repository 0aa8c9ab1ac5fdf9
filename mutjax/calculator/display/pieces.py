"""What the display can show. Stored mutations refer to pieces by name."""

import functools
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from mutjax.calculator.keys import Key
from mutjax.calculator.operations import SCALE_WORDS
from mutjax.calculator.reading.lexicon import key_of


class Keypad(NamedTuple):
    """What a stored mutation can read and write."""

    group: int  # the most digits in one token
    pieces: tuple[str, ...]
    has_senses: bool  # without them it can't tell what the model is about to write, and always dictates


class Hint(StrEnum):
    """Pieces that stand for several tokens, among which the model chooses as it otherwise would."""

    MONEY = "<money>"  # a space, with or without a currency sign
    TIMES = "<times>"  # before a power of ten
    POWER = "<power>"
    PERCENT = "<percent>"
    OPERATOR = "<operator>"  # after the first number of a working step
    CLOSE = "<close>"  # the brace of \boxed or \frac
    END_TURN = "<end_turn>"
    END_LINE = "<end_line>"
    # These two forbid tokens.
    END = "<end>"  # whatever would change the result
    NO_DIGIT = "<no_digit>"


GLYPHS = {
    **{digit: str(digit) for digit in range(10)},
    **{key_of(text.strip() or text): text for text in [*"-.,%/[] e", "Yes", "No"]},
    **{key_of(word): f" {word}" for word in SCALE_WORDS.values()},
}
_MARKS = [text for key, text in GLYPHS.items() if key > Key.D9]


@functools.cache
def all_pieces(group: int) -> tuple[str, ...]:
    """For a tokenizer that takes up to `group` digits at a time."""
    groups = [f"{value:0{size}}" for size in range(1, group + 1) for value in range(10**size)]
    return (*map(str, Hint), *_MARKS, " -", " Yes", " No", "\\", "times", "}{", *groups)


def spell(keys: Iterable[int]) -> str:
    return "".join(GLYPHS.get(int(key), "") for key in keys)
