"""Generated problems for every notation in the table of operations, with values from its references."""

import re
from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import Any, Literal, NamedTuple

from mutjax.calculator.operation import Domain, Level, Notation, Operation, Trait
from mutjax.calculator.operations import OPERATIONS
from mutjax.calculator.references import real
from mutjax.data.arithmetic import integer, written

_PI = real(lambda mp: +mp.pi)()
# These mean nothing alone, so each stands in a longer expression.
_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "negate": ("{} * 3", lambda value: 3 * value),
    "scale": ("{} * 3", lambda value: 3 * value),
    "mixed number": ("{} + 2", lambda value: value + 2),
    "scientific notation": ("{} / 4", lambda value: value / 4),
    "degrees": ("sin({})", real("sin")),
    "radians": ("cos({})", real("cos")),
    "π": ("7 * {}", lambda value: 7 * value),
    "e": ("{}^2", lambda value: value**2),
}
_OPERANDS = {"in degrees": ("arctan({})", real("atan")), "in radians": ("{}°", real("radians"))}


class Instance(NamedTuple):
    text: str
    answer: str
    mood: Literal["noun", "command", "question"]


def _operand(rng: Random, domain: Domain, digits: int) -> tuple[str, Any]:
    def decimal() -> str:
        return f"{integer(rng, digits)}{f'.{rng.randrange(1, 1000)}' * (rng.random() < 0.4)}"

    match domain:
        case Domain.LIST:
            items = [str(integer(rng, digits)) for _ in range(rng.randint(3, 6))]
            return ", ".join(items), [*map(Fraction, items)]
        case Domain.ANGLE:
            size, parts = rng.randrange(1, 90), rng.choice([3, 5, 7, 12])
            return rng.choice(
                [
                    (f"{size}{rng.choice(['°', '°', ' degrees'])}", size * _PI / 180),
                    (f"π/{parts}", _PI / parts),
                    (f"{size / 100}", Fraction(size, 100)),
                ]
            )
        case Domain.SHARE:
            return f"{(percent := rng.randint(1, 99))}%", Fraction(percent, 100)
        case Domain.FRACTION:
            text = str(Fraction(rng.randrange(1, below := rng.randint(2, 60)), below))
        case Domain.NUMBER | Domain.POSITIVE:
            text = "-" * (domain is Domain.NUMBER and rng.random() < 0.15) + decimal()
        case Domain.EXPONENT:
            text = rng.choice([str(rng.randint(2, 5)), str(rng.randint(2, 5)), str(rng.randint(1, 39) / 10)])
        case Domain.UNIT:
            text = str(rng.randint(-99, 99) / 100)
        case _:
            whole = {Domain.SMALL: rng.randint(2, 12), Domain.STEP: 10 ** rng.randint(1, 3)}
            text = str(whole.get(domain, integer(rng, digits)))
    return text, Fraction(text)


def _render(rng: Random, operation: Operation, pattern: str, texts: list[str]) -> str:
    """Operands get the brackets that their place needs."""
    if "#s" in pattern:
        items = ", ".join(texts)
        return pattern.replace("#s", items if "(" in pattern else " and ".join(items.rsplit(", ", 1)))
    pattern = pattern.replace("…", rng.choice(["tip", "tax", "commission"]))
    pattern = re.sub(r"(\\frac|\\binom)#a#b", r"\1{#a}{#b}", pattern).replace("]#a", "]{#a}")
    pattern = re.sub(r"(#a)(#b)|(#b)(#a)", lambda found: f"{found[0][:2]}({found[0][2:]})", pattern)
    named = operation.level is Level.FUNCTION and not re.search(r"of #|#b #a|\\l", pattern)
    pattern = re.sub(r"(?<=[\w}¹₂₀]) #a$", "(#a)", pattern) if named else pattern
    if Trait.OF_ANGLE in operation.traits and "of #a" in pattern and "." in texts[0]:
        pattern += " radians"
    if "of #a" in pattern and "π" in texts[0]:
        pattern = pattern.replace("#a", "(#a)")
    if "#bth" in pattern:
        pattern = pattern.replace("th ", {"2": "nd ", "3": "rd "}.get(texts[1], "th "), 1)
    for name, text in zip(["#a", "#b"], texts, strict=False):
        pattern = pattern.replace(name, text)
    return re.sub(" +", " ", pattern).replace(" ,", ",").strip()


def instance(rng: Random, operation: Operation, digits: int, notation: Notation | None = None) -> Instance:
    notation = notation or rng.choice(list(operation.notations()))
    domains = operation.domain[: 1 if notation.constant is not None else None]
    while True:
        drawn = [_operand(rng, domain, digits) for domain in domains]
        texts, values = [text for text, _ in drawn], [value for _, value in drawn]
        if operation.name in _OPERANDS:
            template, function = _OPERANDS[operation.name]
            texts, values = [template.format(texts[0].lstrip("-"))], [function(abs(values[0]))]
        template, function = _SETTINGS.get(operation.name, ("{}", lambda value: value))
        try:
            value = function(
                operation.reference(*values, *[notation.constant][: notation.constant is not None])
            )
        except (ArithmeticError, ValueError):
            continue
        answer = ("Yes" if value else "No") if Trait.YES_OR_NO in operation.traits else written(value)
        if answer and (not value or 1e-9 < abs(value) < 1e25):
            break
    text = template.format(_render(rng, operation, notation.text, texts))
    if operation.level is Level.QUERY:
        return Instance(text, answer, "question")
    if re.match(r"(add|sum|put|subtract|multiply|divide) (?!of)", text):
        return Instance(text, answer, "command")
    is_noun = re.match(r"[A-Za-z ]+ (of|between|when) |log\w* (to |base)|\d+\w\w root", text)
    return Instance(f"the {text}" if is_noun else text, answer, "noun")


def any_instance(rng: Random, digits: int) -> Instance:
    return instance(rng, rng.choice(OPERATIONS), digits)
