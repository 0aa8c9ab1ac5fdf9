"""How keys make an expression, as a finite-state machine in plain Python.

`parser` tabulates `move`, so none of this runs at inference. Between expressions the machine keeps track
of what kind of text it is in, which `context` describes. Here it is inside one.
"""

from mutjax.mutation.calculator.context import FUNCTIONS, STARTERS, begin, outside
from mutjax.mutation.calculator.keys import DIGITS, UNITS, WORDS, Key
from mutjax.mutation.calculator.moves import CLEAN, DANGLING, PROSE, TAINTED, Move, Phase, State, operand
from mutjax.mutation.calculator.tape import Note, Symbol, Trigger

MAX_UNIT_WORDS = 6  # "4 bottles of juice in the pantry + 4"

_OPERATORS = {
    Key.PLUS: Symbol.ADD,
    Key.PLUS_WORD: Symbol.ADD,
    Key.DASH: Symbol.SUBTRACT,
    Key.MINUS: Symbol.SUBTRACT,
    Key.STAR: Symbol.MULTIPLY,
    Key.CROSS: Symbol.MULTIPLY,
    Key.TIMES: Symbol.MULTIPLY,
    Key.X: Symbol.MULTIPLY,
    Key.DOT: Symbol.DOT,
    Key.DOT_WORD: Symbol.DOT,
    Key.OF: Symbol.OF,
    Key.SLASH: Symbol.DIVIDE,
    Key.OBELUS: Symbol.DIVIDE,
    Key.DIVIDED: Symbol.DIVIDE,
    Key.CARET: Symbol.POWER,
    Key.POWER: Symbol.POWER,
    Key.MOD: Symbol.MODULO,
    Key.AMPERSAND: Symbol.AND,
    Key.BIT_AND: Symbol.AND,
    Key.BAR: Symbol.OR,
    Key.BIT_OR: Symbol.OR,
    Key.CIRCLED_PLUS: Symbol.XOR,
    Key.XOR: Symbol.XOR,
}
_TIGHT = {Key.DASH: Symbol.TIGHT_DASH, Key.SLASH: Symbol.TIGHT_SLASH, Key.X: Symbol.TIGHT_X}
_EXPONENTS = {Key.SQUARED: 2, Key.SUPER_2: 2, Key.CUBED: 3, Key.SUPER_3: 3}
_CLOSERS = {Key.CLOSE: Symbol.CLOSE, Key.CLOSE_BRACE: Symbol.CLOSE, Key.CLOSE_SQUARE: Symbol.CLOSE_SQUARE}
_LINKS = {Key.AND: Symbol.NEXT, Key.TO: Symbol.TO, Key.BY: Symbol.BY, Key.FROM: Symbol.FROM}
_SHIFTS = {
    (Key.LESS, Key.LESS): Symbol.SHIFT_LEFT,
    (Key.GREATER, Key.GREATER): Symbol.SHIFT_RIGHT,
    (Key.SHIFTED, Key.LEFT): Symbol.SHIFT_LEFT,
    (Key.SHIFTED, Key.RIGHT): Symbol.SHIFT_RIGHT,
}
_ENDINGS = {Key.QUESTION: Trigger.QUESTION, Key.BOUNDARY: Trigger.QUESTION, Key.NEWLINE: Trigger.FULL_STOP}
# Words that only complete an operator's name: "divided by", "raised to the power of".
_COMPLETIONS = {
    Key.TIMES: {Key.BY},
    Key.DIVIDED: {Key.BY},
    Key.PLUS_WORD: {Key.TO},
    Key.POWER: {Key.TO, Key.FILLER, Key.POWER, Key.OF},
    Key.OF: {Key.FILLER},
}
_UNIT_WORDS = {
    *(Key.WORD, Key.FILLER, Key.LABEL, Key.A, Key.LEFT, Key.RIGHT, Key.ANSWER),
    *(Key.OF, Key.TO, Key.BY, Key.FROM, Key.BETWEEN, Key.PRODUCT, Key.ASK, Key.TASK, Key.ASSISTANT),
    *UNITS,
}


def move(state: State, key: Key, spaced: bool) -> Move:
    """What `key` does in `state`. `spaced` says whether a space came before it."""
    if key is Key.UNSURE:
        return Move(State(Phase.DOUBT))
    return _PHASES.get(state.phase, outside)(state, key, spaced)


def is_between_expressions(state: State) -> bool:
    return state.phase not in _PHASES


def _abandon(key: Key, spaced: bool) -> Move:
    """The expression can't go on, and whatever would have continued it must not pass for a new one."""
    trigger = Trigger.CUT_SHORT if key is Key.EQUALS else Trigger.NONE
    return outside(TAINTED if key is Key.SPOIL else DANGLING, key, spaced)._replace(trigger=trigger)


def _expecting(state: State, key: Key, spaced: bool) -> Move:
    """An operand must come: after a bracket, a sign or a function's name."""
    opener = state.pending
    if opener in FUNCTIONS:
        if key in (Key.OF, Key.FILLER, Key.COLON) or (opener, key) == (Key.DOT_WORD, Key.PRODUCT):
            return Move(state)
        if (opener, key) == (Key.DIFFERENCE, Key.BETWEEN):
            return Move(state, write=(Symbol.DISTANCE,), erase=True)
    detached = spaced and opener in (Key.DASH, Key.POINT)
    if key in STARTERS and not detached and (opener is not Key.POINT or key in DIGITS):
        return operand(state, key)
    if opener is Key.BY and key is Key.BY:
        return Move(state)
    if state.opening and opener is not Key.DASH:  # it was only "(", "$" or "sum" in a sentence
        return outside(CLEAN if opener is Key.POINT else PROSE, key, spaced or key in WORDS)
    return _abandon(key, spaced)


def _number(state: State, key: Key, spaced: bool) -> Move:
    if key in DIGITS and not spaced:
        return Move(state, write=(key,))
    if key in (Key.POINT, Key.COMMA) and not spaced:
        return Move(state._replace(phase=Phase.PUNCTUATED, pending=key))
    if key in (Key.PERCENT, Key.PERCENT_WORD):
        return Move(state._replace(phase=Phase.PERCENT, pending=key, spaced=spaced), write=(Symbol.PERCENT,))
    if key in WORDS and not spaced and key not in UNITS and key not in _OPERATORS:
        return _abandon(key, spaced)  # 2nd, 5k, 3y
    return _complete(state, key, spaced)


def _punctuated(state: State, key: Key, spaced: bool) -> Move:
    """A point or comma touches the number. It is part of it only if a digit follows at once."""
    mark = state.pending
    if key in DIGITS and not spaced:
        symbol = Symbol.POINT if mark is Key.POINT else Symbol.COMMA
        notes = Note.COMPOUND if mark is Key.COMMA and state.listing else Note.NONE  # sum(1,2)
        return Move(state._replace(phase=Phase.NUMBER, pending=None), write=(symbol, key), notes=notes)
    if mark is Key.COMMA and key in STARTERS and state.listing and not spaced:
        return operand(state, key, Symbol.COMMA)
    if mark is Key.COMMA and key is Key.FILLER:  # "add 3 and 4, please"
        return Move(State(Phase.LINKED, Key.FILLER))
    if mark is Key.COMMA:
        return _linked(State(Phase.LINKED, Key.COMMA, listing=state.listing), key, spaced)
    if (key in _OPERATORS and key not in WORDS) or (key is Key.POINT and not spaced):
        return _abandon(key, spaced)  # 5. + 3, 1..5
    return outside(CLEAN, key, spaced)._replace(trigger=Trigger.FULL_STOP)


def _percent(state: State, key: Key, spaced: bool) -> Move:
    """`%` is modulo where an operand follows and the spacing on both sides is the same."""
    follows = key in DIGITS or (spaced and key in (Key.OPEN, Key.DASH))
    if state.pending is Key.PERCENT and follows and spaced == state.spaced:
        return operand(state, key, Symbol.MODULO)._replace(erase=True)
    if key is Key.OPEN and not spaced:  # 10%(50)
        return _abandon(key, spaced)
    return _complete(State(Phase.COMPLETE, listing=state.listing), key, spaced)


def _complete(state: State, key: Key, spaced: bool) -> Move:
    """An operand is whole, and `state.words` words have followed it."""
    bare, after = not state.words, State(Phase.COMPLETE, listing=state.listing)
    if state.pending in (Key.A, Key.LABEL) and state.phase is Phase.UNITS and key not in _UNIT_WORDS:
        return _abandon(key, spaced)  # 2 a + 3
    if key in (Key.EQUALS, Key.EQUALS_WORD):
        return Move(CLEAN, trigger=Trigger.EQUALS if spaced else Trigger.TIGHT_EQUALS)
    if key is Key.IS:
        return Move(CLEAN, trigger=Trigger.IS)
    if key in _ENDINGS:
        return outside(PROSE, key, spaced)._replace(trigger=_ENDINGS[key])
    if key is Key.POINT and not spaced:
        return Move(PROSE._replace(pending=Key.POINT), trigger=Trigger.FULL_STOP)
    if key in _EXPONENTS and bare:
        word = Note.WORD_POWER if key in WORDS else Note.NONE
        return Move(after, write=(Symbol.POWER, _EXPONENTS[key]), notes=Note.COMPOUND | word)
    if key in _CLOSERS or key in (Key.OPEN, Key.OPEN_BRACE):
        return _bracket(state, key, spaced)
    if key is Key.CURRENCY and bare and not spaced:
        return Move(after)  # 5$, or the end of LaTeX
    if key is Key.PERCENT and bare:
        return Move(State(Phase.OPERATOR, Key.MOD, listing=state.listing))
    if key in _OPERATORS and (bare or _OPERATORS[key] not in (Symbol.OF, Symbol.POWER)):
        labelled = state.labelled or not bare
        return Move(State(Phase.OPERATOR, key, spaced, labelled=labelled, listing=state.listing))
    if key in (Key.COMMA, Key.COLON, Key.AND, Key.LESS, Key.GREATER) or (
        bare and key in (*_LINKS, Key.SHIFTED)
    ):
        return Move(State(Phase.LINKED, key, spaced, min(state.words, 2), listing=state.listing))
    if key in _UNIT_WORDS:
        return _unit_word(state, key)
    if key in STARTERS:
        # After a word or two, a number may still belong to this one: 2 hours 30, 7 choose 2, 3 boxes of 12.
        distance = 4 if state.pending is Key.OF else 3 if state.pending in _LINKS else 2
        return begin(PROSE if spaced and state.words >= distance else TAINTED, key)
    if key is Key.CLAUSE:  # "what would 3 + 4 be?"
        return Move(State(Phase.LINKED, Key.FILLER))
    if key is Key.CLEAR or (not bare and key in (Key.BANG, *FUNCTIONS)):
        return outside(PROSE, key, spaced)
    return _abandon(key, spaced)


def _bracket(state: State, key: Key, spaced: bool) -> Move:
    """A bracket after a whole operand."""
    if key in _CLOSERS:
        closed = State(Phase.COMPLETE, key if key is Key.CLOSE_BRACE else None, listing=state.listing)
        return Move(closed, write=(_CLOSERS[key],)) if state.listing else Move(PROSE)  # "1)" numbers a list
    if key is Key.OPEN_BRACE and not state.words:
        is_fraction = state.pending is Key.CLOSE_BRACE
        return operand(state, key, Symbol.FRACTION_BAR) if is_fraction else begin(TAINTED, key)
    if not (state.words or spaced):
        return operand(state, key, Symbol.ADJACENT)
    return Move(State(Phase.REMARK, Key.OPEN, listing=state.listing))


def _unit_word(state: State, key: Key) -> Move:
    if state.words == MAX_UNIT_WORDS:
        return Move(PROSE)
    notes = Note.NONE if key is Key.FILLER or key in UNITS else Note.WORDY
    if key in UNITS and not state.words and not state.labelled:
        notes = Note(Note.UNIT_1 << (key - Key.UNIT_1))
    remembered = key in (Key.A, Key.OF, *_LINKS) or (key is Key.LABEL and not state.words)
    following = State(Phase.UNITS, key if remembered else None, words=state.words + 1, listing=state.listing)
    return Move(following, notes=notes)


def _operator(state: State, key: Key, spaced: bool) -> Move:
    """An operator is pending. It reaches the tape once an operand shows that it was one."""
    sign = state.pending
    assert sign is not None
    unit = State(Phase.UNITS, words=1, listing=state.listing)
    if key in _COMPLETIONS.get(sign, ()):
        return Move(state)
    if (sign, key) == (Key.STAR, Key.STAR) and not spaced:
        return Move(state._replace(phase=Phase.STARS))
    if sign is Key.SLASH and (key in UNITS or (key in (Key.WORD, Key.LABEL, Key.ANSWER) and state.labelled)):
        return Move(unit)  # 60 pens/box
    hyphen = sign is Key.DASH and not (state.spaced or spaced)
    if hyphen and key in WORDS and (state.labelled or key in UNITS):
        return Move(unit, notes=Note.WORDY)  # 3 half-price tickets, 5-pound bags
    if sign is Key.TIMES and key in (Key.A, Key.STAR, Key.SLASH, Key.X):
        return _complete(unit, key, spaced)  # 3 times a week
    if (sign, key) == (Key.DASH, Key.GREATER):
        return Move(CLEAN)
    variable = sign is Key.X and (key is Key.DASH or key is Key.OPEN) and not (state.spaced and spaced)
    if key not in STARTERS or variable:  # 2x - 3, 2x(3 + 4)
        return _abandon(key, spaced)
    symbol = _OPERATORS[sign] if state.spaced else _TIGHT.get(sign, _OPERATORS[sign])
    step = operand(state, key, symbol)
    return step._replace(notes=step.notes | Note.LABELLED_FIRST) if state.labelled else step


def _stars(state: State, key: Key, spaced: bool) -> Move:
    """`**` is a power where the spacing on both sides is the same; otherwise it closes bold text."""
    if key in STARTERS and spaced == state.spaced and not state.labelled:
        return operand(state, key, Symbol.POWER)
    return _abandon(key, spaced)


def _linked(state: State, key: Key, spaced: bool) -> Move:
    """After a mark or small word that may join the operand to another."""
    link = state.pending
    assert link is not None
    if shift := _SHIFTS.get((link, key)):
        return Move(
            State(Phase.EXPECTING, Key.BY, listing=state.listing), write=(shift,), notes=Note.COMPOUND
        )
    if link is Key.FILLER and (key in _ENDINGS or key is Key.POINT):
        return _complete(State(Phase.COMPLETE), key, spaced)
    if link is Key.TO and key is Key.FILLER:
        return Move(state)
    if link is Key.TO and key in (Key.POWER, Key.IS):  # to the power of, to get
        return _complete(State(Phase.COMPLETE, listing=state.listing), key, spaced)
    if state.listing and (link is Key.COMMA or link in _LINKS):
        if (link, key) == (Key.COMMA, Key.AND):
            return Move(state)
        if key in STARTERS:
            return operand(state, key, _LINKS.get(link, Symbol.NEXT))
    if link in (Key.TO, Key.BY, Key.FROM):
        return _complete(State(Phase.UNITS, link, words=1, listing=state.listing), key, spaced)
    # 3:30 and 3 : 4 are no colons of prose, and "3 and 1/2" is one number.
    joined = (link is Key.COLON and not state.words and (state.spaced or not spaced)) or (
        link is Key.AND and state.words < 2
    )
    return outside(DANGLING if link is Key.SHIFTED or (joined and key in STARTERS) else CLEAN, key, spaced)


def _remark(state: State, key: Key, spaced: bool) -> Move:
    """Inside the brackets of `$12 (lunch)`."""
    if state.pending is None and key in _CLOSERS:
        return Move(State(Phase.UNITS, words=1, listing=state.listing), notes=Note.WORDY)
    if key in _UNIT_WORDS or key in (Key.CLAUSE, Key.AND) or (state.pending is None and key in DIGITS):
        return Move(state._replace(pending=None))
    return _abandon(key, spaced)


_PHASES = {
    Phase.EXPECTING: _expecting,
    Phase.NUMBER: _number,
    Phase.PUNCTUATED: _punctuated,
    Phase.PERCENT: _percent,
    Phase.COMPLETE: _complete,
    Phase.UNITS: _complete,
    Phase.OPERATOR: _operator,
    Phase.STARS: _stars,
    Phase.LINKED: _linked,
    Phase.REMARK: _remark,
}
