"""What the parser writes down: the expression's symbols, and notes on the text around it."""

from enum import IntEnum, IntFlag, auto

from jaxtyping import Array, Bool

TAPE_LENGTH = 256
MAX_OPERANDS = 32
OPERAND_DIGITS = 20


class Mark(IntEnum):
    """A symbol on the tape is `MARKS * phrase + mark`. Values 0 to 9 are the digits."""

    BLANK = 10
    POINT = auto()
    COMMA = auto()  # between digits: thousands, or a list written without spaces
    PERCENT = auto()
    OPEN = auto()
    CLOSE = auto()
    OPEN_SQUARE = auto()
    CLOSE_SQUARE = auto()
    CONSTANT = auto()
    # Joints from here on.
    PREFIX = auto()
    SUFFIX = auto()
    INFIX = auto()
    TIGHT_INFIX = auto()  # with no space before it, as in dates and ranges
    # These two become symbols of the kinds above.
    DIGIT = auto()
    RAISED_DIGIT = auto()


MARKS = 32


class Implied(IntEnum):
    """What a move writes before its own mark."""

    NOTHING = 0
    ADJACENT = auto()  # 2(3 + 4)
    SPACED = auto()  # 3 1/2
    RAISING = auto()  # 2³
    OWN_PREFIX = auto()  # the bar of |-3| is a function and a bracket


class Note(IntFlag):
    NONE = 0
    SPOILED = auto()  # the tail of something that couldn't be read
    UNSURE = auto()
    ALONE = auto()  # it begins its line
    IN_PROSE = auto()  # follows a word that may bear on it: "the last digit of"
    QUALIFIED = auto()  # such a word stands straight before a function: "geometric mean of"
    ASKED = auto()
    WORDY = auto()
    MONEY = auto()
    LABELLED_FIRST = auto()  # an operator follows an operand that has a unit
    UNIT_1 = auto()  # and one more bit for each further size


class Trigger(IntEnum):
    """How the text called for a result."""

    NONE = 0
    EQUALS = auto()
    TIGHT_EQUALS = auto()  # 3+4=
    CUT_SHORT = auto()  # 3 + =
    IS = auto()
    QUESTION = auto()
    TURN_END = auto()
    FULL_STOP = auto()


def unpacked(symbols: Array) -> tuple[Array, Array]:
    """Marks and phrases."""
    return symbols & MARKS - 1, symbols >> MARKS.bit_length() - 1


def noted(notes: Array, note: int) -> Bool[Array, ""]:
    return notes & int(note) != 0
