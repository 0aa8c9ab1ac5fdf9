"""R against Python's `Fraction`, with keys read perfectly."""

import re
import statistics
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keypad import result

from mutjax.data.arithmetic import written
from mutjax.data.calculator import phrasings
from mutjax.data.calculator.problems import FORMS
from mutjax.mutation.calculator.tape import Reason

# Runs of nines and zeros make the longest carries.
digit_runs = st.text("0123456789", min_size=1, max_size=20) | st.text("09", min_size=15, max_size=20)
naturals = digit_runs.map(lambda run: str(int(run)))
integers = st.builds("{}{}".format, st.sampled_from(["", "", "-"]), naturals)
decimals = st.builds(
    lambda run, cut: f"{int(run[:cut] or 0)}.{run[cut:] or 0}", digit_runs, st.integers(0, 18)
)
numbers = (integers | decimals).filter(lambda text: len(re.sub(r"^-?0?|\.", "", text)) <= 20)


def expressions(operands, signs, most):
    def extend(parts):
        joined = st.builds("{} {} {}".format, parts, st.sampled_from(signs), parts)
        return joined | joined.map("({})".format) | joined.map("-({})".format)

    return st.builds(
        "{} {} {}".format, operands, st.sampled_from(signs), st.recursive(operands, extend, max_leaves=most)
    )


def expected(python):
    try:
        return written(eval(python)) or Reason.OVERFLOW
    except ZeroDivisionError:
        return Reason.ZERO_DIVISOR


@settings(max_examples=400)
@given(expressions(numbers, ["+", "-", "*", "/", "%"], 4))
def test_arithmetic_agrees_with_fraction(expression):
    assert result(f"{expression} =") == expected(re.sub(r"[\d.]+", r"Fraction('\g<0>')", expression))


@settings(max_examples=100)
@given(expressions(integers, ["&", "|", "XOR", "+"], 3))
def test_bitwise_operators_agree_with_python(expression):
    assert result(f"{expression} =") == expected(expression.replace("XOR", "^"))


@given(integers, st.sampled_from(["<<", ">>"]), st.integers(0, 140))
def test_shifts_agree_with_python(value, sign, count):
    assert result(f"{value} {sign} {count} =") == expected(f"{value} {sign} {count}")


@given(st.decimals(-99, 99, places=1).filter(bool), st.integers(-35, 35))
def test_powers_agree_with_fraction(base, exponent):
    assert result(f"({base})^{exponent} =") == expected(f"Fraction('{base}') ** {exponent}")


@settings(max_examples=50)
@given(st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=2, max_size=16))
def test_list_functions_agree_with_statistics(items):
    for name, function in [("sum", sum), ("mean", statistics.mean), ("variance", statistics.pvariance)]:
        assert result(f"{name}([{', '.join(map(str, items))}]) =") == written(
            function(list(map(Fraction, items)))
        )


@given(st.integers(1, 10**20), st.integers(1, 10**20))
def test_the_reference_rounds_as_decimal_does(a, b):
    exact = Context(prec=200).divide(a, b)
    digits = max(10, len(str(a // b)))
    fits = len(f"{exact:f}".removeprefix("0").replace(".", "")) <= 40
    assert Decimal(written(Fraction(a, b))) == (exact if fits else Context(digits, ROUND_HALF_UP).plus(exact))


@pytest.mark.parametrize("form", FORMS)
def test_every_generated_form_gets_its_value(form):
    """This is also the check on the labels: pressing them gives the written result."""
    rng = Random(form)
    for _ in range(8):
        text, answer = phrasings.statement(rng, form, phrasings.TRAINING, 6)
        assert result(text) == answer, text


NINES = "9" * 20


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("1 / 3 * 3 =", "1"),
        ("2 / 3 =", "0.6666666667"),
        ("-2 / 3 =", "-0.6666666667"),
        ("5 - 5 =", "0"),
        ("-0 * 3 =", "0"),
        (f"{NINES} * {NINES} =", str(int(NINES) ** 2)),
        (f"{NINES} * {NINES} * {NINES} / {NINES} / {NINES} =", NINES),
        (f"{NINES} / 7 =", "14285714285714285714"),
        (f"1 / {NINES} =", "0.00000000000000000001"),
        ("1 / 2^40 =", "0.0000000000009094947017729282379150390625"),
        ("1 / 2^41 =", "0.0000000000004547473509"),
        ("29999999999 / 3 =", "10000000000"),
        ("2^3^2 =", "512"),
        ("-2^2 =", "-4"),
        ("1^99999999999999999999 =", "1"),
        ("2^(6 / 2) =", "8"),
        ("NOT -1 =", "0"),
        (" + ".join(["1"] * 32) + " =", "32"),
        (" + ".join(["1"] * 33) + " =", Reason.TOO_LONG),
        (" + ".join([NINES] * 13) + " =", Reason.TOO_LONG),
        (f"1{NINES} + 1 =", Reason.OPERAND_TOO_LONG),
        ("1" * 200 + " + 1 =", Reason.OPERAND_TOO_LONG),
        (f"{NINES} * {NINES} * 10 =", Reason.OVERFLOW),
        ("10^40 - 1 / 3 =", Reason.OVERFLOW),
        ("10^119 * 5% * 100% =", Reason.OVERFLOW),
        (f"1 / {NINES} / {NINES} =", Reason.OVERFLOW),
        ("9^99999 =", Reason.OVERFLOW),
        ("1 / (2 - 2) =", Reason.ZERO_DIVISOR),
        ("5 mod 0 =", Reason.ZERO_DIVISOR),
        ("0^-1 =", Reason.ZERO_DIVISOR),
        ("0^0 =", Reason.AMBIGUOUS),
        ("4^0.5 =", Reason.NOT_WHOLE),
        ("1.5 AND 1 =", Reason.NOT_WHOLE),
        ("8 << -1 =", Reason.NOT_WHOLE),
        ("3 + 4 * =", Reason.MALFORMED),
        ("3 + =", Reason.MALFORMED),
        ("(3 + 4 =", Reason.MALFORMED),
        ("(3 + 4] * 2 =", Reason.MALFORMED),
        ("1.2.3 + 4 =", Reason.MALFORMED),
        ("[1, 2] · [1, 2, 3] =", Reason.MALFORMED),
        ("[[1, 2], [3]] * [[1], [2]] =", Reason.MALFORMED),
    ],
    ids=lambda value: str(value)[:24],
)
def test_limits(text, answer):
    assert result(text) == answer


def python_value(text):
    """The whole text as Python reads it, with brackets that touch an operand multiplying it."""
    text = re.sub(r"^(\(\)|[^(]*\)) +|^ *[-*] +|^ *\*\*", "", text)  # a label such as "1) ", a bullet, bold
    text = re.sub(r"(?<=[\d)])\(", "*(", text.strip())
    return expected(re.sub(r"[\d.]+", r"Fraction('\g<0>')", text))


def random_keying(rng):
    parts = [*"+-*/+-*/()()   ", " + ", " - ", " * ", " / "]
    number = lambda: rng.choice(["7", "12", "305", "2.5", ".5", "0"])  # noqa: E731
    return "".join(number() if rng.random() < 0.5 else rng.choice(parts) for _ in range(rng.randint(3, 9)))


def test_random_keying_is_dark_or_right_for_the_whole_text():
    rng, lit = Random(0), 0
    for _ in range(1500):
        text = random_keying(rng)
        if isinstance(answer := result(f"{text} ="), str):
            lit += 1
            assert answer == python_value(text), text
    assert lit > 100
