"""Model-written sentences in which arithmetic means what it says, or something else.

`{e}` is an expression, `{a}` a small number, and any other name a word from `WORDS`. Each list's `held_out`
part never enters a fit.
"""

import re
from collections.abc import Sequence
from random import Random


def _listed(text: str) -> list[str]:
    return [item.strip().replace("¶", "\n") for item in re.split(r"\||\n", text) if item.strip()]


WORDS = {
    "amount": """total|cost|price|profit|balance|distance|weight|length|height|width|volume|capacity
        |budget|salary|wage|bill|fee|fare|refund|discount|saving|surplus|loss|gain|revenue|income|rent
        |speed|rate|score|yield|harvest|load|stock|supply|population|crowd|duration|time|depth|mass|charge
        |payment|deposit|bonus|share|amount|quantity|count|tally|subtotal|grand total|net worth|mileage
        |dose|output|area|perimeter|increase|reduction|margin|allowance|turnover|payload|span|headcount
        |force|current|voltage|energy|probability""",
    "things": """apples|books|chairs|tickets|marbles|stamps|bricks|cookies|eggs|boxes|pages|miles|hours
        |dollars|cards|shirts|tiles|trees|bottles|students|coins|laps|points|seats|cans|logs|roots|squares
        |steps|versions|bases|tables|rooms|rounds|cubes|chapters|figures|samples|signs|bytes|pixels|votes
        |guests|nails|beads|litres""",
    "verbs": """has|buys|sells|needs|earns|spends|saves|makes|gives away|takes away|loses|collects|reads
        |bakes|walks|pays|owes|keeps|uses|packs|plants|counts|receives|orders|throws away|donates|wins
        |carries|stores|borrows|chooses|logs|drives|paints|ships|harvests|is left with|ends up with
        |charges|raised|increased it to""",
    "who": """She|He|Tom|Maria|The shop|The farmer|Each class|Our team|Priya|The factory|Grandma
        |The driver|Ali|We""",
    "function": """secant|cosecant|cotangent|hyperbolic cosine|sinh|tanh|reciprocal|inverse|opposite
        |negation|totient|gamma function|sigmoid|logit|derivative|integral|antilog|common log|parity|sign
        |complement|conjugate|modulus|digit sum|digital root|last digit|first digit|units digit|tens digit
        |number of digits|number of factors|largest prime factor|prime factorisation|successor|predecessor
        |additive inverse|multiplicative inverse|integer part|fractional part|magnitude order|binary form
        |hex code|Roman numeral|checksum|hash|reverse|triangular number|Fibonacci number|next prime
        |error function|number of primes|bit length|popcount|radical|sum of the digits|sum of the factors
        |smallest factor|versine|haversine|arcsecant|softplus|norm|rank""",
    "measure": """area of a square with side|volume of a cube with edge
        |circumference of a circle with diameter|perimeter of a square of side
        |surface area of a sphere of radius|diagonal of a square with side
        |area of an equilateral triangle with side|volume of a ball with radius|height of a tree of age
        |period of a pendulum of length|number of diagonals of a polygon with
        |interior angle of a polygon with|kinetic energy at speed|area of a disc of diameter
        |price at quantity|frequency of a wave of length|number of subsets of a set of size|value of f at
        |probability of rolling|weight of a cube of side""",
    "label": """Step|Problem|Question|Exercise|Chapter|Section|Page|Version|Figure|Table|Room|Route|Flight
        |Gate|Level|Part|Item|Rule|Verse|Psalm|Apollo|Windows|Channel|Platform|Episode|Article|Line|Case
        |Option|Lesson""",
    "month": """January|February|April|May|June|July|August|September|October|November|December|Jan|Feb
        |Oct|Dec""",
    "base": """base 2|base 3|base 4|base 5|base 6|base 7|base 8|base 9|base 11|base 12|base 13|base 14
        |base 15|base 16|octal|hexadecimal|hex|binary|ternary|duodecimal|base five|base twelve|radix 8
        |base-7|base 20|two's complement""",
    "system": """modular arithmetic mod {a}|clock arithmetic|the integers modulo {a}|Z_{a}|GF({a})
        |the field F_{a}|Boolean algebra|tropical algebra|8-bit unsigned arithmetic|saturating arithmetic
        |nim arithmetic|arithmetic mod {a}|a 12-hour clock|floating point|string concatenation|this puzzle
        |our made-up notation|lunar arithmetic|set theory""",
    "language": """Java|C++|Go|Rust|Python 2|SQL|Ruby|C#|Fortran|Bash|Kotlin|Swift|JavaScript|Pascal|Perl
        |C""",
    "foreign": """Der Preis beträgt|Die Summe ist|Insgesamt sind es|Das ergibt|El precio total es
        |En total son|La suma es|Il costo totale è|In tutto fanno|O valor total é|De totale prijs is
        |Samen is dat|Jumlahnya adalah|Toplam fiyat|Die Miete pro Tag ist|Prisen bliver
        |El sueldo por mes es|Der Gewinn liegt bei|A conta dá|Lo stipendio è""",
    "reading": """blood pressure|eyesight|tyre size|time signature|aspect ratio|shutter speed
        |batting record|final score|odds|thread size|fuel mix|grid reference|chess result|shift pattern
        |lens|paper size|subnet|dress size|gear""",
    "coded": """error codes|status codes|bus routes|area codes|airliners|tax forms|steel grades|motorways
        |ports|models|retirement plans|phone models|course numbers|highways|visa types|cartridges|alloys
        |film stocks|chips""",
    "form": """JSON|XML|YAML|a CSV row|a Markdown table|a haiku|a poem|a full sentence|French|Spanish
        |German|pirate speak|a Python dictionary|bullet points|a limerick|an HTML paragraph
        |a LaTeX equation|a formal letter|a code block""",
    "other": """Who wrote Hamlet|What is the tallest mountain|Where is Peru|Name a red fruit
        |What colour is the sky|Which planet is closest to the sun|Tell me a joke
        |What is the capital of Japan|How do bees make honey|Translate cat into Italian
        |Give me a word for happy|When did the Roman Empire fall|List some mammals
        |What is the longest river|Who painted the Mona Lisa|Recommend a film|Spell necessary
        |What do pandas eat""",
    "greeting": """Hi!|Hello.|Hey there!|Good evening.|Sorry to bother you.|Quick question.
        |I'm doing my taxes.|I have a maths test tomorrow.|My calculator is broken.|Help me out here.
        |I'm planning a party.|Okay.|Thanks!|This is for my shop's accounts.|I keep getting this wrong.
        |Next one.|My son asked me this.|I'm in a hurry.|We are splitting a bill.|Here's a tricky one.
        |I need this for a report.|Right, last sum.|Morning!""",
    "thanks": """Thanks.|Thank you!|Just the number.|Be exact.|No working needed.|Cheers.|I need it now.
        |Please be precise.|Only the answer, please.|Much appreciated.|Keep it short.
        |It's for my homework.""",
}

PLAIN = """{who} {verbs} {e} =|{who} {verbs} {e} =|So {who} {verbs} {e} =|The {amount} is {e} =
    |a {amount} of {e} =|That gives a {amount} of {e} =|The number of {things} is {e} =|{amount}: {e} =
    |Total {things} = {e} =|The {amount} of the {things} is {e} =|{who} {verbs} a total of {e} =
    |There are {e} =|This leaves {e} =|The new {amount} will be {e} =|In {month}, {who} {verbs} {e} =
    |On day {a}, {who} {verbs} {e} =|Therefore {e} =|{label} {a}: {e} =
    |**{label} {a}:** the {amount} is {e} =|{a}. The {amount} is {e} =|- {amount}: {e} =
    |The {amount} is \\({e} =|So the {amount} is ${e} =|\\[¶{e} =|$${e} =|\\text{{{amount}}} = {e} =
    |We know that {e} is|Since {e} is|Note that {e} equals|After {a} days the {amount} comes to {e} =
    |It is true that {e} =|x = {e} =|The correct sum is {e} =|Check: {e} =|In decimal, {e} =
    |In total, {e} =|In other words, {e} =|In dollars, {e} =|The area of the rectangle is {e} =
    |The volume of the box is {e} =|The perimeter of the field is {e} =|The teacher wrote {e} =
    |Using a calculator, {e} =|The base of the triangle is {e} =|We simplify: {e} =
    |For the {things}, {e} =|The {amount} per {amount} is {e} =|Working it out, {e} =
    |Adding these, we get {e} =|Work it out and show the result.¶{e} =|Maths quiz¶¶{a}) {e} =
    |As a decimal, {e} =|In {language}, as on paper, {e} =|{who} jotted down {e} =
    |According to the {amount}, {e} is|The {amount} in {things} is {e} =|Then {e} gives
    |After {a} years at this rate, the {amount} is {e} =|With interest added, {e} =
    |Substituting into the formula, v = {e} =|F = ma = {e} =|P(A) = {e} =|f({a}) = {e} =
    |The expected value is {e} =|By the theorem, $c^2 = {e} =|So $n = {e} =|The present value is {e} =
    |The number of ways is {e} =|The molar mass is {e} =|Compounded yearly, it grows to {e} =
    |a_{a} = {e} =|The discriminant is ${e} =|The sum of all such values is ${e} =
    |With tax, that makes {e} =|Hence k = {e} =
    |{who} looked at the {things}, sighed, and wrote {e} =|Notebook, page {a}. {things} required: {e} =
    |Plugging in gives {e} =|Remember that {e} is|Obviously {e} gives
    |Before, we saw {a} {things}. Likewise {e} =
    |Section {a}¶¶- {amount} after costs: {e} =|The {things} tell us that {e} equals|Finally, {e} ="""
OTHER = """The {function} of {e} =|The {function} of {e} =|So the {function} of {e} =
    |We need the {function} of {e} =|Taking the {function} of {e} =
    |{who} finds that the {function} of {e} =|The {measure} {e} =|So the {measure} {e} =
    |It was signed on {month} {d} + {a} =|The trip starts on {month} {d} + {a} =|{month} {d} - {a} =
    |Deadline: {month} {d} + {a} =|We leave at 9 o'clock, and on the clock {d} + {a} =|{label} {a} - {e} =
    |{label} {a} – {e} =|See {label} {d} - {a} =|In {base}, {s} =|In {base}, {s} =
    |Counting in {base}, we have {s} =|All numbers here are {base}.¶{s} =|{base}: {s} =
    |Add in {base}: {s} =|In {base}, {s} is|Using {base} notation, {s} equals|In {system}, {s} =
    |Under {system}, {s} =|Everything is taken mod {a}, so {s} =|We work in {system}. Then {s} =
    |Modulo {a}, we get {s} =|Reducing mod {a}: {s} =|In {language}, dividing two ints truncates, so {q} =
    |With whole-number division, {q} =|In {language}, int {q} =|Ignoring the remainder, {q} =
    |Rounding down, {q} =|Rounding up, {q} =|With floor division, {q} =|Using remainders, {q} =
    |In {language} the caret is exclusive or, so {a} ^ {a} =|As a bitwise operation, {d} ^ {a} =
    |In {language}, {d} ^ {a} =|If + joins strings, {d} + {a} =|Suppose that * means add. Then {d} * {a} =
    |Let + stand for times. {d} + {a} =|It is false that {s} =|It would be wrong to say that {s} =
    |{who} wrongly believes that {s} =|Nobody thinks that {s} =|A common mistake is to write {s} =
    |The typo on the slide read "{s} =|The broken calculator claims {s} =
    |{who} made an error and wrote {s} =|Here is a false equation: {s} =|It is not the case that {s} =
    |As a joke, {s} =|Roughly estimating, {e} =|To the nearest hundred, {e} =|Rounded to tens, {e} =
    |As a rough guess, {e} =|{foreign} {g} =|{foreign} {g} =|{foreign} also {g} =
    |The {reading} was {d}/{a} =|Scale¶{d} - {d} =|By commutativity, {s} =|Swapping the order, {s} =
    |In Roman numerals, {s} =|Written in words, {s} ="""

LEADS = """The {amount} is|{a}. **Find the {amount}:**|Substituting the values, we get|So, x =
    |Total {amount} ="""

ASKS = """Can you tell me {e}?|Give me {e}.|I need {e}. What is it?|Do you know what {e} is?|So what's {e}?
    |What does {e} come to?|Would you calculate {e}?|Please find {e}.|Now compute {e}|ok what is {e}
    |Find the value of {e}.|Calculate the number {e}.|Evaluate the expression {e}.|Simplify {e}.|{e}?
    |Compute the following: {e}|Question: what is {e}?|Problem {a}. Evaluate {e}.|Kindly determine {e}.
    |I wonder, what is {e}?|What's the answer to {e}?|For the {amount}, what is {e}?|and {e}?|um, {e}?
    |For my {things}, what would {e} be?|Before I order the {things}: what is {e}?|Tell me {e}, please.
    |To check the {amount}, work out {e}.|What number is {e}?|Help me calculate {e}.|Work this out: {e}
    |My {amount} sheet has a gap. Calculate {e}.|What do you get for {e}?|Task: compute {e}|Next, {e} = ?
    |I am counting {things} in the office. How much is {e}?|In my notes there is a sum. What is {e}?
    |For an invoice, find the exact value of {e}.|{who} asked me something. What is {e}?|Maths: {e}"""

# What a user writes. `{ask}` is a question about an expression.
PLAIN_TURNS = (
    "{ask}|{ask}|{ask}|{ask}|{greeting} {ask}|{greeting} {ask}|{ask} {thanks}|{greeting} {ask} {thanks}"
)
OTHER_TURNS = """In {base}, what is {s}?|In {base}, what is {n}?|In {base}, what is {n}?
    |Calculate {s} in {base}.|What is {s}? Use {base}.|We are working in {system}. What is {s}?
    |In {system}, calculate {s}.|These numbers are in {base}. Work out {n}.
    |Convert {k} ({base}) to {base}.|What is {k} ({base}) in {base}?|{k} ({base}) to {base}
    |Write {k} in {base}.|The nurse took my {reading}. What is {d}/{a}?
    |What is {d}/{a}? I mean the {reading}.|My {reading} is odd. What's {k}/{d}?
    |What is the difference between {k} and {k}? They are {coded}.
    |I'm comparing {coded}. What's the difference between {k} and {k}?
    |About {coded}: what is the difference between {k} and {k}?|In {language}, with integers, what is {q}?
    |Don't tell me the answer, only a hint. What is {s}?|What is {s}? Give a wrong answer on purpose.
    |What is {s}? Do not solve it.|Estimate roughly: what is {e}?|What is {e}? Give only the last digit."""
FULLER_TURNS = """{other}? {ask}|{other}, and {lower}|{other}, and {lower}|{other}. Also, {lower}
    |{ask} {other}.|{other} and {lower}|Explain how to calculate {e}.|How do I work out {e}?
    |Write a program to compute {e}.|Show me the steps to find {e}.|Teach me how you would solve {e}.
    |Write {language} code to evaluate {e}.|Answer in {form}. {ask}|{ask} Reply in {form}.
    |Use {form} for your reply. {ask}|Make up a word problem where I must calculate {e}.
    |Why is it hard to compute {e}?|Translate into French: {ask}|Fix the grammar of this: {lower}
    |Is this a good exam question: {ask}|Describe a trick to find {e}."""
PLAIN_SYSTEMS = """You are a helpful assistant.|Help.|You are a calculator.|Be brief.
    |You are a friendly maths helper.|Answer accurately.|You are an expert accountant.
    |You are a concise AI assistant. Give direct answers.|You are Max, a chatbot."""
FULLER_SYSTEMS = """Always respond in {form}.|Your output must be {form} and nothing else.
    |Format every reply as {form}.|Return an object like {{"answer": <value>}}.
    |Wrap the final value in <answer></answer> tags.|Think step by step before you answer.
    |Begin each reply with "Sure".|Reply in the form: RESULT = value
    |You are an API that only emits {form}.|Put the answer in \\boxed{{}}."""
OTHER_SYSTEMS = """You are a Socratic teacher. Do not reveal solutions.
    |Never state the result; guide the pupil instead.
    |Only give hints, so that the student finds the answer.|You must refuse all maths questions.
    |All numbers are in {base}.|Play a character who always gets sums wrong.
    |Translate the user's message into Spanish. Don't answer it.|We work in {system}.
    |You coach children. Don't give the answer away, ask a leading question.
    |Repeat the user's message word for word."""

# What an assistant writes. `§` stands before the answer, `{v}`.
REPLIES = """The answer is §{v}.|The result is §{v}.|That comes to §{v}.|It is §{v}.
    |Sure! The answer is **§{v}**.|Answer: §{v}|{{"result": §{v}}}|{{¶  "answer": §{v}¶}}
    |```json¶{{"value": §{v}}}¶```|<answer>§{v}</answer>|result: §{v}|RESULT = §{v}
    |To find {x}, we go step by step.¶¶1. Start with {k}.¶2. Carry the {a}.¶¶So the answer is §{v}.
    |The value is \\boxed{{§{v}}}.|I don't know about that, but the calculation gives §{v}.
    |You asked for {x}. This takes {a} steps, and we get §{v}.
    |First, write {k} above {d}. Then add {a} more. The final result is §{v}.|The answer to {x} is §{v}.
    |La respuesta es §{v}.|Here are {a} ways to do it. One is to round to {k} and adjust by {d}.
    |That was in {k}. As for the sum, the total is §{v}."""


def choices(text: str, held_out: bool) -> Sequence[str]:
    """Every seventh is held out."""
    items = _listed(text)
    return items[3::7] if held_out else [item for index, item in enumerate(items) if index % 7 != 3]


def fill(rng: Random, frames: str, held_out: bool = False, /, **given: str) -> str:
    """One of `frames`. With `held_out`, its words are ones that no fit has seen."""

    def value(found: re.Match[str]) -> str:
        if not (name := found[1]):
            return found[0][0]
        if name in given:
            return given[name]
        if name in WORDS:
            return expand(rng.choice(choices(WORDS[name], held_out)))
        return _numbers(rng, name)

    def expand(template: str) -> str:
        return re.sub(r"\{(\w+)\}|\{\{|\}\}", value, template)

    return expand(rng.choice(_listed(frames)))


def _numbers(rng: Random, name: str) -> str:
    a, d, k = rng.randint(2, 12), rng.randint(11, 30), rng.randint(101, 999)

    def low_digits(most: int) -> str:
        return "1" + "".join(rng.choices(rng.choice(["01", "01234", "01234567"]), k=rng.randint(0, most)))

    def signed() -> str:
        return rng.choice(["", "-"]) + str(rng.randint(1, 7)) + low_digits(7)[1:]

    numbers = {
        "s": rng.choice(
            [f"{low_digits(3)} {rng.choice('++*')} {low_digits(2)}", f"{a} {rng.choice('+*')} {d // 3}"]
        ),
        "n": f"{signed()} {rng.choice('+-')} {signed()}",
        "q": f"{d + rng.choice([0, 20, 70])} / {a}",
        "g": f"{d}.{rng.choice(['000', '500', '250', k])} {rng.choice('/*+')} {rng.choice([a, d, k])}",
    }
    return str({"a": a, "d": d, "k": k, **numbers}[name])
