"""Sentences around generated problems, and text that only looks like arithmetic.

The held-out families never enter a fit.
"""

from random import Random
from typing import NamedTuple

from mutjax.calculator.fitting.instances import any_instance
from mutjax.calculator.fitting.problems import FORMS, VERB_FORMS, WRITTEN_FORMS
from mutjax.data.arithmetic import Problem


class Phrasings(NamedTuple):
    """In a template, `{}` is the expression and `{C}` the same with a capital letter."""

    equations: tuple[str, ...]
    statements: tuple[str, ...]  # with no equals sign
    questions: tuple[str, ...]
    commands: tuple[str, ...]  # for "add a and b" and its like


TRAINING = Phrasings(
    equations=(
        *("{} =", "{C} =", "So {} =", "She has {} =", "Step 2: {} =", "The total is {} =", "\\[ {} ="),
        *("Homework\n\n3. {} =", "Notes\n- Shipping: {} =", "**Working.** Putting it together, {} ="),
    ),
    statements=("{C} is", "Then {} is", "{C} equals", "As you know, {} is equal to", "Therefore {} gives"),
    questions=(
        *(
            "What is {}?",
            "Calculate {}.",
            "what is {}",
            "Find {}.",
            "{} = ?",
            "How much is {}?",
            "What's {}?",
        ),
        *(
            "Hi! Can you work out {} for me?",
            "Compute {}. Give only the number.",
            "Evaluate the following: {}",
            *("Work out {}.", "Evaluate {}.", "What is the value of {}?", "{}"),
        ),
    ),
    commands=("{C}.", "Please {}.", "Can you {}?", "{C}, please", "What do you get if you {}?"),
)
HELD_OUT = Phrasings(
    equations=(
        "Field log, north paddock. Fence posts needed: {} =",
        "The auditor checked her ledger, frowned, and scribbled {} =",
        "Earlier we found 12 * 12 = 144. In the same way, {} =",
        "Part (b)\n\n* Subtotal before tax: {} =",
        "Substituting back, we obtain {} =",
    ),
    statements=(
        "Recall that {} is",
        "Clearly, {} yields",
        "According to my receipt, {} equals",
        "Hence {} makes",
    ),
    questions=(
        "Good morning. Could you tell me the value of {}?",
        "My daughter is stuck on her homework. What does {} equal?",
        "Determine {}. Thanks!",
        "I'd like to know what {} is.",
        "Quick check before my meeting: what's the result of {}?",
        "Solve: {}",
        "For a spreadsheet at work, what will {} be?",
        "hey, {}?",
        "Please calculate the quantity {}.",
        "One more for you. What exactly is {}? Just the result, please.",
    ),
    commands=("Would you {} for me?", "Now {}.", "Here is your next task: {}"),
)

LOOKALIKES = {
    "algebra": (
        "{d}x + {n} =",
        "Solve {d}x - {n} =",
        "{d}y * {d2} + {n} =",
        "x^2 + {n} * {d} =",
        "{d}(x + {n}) =",
    ),
    "dates": (
        "The meeting on {month}/{day}/{year} is",
        "{year}-{month}-{day} =",
        "Date: {day}/{month}/{year} =",
    ),
    "times": ("{month}:{n} - {d}:{n2} =", "The train at {month}:{n} is", "{d} pm - {d2} am ="),
    "phones": ("Call {k}-{k2}-{m} =", "My number, {k}-{m}, is", "({k}) {k2}-{m} is", "+1-{k}-{k2}-{m} ="),
    "versions": ("Python 3.{d}.{d2} is", "v{d}.{n} + {d2} =", "Upgrade: {d}.{d2}.{n} - {d}.{d2}.{n2} ="),
    "ranges": ("Grades: {n}-{k} =", "Pages {n}-{k} is", "{year}–{later} is", "A dose of {d} - {n} is"),
    "scores": ("The final score was {d}-{d2}, which is", "They won {n}–{d}, and {n}–{d} is", "{d}-{d2} is"),
    "screens": ("1920x1080 is", "The resolution 1280 x 720 is", "2560x1440 =", "A {d}x{d2} is"),
    "numbering": ("{d}. {n}\n{d2}. {n2} =", "{d}) Apples {n} =", "Section {d}.{d2} - {n} is"),
    "code": (
        "x[{d} + {n}] =",
        "if {n} % {d} ==",
        "total += {n} * {d}\ncount =",
        'print("{d} + {n} =',
        "f({d}*{n}, y=",
    ),
    "units": ("1/{d} hour =", "{d} feet + {n} inches =", "{d} hours + {n} minutes =", "{d}/{n} of a mile ="),
    "decimal commas": ("{d},{d2} + {n} =", "{n},{n2} * {d} =", "{d} * {n},{d2} ="),
    "unreadable parts": (
        *("{d} dozen + {n} =", "erf({n}) + {d} =", "two + {d} * {n} =", "∑{n} + {d} * {d2} ="),
        *("half of {n} + {d} =", "{d}!! + {n} * {d2} =", "{d} {n} + {n2} =", "price * {d} + {n} ="),
    ),
}


def _fill(template: str, problem: Problem) -> Problem:
    text = problem.expression
    return problem._replace(expression=template.format(text, C=text[0].upper() + text[1:]))


def statement(rng: Random, form: str | None, phrasings: Phrasings, digits: int) -> Problem:
    """Text whose true continuation is the answer. With no `form`, it is of any operation in the table."""
    templates = phrasings.equations + (() if form in WRITTEN_FORMS else phrasings.statements)
    if form:
        return _fill(rng.choice(templates), FORMS[form](rng, digits))
    while (drawn := any_instance(rng, digits)).mood != "noun":
        pass
    return _fill(rng.choice(templates), Problem(drawn.text, drawn.answer))


def question(rng: Random, form: str | None, phrasings: Phrasings, digits: int) -> Problem:
    """A user's message."""
    if form:
        problem, mood = FORMS[form](rng, digits), "command" if form in VERB_FORMS else "noun"
    else:
        text, answer, mood = any_instance(rng, digits)
        problem = Problem(text, answer)
    templates = {"noun": phrasings.questions, "command": phrasings.commands, "question": ("{C}?",)}
    return _fill(rng.choice(("{} = ?",) if form in WRITTEN_FORMS else templates[mood]), problem)


def lookalike(rng: Random, kind: str) -> str:
    ranges = {
        "d": (2, 9),
        "n": (10, 59),
        "k": (200, 999),
        "m": (1000, 9999),
        "month": (1, 12),
        "day": (1, 28),
    }
    numbers = {name + twin: rng.randint(*bounds) for name, bounds in ranges.items() for twin in ("", "2")}
    year = rng.randint(1900, 2030)
    return rng.choice(LOOKALIKES[kind]).format(**numbers, year=year, later=year + rng.randint(1, 30))
