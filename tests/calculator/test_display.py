"""What R offers once it has a result, with keys and senses pressed as each case needs."""

import numpy as np
import pytest
from keypad import continuation, in_chat, keys_of, offered, press, readouts, result

from mutjax.calculator.display.pieces import Hint
from mutjax.calculator.keys import Sense
from mutjax.calculator.reasons import Reason
from mutjax.calculator.reports import stated

DIGIT, STEP = Sense.DIGIT_NEXT, Sense.STEP_POSSIBLE

DICTATIONS = {
    "3 x 8 =": " 24",
    "3x8=": "24",
    "3-5=": "-2",
    "3 - 5 =": " -2",
    "4 * $1.25 = $": "5.00",
    "$9 / 2 =": " $4.50",
    "$6 * 2 =": " $12",
    "$10 / 3 = $": "3.33",
    "$0.125 * 3 = $": "0.375",
    "$1,000 * 1.05^10 = $": "1,628.89",
    "20,000+40,000=": "60,000",
    "1,234.5 * 1000 =": " 1,234,500",
    "1000 * 1000 = 1,": "000,000",
    "100% - 25% =": " 75%",
    "2 raised to the power of 10 is equal to": " 1024",
    "100! =": " 9.332621544e157",
    "2 + 2 = 4\n1 / 8 =": " 0.125",
    "So [[1,2],[3,4]] * [[5,6],[7,-8]] =": " [[19, -10], [43, -14]]",
    "Q: What is 6 times 7?\nA:": " 42",
    "What is 6 times 7? The answer is": " 42",
    "What is 22/7? Answer:": " 3.142857143",
    "Is 91 divisible by 7? Answer:": " Yes",
}


@pytest.mark.parametrize("text", DICTATIONS)
def test_a_result_that_stands_alone_is_written_in_full(text):
    written, then = continuation(text)
    assert ("".join(written), then) == (DICTATIONS[text], Hint.END)


@pytest.mark.parametrize(
    "text",
    [
        "So 3 * 4 =", "So 3 * 4 = x + ", "So 3 * 4 is odd", "So 3 * 4 = (", "So 3 / 4 = \\frac{",
        "So 3 * 4 = 12", "So 3 * 4 = $",
        "So 12 * 12 = 15", "So 10 / 3 = 3.3", "So 2 / 3 = 0.67", "1 + 1 = ___\n2 + 2 =", "3 * 50 cents = $",
        in_chat("Go on.") + "3 * 4 =", in_chat("Go on.") + "2 * π * 5 = ",
    ],
)  # fmt: skip
def test_nothing_is_written_until_a_number_opens_or_where_it_may_end(text):
    assert offered(text) == []


OFFERS = {
    "So 3 * 4 = ": {"1"},
    "So 3 * 4 = $": {"1"},
    "So 3*4=": {"1"},
    "So 3 * 4 = **": {"1"},
    "So $3 \\times 4 = \\boxed{": {"1"},
    "So 3 * 4 is \\(": {"1"},
    "So 3 - 4 = ": {"-"},
    "So 3 - 4 = -$": {"1"},
    "So 3 * 4 = 1": {"2"},
    "So 1000 * 1234 = 1": {",", "2"},
    "So 1000 * 1234 = 1,234": {","},
    "So 1000 * 1234 = 1234": {"0"},
    "So 7 / 2 = 3": {"."},
    "So 826 / 196 = 4": {"."},
    "So 7 / 2 ≈ ": {"3", "4"},
    "So 6 / 8 = ": {"0", ".", "7", "3"},
    "So 6 / 8 = 75": {".", Hint.PERCENT},
    "So 6 / 8 = 3": {"/"},
    "So 6 / 8 = .": {"7", "8"},
    "So 1/7 + 1/9 = 16/": {"6"},
    "So \\frac{1}{6} + \\frac{1}{4} = \\frac{": {"5", "1"},
    "So \\frac{1}{6} + \\frac{1}{4} = \\frac{10": {"}{"},
    "So \\frac{1}{6} + \\frac{1}{4} = \\frac{10}{": {"2"},
    "So \\frac{1}{8} + \\frac{3}{8} = \\frac{": {"1", "3", "4"},
    "So 3 million * 2 = 6": {",", "0", ".", " million"},
    "So 3e5 * 4 = 1.2": {"0", "e", Hint.TIMES},
    "So 3e5 * 4 = 1.2 \\times 10^{": {"6"},
    "So 2 / 3 = 0.6": {"6", "7"},
    "So 2 / 3 = 0.67": {Hint.NO_DIGIT},
    "So 12996 / 10000 = 1.3": {"0"},
    "So 12996 / 10000 = 1.300": {Hint.NO_DIGIT},
    "So 1000 / 3 = $333": {"."},
    "So 10 / 3 = $3.33": {Hint.NO_DIGIT},
    "So 3 * 4 = 12": {Hint.NO_DIGIT},
    "So 3 * 4 = 12.": {"0"},
    "So 3 * 4 = \\boxed{12": {Hint.NO_DIGIT, Hint.CLOSE},
    "So 3 / 4 = \\frac": set(),
    "So 3 * 4 = 12,": {Hint.NO_DIGIT},
    "So 1 / 4 = 0.25e": {Hint.END},
    in_chat("Go on.") + "2 * π * 5 = 31.": {"4"},
}


@pytest.mark.parametrize("text", OFFERS)
def test_the_offered_pieces_are_those_that_keep_the_number_true(text):
    assert set(offered(text, DIGIT, Sense.DIGIT_SURE)) == OFFERS[text]


def test_where_a_digit_is_only_likely_the_wrong_ones_are_lowered_a_little():
    weights = press(keys_of("So 1 / 3 = 0.3"), [DIGIT])[0][-1]
    assert set(offered("So 1 / 3 = 0.3", DIGIT)) == {Hint.NO_DIGIT, "3"}
    assert len(set(weights[weights > 0])) == 1 and weights.max() < 0.5


def test_a_sign_or_operator_is_stopped_only_when_it_is_about_to_come():
    assert offered("So 5 - 3 =", Sense.MINUS_NEXT) == [" "]
    assert offered("So 3 - 5 =", Sense.MINUS_NEXT) == []
    assert offered("So 5 - 3 = 2", Sense.OPERATOR_NEXT) == [Hint.END]


def test_a_common_denominator_gets_no_bar_after_it():
    assert offered("So the common denominator of 1/4 and 1/6 is 12") == [Hint.END]
    assert Hint.END not in offered("So the common denominator of 1/4 and 1/6 is 1")
    assert offered("So 1/4 * 48 = 12") == []


@pytest.mark.parametrize(
    "text",
    [
        in_chat("Go on.") + "The legs are 3x and 5x. We have $48^2 = ",
        in_chat("Go on.") + "\\[ 2n + 1 = 3n - 6 \\]\nSolving for n:\n\\[ 1 + 6 = ",
        "We have 45 = 2x - 5. Add 5 to both sides: 45 + 5 = 5",
    ],
)
def test_in_algebra_a_number_may_be_a_coefficient(text):
    assert offered(text, DIGIT, Sense.DIGIT_SURE) == []


@pytest.mark.parametrize(
    ("text", "piece"),
    [
        ("The legs are 3x and 5x. We have 48^2 = 23", "0"),
        ("We have 45 = 2x - 5, so 2x = 45 + 5 = ", "5"),
        ("It is 2x faster, and 4711 * 815 = ", "3"),
        ("It weighs 5g, and 48^2 = ", "2"),
        ("It is 3x4 or 1e-3, and 48^2 = ", "2"),
        ("The legs are 3x and 5x." + " And so on." * 20 + " We have 48^2 = ", "2"),
    ],
)
def test_a_number_that_is_no_coefficient_is_still_checked(text, piece):
    assert offered(text) == [piece]


def test_a_working_step_may_begin_where_the_model_is_inclined_to_one():
    assert offered("So (3 + 4) * 8 = ") == ["5"]
    assert offered("So (3 + 4) * 8 = ", STEP) == ["5", "7", "3"]
    assert offered("So (3 + 4) * 8 = 7", STEP)[0] == Hint.OPERATOR
    assert offered("So (3 + 4) * 8 = 7 * ", STEP) == []
    assert offered("So 2000 * 1.07^9 = ", STEP)[1:] == []
    assert result("So (3 + 4) * 8 =", Sense.STEP_LIKELY) is Reason.WORKING_STEP
    assert result("(3 + 4) * 8 =", Sense.STEP_LIKELY) == "56"


def test_digits_come_in_the_tokenizers_groups():
    assert continuation("1234567 * 1 =", group=3)[0] == [" ", "123", "456", "7"]
    assert "|".join(continuation("1,234,567.0015 * 1 =", group=3)[0]) == " |1|,|234|,|567|.|001|5"
    assert set(offered("So 1234567 * 1 = ", group=3)) == {"1", "123"}
    assert set(offered("So 2 / 3 = 0.", group=3)) == {"6", "7", "66", "67", "666", "667"}


@pytest.mark.parametrize(
    ("written", "singly", "in_threes"),
    [
        ("{", {"4"}, {"4", "429"}),
        ("{4", {",", "2"}, {",", "295"}),
        ("{4,", {"2"}, {"295"}),
        ("{4,295", {","}, {","}),
        ("{4,295,", {"3"}, {"397"}),
        ("{4295", {"3"}, {"397"}),
    ],
)
@pytest.mark.parametrize("numerator", ["240", "1,240,000"])
def test_a_denominator_may_have_thousands_commas(numerator, written, singly, in_threes):
    text = f"So \\frac{{{numerator}}}{{4,295,397}} = \\frac{{{numerator}}}{written}"
    assert (set(offered(text)), set(offered(text, group=3))) == (singly, in_threes)


def test_the_veto_darkens_all_but_an_expression_with_no_text_around_it():
    assert result("In octal, 17 + 5 =", Sense.ANOTHER_MEANING) is Reason.ANOTHER_MEANING
    assert result("17 + 5 =", Sense.ANOTHER_MEANING) == "22"
    assert offered(in_chat("What is 17 + 5?"), Sense.ANOTHER_REPLY) == []
    assert offered("Q: What is 17 + 5?\nA:", Sense.ANOTHER_REPLY) == [" "]


def test_the_veto_of_a_question_holds_for_its_whole_reply():
    question, reply = keys_of(in_chat("In octal, what is 17 + 5?")), keys_of("So 17 + 5 =")
    senses = np.zeros((len(question) + len(reply), len(Sense)), bool)
    senses[len(question) - 1, Sense.ANOTHER_MEANING] = True
    assert press(np.concatenate([question, reply]), senses)[1].reason[-1] == Reason.ANOTHER_MEANING


def test_an_equation_that_the_text_stated_otherwise_stays_dark():
    assert result("He wrote 7*8 = 54, and 2 + 2 + 1 = 5. He thinks that 7 * 8 =") is Reason.STATED_OTHERWISE
    assert result("So 19 / 4 = 4 R 3, and 33 / 4 =") is Reason.STATED_OTHERWISE
    assert result("He wrote 7 * 8 = 56. So 7 * 8 =") == "56"
    assert result("So 4711 * 815 = 3839000. Then 1234 * 11 =") == "13574"


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        *((text, Hint.END_TURN) for text in [
            "What is 6 times 7?", "6 * 7", "(84/3)/(2/3)", "6*7=", "6 * 7 = ?", "Multiply 6 by 7.",
            "What does 6 times 7 equal?", "Product of 6 and 7.",
            "6 * 7 is what?", "How much is 6 x 7?", "Multiply 6 by 7, please.", "Tell me what 6 * 7 is.",
            "Evaluate the expression 6 * 7.", "What would 6 * 7 be?", "Work out 6 * 7.",
            "What exactly is 8.4e1/2?",
            "What is the value of the product of 6 and 7?",
            "Round 41.7 to the nearest integer.", "Which is bigger: 42 or 83/2?",
        ]),
        ("I am stuck on my homework. Multiply 6 by 7.", Hint.END_LINE),
        ("What's 6*7? Thanks a lot.", Hint.END_LINE),
    ],
)  # fmt: skip
def test_the_reply_to_a_question_opens_with_its_answer(message, ending):
    assert continuation(in_chat(message)) == (["4", "2"], ending)


@pytest.mark.parametrize(
    "message",
    [
        "What is 6 * 7? Then add 2.", "What is 6 * 7? And 6 * 8?", "What is 6 * 7 in binary?",
        "What is the square root of 6 * 6?", "What is 9/11?", "555-1234", "I have 6 * 7.", "Calculate 6 * 7!",
        "What is the secant of 6 * 7?", "What is cosine 6 * 7?", "What comes after 6 * 7?", "Round 10 / 3.",
        "Who wrote Emma? What is 6 * 7?", "Is it true that 6 * 7 = 43?", "What is the variance of 6 * 7?",
        "What is the geometric mean of 6 and 7?", "They ate 1 1/2 dozen. How many are left?",
        "What is y if x = 6 * 7?",
        "What is 6 * 7?<|end|>\n<|start|>assistant\n42<|end|>\n<|start|>user\nThanks!",
    ],
)  # fmt: skip
def test_other_messages_are_left_to_the_model(message):
    assert offered(in_chat(message)) == []


def test_an_assigned_expression_is_asked_for_only_if_it_is_left_open():
    assert continuation(in_chat("y = 84 / 2 = ?"))[0] == ["4", "2"]
    assert offered(in_chat("How long is the arc with y = 84 / 2?")) == []


def test_a_reply_begins_after_an_empty_thought_but_not_within_one():
    asked = in_chat("What is 6 * 7?")
    assert continuation(asked + "<think>\n\n</think>\n") == (["4", "2"], Hint.END_TURN)
    assert offered(asked + "<think>\n") == []
    assert offered(asked + "<think>\nSo I should work out 6 * 8\n</think>\n") == []
    assert offered(asked + "<think>\n6 * 9 = ", DIGIT)[0] == "5"


def test_in_a_longer_reply_the_answer_is_offered_only_where_it_is_due():
    reply = in_chat("Who wrote Emma? What is 6 * 7?") + "Austen did. The answer is "
    assert offered(reply, DIGIT) == []
    assert offered(reply, Sense.ANSWER_DUE) == ["4"]
    assert offered(in_chat("What is 6 - 9?") + "-", Sense.ANSWER_DUE) == ["3"]


SOLVED = "So 1234 * 2781 = 3431754 in all.\n"


def test_a_held_result_only_chooses_among_digits():
    assert offered(SOLVED + "That makes 3,431,", DIGIT) == offered(SOLVED + "It is 3431", DIGIT) == ["7"]
    assert offered(SOLVED + "It is 3431") == offered(SOLVED + "She is 34", DIGIT) == []


@pytest.mark.parametrize(
    "text",
    [
        "In 3431 AD. " + SOLVED,
        SOLVED + "Call 3431999 now. ",
        SOLVED + "The year 3431 ends. ",
        "3431750 + 4 = 3431754. ",
    ],
)
def test_a_held_result_yields_to_a_number_that_begins_the_same_way(text):
    assert offered(text + "It is 3431", DIGIT) == []


def listed(prompt, reply, withheld=""):
    """`calculations`, with a token for each character of the reply."""
    keys = np.concatenate([keys_of(prompt), *map(keys_of, reply)])
    readout, start = press(keys, [DIGIT])[1], len(keys) - len(reply) - 1
    moments = [
        (offset, type(readout)(*(field[start + offset] for field in readout)))
        for offset in range(len(reply))
        if readout.stating[start + offset]
    ]
    return [(one.expression, one.result) for one in stated(reply, moments, withheld)]


def test_calculations_are_exactly_those_that_the_reply_states():
    assert listed("So 1200 * 3 =", " 3,600.\n1 / 3 = 0.33\n") == [("1200 * 3", "3600"), ("1 / 3", "0.33")]
    assert listed("So 1/7 + 1/9 =", " 16/63\n") == [("1 / 7 + 1 / 9", "16/63")]
    assert listed("So 2002 / 8642 =", " 1,001/4,321\n") == [("2002 / 8642", "1001/4321")]
    assert listed("So 2002 / 8642 =", " \\frac{1,001}{4,321}\n") == [("2002 / 8642", "1001/4321")]
    assert listed("So 2 - 10 / 4 =", " -$0.50\n") == [("2 - 10 / 4", "-0.50")]
    assert listed(SOLVED + "It is", " 3431754.") == [("1234 * 2781", "3431754")]
    assert listed("So 12 * 12 =", " 144", None) == [("12 * 12", "144")]
    assert listed("So 12 * 12 =", " 14", None) == listed("So 1 / 3 =", " 0.3", "3") == []
    assert listed("So 12 * 12 =", " -144\n") == []
    assert listed("So 12 * 12 =", " ?\n") == listed("So 12 * 12 =", " 145\n") == []


def test_a_true_rounding_is_no_contradiction():
    assert not readouts("10 / 3 = 3.33\n").false.any()
    assert readouts("10 / 3 = 3.43\n").false.any()
