"""The calculator's keys. Stored mutations refer to them by name, so the order is free to change."""

from collections.abc import Iterable
from enum import IntEnum, auto

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


class Key(IntEnum):
    D0 = 0
    D1 = 1
    D2 = 2
    D3 = 3
    D4 = 4
    D5 = 5
    D6 = 6
    D7 = 7
    D8 = 8
    D9 = 9
    NOTHING = auto()
    UNSURE = auto()  # pressed in place of a token that the reader isn't sure of
    SPACE = auto()
    NEWLINE = auto()
    BOUNDARY = auto()  # a special token, such as the end of a turn
    CLEAR = auto()
    FOREIGN = auto()  # a symbol that may change a value in a way we can't follow: √, π, °
    POINT = auto()
    COMMA = auto()
    COLON = auto()
    QUESTION = auto()
    BANG = auto()
    QUOTE = auto()
    BACKSLASH = auto()
    CURRENCY = auto()
    PERCENT = auto()
    OPEN = auto()
    CLOSE = auto()
    OPEN_SQUARE = auto()
    CLOSE_SQUARE = auto()
    OPEN_BRACE = auto()
    CLOSE_BRACE = auto()
    PLUS = auto()
    DASH = auto()
    STAR = auto()
    CROSS = auto()
    DOT = auto()
    SLASH = auto()
    OBELUS = auto()
    CARET = auto()
    AMPERSAND = auto()
    BAR = auto()
    CIRCLED_PLUS = auto()
    LESS = auto()
    GREATER = auto()
    SUPER_2 = auto()
    SUPER_3 = auto()
    EQUALS = auto()

    # Words from here on. One that follows another with no space takes its place: " sum", then "mer".
    WORD = auto()
    FILLER = auto()  # the, please: changes nothing
    CLAUSE = auto()  # so, because: what follows stands alone
    SPOIL = auto()  # million, sqrt, half: changes a value in a way we can't follow
    SETTING = auto()  # binary, round: spoils, and changes the answer to a whole question
    TASK = auto()  # explain, write: the user wants more than a number
    LABEL = auto()  # step, version, square: spoils a number after it, but may be part of a unit
    LETTER = auto()
    X = auto()
    A = auto()  # a, per: part of a unit only if a word follows
    # Units of one dimension have different sizes. Size 1 includes whole currency.
    UNIT_1 = auto()
    UNIT_2 = auto()
    UNIT_3 = auto()
    UNIT_4 = auto()
    UNIT_5 = auto()
    UNIT_6 = auto()
    UNIT_7 = auto()
    UNIT_8 = auto()
    PLUS_WORD = auto()
    MINUS = auto()
    NEGATIVE = auto()
    TIMES = auto()
    DIVIDED = auto()
    DOT_WORD = auto()
    POWER = auto()
    SQUARED = auto()
    CUBED = auto()
    PERCENT_WORD = auto()
    MOD = auto()
    BIT_AND = auto()
    BIT_OR = auto()
    XOR = auto()
    NOT = auto()
    SHIFTED = auto()
    LEFT = auto()
    RIGHT = auto()
    FRAC = auto()
    EQUALS_WORD = auto()
    IS = auto()
    OF = auto()
    AND = auto()
    BY = auto()
    TO = auto()
    FROM = auto()
    BETWEEN = auto()
    SUM = auto()
    PRODUCT = auto()
    DIFFERENCE = auto()
    QUOTIENT = auto()
    MEAN = auto()
    VARIANCE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    ASK = auto()  # what, calculate
    ANSWER = auto()  # answer, result
    ASSISTANT = auto()


DIGITS = frozenset(map(Key, range(10)))
WORDS = frozenset(key for key in Key if key >= Key.WORD)
UNITS = frozenset(map(Key, range(Key.UNIT_1, Key.UNIT_8 + 1)))
OPERATOR_WORDS = frozenset(map(Key, range(Key.PLUS_WORD, Key.SHIFTED + 1)))
FUNCTION_WORDS = frozenset(map(Key, range(Key.SUM, Key.DIVIDE + 1)))
OPERATOR_SIGNS = frozenset(map(Key, range(Key.PLUS, Key.SUPER_3 + 1)))

# All the keys that one token presses, such as `)=` or a group of digits.
Chord = tuple[Key, ...]
CHORD_LENGTH = 4


def chord_name(chord: Chord) -> str:
    return " ".join(key.name for key in chord)


def parse_chord(name: str) -> Chord:
    return tuple(Key[part] for part in name.split())


def among(value: Array, members: Iterable[int]) -> Array:
    """Whether a key or symbol is one of `members`."""
    return jnp.asarray(np.isin(np.arange(128), list(members)))[value]
