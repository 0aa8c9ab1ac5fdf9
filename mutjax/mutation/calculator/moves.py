"""The grammar's states and moves."""

from enum import Enum, auto
from typing import NamedTuple

from mutjax.mutation.calculator.keys import DIGITS, Key
from mutjax.mutation.calculator.tape import Note, Symbol, Trigger


class Phase(Enum):
    # Between expressions: what the text so far means for the next one.
    LINE = auto()  # at the start of a line
    CLEAN = auto()  # at the start of a sentence or clause
    ASKING = auto()  # after "what is"
    PROSE = auto()  # after a word of no known meaning
    TAINTED = auto()  # after something that can't be read
    DOUBT = auto()  # after a token that the reader wasn't sure of
    # Inside an expression.
    EXPECTING = auto()
    NUMBER = auto()
    PUNCTUATED = auto()
    PERCENT = auto()
    COMPLETE = auto()
    UNITS = auto()
    OPERATOR = auto()
    STARS = auto()
    LINKED = auto()
    REMARK = auto()


class State(NamedTuple):
    phase: Phase
    pending: Key | None = None  # a key whose meaning the next one decides
    spaced: bool = False  # whether a space came before `pending`
    words: int = 0  # words since the operand; when tainted, words until that wears off
    labelled: bool = False  # the operand has a unit or a currency sign; when asking, "the" came last
    listing: bool = False  # a bracket or function has opened, so commas may separate items
    opening: bool = False  # no digit has come yet


class Move(NamedTuple):
    """In order: the trigger acts on the tape as it stands, then the tape is cleared, erased and written."""

    state: State
    trigger: Trigger = Trigger.NONE
    clear: bool = False
    erase: bool = False  # take back the last symbol
    write: tuple[int, ...] = ()
    notes: Note = Note.NONE


LINE, CLEAN, ASKING, PROSE, TAINTED = map(State, list(Phase)[:5])
DANGLING = State(Phase.TAINTED, words=2)  # after an operator that lacks an operand

_BRACKETS = {Key.OPEN: Symbol.OPEN, Key.OPEN_BRACE: Symbol.OPEN, Key.OPEN_SQUARE: Symbol.OPEN_SQUARE}
_PREFIXES = {
    Key.DASH: Symbol.NEGATE,
    Key.NEGATIVE: Symbol.NEGATE,
    Key.NOT: Symbol.NOT,
    Key.POINT: Symbol.POINT,
    **_BRACKETS,
}


def operand(state: State, key: Key, *operator: Symbol) -> Move:
    """`key` begins an operand, or goes on beginning one. `operator` joins it to the last."""
    notes = Note.COMPOUND if operator or key is Key.NOT else Note.NONE
    labelled = key is Key.CURRENCY or (state.labelled and not operator)
    if key in DIGITS:
        number = State(Phase.NUMBER, labelled=labelled, listing=state.listing)
        return Move(number, write=(*operator, key), notes=notes)
    if key is Key.CURRENCY:
        notes |= Note.MONEY | Note.UNIT_1
    listing = state.listing or key in _BRACKETS
    following = State(Phase.EXPECTING, key, labelled=labelled, listing=listing, opening=state.opening)
    return Move(following, write=(*operator, _PREFIXES[key]) if key in _PREFIXES else operator, notes=notes)
