"""The key that each word and sign should press. The reader is fitted to these; inference sees only keys.

A word of an operation has a key of its own. Where it completes no phrase, it plays its role from here.
"""

import re
import string

import numpy as np

from mutjax.calculator.keys import Chord, Key
from mutjax.calculator.operations import OPERATIONS

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"

# The first of each presses the role's own key, whether or not an operation uses it.
_SIGNS = {
    Key.NEWLINE: "\n",
    Key.CLEAR: ";→⇒•",
    Key.POINT: ".",
    Key.COMMA: ",",
    Key.COLON: ":—",
    Key.QUESTION: "?",
    Key.BANG: "!",
    Key.QUOTE: "\"'“”‘’",
    Key.BACKSLASH: "\\",
    Key.CURRENCY: "$€£¥₹",
    Key.PERCENT: "%",
    Key.OPEN: "(",
    Key.CLOSE: ")",
    Key.OPEN_SQUARE: "[",
    Key.CLOSE_SQUARE: "]",
    Key.OPEN_BRACE: "{",
    Key.CLOSE_BRACE: "}",
    Key.PLUS: "+",
    Key.DASH: "-–−",
    Key.STAR: "*",
    Key.CROSS: "×",
    Key.DOT: "·⋅@",
    Key.SLASH: "/",
    Key.OBELUS: "÷",
    Key.CARET: "^",
    Key.AMPERSAND: "&",
    Key.BAR: "|",
    Key.CIRCLED_PLUS: "⊕",
    Key.LESS: "<",
    Key.GREATER: ">",
    Key.EQUALS: "=≈",
    Key.SPACE: " \t\r\N{NO-BREAK SPACE}",
    **{Key(digit): str(digit) for digit in range(10)},
}
_WORDS = {
    Key.FILLER: """the this these following please exactly exact me us for does do her his their its text
        first also number numbers list vectors matrices matrix bitwise arithmetic population final together
        up approximately mathbf mathrm textbf displaystyle expression""",
    Key.CLAUSE: """so then thus therefore hence because since if when that which but now next
        i we you he she they it there means know note clearly finally has have had be will would can
        could let quad qquad implies rightarrow""",
    Key.SPOIL: """dozen zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
        fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
        tens hundred hundreds thousand thousands million millions billion billions trillion trillions lakh
        crore dozens half halves thirds fourths fifths sixths eighths tenths hundredths twice thrice double
        triple infinity""",
    Key.OPERATOR: "plus minus times divided mod xor dot squared cubed shifted rounded factorial negative",
    Key.LETTER: "am pm " + " ".join(letter for letter in string.ascii_lowercase if letter not in "aix"),
    Key.X: "x",
    Key.A: "a an per",
    Key.UNIT_1: "euros euro dollar dollars sec secs second seconds mm millimeters mg ml milliliters",
    Key.UNIT_2: "cents cent min mins minute minutes cm centimeter centimeters gram grams liter liters litres",
    Key.UNIT_3: "hr hrs hour hours meter meters metres kg kilogram kilograms teaspoon teaspoons tsp",
    Key.UNIT_4: "day days km kilometer kilometers kilometres oz ounce ounces",
    Key.UNIT_5: "week weeks inch inches lb lbs pound pounds cup cups",
    Key.UNIT_6: "month months ft foot feet ton tons pint pints tablespoon tablespoons tbsp",
    Key.UNIT_7: "year years yard yards quart quarts",
    Key.UNIT_8: "decade decades mile miles gallon gallons",
    Key.PERCENT_WORD: "percent",
    Key.LEFT: "left",
    Key.RIGHT: "right",
    Key.EQUALS_WORD: "equals equal approx",
    Key.IS: "is gives makes yields get",
    Key.OF: "of",
    Key.AND: "and",
    Key.BY: "by",
    Key.TO: "to into",
    Key.FROM: "from",
    Key.ASK: "what whats calculate compute evaluate solve simplify find determine tell give much out",
    Key.ANSWER: "answer result value total boxed",
    Key.ASSISTANT: "assistant",
}
# Words that no phrase needs to tell apart share a key, which keeps W_pre small.
_SYNONYMS = """times multiplied; divided div; dot cdot; power raised; mod modulo bmod; xor oplus; shifted
    shift; frac dfrac tfrac; binom dbinom comb binomial; mean average avg; add adding; subtract subtracting;
    multiply multiplying; divide dividing; bigger greater larger; greatest highest largest biggest; smallest
    lowest; max maximum; gcd gcf hcf; factor divisor; log logarithm; sin sine; cos cosine; tan tangent;
    arcsin asin arcsine; arccos acos arccosine; arctan atan arctangent; exp exponential; ceil ceiling;
    degrees degree deg; radians radian rad; places place; decimal decimals; dp dps; unequal nonequal;
    significant sig; figures figure figs digits digit; th st nd rd; value values"""
# In lower case these are everyday words.
CAPITALS = {"AND": Key.BIT_AND, "OR": Key.BIT_OR, "NOT": Key.NOT}
ANY_WORD = "…"  # in a notation

LEXEME = re.compile(r"[A-Za-z]+|.", re.DOTALL)

_ROLES = {
    **{sign: key for key, signs in _SIGNS.items() for sign in signs},
    **{word: key for key, words in _WORDS.items() for word in words.split()},
    **dict.fromkeys(SUPERSCRIPTS, Key.SUPERSCRIPT),
}
_SHARED = {word: group.split()[0] for group in _SYNONYMS.split(";") for word in group.split()}


def _own_keys() -> list[str]:
    notations = (notation.text for operation in OPERATIONS for notation in operation.notations())
    texts = (re.sub(rf"#[abs]|{ANY_WORD}", " ", text) for text in notations)
    used = {*LEXEME.findall(" ".join(texts)), *SUPERSCRIPTS, "≈", "approx", "round", "yes", "no"}
    have_one = {*(signs[0] for signs in _SIGNS.values()), *(words.split()[0] for words in _WORDS.values())}
    names = {_SHARED.get(word.lower(), word.lower()) for word in used - CAPITALS.keys()}
    return sorted(names - (have_one - {"plus"}))


KEY_NAMES = (*Key.__members__, *_own_keys())
KEY_NUMBERS = {name: number for number, name in enumerate(KEY_NAMES)}
KNOWN_TEXTS = sorted({*_ROLES, *_SHARED, *KEY_NAMES[len(Key) :], *CAPITALS})


def role_of(text: str) -> Key:
    return _ROLES.get(text, Key.WORD if text.isascii() and text.isalpha() else Key.FOREIGN)


ROLES = np.array([*Key, *map(role_of, KEY_NAMES[len(Key) :])], np.int16)  # of each key


def key_of(text: str) -> int:
    """The key that a whole word or a sign presses."""
    name = _SHARED.get(text.lower(), text.lower())
    return CAPITALS.get(text) or KEY_NUMBERS.get(name) or role_of(name)


def keys_of(*texts: str) -> list[int]:
    return [key_of(text) for text in texts]


def playing(*roles: Key) -> list[int]:
    """Every key that has one of these roles."""
    return np.flatnonzero(np.isin(ROLES, roles)).tolist()


def chord_name(chord: Chord) -> str:
    return " ".join(KEY_NAMES[key] for key in chord)


def parse_chord(name: str) -> Chord:
    return tuple(KEY_NUMBERS[part] for part in name.split())
