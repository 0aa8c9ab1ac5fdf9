"""The table of operations. Keys, phrases, programs, the fit's text, tests and docs all derive from it."""

import math
import operator
import statistics
from fractions import Fraction
from functools import partial

from mutjax.calculator import references as ref
from mutjax.calculator.arithmetic import kernels, series
from mutjax.calculator.operation import Domain, Level, Operation, Trait
from mutjax.calculator.references import on_integers, real

NUMBER, POSITIVE, NATURAL, SMALL, EXPONENT, UNIT, ANGLE, SHARE, FRACTION, STEP, LIST = Domain
NUMBERS, NATURALS = (NUMBER, NUMBER), (NATURAL, NATURAL)

_COUNTS = "zero one two three four five six seven eight nine ten"
_ORDINALS = "second third fourth fifth sixth seventh eighth ninth tenth"
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_STEPS = {
    "{integer|whole number|dollar}": Fraction(1),
    **{name: Fraction(1, 10**power) for power, name in enumerate(["tenth", "hundredth", "thousandth"], 1)},
    "cent": Fraction(1, 100),
    **{
        name: Fraction(10**power)
        for power, name in enumerate(
            ["ten", "{one |}hundred", "{one |}thousand", "ten thousand", "{one |}hundred thousand"], 1
        )
    },
    "{one |}million": Fraction(10**6),
}
_TO = "{|,} {rounded |}to"
_PLACES, _FIGURES = "{decimal places|decimals|dp}", "{significant figures|significant digits|sig figs}"
_BIGGER, _SMALLER = "{bigger|greater|larger}", "{smaller|less}"


def _counted(pattern: str, names: str, start: int) -> dict[str, int]:
    return {pattern.replace("#n", name): count for count, name in enumerate(names.split(), start)}


def _function(names: str, words: str) -> list[str]:
    return [f"{names} #a", f"{words} of #a"]


def _statistic(words: str, *names: str) -> list[str]:
    return [f"{words} of #s", *(f"{name}(#s)" for name in names)]


def _inverse(short: str, long: str) -> list[str]:
    names = [f"arc{short}", f"a{short}", f"{short}^-1", f"{short}^{{-1}}", f"{short}⁻¹"]
    return [*(f"{name} #a" for name in names), f"{{arc{short}|arc{long}|inverse {long}}} of #a"]


def _comparison(*links: str) -> list[str]:
    return [f"is #a {link} #b" for link in links]


_query = partial(Operation, level=Level.QUERY, traits=Trait.YES_OR_NO)
_real = partial(Operation, level=Level.FUNCTION, traits=Trait.IRRATIONAL)
_of_angle = partial(Operation, level=Level.FUNCTION, traits=Trait.IRRATIONAL | Trait.OF_ANGLE, domain=[ANGLE])
_to_angle = partial(Operation, level=Level.FUNCTION, traits=Trait.IRRATIONAL | Trait.GIVES_ANGLE)
_of_list = partial(Operation, level=Level.FUNCTION, domain=[LIST])

OPERATIONS = (
    Operation(
        "add",
        Level.SUM,
        kernels.add,
        operator.add,
        NUMBERS,
        sign="+",
        traits=Trait.FOLDS,
        written=[
            "#a {+|plus|added to} #b",
            *_statistic("{sum|total}", "sum"),
            "{add|sum|add together|put together} #s",
            "add #a to #b",
        ],
    ),
    Operation(
        "subtract",
        Level.SUM,
        kernels.subtract,
        operator.sub,
        NUMBERS,
        sign="-",
        written=["#a {-|minus|take away} #b", "subtract #b from #a", "difference of #a and #b"],
    ),
    Operation(
        "multiply",
        Level.PRODUCT,
        kernels.multiply,
        operator.mul,
        NUMBERS,
        sign="*",
        traits=Trait.FOLDS,
        written=[
            "#a {*|×|x|times|multiplied by} #b",
            "#a#b",
            "product of #s",
            "multiply #s",
            "multiply #a by #b",
        ],
    ),
    Operation(
        "divide",
        Level.PRODUCT,
        kernels.divide,
        operator.truediv,
        NUMBERS,
        sign="/",
        written=["#a {/|÷|\\div|over|divided by} #b", "divide #a by #b", "quotient of #a and #b"],
    ),
    Operation(
        "dot",
        Level.PRODUCT,
        kernels.multiply,
        operator.mul,
        NUMBERS,
        sign="·",
        written=["#a {·|\\cdot} #b", "dot product of #a and #b"],
    ),
    Operation(
        "share",
        Level.PRODUCT,
        kernels.multiply,
        operator.mul,
        (SHARE, POSITIVE),
        sign="*",
        written=["#a {of|of the|… on} #b"],
    ),
    Operation("more than", Level.PHRASE, kernels.add, operator.add, NUMBERS, ["#b more than #a"]),
    Operation("less than", Level.PHRASE, kernels.subtract, operator.sub, NUMBERS, ["#b less than #a"]),
    Operation(
        "distance",
        Level.PHRASE,
        kernels.distance,
        lambda a, b: abs(a - b),
        NUMBERS,
        ["{difference|distance} between #a and #b"],
    ),
    Operation("negate", Level.POWER, kernels.negate, operator.neg, [POSITIVE], ["{-|negative }#a"]),
    Operation(
        "fraction", Level.FUNCTION, kernels.divide, operator.truediv, NATURALS, ["\\frac#a#b"], sign="/"
    ),
    Operation("mixed number", Level.MIXED, kernels.add, operator.add, (NATURAL, FRACTION), ["#a #b"]),
    Operation(
        "scientific notation",
        Level.LITERAL,
        kernels.scale,
        lambda a, b: a * 10**b,
        (POSITIVE, SMALL),
        ["#ae#b"],
    ),
    Operation(
        "scale",
        Level.SUFFIX,
        kernels.scale,
        lambda a, b: a * 10**b,
        [POSITIVE],
        with_constant={f"#a {name}": power for name, power in _SCALES.items()},
    ),
    Operation(
        "floor division",
        Level.PRODUCT,
        kernels.floor_divide,
        operator.floordiv,
        NATURALS,
        sign="//",
        written=["#a // #b", "#a floor divided by #b"],
    ),
    Operation(
        "modulo",
        Level.PRODUCT,
        kernels.modulo,
        operator.mod,
        NATURALS,
        sign="mod",
        written=["#a {%|mod|modulo|\\bmod} #b"],
    ),
    Operation(
        "remainder",
        Level.PHRASE,
        kernels.remainder,
        operator.mod,
        NATURALS,
        ["remainder when #a is divided by #b", "remainder of #a divided by #b"],
    ),
    Operation(
        "power",
        Level.POWER,
        series.power,
        ref.power,
        (POSITIVE, EXPONENT),
        sign="^",
        traits=Trait.IRRATIONAL,
        with_constant={"#a squared": 2, "#a cubed": 3, "square of #a": 2, "cube of #a": 3},
        written=["#a{^|**}#b", "#a {raised |}to the power {of |}#b", "#a raised to #b", "pow(#a, #b)"],
    ),
    _real(
        "root",
        kernel=series.root,
        reference=ref.root,
        domain=(POSITIVE, SMALL),
        written=["\\sqrt[#b]#a", "#bth root of #a"],
        with_constant={
            "{√|sqrt }#a": 2,
            "square root of #a": 2,
            "{∛|cbrt }#a": 3,
            "cube root of #a": 3,
            **_counted("#n root of #a", _ORDINALS, 2),
        },
    ),
    _real(
        "exp",
        kernel=series.exp,
        reference=real("exp"),
        domain=[EXPONENT],
        written=_function("exp", "exponential"),
    ),
    _real(
        "ln",
        kernel=series.ln,
        reference=real("ln"),
        domain=[POSITIVE],
        written=[*_function("ln", "{ln|natural log|natural logarithm}"), "log_e #a"],
    ),
    _real(
        "logarithm",
        kernel=series.logarithm,
        reference=real("log"),
        domain=(POSITIVE, SMALL),
        written=[
            "log{_| |}#b#a",
            "log_#b #a",
            "{log|logarithm} {base|to base|to the base} #b of #a",
            "{log|logarithm} of #a {base|to base|to the base|in base} #b",
        ],
        with_constant={"log₂ #a": 2, "log₁₀ #a": 10},
    ),
    _of_angle("sine", kernel=series.sine, reference=real("sin"), written=_function("sin", "{sin|sine}")),
    _of_angle(
        "cosine", kernel=series.cosine, reference=real("cos"), written=_function("cos", "{cos|cosine}")
    ),
    _of_angle(
        "tangent", kernel=series.tangent, reference=real("tan"), written=_function("tan", "{tan|tangent}")
    ),
    _to_angle(
        "arcsine",
        kernel=series.arcsine,
        reference=real("asin"),
        domain=[UNIT],
        written=_inverse("sin", "sine"),
    ),
    _to_angle(
        "arccosine",
        kernel=series.arccosine,
        reference=real("acos"),
        domain=[UNIT],
        written=_inverse("cos", "cosine"),
    ),
    _to_angle(
        "arctangent",
        kernel=series.arctangent,
        reference=real("atan"),
        domain=[NUMBER],
        written=_inverse("tan", "tangent"),
    ),
    Operation(
        "degrees",
        Level.SUFFIX,
        series.from_degrees,
        real("radians"),
        [NATURAL],
        ["#a{°| degrees|^\\circ}", "#a^{\\circ}"],
    ),
    Operation("radians", Level.SUFFIX, kernels.identity, operator.pos, [NUMBER], ["#a radians"]),
    Operation(
        "in degrees", Level.ROUNDING, series.to_degrees, real("degrees"), [NUMBER], ["#a{|,} in degrees"]
    ),
    Operation("in radians", Level.ROUNDING, kernels.identity, operator.pos, [NUMBER], ["#a{|,} in radians"]),
    _to_angle("π", kernel=series.pi, reference=real(lambda mp: +mp.pi), domain=[], written=["{π|pi}"]),
    _real("e", kernel=series.e, reference=real(lambda mp: +mp.e), domain=[], written=["e"]),
    Operation(
        "factorial",
        Level.FUNCTION,
        kernels.factorial,
        on_integers(math.factorial),
        [SMALL],
        ["#a{!| factorial}", *_function("factorial", "factorial")],
    ),
    Operation(
        "binomial",
        Level.PHRASE,
        kernels.binomial,
        on_integers(math.comb),
        (NATURAL, SMALL),
        ["#a choose #b", "\\binom#a#b", "{binom|comb|C}(#a, #b)"],
    ),
    Operation(
        "gcd",
        Level.PHRASE,
        kernels.gcd,
        on_integers(math.gcd),
        NATURALS,
        traits=Trait.FOLDS,
        written=_statistic(
            "{gcd|gcf|hcf|greatest common divisor|greatest common factor|highest common divisor"
            "|highest common factor}",
            "gcd",
        ),
    ),
    Operation(
        "lcm",
        Level.PHRASE,
        kernels.lcm,
        on_integers(math.lcm),
        NATURALS,
        traits=Trait.FOLDS,
        written=_statistic(
            "{lcm|least common multiple|lowest common multiple|smallest common multiple}", "lcm"
        ),
    ),
    Operation(
        "common denominator",
        Level.PHRASE,
        kernels.common_denominator,
        lambda a, b: math.lcm(a.denominator, b.denominator),
        (FRACTION, FRACTION),
        ["{|least |lowest |smallest }common denominator of #a and #b"],
    ),
    Operation(
        "absolute value",
        Level.FUNCTION,
        kernels.absolute,
        abs,
        [NUMBER],
        [*_function("abs", "absolute value"), "|#a|"],
    ),
    Operation(
        "floor",
        Level.FUNCTION,
        kernels.floor,
        math.floor,
        [NUMBER],
        ["floor(#a)", "floor of #a", "⌊#a⌋", "\\lfloor #a \\rfloor"],
    ),
    Operation(
        "ceiling",
        Level.FUNCTION,
        kernels.ceiling,
        math.ceil,
        [NUMBER],
        ["{ceil|ceiling}(#a)", "ceiling of #a", "⌈#a⌉", "\\lceil #a \\rceil"],
    ),
    Operation(
        "maximum",
        Level.PHRASE,
        kernels.maximum,
        max,
        NUMBERS,
        traits=Trait.FOLDS | Trait.SELECTS,
        written=_statistic("{max|maximum|largest|greatest|larger}", "max"),
    ),
    Operation(
        "minimum",
        Level.PHRASE,
        kernels.minimum,
        min,
        NUMBERS,
        traits=Trait.FOLDS | Trait.SELECTS,
        written=_statistic("{min|minimum|smallest|smaller}", "min"),
    ),
    _of_list(
        "mean", kernel=kernels.mean, reference=statistics.mean, written=_statistic("{mean|average}", "mean")
    ),
    _of_list(
        "median", kernel=kernels.median, reference=statistics.median, written=_statistic("median", "median")
    ),
    _of_list(
        "variance",
        kernel=kernels.variance,
        reference=statistics.pvariance,
        written=_statistic("{|population }variance", "variance"),
    ),
    _of_list(
        "sample variance",
        kernel=kernels.sample_variance,
        reference=statistics.variance,
        written=_statistic("sample variance"),
    ),
    _of_list(
        "standard deviation",
        kernel=series.deviation,
        traits=Trait.IRRATIONAL,
        reference=lambda items: real("sqrt")(statistics.pvariance(items)),
        written=_statistic("population standard deviation"),
    ),
    _of_list(
        "sample standard deviation",
        kernel=series.sample_deviation,
        traits=Trait.IRRATIONAL,
        reference=lambda items: real("sqrt")(statistics.variance(items)),
        written=_statistic("sample standard deviation"),
    ),
    _of_list(
        "mean absolute deviation",
        kernel=kernels.mean_deviation,
        reference=lambda items: statistics.mean(abs(item - statistics.mean(items)) for item in items),
        written=_statistic("mean absolute deviation"),
    ),
    Operation(
        "round to the nearest",
        Level.ROUNDING,
        kernels.round_to,
        ref.round_to,
        (NUMBER, STEP),
        written=[f"#a{_TO} the nearest #b"],
        with_constant={f"#a{_TO} the nearest {name}": step for name, step in _STEPS.items()},
    ),
    Operation(
        "round to places",
        Level.ROUNDING,
        kernels.round_to_places,
        lambda a, places: ref.round_to(a, Fraction(10) ** -places),
        (NUMBER, SMALL),
        written=[f"#a{_TO} #b {_PLACES}"],
        with_constant=_counted(f"#a{_TO} #n {_PLACES}", _COUNTS, 0),
    ),
    Operation(
        "round",
        Level.PHRASE,
        kernels.round_in_code,
        lambda a, places: round(a, int(places)),
        (NUMBER, SMALL),
        written=["round(#a, #b)"],
    ),
    Operation(
        "round to figures",
        Level.ROUNDING,
        kernels.round_to_figures,
        ref.round_to_figures,
        (NUMBER, SMALL),
        written=[f"#a{_TO} #b {_FIGURES}"],
        with_constant=_counted(f"#a{_TO} #n {_FIGURES}", _COUNTS.removeprefix("zero"), 1),
    ),
    Operation(
        "which is bigger",
        Level.QUERY,
        kernels.maximum,
        max,
        NUMBERS,
        traits=Trait.SELECTS,
        written=[f"which {{|number }}is {_BIGGER}{{,|:|?|}} #a or #b"],
    ),
    Operation(
        "which is smaller",
        Level.QUERY,
        kernels.minimum,
        min,
        NUMBERS,
        traits=Trait.SELECTS,
        written=[f"which {{|number }}is {_SMALLER}{{,|:|?|}} #a or #b"],
    ),
    _query(
        "is less",
        kernel=kernels.less,
        reference=operator.lt,
        domain=NUMBERS,
        written=[*_comparison(f"{_SMALLER} than", "<"), f"is #b {_BIGGER} than #a", "is #b > #a"],
    ),
    _query(
        "is at most",
        kernel=kernels.at_most,
        reference=operator.le,
        domain=NUMBERS,
        written=[
            *_comparison("{at most|at most as big as|less than or equal to|<=|≤}"),
            "is #b {at least|at least as big as|greater than or equal to|>=|≥} #a",
        ],
    ),
    _query(
        "is equal",
        kernel=kernels.equal,
        reference=operator.eq,
        domain=NUMBERS,
        written=[
            *_comparison("{equal to|the same as}"),
            "does #a {=|equal} #b",
            "are #a and #b equal",
            "do #a and #b have the same value",
        ],
    ),
    _query(
        "is unequal",
        kernel=kernels.differ,
        reference=operator.ne,
        domain=NUMBERS,
        written=[
            *_comparison("{not equal to|≠}"),
            "are #a and #b {unequal|nonequal|not equal}",
            "do #a and #b have different values",
        ],
    ),
    _query(
        "is divisible",
        kernel=kernels.divisible,
        reference=lambda a, b: a % b == 0,
        domain=(NATURAL, SMALL),
        written=[
            *_comparison("{divisible by|a multiple of}"),
            "is #b a {factor|divisor} of #a",
            "does #b divide #a",
        ],
        with_constant={"is #a {even|an even number}": 2},
    ),
    _query(
        "is odd",
        kernel=kernels.odd,
        reference=lambda a: a % 2 == 1,
        domain=[NATURAL],
        written=["is #a {odd|an odd number}"],
    ),
    Operation(
        "AND",
        Level.AND,
        kernels.bitwise_and,
        on_integers(operator.and_),
        NATURALS,
        sign="AND",
        traits=Trait.FOLDS,
        written=["#a {&|AND} #b", "{|bitwise }AND of #s"],
    ),
    Operation(
        "OR",
        Level.OR,
        kernels.bitwise_or,
        on_integers(operator.or_),
        NATURALS,
        sign="OR",
        traits=Trait.FOLDS,
        written=["#a | #b", "#a OR #b", "{|bitwise }OR of #s"],
    ),
    Operation(
        "XOR",
        Level.XOR,
        kernels.bitwise_xor,
        on_integers(operator.xor),
        NATURALS,
        sign="XOR",
        traits=Trait.FOLDS,
        written=["#a {XOR|⊕|\\oplus} #b", "{|bitwise }XOR of #s"],
    ),
    Operation("NOT", Level.POWER, kernels.bitwise_not, on_integers(operator.invert), [NATURAL], ["NOT #a"]),
    Operation(
        "shift left",
        Level.SHIFT,
        kernels.shift_left,
        on_integers(operator.lshift),
        (NATURAL, SMALL),
        ["#a {<<|shifted left by|shifted left} #b"],
        sign="<<",
    ),
    Operation(
        "shift right",
        Level.SHIFT,
        kernels.shift_right,
        on_integers(operator.rshift),
        (NATURAL, SMALL),
        ["#a {>>|shifted right by|shifted right} #b"],
        sign=">>",
    ),
)

NUMBERS_BY_NAME = {operation.name: number for number, operation in enumerate(OPERATIONS, 1)}  # 0 does nothing
SCALE_WORDS = {power: name for name, power in _SCALES.items()}


def numbered(*names: str) -> list[int]:
    return [NUMBERS_BY_NAME[name] for name in names]
