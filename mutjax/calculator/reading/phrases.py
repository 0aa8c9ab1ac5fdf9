"""Splits the notations of the operations into phrases: the runs of keys that stand between operands.

A phrase has a meaning alone (`sqrt`), or as one of a pair (`remainder when` and `is divided by`).
"""

import functools
import re
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag, auto
from fractions import Fraction
from typing import NamedTuple

from mutjax.calculator.keys import Chord, Key
from mutjax.calculator.operation import Level, Notation, Operation, Trait
from mutjax.calculator.operations import NUMBERS_BY_NAME, OPERATIONS
from mutjax.calculator.reading.lexicon import ANY_WORD, KEY_NAMES, LEXEME, ROLES, key_of
from mutjax.calculator.reading.moves import Lexeme, Mode, Opens
from mutjax.calculator.reading.tape import Mark

ADJACENT, SPACED = "", " "  # joints that nothing spells
_SEPARATORS = (",", "and", ", and")
_GRAMMARS_OWN = {"->": Key.CLEAR, "to get": Key.IS, ", please": Key.COMMA, "&=": Key.EQUALS}


class Form(IntFlag):
    NONE = 0
    SWAPPED = auto()  # `#b` comes first
    WORDED = auto()
    OF_LIST = auto()
    ON_FIRST = auto()  # of a pair, the first phrase carries the operation
    LEADS = auto()  # does nothing, but promises a rounding or a query: "round", "are"
    PROSE = auto()  # does nothing without its partner: "a total of 60 + 2"
    BASIC = auto()  # and is harmless even in a question: "the product of 3 * 4"


class Use(NamedTuple):
    operation: int = 0  # 0 hands on its operand
    level: Level = Level.POWER
    constant: Fraction | None = None
    form: Form = Form.NONE


class Place(IntEnum):
    CONSTANT = 0
    PREFIX = Mark.PREFIX - Mark.CONSTANT
    SUFFIX = Mark.SUFFIX - Mark.CONSTANT
    INFIX = Mark.INFIX - Mark.CONSTANT


@dataclass
class Phrase:
    number: int
    text: str
    keys: Chord
    lexeme: Lexeme
    alone: dict[Place, Use] = field(default_factory=dict)
    pairs: dict[int, Use] = field(default_factory=dict)  # by the number of the second phrase

    def allow(self, **abilities: int) -> None:
        """Of the modes that two uses need, the lower holds."""
        for name in abilities.keys() & {"joins", "ends"}:
            abilities[name] = min(abilities[name], getattr(self.lexeme, name))
        self.lexeme = self.lexeme._replace(**abilities)  # type: ignore[arg-type]


def _keys(text: str) -> Chord:
    parts = (part for part in LEXEME.findall(text) if part not in " \\")
    return tuple(Key.WORD if part == ANY_WORD else key_of(part) for part in parts)


def _is_worded(text: str) -> bool:
    return bool(re.search("(?<![\\\\A-Za-z])[A-Za-z]{2}", text))


class Phrasebook:
    """Each key is a phrase, under its own number. Longer phrases follow."""

    def __init__(self) -> None:
        self.phrases = [
            Phrase(key, name, (key,), Lexeme(Key(ROLES[key]))) for key, name in enumerate(KEY_NAMES)
        ]
        self._known: dict[Chord | str, Phrase] = {phrase.keys: phrase for phrase in self.phrases}
        for text, role in _GRAMMARS_OWN.items():
            self[text].lexeme = Lexeme(role)
        self._lead("round", Opens.VERB)
        for operation in OPERATIONS:
            for notation in operation.notations():
                self._add(operation, notation)
        for text in ("times", "**", "e", ", please"):
            self[text].allow(special=text)  # type: ignore[arg-type]

    def __getitem__(self, text: str) -> Phrase:
        keys = _keys(text)
        if (keys or text) not in self._known:
            roles = {Key(ROLES[key]) for key in keys}
            worded = max(roles, default=0) >= Key.WORD
            leads = bool(keys) and keys[0] in (Key.COMMA, Key.OF)
            plain = Key(keys[0]) if leads else Key.WORD if worded else Key.OPERATOR
            role = min(roles & {Key.SPOIL, Key.OPERATOR}, default=plain)
            self.phrases.append(Phrase(len(self.phrases), text, keys, Lexeme(role)))
            self._known[keys or text] = self.phrases[-1]
        phrase = self._known[keys or text]
        if keys and phrase.text == KEY_NAMES[keys[0]]:
            phrase.text = text.strip()
        return phrase

    def _add(self, operation: Operation, notation: Notation) -> None:
        head, *rest = re.split("#[abs]", notation.text)
        swapped = 0 <= notation.text.find("#b") < notation.text.find("#a")
        number = NUMBERS_BY_NAME[operation.name]
        use = Use(number, operation.level, notation.constant, Form.SWAPPED if swapped else Form.NONE)
        if not rest:
            self[head].alone[Place.CONSTANT] = use
            self[head].allow(constant=True)
            return
        links, tail = ([rest[0].removeprefix("]")] if len(rest) == 2 else []), rest[-1].removeprefix(")")
        if "#s" in notation.text:
            links = list(_SEPARATORS)
            folds = Trait.FOLDS in operation.traits
            use = use._replace(form=Form.OF_LIST | (Form.NONE if folds else Form.ON_FIRST))

        if links and tail:  # #a to #b places
            self._pair(self[links[0]], self[tail], use, Form.ON_FIRST)
            self[links[0]].allow(joins=Mode.QUERY if head else Mode.PLAIN, after_units=not head)
            self[tail].allow(ends=Mode.QUERY if head else Mode.HEADED)
            self[links[0]].allow(heads=True)
            if head:
                self._lead(head, Opens.QUERY)
        elif head:
            self._add_headed(operation, head, links, tail, use)
        else:
            self._add_trailing(*((links[0], Place.INFIX) if links else (tail, Place.SUFFIX)), use)

    def _add_trailing(self, text: str, place: Place, use: Use) -> None:
        phrase, loose = self[text], use.level <= Level.PRODUCT
        level = Level.SUFFIX if place is Place.SUFFIX and use.level > Level.ROUNDING else use.level
        phrase.alone[place] = use._replace(level=level, form=use.form | Form.WORDED * _is_worded(text))
        phrase.allow(**{"joins" if place is Place.INFIX else "ends": Mode.PLAIN})
        if loose and use.operation != NUMBERS_BY_NAME["share"]:
            phrase.allow(after_units=True)

    def _add_headed(self, operation: Operation, head: str, links: list[str], tail: str, use: Use) -> None:
        named = re.search(r"\b(of|between|when|base) $", head) is not None
        is_query = operation.level is Level.QUERY
        if head[-1] in "([":
            opens = Opens.CALL
        elif is_query:
            opens = Opens.QUERY
        elif tail:
            opens = Opens.ENCLOSES
        elif named:
            opens = Opens.PHRASE
        elif links and operation.level is not Level.FUNCTION:
            opens = Opens.NAME if "\\" in head else Opens.VERB
        else:
            opens = Opens.NAME if re.search("[a-z]", head) and use.level is Level.FUNCTION else Opens.SIGN

        worded = Form.WORDED if opens in (Opens.PHRASE, Opens.VERB) else Form.NONE
        variants = {head: opens} | ({f"the {head}": Opens.DEFINITE} if named else {})
        for text, kind in variants.items():
            phrase = self[text]
            phrase.allow(opens=kind)
            if not links and not is_query:
                level = Level.POWER if use.level is Level.POWER and not named else Level.FUNCTION
                phrase.alone[Place.PREFIX] = use._replace(level=level, form=worded)
                if tail:
                    self[tail].allow(closes=True)
                continue
            phrase.allow(heads=True)
            if worded:
                basic = Form.BASIC * (operation.level in (Level.SUM, Level.PRODUCT))
                phrase.alone.setdefault(Place.PREFIX, Use(form=Form.PROSE | basic))
            if tail:
                self._pair(phrase, self[tail], use, Form.NONE)
                self[tail].allow(ends=Mode.QUERY)
            for link in links:
                tight = operation.level is Level.FUNCTION or not link.strip()
                level = Level.QUERY if is_query else Level.FUNCTION if tight else Level.PHRASE
                level = Level.PHRASE if Form.OF_LIST in use.form else level
                self._pair(phrase, self[link], use._replace(level=level), worded)
                needs = Mode.QUERY if is_query else Mode.BRACKETED if link.strip() == "," else Mode.HEADED
                self[link].allow(joins=needs)

    def _pair(self, first: Phrase, second: Phrase, use: Use, form: Form) -> None:
        first.pairs[second.number] = use._replace(form=use.form | form)

    def _lead(self, text: str, opens: Opens) -> None:
        self[text].allow(opens=opens)
        self[text].alone[Place.PREFIX] = Use(form=Form.LEADS)


phrasebook = functools.cache(Phrasebook)


def numbers_of(*texts: str) -> list[int]:
    return [phrasebook()[text].number for text in texts]
