"""The value of an answer's span, and whether two values agree. math-verify does the mathematics."""

import re
import threading
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = Fraction(1, 1000), Fraction(1, 10**9)
_MOST_BITS = 2000
_SECONDS = 5
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_DECIMAL = re.compile(r"[-+]?(\d{1,200}(\.\d{1,200})?|\.\d{1,200})([eE][-+]?\d{1,3})?")
# What math-verify would refuse or misread: it takes 2 1/2 for 3/2, and 70\,000 for 0.
_RESPELLINGS = [
    (r"\\(?:text\w*|math(?:rm|bf)|mbox)\{([^{}]*\d[^{}]*)\}", r"\1"),
    (r"\\?[$€£¥₹]|\\approx|[≈~]", ""),
    (r"(?<![\d.,])[1-9]\d{0,2}(?:[, ]\d{3})+(?!\d)", lambda found: re.sub("[, ]", "", found[0])),
    (r"(?<=[\d} ])(?:\\[ ,;])* *(?:\\text\{[^{}\d]*\}(?:\^\{?\d\}?)?|\^\{?\\circ\}?|°)$", ""),
    (r"(?<=\d) [a-z]{3,}(?: [a-z]+)*$", ""),
    (r"(?<=\d)(?: +| and )(\d+)/(\d+)", r"\\frac{\1}{\2}"),
    (r"(?<=\d) ?[x*] ?(?=10\^)", r"\\times "),
    (r"\^(?:(-\d+)|\((-?\d+)\))", r"^{\1\2}"),
    (r"√ ?(?:(\d+)|\(([^()]*)\))", r"\\sqrt{\1\2}"),
]


class Value(NamedTuple):
    number: Fraction | None  # None for a formula, a set or the like. An irrational one has 30 digits.
    is_percentage: bool = False  # then `number` is the one before the sign
    formula: Any = None  # SymPy's, where there is no `number`


def plain_text(text: str) -> str:
    """With one way to write a minus, a space, a power, a fraction and a thousands separator."""
    text = re.sub(r"\{,\}|,\\!|(?<=\d)(?:\\[,;: ]|[\u2009\u202f])(?=\d{3}(?!\d))", ",", text)
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: f"^{found[0].translate(_SUPERSCRIPTS)}", text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    return re.sub(r"[−–‐‑‒]", "-", unicodedata.normalize("NFKC", text)).replace("⁄", "/")


@lru_cache(maxsize=4096)
def read_value(span: str) -> Value | None:
    """None unless all of `span` is mathematics, apart from a currency and a unit."""
    span, scale = plain_text(span).strip(), 1
    if scaled := re.fullmatch(rf"(.*?)\s*(?:\\text\{{\s*)?({'|'.join(SCALES)})\b[^\d]*", span, re.IGNORECASE):
        span, scale = scaled[1], SCALES[scaled[2].lower()]
    span, percent_signs = re.subn(r"\s*(?:\\?%|percent)$", "", span)
    for spelling, plain in _RESPELLINGS:
        span = re.sub(spelling, plain, span).strip()  # type: ignore[call-overload]
    # Most answers are plain decimals, which need neither SymPy's import nor its binary floats.
    value = Value(Fraction(span)) if _DECIMAL.fullmatch(span) else _parsed(span)
    if value and value.number is not None:
        return Value(value.number * scale, bool(percent_signs))
    return value


def _parsed(latex: str) -> Value | None:
    from math_verify import LatexExtractionConfig, parse
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    found = parse(
        f"\\boxed{{{latex}}}",
        [LatexExtractionConfig(boxed_match_priority=0)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=_time_limit(),
    )
    try:
        return timeout(_time_limit())(_worked_out)(found[0]) if found else None
    except (TimeoutException, ArithmeticError, ValueError, TypeError, RecursionError):
        return None


def _worked_out(formula: Any) -> Value | None:
    import sympy

    if not isinstance(formula, sympy.Expr) or not formula.is_number:
        return Value(None, formula=formula)
    exact = formula.xreplace({part: sympy.Rational(str(part)) for part in formula.atoms(sympy.Float)}).doit()
    if not exact.is_finite:
        return Value(None, formula=exact) if exact.is_extended_real else None
    if not exact.is_real:
        return Value(None, formula=exact)
    number = exact if exact.is_Rational else sympy.Rational(str(exact.evalf(30)))
    top, bottom = int(number.p), int(number.q)
    return Value(Fraction(top, bottom)) if max(abs(top), bottom).bit_length() <= _MOST_BITS else None


def _time_limit() -> int | None:
    """math-verify times out by a signal, which only the main thread may ask for."""
    return _SECONDS if threading.current_thread() is threading.main_thread() else None


def same_value(value: Value, target: Value) -> bool:
    """25% meets both 25 and 0.25, since a question may ask for either."""
    if value.number is None or target.number is None:
        from math_verify import verify

        return bool(verify(_formula(target), _formula(value), timeout_seconds=_time_limit()))
    if value.is_percentage == target.is_percentage or agrees(value.number, target.number):
        return agrees(value.number, target.number)
    if value.is_percentage:
        return agrees(value.number / 100, target.number)
    return agrees(value.number * 100, target.number)


def _formula(value: Value) -> Any:
    import sympy

    return value.formula if value.number is None else sympy.Rational(value.number)


def agrees(value: Fraction | None, target: Fraction) -> bool:
    """Whole targets must be met exactly. Other published ones are floats, so they get a tolerance."""
    if value is None or target.denominator == 1:
        return value == target
    tolerance = max(_ABSOLUTE_TOLERANCE * min(abs(target), Fraction(1)), _RELATIVE_TOLERANCE * abs(target))
    return abs(value - target) <= tolerance
