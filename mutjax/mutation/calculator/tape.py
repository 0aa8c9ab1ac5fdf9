"""What the parser writes down: the expression's symbols, and notes on the text around it."""

from collections.abc import Iterable
from enum import IntEnum, IntFlag, auto

TAPE_LENGTH = 256
MAX_OPERANDS = 32
OPERAND_DIGITS = 20
RESULT_DIGITS = 40
SIGNIFICANT_DIGITS = 10


class Symbol(IntEnum):
    """Values 0 to 9 are the digits."""

    BLANK = 10
    POINT = auto()
    COMMA = auto()  # between digits: thousands, or a list written without spaces
    PERCENT = auto()
    OPEN = auto()
    CLOSE = auto()
    OPEN_SQUARE = auto()
    CLOSE_SQUARE = auto()

    # Between the items of a list.
    NEXT = auto()
    FROM = auto()
    BY = auto()
    TO = auto()

    # Operators. Those written without spaces differ, since dates and ranges look the same.
    ADD = auto()
    SUBTRACT = auto()
    TIGHT_DASH = auto()
    MULTIPLY = auto()
    TIGHT_X = auto()
    DOT = auto()
    OF = auto()
    ADJACENT = auto()  # 2(3 + 4)
    DIVIDE = auto()
    TIGHT_SLASH = auto()
    FRACTION_BAR = auto()
    POWER = auto()
    MODULO = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    NEGATE = auto()
    NOT = auto()

    # Functions of a list. One may stand first on the tape.
    SUM = auto()
    PRODUCT = auto()
    DIFFERENCE = auto()
    DISTANCE = auto()
    TAKE = auto()
    QUOTIENT = auto()
    MEAN = auto()
    VARIANCE = auto()
    DOT_PRODUCT = auto()
    AND_ALL = auto()
    OR_ALL = auto()
    XOR_ALL = auto()


SEPARATORS = frozenset(map(Symbol, range(Symbol.NEXT, Symbol.TO + 1)))
OPERATORS = frozenset(map(Symbol, range(Symbol.ADD, Symbol.NOT + 1)))
BITWISE = frozenset({*map(Symbol, range(Symbol.AND, Symbol.SHIFT_RIGHT + 1)), Symbol.NOT})
FUNCTIONS = frozenset(symbol for symbol in Symbol if symbol >= Symbol.SUM)


class Note(IntFlag):
    NONE = 0
    SPOILED = auto()  # the tail of something that couldn't be read
    UNSURE = auto()
    IN_PROSE = auto()  # follows a word that may bear on it: "the last digit of"
    ASKED = auto()
    COMPOUND = auto()  # more than a lone number
    WORDY = auto()
    MONEY = auto()
    LABELLED_FIRST = auto()  # an operator follows an operand that has a unit
    WORD_POWER = auto()
    UNIT_1 = auto()  # and one more bit for each further size


class Trigger(IntEnum):
    """How the text called for a result."""

    NONE = 0
    EQUALS = auto()
    TIGHT_EQUALS = auto()  # 3+4=
    CUT_SHORT = auto()  # 3 + =
    IS = auto()
    QUESTION = auto()  # a question mark, or the end of a turn
    FULL_STOP = auto()


class Reason(IntEnum):
    """Why the display stays dark. Where several hold, the first is given."""

    NONE = 0
    UNSURE_KEY = auto()
    UNREADABLE_PART = auto()
    TOO_LONG = auto()
    MALFORMED = auto()
    OPERAND_TOO_LONG = auto()
    LOOKALIKE = auto()
    UNITS_DIFFER = auto()
    AMBIGUOUS = auto()
    ZERO_DIVISOR = auto()
    NOT_WHOLE = auto()
    OVERFLOW = auto()


def _spellings() -> dict[int, str]:
    S = Symbol
    infix = {
        "+": [S.ADD],
        "-": [S.SUBTRACT, S.TIGHT_DASH],
        "*": [S.MULTIPLY, S.TIGHT_X, S.OF, S.ADJACENT],
        "·": [S.DOT],
        "/": [S.DIVIDE, S.TIGHT_SLASH, S.FRACTION_BAR],
        "^": [S.POWER],
        "mod": [S.MODULO],
        "<<": [S.SHIFT_LEFT],
        ">>": [S.SHIFT_RIGHT],
        **{symbol.name: [symbol] for symbol in (S.AND, S.OR, S.XOR)},
        **{symbol.name.lower(): [symbol] for symbol in (S.FROM, S.BY, S.TO)},
    }
    return {
        **dict(enumerate([*"0123456789", "", *".,%()[]", ", "])),
        **{symbol: f" {text} " for text, symbols in infix.items() for symbol in symbols},
        **{symbol: f"{symbol.name.lower().replace('_', ' ')} of " for symbol in FUNCTIONS},
        **{S.NEGATE: "-", S.NOT: "NOT ", S.TAKE: "take "},
        **{S.AND_ALL: "AND of ", S.OR_ALL: "OR of ", S.XOR_ALL: "XOR of "},
    }


_SPELLINGS = _spellings()


def spell_tape(symbols: Iterable[int]) -> str:
    return "".join(_SPELLINGS[symbol] for symbol in symbols)
