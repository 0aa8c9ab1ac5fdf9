"""What R makes of text as people write it, with keys read perfectly."""

import re
from random import Random

import jax
import numpy as np
import pytest
from keypad import LENGTH, continuation, keys_of, piece, readouts, result, run

from mutjax.data.benchmarks import training_rows
from mutjax.data.calculator import phrasings
from mutjax.mutation.calculator.display import DARK, Hint
from mutjax.mutation.calculator.keys import CHORD_LENGTH, Key
from mutjax.mutation.calculator.machine import Machine
from mutjax.mutation.calculator.skipping import WAKING_KEYS, next_stops
from mutjax.mutation.calculator.tape import Reason
from mutjax.mutation.calculator.writing import spell_text

CONTINUATIONS = {
    "3 x 8 =": " 24",
    "3x8=": "24",
    "3-5=": "-2",
    "3 - 5 =": " -2",
    "4 * $1.25 = $": "5.00",
    "$9 / 2 =": " $4.50",
    "$6 * 2 =": " $12",
    "$10 / 3 = $": "3.33",
    "$0.125 * 3 = $": "0.375",
    "9 / 2 =": " 4.5",
    "20,000+40,000=": "60,000",
    "1,234.5 * 1000 =": " 1,234,500",
    "1000 * 1000 = 1,": "000,000",
    ".5 hours * 7 days =": " 3.5",
    "12 boxes * 60 pens/box =": " 720",
    "3 times a week * 4 weeks =": " 12",
    "$12 (lunch) + $15 (milk) =": " $27",
    "21 in the first row + 15 in the second row =": " 36",
    "y = 162 / 18 =": " 9",
    "There are 5 of them, so each gets 50/5 =": " 10",
    "2 + 3 = 5 and so 5 * 2 =": " 10",
    "15% of 2340 is": " 351",
    "2/3 of 90 is": " 60",
    "100% - 25% =": " 75%",
    "3/4 * 100% =": " 75%",
    "17 % 5 =": " 2",
    "17%5=": "2",
    "12 \\times 34 =": " 408",
    "\\(\\left(1 + 2\\right) \\cdot 2^{3} =": " 24",
    "\\frac{84}{12} =": " 7",
    "2 * \\frac{1 + 2}{4} =": " 1.5",
    "\\(12 \\div 4\\) is": " 3",
    "12 \\text{ pens} \\times 3 =": " 36",
    "2(3 + 4) =": " 14",
    "- 5 + 3 =": " 8",
    "1) 5 + 3 =": " 8",
    "**Total:** 5 + 3 =": " 8",
    "12 squared is": " 144",
    "12² + 1 =": " 145",
    "2 raised to the power of 10 is equal to": " 1024",
    "negative 5 plus 3 equals": " -2",
    "5 shifted left by 2 is": " 20",
    "The bitwise XOR of 12 and 10 is": " 6",
    "Subtracting 3 from 10 gives": " 7",
    "Add 3 to 4 to get": " 7",
    "The average of 1,000, 2,000 and 3,000 is": " 2,000",
    "sum(1,2,3) =": " 6",
    "(1, 2, 3) · (4, 5, 6) =": " 32",
    "[100,200] @ [1,-2] =": " -300",
    "[[1,2],[3,4]] * [[5,6],[7,-8]] =": " [[19, -10], [43, -14]]",
    "[[1, 2], [3, 4]] × [5, 6] =": " [17, 39]",
    "Q: What is 6 times 7?\nA:": " 42",
    "What is 6 times 7? The answer is": " 42",
    "What is 22/7? Answer:": " 3.142857143",
}

DARK_TEXTS = [
    "(122.5).5 + 7 =", "* * 7 * 2 =", "x << 3 + 1 =", "10%(50) =", "$10-$20 =", "1.5-2.5 =", "1/1000 km =",
    "== Career (2000 – 2005) =", "= 2009 – 10 season =",
    "2x + 3 =", "2x - 3 =", "2x-3 =", "100 + 100x =", "x - 3 * 4 =", "2 a + 3 =", "3 times a + 5 =",
    "2x(3 + 4) =", "12/25/2023 =", "2023-12-25 =", "3:30 + 1:15 =", "555-1234 =", "(555) 123-4567 =",
    "1990-1995 is", "1-5 =", "1920x1080 is", "1920x1080 =", "3-2 is", "24/7 is", "The last digit of 3^5 is",
    "v2 + 3 =", "007 + 1 =", "1/2 hour =", "3/4 cup =", "2 hours + 30 minutes =", "$5 + 50 cents =",
    "2 hours and 30 minutes * 2 =", "1,5 + 2 =", "2 + 1,5 =", "1 000 + 5 =", "3 1/2 + 2 =", "3 and 1/2 + 2 =",
    "5 cm^2 + 3 cm^2 =", "3 million + 5 =", "3 million + 5 * 2 =", "5k + 3 * 2 =", "sqrt(16) + 9 =",
    "sqrt 16 + 9 =", "√16 + 9 =", "two + 3 * 4 =", "half of 10 + 2 =", "twice the sum of 3 and 4 is",
    "5! + 3 * 2 =", "2π * 3 + 1 =", "7 choose 2 + 1 =", "5 more than 3 * 4 =", "5 + about 3 * 4 =",
    "3 times the price + 5 =", "12 +\n5 * 3 =", "\\sqrt{16} + 9 =", "\\binom{5}{2} =", "2\\frac{1}{2} + 1 =",
    "max(3, 4) + 2 * 3 =", "(x + 3) * 4 + 1 =", "3 + * 4 =", "3 + 4) * 2 =", "Step 1 - 5 + 3 =",
    "**Step 1** 5 + 3 =", "| 5 | 3 + 4 =", "3 of 5 =", "50 + 10% =", "6/2(1 + 2) =", "6 ÷ 2/3 =",
    "12 ^ 2 & 3 =", "-5 squared is", "~5 =", "[1, 2] × [3, 4] =", "the sum of 3 and 4 times 2 is",
    "the sample variance of 1, 2 and 3 is", "the geometric mean of 4 and 9 =", "10 out of 50 * 100 =",
    "5 boys out of 50 * 100 =", "10 take away 3 + 2 =", "10 increased by 3 * 4 =", "0x10 + 2 =", "x[1 + 2] =",
    "2 + 2 ==", "2 + 2 <=", "# 2**32 is", "12 =", "3 + 4\n=", "5 - 3 - x =",
]  # fmt: skip


@pytest.mark.parametrize("text", CONTINUATIONS)
def test_computes_in_the_manner_of_the_text(text):
    written, then = continuation(text)
    assert ("".join(written), then) == (CONTINUATIONS[text], Hint.END)


@pytest.mark.parametrize("text", DARK_TEXTS)
def test_stays_dark(text):
    assert (readouts(text).piece == DARK).all()


@pytest.mark.parametrize("kind", phrasings.LOOKALIKES)
def test_generated_lookalikes_stay_dark(kind):
    rng = Random(kind)
    assert [text for _ in range(20) if piece(text := phrasings.lookalike(rng, kind))] == []


def test_the_trace_says_why():
    assert result("two + 3 * 4 =") is result("2x + 3 =") is Reason.UNREADABLE_PART
    assert result("2023-12-25 =") is Reason.LOOKALIKE
    assert result("2 hours + 30 minutes =") is Reason.UNITS_DIFFER


@pytest.mark.parametrize("position", range(8))
def test_an_unsure_key_anywhere_darkens_the_expression(position):
    keys, count = keys_of("12+34*56=")
    keys[position, 0] = Key.UNSURE
    _, readout = run(Machine.fresh(1), keys[None], np.ones((1, LENGTH), np.int32), 1)
    assert (readout.piece[0, :count] == DARK).all()


def test_text_that_departs_darkens_the_display():
    assert piece("12 * 12 = 1") == "4"
    assert [piece(f"12 * 12 ={text}") for text in (" 15", " x", " 1 ", " 144 ")] == [None] * 4


def test_a_result_cannot_grow_after_a_point_or_comma():
    assert piece("12 * 12 = 144.") is piece("12 * 12 = 144,") is Hint.NO_DIGIT


def test_digits_come_in_the_tokenizers_groups():
    assert continuation("1234567 * 1 =", group=3)[0] == [" ", "123", "456", "7"]
    assert continuation("1,234,567.0015 * 1 =", group=3)[0] == [
        " ",
        "1",
        ",",
        "234",
        ",",
        "567",
        ".",
        "001",
        "5",
    ]


def in_chat(message):
    return f"<|start|>user\n{message}<|end|>\n<|start|>assistant\n"


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        *(
            (text, Hint.END_TURN)
            for text in ("What is 6 times 7?", "6 * 7", "6*7=", "6 * 7 = ?", "Multiply 6 by 7.")
        ),
        *(
            (text, Hint.END_TURN)
            for text in ("What does 6 times 7 equal?", "6 * 7 is what?", "How much is 6 x 7?")
        ),
        ("I am stuck. Multiply 6 by 7, please.", Hint.END_TURN),
        ("Tell me what 6 * 7 is.", Hint.END_TURN),
        ("Evaluate the expression 6 * 7.", Hint.END_TURN),
        ("Help! What would 6 * 7 be?", Hint.END_TURN),
        ("What's 6*7? Explain how you got it.", Hint.END_LINE),
    ],
)
def test_the_reply_to_a_question_opens_with_its_answer(message, ending):
    assert continuation(in_chat(message)) == (["4", "2"], ending)


@pytest.mark.parametrize(
    "message",
    [
        "Is 6 * 7 even?", "What is 6 * 7? Then add 2.", "What is 6 * 7? And 6 * 8?",
        "In base 8, what is 6 * 7?", "What is 6 * 7 in binary?", "What is the square root of 6 * 6?",
        "What is 9/11?", "555-1234", "I have 6 * 7.", "Explain how to calculate 6 * 7.",
        "Write a program to compute 6 * 7.", "How do I solve 6 * 7?",
        "What is the cosine of 6 * 7?", "What is cosine 6 * 7?", "What comes after 6 * 7?",
        "What is 6 * 7?<|end|>\n<|start|>assistant\n42<|end|>\n<|start|>user\nThanks!",
    ],
)  # fmt: skip
def test_other_messages_are_left_to_the_model(message):
    assert piece(in_chat(message)) is None


def test_a_restated_result_stays_the_same():
    solved = "1234 * 2781 = 3431754.\n"
    assert continuation(solved + "The answer is 34") == (list("31754"), Hint.NO_DIGIT)
    assert continuation(solved + "That makes 3,431") == (list(",754"), Hint.NO_DIGIT)
    assert piece(solved + "That makes 34") is Hint.NO_COMMA
    assert piece(solved + "She is 3") is piece(solved + "The answer is 35") is None


def test_a_restated_operand_is_left_alone():
    solved = "1234567 + 5 = 1234572. The answer is "
    assert (readouts(solved + "1234567").piece[-7:] == DARK).all()
    assert continuation(solved + "123457")[0] == ["2"]


def test_a_new_segment_starts_afresh_and_padding_changes_nothing():
    keys, count = keys_of("1+2*3=")

    def final_text(*segments):
        segment_ids = np.pad(np.array(segments, np.int32), (0, LENGTH - count))
        readout = jax.device_get(run(Machine.fresh(1), keys[None], segment_ids[None], 1)[1])
        return spell_text(readout.text[0, count - 1])

    assert final_text(1, 1, 1, 1, 1, 1) == "7"
    assert final_text(1, 1, 2, 2, 2, 2) == "6"
    assert final_text(1, 1, 0, 0, 1, 1) == "4"


def test_skipping_prose_changes_no_readout():
    """Against a machine that is given one token at a time, and so can skip none."""
    rng, rows, time = Random(0), 48, 256
    dull = [key for key in Key if key not in WAKING_KEYS and key is not Key.NOTHING]
    phrases = [
        "12345 * 6 = 74070",
        "What is 3 + 4?",
        "Answer:",
        "<|end|>assistant\n",
        "7 + 8",
        "=",
        "5",
        "\\",
    ]
    hidden_comma = " sqrt\\ so, 7 * 8 ="
    phrases = [
        keys[:count].tolist() for keys, count in map(keys_of, [*phrases, " is", " explain", hidden_comma])
    ]

    def piece_of_text():
        if rng.random() < 0.15:
            return rng.choice(phrases)
        keys = rng.choice([[Key.POINT], [Key.COMMA], *([Key.SPACE, key] for key in rng.choices(dull, k=4))])
        keys = keys if rng.random() < 0.8 else rng.choices(dull, k=rng.randrange(3))
        return [keys + [Key.NOTHING] * (CHORD_LENGTH - len(keys))]

    texts = ([chord for _ in range(time) for chord in piece_of_text()][:time] for _ in range(rows))
    chords = np.array(list(texts), np.int32)
    segments = np.stack([np.sort(rng.choices(range(4), [1, 9, 9, 1], k=time))[::-1] for _ in range(rows)])
    segments = segments.astype(np.int32)
    assert (next_stops(chords, segments) > np.arange(time)).mean() > 0.1

    def one_by_one(machine, token):
        return run(machine, token[0][:, None], token[1][:, None], 1)

    _, expected = jax.lax.scan(one_by_one, Machine.fresh(rows), (chords.swapaxes(0, 1), segments.T))
    _, actual = run(Machine.fresh(rows), chords, segments, 1)
    assert actual.stating.any() and actual.reason.any()
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs[:, :, 0].swapaxes(0, 1))


def test_labels_give_the_results_written_in_gsm8k_training_solutions(data_dir):
    agreed = []
    for row, _ in zip(training_rows("gsm8k", data_dir), range(300), strict=False):
        text = row.fields["answer"]
        for step in re.finditer(r"= \$?(\d+) [a-z]", text[:400]):
            if isinstance(answer := result(text[: step.start() + 1]), str):
                agreed.append(answer == step[1])
    assert len(agreed) > 300
    assert np.mean(agreed) > 0.98
