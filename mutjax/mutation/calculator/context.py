"""The grammar between expressions: whether the next number begins one, or is the tail of a longer one."""

import functools

from mutjax.mutation.calculator.keys import DIGITS, OPERATOR_SIGNS, OPERATOR_WORDS, WORDS, Key
from mutjax.mutation.calculator.moves import (
    ASKING,
    CLEAN,
    DANGLING,
    LINE,
    PROSE,
    TAINTED,
    Move,
    Phase,
    State,
    operand,
)
from mutjax.mutation.calculator.tape import Note, Symbol

STARTERS = {
    *DIGITS,
    *(Key.POINT, Key.CURRENCY, Key.DASH, Key.NEGATIVE, Key.NOT, Key.FRAC),
    *(Key.OPEN, Key.OPEN_SQUARE, Key.OPEN_BRACE),
}
_VERBS = {
    Key.ADD: Symbol.SUM,
    Key.SUBTRACT: Symbol.TAKE,
    Key.MULTIPLY: Symbol.PRODUCT,
    Key.DIVIDE: Symbol.QUOTIENT,
}
_BITWISE = {Key.BIT_AND: Symbol.AND_ALL, Key.BIT_OR: Symbol.OR_ALL, Key.XOR: Symbol.XOR_ALL}
FUNCTIONS = {
    Key.SUM: Symbol.SUM,
    Key.PRODUCT: Symbol.PRODUCT,
    Key.DIFFERENCE: Symbol.DIFFERENCE,
    Key.QUOTIENT: Symbol.QUOTIENT,
    Key.MEAN: Symbol.MEAN,
    Key.VARIANCE: Symbol.VARIANCE,
    Key.DOT_WORD: Symbol.DOT_PRODUCT,
    **_VERBS,
    **_BITWISE,
}
_NOTES = {
    Phase.ASKING: Note.ASKED,
    Phase.PROSE: Note.IN_PROSE,
    Phase.TAINTED: Note.SPOILED,
    Phase.DOUBT: Note.UNSURE,
}
_BREAKS = {Key.CLAUSE, Key.AND, Key.CLEAR, Key.COMMA, Key.QUESTION, Key.EQUALS, Key.EQUALS_WORD}
_UNREADABLE = {Key.SPOIL, Key.SETTING, Key.LABEL, Key.LETTER, Key.X, Key.FOREIGN, Key.BACKSLASH}


def begin(context: State, key: Key) -> Move:
    """Start a new expression with `key`, noting the context that it stands in."""
    notes = _NOTES.get(context.phase, Note.NONE) | (Note.COMPOUND if context == DANGLING else Note.NONE)
    if key in FUNCTIONS:
        if key in _VERBS and context.phase in (Phase.LINE, Phase.CLEAN):
            notes = Note.ASKED
        named = State(Phase.EXPECTING, key, listing=True, opening=True)
        return Move(named, clear=True, write=(FUNCTIONS[key],), notes=notes)
    first = operand(State(Phase.EXPECTING, opening=True), key)
    return first._replace(clear=True, notes=first.notes | notes)


@functools.cache  # most moves of the grammar end here
def outside(state: State, key: Key, spaced: bool) -> Move:
    if state.pending is not None:
        return _resolve(state, key, spaced)
    spoiled = state.phase in (Phase.TAINTED, Phase.DOUBT)
    asking = state.phase is Phase.ASKING
    glued = state.phase is Phase.PROSE and not spaced  # f(3), v2, a[1]

    if key in (Key.DASH, Key.POINT, Key.LESS, Key.GREATER, *_BITWISE) or (
        key in (Key.STAR, Key.POWER, Key.A) and not spoiled
    ):
        return Move(state._replace(pending=key, spaced=spaced))
    if key in FUNCTIONS or (key in STARTERS and key is not Key.OPEN_BRACE):
        return begin(TAINTED if glued and key not in WORDS and key is not Key.CURRENCY else state, key)
    if key is Key.BOUNDARY:
        return Move(LINE)
    if key is Key.NEWLINE:
        return Move(state if asking or state == DANGLING else LINE)
    if key in (Key.IS, Key.COLON):
        return Move(ASKING if asking else CLEAN)
    if key in _BREAKS or (key is Key.BANG and not spoiled):
        return Move(CLEAN)
    if key is Key.ASK and not spoiled:
        return Move(ASKING)
    if key in OPERATOR_SIGNS or key in OPERATOR_WORDS or key is Key.PERCENT:
        return Move(state if state.phase is Phase.DOUBT else DANGLING)
    if key in _UNREADABLE or key is Key.OPEN_BRACE:
        return Move(state if spoiled else TAINTED)
    if asking and (key is Key.FILLER or (key is Key.WORD and state.labelled)):
        return Move(ASKING._replace(labelled=True) if key is Key.FILLER else ASKING._replace(pending=key))
    if key in (Key.FILLER, Key.OF, Key.QUOTE, Key.BANG) or (
        key in (Key.TO, Key.BY, Key.FROM) and (spoiled or asking)
    ):
        return Move(CLEAN if state == LINE else state)
    if key is Key.ANSWER and not spoiled:
        return Move(ASKING if asking else CLEAN)
    return Move(State(Phase.TAINTED, words=state.words - 1) if state.words else PROSE)


def _resolve(state: State, key: Key, spaced: bool) -> Move:
    """The last key had several meanings, and `key` tells which."""
    pending, context = state.pending, state._replace(pending=None, spaced=False)
    assert pending is not None
    glued = context.phase is Phase.PROSE and not state.spaced

    if pending is Key.A:  # the article, or a variable
        amount = spaced and (key in DIGITS or key is Key.CURRENCY)  # a $20 * 2 tip
        return outside(context if key in WORDS else PROSE if amount else TAINTED, key, spaced)
    if pending is Key.WORD:  # "evaluate the expression 3 + 4", unlike "what is the cosine of"
        return outside(ASKING if key is Key.COLON or (spaced and key in STARTERS) else PROSE, key, spaced)
    if pending is Key.POWER:  # "raised 40 * 50" is prose; "x raised to 2" is not
        return outside(PROSE if key in STARTERS else DANGLING, key, spaced)
    if pending is Key.POINT:
        if key in DIGITS and not spaced:
            return _begin_with(TAINTED if glued else context, pending, key)
        return outside(CLEAN, key, spaced)
    if pending in (Key.LESS, Key.GREATER):  # a comparison or quotation, unless it is a shift
        return Move(DANGLING) if key is pending else outside(CLEAN, key, spaced)
    if pending in _BITWISE:
        return begin(context, pending) if key is Key.OF else outside(DANGLING, key, spaced)
    if pending is Key.STAR and key is Key.STAR and not spaced and context != PROSE:  # bold text
        return Move(context)
    if context == LINE and spaced:  # a bullet
        return outside(CLEAN, key, spaced)
    if pending is Key.DASH and not spaced:
        if key is Key.GREATER:
            return Move(CLEAN)
        if (key in WORDS and glued) or (key is Key.WORD and not state.spaced):  # a hyphen
            return Move(PROSE)
        if key in STARTERS and not glued:
            return _begin_with(context, pending, key)
    return outside(DANGLING, key, spaced)


def _begin_with(context: State, first: Key, second: Key) -> Move:
    one = begin(context, first)
    two = operand(one.state, second)
    return one._replace(state=two.state, write=one.write + two.write, notes=one.notes | two.notes)
