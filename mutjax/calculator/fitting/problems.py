"""Everyday arithmetic as people write it, with units, money and remarks, and exact values from `Fraction`."""

import math
import operator
import statistics
from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import Any

import numpy as np

from mutjax.data.arithmetic import Problem, binary, chain, integer, solved

Form = Callable[[Random, int], Problem]  # takes the most digits in an operand


def _pair(template: str, function: Callable[[Any, Any], Any], most: int | None = None) -> Form:
    """Two operands, the larger first, or with the second at most `most`."""

    def form(rng: Random, digits: int) -> Problem:
        b, a = sorted([integer(rng, digits), integer(rng, digits)])
        b = rng.randint(2, most) if most else b
        labels = {"thing": rng.choice(_THINGS), "other": rng.choice(_THINGS), "name": rng.choice("ynpkST")}
        return solved(template.format(a=a, b=b, cents=f"{a / 100:.2f}", **labels), function(a, b))

    return form


def _listed(name: str, function: Callable[[list[Fraction]], Fraction]) -> Form:
    def form(rng: Random, digits: int) -> Problem:
        items = [integer(rng, digits) for _ in range(rng.randint(3, 7))]
        head = ", ".join(map(str, items[:-1]))
        text = rng.choice(
            [str(items), f"{head} and {items[-1]}", f"{head}, and {items[-1]}", f"{head}, {items[-1]}"]
        )
        return solved(f"the {name} of {text}", function([Fraction(item) for item in items]))

    return form


def _array(rng: Random, digits: int, *shape: int) -> np.ndarray:
    entries = [integer(rng, digits) * rng.choice([1, 1, 1, -1]) for _ in range(math.prod(shape))]
    return np.array(entries, object).reshape(shape)


def _dot(rng: Random, digits: int) -> Problem:
    a, b = _array(rng, digits, 2, rng.randint(2, 5))
    template = rng.choice(["{} · {}", "the dot product of {} and {}"])
    return solved(template.format(a.tolist(), b.tolist()), a @ b)


def _matrix(rng: Random, digits: int) -> Problem:
    rows, inner, columns = (rng.randint(2, 3) for _ in range(3))
    a, b = _array(rng, min(digits, 3), rows, inner), _array(rng, min(digits, 3), inner, columns)
    return Problem(f"{a.tolist()} {rng.choice(['*', '×', '@', 'times'])} {b.tolist()}", str((a @ b).tolist()))


_THINGS = [
    "box",
    "crate",
    "pen",
    "ticket",
    "shelf",
    "lunch",
    "milk",
    "bag",
    "apple",
    "student",
    "tray",
    "rent",
]
_add, _sub, _mul = operator.add, operator.sub, operator.mul

FORMS: dict[str, Form] = {
    "symbols": binary,
    "chain": chain,
    "letter x": _pair("{a} x {b}", _mul),
    "money": _pair("{b} * ${cents}", lambda a, b: Fraction(a * b, 100)),
    "thousands": _pair("{a:,},000+{b:,},000", lambda a, b: 1000 * (a + b)),
    "leading point": _pair(".{b} hours * {a} days", lambda a, b: Fraction(f".{b}") * a),
    "rate": _pair("{a} {thing}s * {b} {other}s/{thing}", _mul),
    "remarks": _pair("${a} ({thing}) + ${b} ({other})", _add),
    "assignment": _pair("{name} = {a} / {b}", Fraction),
    "percent": _pair("{b}% of {a}", lambda a, b: Fraction(a * b, 100), most=99),
    "latex times": _pair("{a} \\times {b}", _mul),
    "latex fraction": _pair("\\frac{{{a}}}{{{b}}}", Fraction),
    "×": _pair("{a} × {b}", _mul),
    "·": _pair("{a} · {b}", _mul),
    "÷": _pair("{a} ÷ {b}", Fraction),
    "−": _pair("{a} − {b}", _sub),
    "en dash": _pair("{a} – {b}", _sub),
    "plus": _pair("{a} plus {b}", _add),
    "minus": _pair("{b} minus {a}", lambda a, b: b - a),
    "times": _pair("{a} times {b}", _mul),
    "multiplied by": _pair("{a} multiplied by {b}", _mul),
    "divided by": _pair("{a} divided by {b}", Fraction),
    "squared": _pair("{a} squared", lambda a, _: a * a),
    "cubed": _pair("{b} cubed", lambda _, b: b**3),
    "sum of": _pair("the sum of {a} and {b}", _add),
    "product of": _pair("the product of {a} and {b}", _mul),
    "difference of": _pair("the difference of {a} and {b}", _sub),
    "difference between": _pair("the difference between {b} and {a}", _sub),
    "quotient of": _pair("the quotient of {a} and {b}", Fraction),
    "subtract": _pair("subtract {b} from {a}", _sub),
    "add": _pair("add {a} and {b}", _add),
    "multiply": _pair("multiply {a} by {b}", _mul),
    "divide": _pair("divide {a} by {b}", Fraction),
    "^": _pair("{a}^{b}", pow, most=5),
    "**": _pair("{a} ** {b}", pow, most=5),
    "power": _pair("{a} to the power of {b}", pow, most=5),
    "%": _pair("{a} % {b}", operator.mod),
    "mod": _pair("{a} mod {b}", operator.mod),
    "modulo": _pair("{a} modulo {b}", operator.mod),
    "AND": _pair("{a} AND {b}", operator.and_),
    "&": _pair("{a} & {b}", operator.and_),
    "OR": _pair("{a} OR {b}", operator.or_),
    "|": _pair("{a} | {b}", operator.or_),
    "XOR": _pair("{a} XOR {b}", operator.xor),
    "NOT": _pair("NOT {a}", lambda a, _: ~a),
    "<<": _pair("{a} << {b}", operator.lshift, most=20),
    ">>": _pair("{a} >> {b}", operator.rshift, most=8),
    "list sum": _listed("sum", lambda items: sum(items, Fraction())),
    "mean": _listed("mean", statistics.mean),
    "variance": _listed("variance", statistics.pvariance),
    "dot product": _dot,
    "matrix product": _matrix,
}
VERB_FORMS = ("subtract", "add", "multiply", "divide")
# These name things that may bear on the meaning, so only an equals sign calls for their value.
WRITTEN_FORMS = ("rate", "remarks", "assignment")
