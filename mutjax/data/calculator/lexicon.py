"""The key that each word and sign should press. The reader is fitted to these; inference never sees them."""

import string

from mutjax.mutation.calculator.keys import Key

_SIGNS = {
    Key.NEWLINE: "\n",
    Key.CLEAR: ";→⇒—•",
    Key.POINT: ".",
    Key.COMMA: ",",
    Key.COLON: ":",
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
    Key.SUPER_2: "²",
    Key.SUPER_3: "³",
    Key.EQUALS: "=≈",
    Key.SPACE: " \t\r\N{NO-BREAK SPACE}",
}

_WORDS = {
    Key.FILLER: """the this these following please exactly exact me us for does do her his their its text
        first also number numbers list vectors matrices matrix bitwise arithmetic population final together
        up""",
    Key.CLAUSE: """so then thus therefore hence because since if when that which but now next
        i we you he she they it there means know note clearly finally has have had be will would can
        could let""",
    Key.SPOIL: """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
        fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
        tens hundred hundreds thousand thousands million millions billion billions trillion trillions lakh
        crore grand dozen dozens half halves thirds fourths fifths sixths eighths tenths hundredths twice
        thrice double doubled triple tripled quadruple halved than away subtracted increased decreased
        reduced factorial choose sqrt root roots cbrt log ln exp sin cos tan sinh cosh tanh arcsin arccos
        arctan abs floor ceil gcd lcm median pi infinity remainder reciprocal inverse absolute geometric
        harmonic weighted sample cross""",
    Key.SETTING: "base binary hex hexadecimal octal roman round rounded nearest estimate",
    Key.TASK: "how why explain describe show steps prove write translate code program function python",
    Key.LABEL: """square cube step problem question exercise chapter section page version figure table room
        third fourth fifth tenth quarter january february april june july august
        september october november december""",
    Key.LETTER: "am pm",  # and every single letter
    Key.X: "x",
    Key.A: "a an per",
    Key.UNIT_1: "dollar dollars euro euros sec secs second seconds mm millimeters mg ml milliliters",
    Key.UNIT_2: "cent cents min mins minute minutes cm centimeter centimeters gram grams liter liters litres",
    Key.UNIT_3: "hr hrs hour hours meter meters metres kg kilogram kilograms teaspoon teaspoons tsp",
    Key.UNIT_4: "day days km kilometer kilometers kilometres oz ounce ounces",
    Key.UNIT_5: "week weeks inch inches lb lbs pound pounds cup cups",
    Key.UNIT_6: "month months ft foot feet ton tons pint pints tablespoon tablespoons tbsp",
    Key.UNIT_7: "year years yard yards quart quarts",
    Key.UNIT_8: "decade decades mile miles gallon gallons",
    Key.PLUS_WORD: "plus added",
    Key.MINUS: "minus",
    Key.NEGATIVE: "negative",
    Key.TIMES: "times multiplied",
    Key.DIVIDED: "divided div over",
    Key.DOT_WORD: "dot cdot",
    Key.POWER: "power raised",
    Key.SQUARED: "squared",
    Key.CUBED: "cubed",
    Key.PERCENT_WORD: "percent",
    Key.MOD: "mod modulo bmod",
    Key.XOR: "xor oplus",
    Key.SHIFTED: "shifted shift",
    Key.LEFT: "left",
    Key.RIGHT: "right",
    Key.FRAC: "frac dfrac",
    Key.EQUALS_WORD: "equals equal approx",
    Key.IS: "is gives makes yields get",
    Key.OF: "of",
    Key.AND: "and",
    Key.BY: "by",
    Key.TO: "to into",
    Key.FROM: "from",
    Key.BETWEEN: "between",
    Key.SUM: "sum",
    Key.PRODUCT: "product",
    Key.DIFFERENCE: "difference",
    Key.QUOTIENT: "quotient",
    Key.MEAN: "mean average avg",
    Key.VARIANCE: "variance",
    Key.ADD: "add adding",
    Key.SUBTRACT: "subtract subtracting",
    Key.MULTIPLY: "multiply multiplying",
    Key.DIVIDE: "divide dividing",
    Key.ASK: "what whats calculate compute evaluate solve simplify find determine tell give much out",
    Key.ANSWER: "answer result value total boxed",
    Key.ASSISTANT: "assistant",
}

SIGNS = {sign: key for key, signs in _SIGNS.items() for sign in signs} | {str(n): Key(n) for n in range(10)}
WORDS = dict.fromkeys(string.ascii_lowercase, Key.LETTER) | {
    word: key for key, words in _WORDS.items() for word in words.split()
}
# In lower case these are everyday words.
CAPITALS = {"AND": Key.BIT_AND, "OR": Key.BIT_OR, "NOT": Key.NOT}


def word_key(word: str) -> Key:
    return CAPITALS.get(word) or WORDS.get(word.lower(), Key.WORD)
