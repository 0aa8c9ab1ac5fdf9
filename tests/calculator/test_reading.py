"""What R makes of text as people write it, with keys read perfectly."""

import re
from random import Random

import jax
import numpy as np
import pytest
from keypad import FRESH, LENGTH, in_chat, keypad, keys_of, press, readouts, result, run

from mutjax.calculator.fitting import lessons, phrasings
from mutjax.calculator.keys import Key, Sense
from mutjax.calculator.machine import Machine
from mutjax.calculator.reasons import Reason
from mutjax.data.benchmarks import training_rows

READINGS = {
    "9 / 2 =": "4.5",
    ".5 hours * 7 days =": "3.5",
    "The fee is 3*.25=": "0.75",
    "12 boxes * 60 pens/box =": "720",
    "3 times a week * 4 weeks =": "12",
    "$12 (lunch) + $15 (milk) =": "27",
    "21 in the first row + 15 in the second row =": "36",
    "She throws away 40 * 3 =": "120",
    "That is 5 roots * 9 cuts per root =": "45",
    "They cut 30 logs * 4 boards per log =": "120",
    "Clearly, the sum of 3 and 4 is": "7",
    "for a total of 60 + 2 =": "62",
    "He paid (3 + 4 =": "7",
    "y = 162 / 18 =": "9",
    "There are 5 of them, so each gets 50/5 =": "10",
    "2 + 3 = 5 and so 5 * 2 =": "10",
    "15% of 2340 is": "351",
    "2/3 of 90 is": "60",
    "A 7% tax on $30 is": "2.1",
    "3/4 * 100% =": "75%",
    "200 * (1 + 5%)^2 =": "220.5",
    "17 % 5 =": "2",
    "17%5=": "2",
    "\\(\\left(1 + 2\\right) \\cdot 2^{3} =": "24",
    "$$12 \\times 34 =": "408",
    "\\[\n1{,}200 \\div 4 &=": "300",
    "2 * \\frac{1 + 2}{4} =": "1.5",
    "\\(12 \\div 4\\) is": "3",
    "12 \\text{ pens} \\times 3 =": "36",
    "5 \\text{ crates} \\times 12 \\text{ jars/crate} =": "60",
    "40 \\, \\text{miles/hour} \\times 3 \\, \\text{hours} =": "120",
    "2 \\text{ hours (Monday)} + 3 \\text{ hours (Tuesday)} =": "5",
    "\\$5/\\text{hour} \\times 8 \\text{ hours} =": "40",
    "$12 (week 1) + $15 (month 2) =": "27",
    "4 (long-sleeved) + 3 (red, green) =": "7",
    "2(3 + 4) =": "14",
    "- 5 + 3 =": "8",
    "1) 5 + 3 =": "8",
    "**Total:** 5 + 3 =": "8",
    "12² + 1 =": "145",
    "2³² =": "4294967296",
    "10⁻² =": "0.01",
    "negative 5 plus 3 equals": "-2",
    "The bitwise XOR of 12 and 10 is": "6",
    "Subtracting 3 from 10 gives": "7",
    "Add 3 to 4 to get": "7",
    "10 take away 3 + 2 =": "9",
    "The average of 1,000, 2,000 and 3,000 is": "2000",
    "sum(1,2,3) =": "6",
    "gcd(120,360) + max(1/2,2/3) * 3 =": "122",
    "mean([1, 2, 6]) + 1 =": "4",
    "(1, 2, 3) · (4, 5, 6) =": "32",
    "[100,200] @ [1,-2] =": "-300",
    "[[1, 2], [3, 4]] × [5, 6] =": "[17, 39]",
    "the product of [[1, 2], [3, 4]] and [[1, 0], [0, 2]] =": "[[1, 4], [3, 8]]",
    "3 1/2 + 2 =": "5.5",
    "-3 1/2 * 2 =": "-7",
    "3 million + 5 * 2 =": "3000010",
    "3.2e5 + 1E-03 =": "320000.001",
    "8×10^5 + 1 =": "800001",
    "Then 6e3/4 is": "1500",
    "√16 + 9 =": "13",
    "2\\sqrt{9} - \\sqrt[3]{-27} =": "9",
    "2^√4 =": "4",
    "sqrt(9)^2 =": "9",
    "5! + 3 * 2 =": "126",
    "|3 - 10| + ⌊2.5⌋ =": "9",
    "log 2(8) + log10(1000) + \\log_{2} 4 =": "8",
    "ln 8 / ln 2 =": "3",
    "sin 30° + cos(π) =": "-0.5",
    "sin(-1.5π) =": "1",
    "30° + 45° =": "75",
    "arcsin(0.5) in degrees =": "30",
    "64 to the power of 1/3, to the nearest integer =": "4",
    "the square root of 4/9 =": "0.6666666667",
    "the mean of 1, 2 and 4 rounded to two decimal places =": "2.33",
}

DARK_TEXTS = [
    "(122.5).5 + 7 =", "x << 3 + 1 =", "10%(50) =", "$10-$20 =", "1.5-2.5 =", "1/1000 km =",
    "== Career (2000 – 2005) =", "= 2009 – 10 season =",
    "2x + 3 =", "2x - 3 =", "2x-3 =", "100 + 100x =", "x - 3 * 4 =", "2 a + 3 =", "3 times a + 5 =",
    "2x(3 + 4) =", "12/25/2023 =", "2023-12-25 =", "3:30 + 1:15 =", "555-1234 =", "(555) 123-4567 =",
    "1990-1995 is", "1-5 =", "1920x1080 is", "1920x1080 =", "3-2 is", "24/7 is", "The last digit of 3^5 is",
    "1e3-1e5 is",
    "2 \\text{ hours} + 30 \\text{ minutes} =", "3 (feet) - 4 (inches) =", "2 (a/b) + 3 =",
    "2 (cost - tax) + 3 =", "2 \\text{ pens (red} + 3 =",
    "v2 + 3 =", "007 + 1 =", "1/2 hour =", "3/4 cup =", "2 hours + 30 minutes =", "$5 + 50 cents =",
    "2 hours and 30 minutes * 2 =", "1,5 + 2 =", "2 + 1,5 =", "1 000 + 5 =", "3 and 1/2 + 2 =", "3 5/2 + 1 =",
    "5 cm^2 + 3 cm^2 =", "5k + 3 * 2 =", "sqrt 16 + 9 =", "two + 3 * 4 =", "half of 10 + 2 =",
    "twice the sum of 3 and 4 is", "7 choose 2 + 1 =", "5 more than 3 * 4 =", "5 + about 3 * 4 =",
    "3 times the price + 5 =", "12 +\n5 * 3 =", "2\\frac{1}{2} + 1 =", "(x + 3) * 4 + 1 =", "3 + * 4 =",
    "3 + 4) * 2 =", "**Step 1** 5 + 3 =", "| 5 | 3 + 4 =", "3 of 5 =", "50 + 10% =",
    "9 - 2 modulo 5 =", "6/2(1 + 2) =", "6 ÷ 2/3 =",
    "12 ^ 2 & 3 =", "-5 squared is", "~5 =", "[1, 2] × [3, 4] =", "the sum of 3 and 4 times 2 is",
    "2 * the sum of 3 and 4 =", "the geometric mean of 4 and 9 =", "10 out of 50 * 100 =",
    "5 boys out of 50 * 100 =", "10 increased by 3 * 4 =", "0x10 + 2 =", "x[1 + 2] =",
    "2 + 2 ==", "2 + 2 <=", "# 2**32 is", "12 =", "3 + 4\n=", "5 - 3 - x =", "90 — 12 + 3 =", "2ⁿ + 3 =",
    "\\sec 3 + 4 =", "log(100) =", "log 100 =", "sin 30 =", "sin(30) =", "the sine of 2 =", "sin π/6 =",
    "the cosine of 60° + 2 =", "the cube root of 8 + 19 =", "the hyperbolic sine of 2 radians =", "√4/9 =",
    "the standard deviation of 1, 2 and 6 =", "6 × 10^5 / 3 × 10^2 =", "1/2π =", "5!! =", "10 - 4 million =",
    "sin(30) in degrees =", "arcsin(1) + 30° =", "log of 2 * 4 base 2 =", "mean(1 + 2, 3) =", "e =",
    "the remainder when -7 is divided by 2 =", "round(2.5, 0) =", "10 / 3 to the nearest ten * 2 =",
]  # fmt: skip


@pytest.mark.parametrize("text", READINGS)
def test_reads(text):
    assert result(text) == READINGS[text]


@pytest.mark.parametrize("text", DARK_TEXTS)
def test_stays_dark(text):
    assert not readouts(text).computed.any()


@pytest.mark.parametrize("kind", phrasings.LOOKALIKES)
def test_generated_lookalikes_stay_dark(kind):
    rng = Random(kind)
    assert [text for _ in range(20) if readouts(text := phrasings.lookalike(rng, kind)).computed[-1]] == []


def test_the_trace_says_why():
    assert result("two + 3 * 4 =") is result("2x + 3 =") is Reason.UNREADABLE_PART
    assert result("2023-12-25 =") is Reason.LOOKALIKE
    assert result("2 hours + 30 minutes =") is Reason.UNITS_DIFFER


@pytest.mark.parametrize("position", range(8))
def test_an_unsure_key_anywhere_darkens_the_expression(position):
    keys = keys_of("12+34*56=")
    keys[position, 0] = Key.UNSURE
    assert not press(keys)[0].any()


def test_a_new_segment_starts_afresh_and_padding_changes_nothing():
    def first_digit(*segments):
        return press(keys_of("1+2*3="), segments=segments)[1].digits[-1, 0]

    assert [first_digit(1, 1, 1, 1, 1, 1), first_digit(1, 1, 2, 2, 2, 2), first_digit(1, 1, 0, 0, 1, 1)] == [
        7,
        6,
        4,
    ]


def test_all_tokens_at_once_equals_one_at_a_time():
    """The whole rows are long enough for their calls to be worked out together."""
    rng, rows, time = Random(0), 4, 512
    phrases = [
        *(lesson.text for lesson, _ in zip(lessons.workings(rng), range(6), strict=False)),
        *(
            "12345 * 6 = 74070",
            " It is 7407",
            " 74099 ",
            "7 * 8 = 54. ",
            "7 * 8 = ",
            "sqrt(2) = 1.41",
            " 10^60 // 7 - 22 / 7 = 1",
            " 1 / 0 =",
            "Answer:",
        ),
        *(
            in_chat("What is 3 + 4?"),
            in_chat("Who? What is 3 * 4?") + "It is ",
            " and so on, " * 30,
            "\\",
            "\n",
        ),
    ]
    keys = np.stack([keys_of("".join(rng.choices(phrases, k=150)))[:time] for _ in range(rows)])
    segments = np.int32([np.sort(rng.choices(range(4), [1, 9, 9, 1], k=time))[::-1] for _ in range(rows)])
    odds = [0.05, 0.2, 0.3, 0.3, 0.1, 0.7, 0.3, 0.3, 0.4]
    senses = np.random.default_rng(0).random((rows, time, len(Sense))) < odds

    _, weights, readout = jax.device_get(run(Machine.fresh(rows), keys, senses, segments, keypad()))
    assert weights.any(axis=-1).mean() > 0.03 and len(set(readout.reason.ravel())) > 3
    for row, parts in enumerate(zip(keys, senses, segments, strict=True)):
        state = FRESH
        for at in range(time):  # the rest of each chunk is padding
            chunk = (
                np.pad(part[None, at : at + 1], [(0, 0), (0, LENGTH - 1)] + [(0, 0)] * (part.ndim - 1))
                for part in parts
            )
            state, one, alone = run(state, *chunk, keypad())
            assert (np.asarray(one)[0, 0] == weights[row, at]).all(), (row, at)
            assert np.asarray(alone.reason)[0, 0] == readout.reason[row, at]
            if readout.computed[row, at]:
                assert (np.asarray(alone.digits)[0, 0] == readout.digits[row, at]).all()


def test_labels_give_the_results_written_in_gsm8k_training_solutions(data_dir):
    agreed = []
    for row, _ in zip(training_rows("gsm8k", data_dir), range(300), strict=False):
        text = row.fields["answer"]
        for step in re.finditer(r"= \$?(\d+) [a-z]", text[:400]):
            if isinstance(answer := result(text[: step.start() + 1]), str):
                agreed.append(answer == step[1])
    assert len(agreed) > 300
    assert np.mean(agreed) > 0.98
