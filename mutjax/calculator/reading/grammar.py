"""How phrases make an expression, as a finite-state machine in plain Python.

`parser` tabulates `move`, so none of this runs at inference. Between expressions the machine keeps track
of what kind of text it is in, which `context` describes. Here it is inside one.
"""

from mutjax.calculator.keys import CLOSING_BRACKETS, DIGITS, UNITS, Key
from mutjax.calculator.reading.context import begin, outside
from mutjax.calculator.reading.moves import (
    CLAUSE,
    DANGLING,
    PROSE,
    TAINTED,
    UNSURE,
    Given,
    Mode,
    Move,
    Next,
    Opens,
    Phase,
    State,
    expecting,
    operand,
)
from mutjax.calculator.reading.tape import Implied, Mark, Note, Trigger

MAX_UNIT_WORDS = 6  # "4 bottles of juice in the pantry + 4"

_ENDINGS = {
    Key.QUESTION: Trigger.QUESTION,
    Key.BOUNDARY: Trigger.TURN_END,
    **dict.fromkeys([Key.NEWLINE, Key.POINT, Key.BANG], Trigger.FULL_STOP),
}
_EXPONENT_STARTS = (Next.DIGIT, Next.OPERAND, Next.SIGN)
_WORDS = (Next.WORD, Next.UNIT, Next.OPERAND)  # "per log" may be prose
_UNIT_WORDS = {
    *(Key.WORD, Key.FILLER, Key.LEFT, Key.RIGHT, Key.ANSWER, Key.ASK, Key.ASSISTANT),
    *(Key.OF, Key.TO, Key.BY, Key.FROM, *UNITS),
}
# After so few words, a number may still belong to the last one: 2 hours 30, 3 boxes of 12.
_REACH = {Key.OF: 4, Key.TO: 3, Key.BY: 3, Key.FROM: 3}


def move(state: State, given: Given) -> Move:
    if given.lexeme.role is Key.NOTHING:
        return Move(state)
    if given.lexeme.role is Key.UNSURE:
        return Move(UNSURE)
    return _PHASES.get(state.phase, outside)(state, given)


def _abandon(given: Given) -> Move:
    """The expression can't go on, and whatever would have continued it must not pass for a new one."""
    role = given.lexeme.role
    trigger = Trigger.CUT_SHORT if role is Key.EQUALS else Trigger.NONE
    return outside(TAINTED if role is Key.SPOIL else DANGLING, given)._replace(trigger=trigger)


def _whole(state: State, words: int = 0, reach: int = 0) -> State:
    return State(Phase.COMPLETE, state.mode, words, words < reach, False, state.enclosed and not words)


def _expecting(state: State, given: Given) -> Move:
    """An operand must come: after an operator, a bracket, a sign or a function's name."""
    lexeme = given.lexeme
    if state.phase is Phase.EXPONENT and lexeme.role is Key.PLUS and given.touches_digit:
        return Move(expecting(state))
    if lexeme.opens < Opens.VERB and (begun := operand(state, given)):
        return begun
    if state.phase is Phase.OPENING:  # it was only "(" or "$" in a sentence
        return outside(PROSE, given._replace(spaced=given.spaced or lexeme.role >= Key.WORD))
    return _abandon(given)


def _number(state: State, given: Given) -> Move:
    lexeme, role, touching = given.lexeme, given.lexeme.role, not given.spaced
    if role in DIGITS:
        return Move(state, Mark.DIGIT, Implied.NOTHING if touching else Implied.SPACED)
    if role in (Key.POINT, Key.COMMA) and touching and given.touches_digit:
        return Move(state, Mark.POINT if role is Key.POINT else Mark.COMMA)
    if (
        lexeme.special == "e"
        and touching
        and not given.following_spaced
        and given.following in _EXPONENT_STARTS
    ):
        return Move(expecting(state)._replace(phase=Phase.EXPONENT), Mark.TIGHT_INFIX)
    if role in (Key.PERCENT, Key.PERCENT_WORD):
        follows = given.following is Next.DIGIT or (given.spaced and given.before_operand)
        if not (role is Key.PERCENT and follows and given.spaced == given.following_spaced):  # not modulo
            if given.following is Next.BRACKET and not given.following_spaced:  # 10%(50)
                return Move(DANGLING)
            return Move(_whole(state), Mark.PERCENT)
    step = _complete(state, given)
    if touching and role >= Key.WORD and role not in UNITS and step.state.words and not step.trigger:
        return _abandon(given)  # 2nd, 5k
    return step


def _raised(state: State, given: Given) -> Move:
    if given.lexeme.role is Key.SUPERSCRIPT and not given.spaced:
        return Move(state, Mark.RAISED_DIGIT)
    return _complete(state, given)


def _complete(state: State, given: Given) -> Move:
    """An operand is whole, and `state.words` words have followed it."""
    return _joined(state, given) or _extended(state, given) or _labelled(state, given) or _ended(state, given)


def _joined(state: State, given: Given) -> Move | None:
    lexeme, role, bare = given.lexeme, given.lexeme.role, not state.words
    if lexeme.closes and state.enclosed and not (given.spaced and role is Key.BAR):
        return Move(_whole(state._replace(enclosed=False)), Mark.CLOSE)
    if not (bare or lexeme.after_units) or lexeme.special == "e":
        return None
    if state.mode >= lexeme.joins and given.before_operand:
        symmetric = given.spaced == given.following_spaced
        if role is Key.X and given.following > Next.AMOUNT and not (symmetric and given.spaced):
            return _abandon(given)  # 2x - 3, 2x(3 + 4)
        if lexeme.special == "**" and (state.labelled or not symmetric):
            return _abandon(given)  # it closes bold text
        mark = Mark.INFIX if given.spaced else Mark.TIGHT_INFIX
        notes = Note.LABELLED_FIRST if state.labelled or not bare else Note.NONE
        return Move(expecting(state, Mode.HEADED if lexeme.heads else Mode.PLAIN), mark, notes=notes)
    if state.mode >= lexeme.ends and not (given.spaced and role is Key.BANG):
        return Move(_whole(state), Mark.SUFFIX)
    return None


def _extended(state: State, given: Given) -> Move | None:
    """Brackets, exponents, and operands that follow with no sign between."""
    lexeme, role, bare = given.lexeme, given.lexeme.role, not state.words
    if role in CLOSING_BRACKETS:
        mark = Mark.CLOSE_SQUARE if role is Key.CLOSE_SQUARE else Mark.CLOSE
        return Move(_whole(state), mark) if state.mode else Move(PROSE)  # "1)" numbers a list
    if role is Key.SUPERSCRIPT and bare and not given.spaced:
        return Move(_whole(state)._replace(phase=Phase.RAISED), Mark.RAISED_DIGIT, Implied.RAISING)
    headed = state.mode >= Mode.HEADED
    if role in (Key.OPEN, Key.OPEN_BRACE):
        touching = not given.spaced or role is Key.OPEN_BRACE
        if not (bare and (touching or (headed and given.before_operand))):
            labelled = state.labelled or state.words > (role is Key.OPEN_BRACE)  # \text is a word too
            return Move(State(Phase.REMARK, state.mode, labelled=labelled))
    elif not (lexeme.constant or lexeme.opens is Opens.NAME or _is_root_sign(given) or headed):
        return None
    if not bare or role in (Key.CURRENCY, Key.POINT) or lexeme.opens >= Opens.ENCLOSES:
        return None
    implied = Implied.SPACED if role in DIGITS and given.spaced else Implied.ADJACENT
    begun = None if role in DIGITS and not given.spaced else operand(expecting(state), given)
    return begun and begun._replace(implied=implied)


def _is_root_sign(given: Given) -> bool:
    return given.lexeme.opens is Opens.SIGN and given.lexeme.role is Key.FOREIGN


def _labelled(state: State, given: Given) -> Move | None:
    """Words, and signs that are part of a unit."""
    lexeme, role, labelled = given.lexeme, given.lexeme.role, state.labelled or state.words > 0
    if role is Key.CURRENCY and not state.words and not given.spaced:  # 5$, or the end of LaTeX
        return Move(_whole(state))
    signs_off = role is Key.CLAUSE or lexeme.special == ", please"  # "what would 3 + 4 be?"
    if signs_off and given.following is Next.ENDING:
        return Move(_whole(state, state.words))
    hyphen = role is Key.DASH and not (given.spaced or given.following_spaced)
    if (role is Key.SLASH or hyphen) and given.following in (Next.UNIT, Next.WORD)[: 1 + labelled]:
        return Move(_whole(state, 1, 3), notes=Note.WORDY if hyphen else Note.NONE)  # pens/box, 5-pound bags
    often = lexeme.special == "times" and given.following in (Next.UNIT, Next.SIGN)  # 3 times a week
    if not (role in _UNIT_WORDS or often or (role is Key.A and given.following in _WORDS)):
        return None
    if state.words == MAX_UNIT_WORDS or (lexeme.opens >= Opens.PHRASE and given.before_operand):
        return outside(PROSE, given) if state.words > 1 else _abandon(given)
    notes = Note.NONE if role is Key.FILLER or role in UNITS else Note.WORDY
    if role in UNITS and not labelled:
        notes = _unit(role)
    return Move(_whole(state, state.words + 1, _REACH.get(role, 2)), notes=notes)


def _unit(role: Key) -> Note:
    return Note(Note.UNIT_1 << (role - Key.UNIT_1))


def _ended(state: State, given: Given) -> Move:
    lexeme, role = given.lexeme, given.lexeme.role
    if role in (Key.EQUALS, Key.EQUALS_WORD):
        return Move(CLAUSE, trigger=Trigger.EQUALS if given.spaced else Trigger.TIGHT_EQUALS)
    if role is Key.IS:
        return Move(CLAUSE, trigger=Trigger.IS)
    if role is Key.POINT and given.following <= Next.AMOUNT and not given.following_spaced:
        return _abandon(given)  # 1..5
    if role in _ENDINGS:
        return outside(PROSE, given)._replace(trigger=_ENDINGS[role])
    # 3:30 and 3 : 4 are no colons of prose, and "3 and 1/2" is one number.
    colon = role is Key.COLON and not state.words and (given.spaced or not given.following_spaced)
    if (colon or (role is Key.AND and state.words < 2)) and given.before_operand:
        return Move(DANGLING)
    if role in (Key.COMMA, Key.COLON, Key.AND, Key.LESS, Key.GREATER, Key.CLAUSE, Key.CLEAR):
        return outside(PROSE, given)
    if lexeme.joins is Mode.NEVER and lexeme.seen_ahead <= Next.OPERAND:
        apart = given.spaced and state.words and not state.near
        return begin(PROSE if apart else TAINTED, given) or _abandon(given)
    return _abandon(given)


def _remark(state: State, given: Given) -> Move:
    r"""Inside the brackets of `$12 (lunch)` or `\text{ pens/box}`.

    `words` says whether there has been one, and `enclosed` whether a further bracket is open.
    """
    role, worded = given.lexeme.role, state._replace(words=1, labelled=False)
    if state.words and role in CLOSING_BRACKETS:
        ended = worded._replace(enclosed=False) if state.enclosed else _whole(state, 1, 2)
        return Move(ended, notes=Note.WORDY)
    if role in UNITS and not (state.words or state.labelled):
        return Move(worded, notes=_unit(role))
    if role in _UNIT_WORDS or role in (Key.CLAUSE, Key.AND, Key.A) or (state.words and role in DIGITS):
        return Move(worded)
    if role is Key.OPEN and not state.enclosed and given.following in (Next.WORD, Next.UNIT):
        return Move(worded._replace(enclosed=True))
    links = role in (Key.SLASH, Key.COMMA) or (role is Key.DASH and not given.spaced)
    if state.words and links and given.following in (Next.WORD, Next.UNIT):
        return Move(state)
    return _abandon(given)


_PHASES = {
    Phase.OPENING: _expecting,
    Phase.EXPECTING: _expecting,
    Phase.EXPONENT: _expecting,
    Phase.NUMBER: _number,
    Phase.RAISED: _raised,
    Phase.COMPLETE: _complete,
    Phase.REMARK: _remark,
}
