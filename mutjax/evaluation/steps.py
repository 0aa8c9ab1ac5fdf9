"""Arithmetic as written in plain text, worked out on the host: to score steps, and as the rival baseline.

None of this shares code with the calculator that it judges.
"""

import ast
import operator
import re
from collections.abc import Iterator
from fractions import Fraction

from mutjax.data.arithmetic import written

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_SPELLINGS = {
    r"\\times|\\cdot|[×·]|(?<=[\d ])x(?= ?[\d$(])": "*",
    r"\\div|÷": "/",
    "[−–]": "-",
    r"\\?\$|(?<=\d),(?=\d{3})": "",
}
_LONGEST_EXPRESSION = 400
_STATED = re.compile(r"= ?\\?\$?(-?[\d,]{0,200}\.?\d{1,200})(?![\d%/]|[.,]\d| ?[-+*/x×] ?[\d$(])")


def trailing_value(text: str) -> Fraction | None:
    """The value of the arithmetic that `text` ends with, if it has an operator and stands alone."""
    text = text[-_LONGEST_EXPRESSION:].rpartition("\n")[2]
    for spelling, plain in _SPELLINGS.items():
        text = re.sub(spelling, plain, text)
    before = text.rstrip("0123456789.+-*/() ")
    run = text[len(before) :]
    expression = re.split(r"\. |^[-*] (?=\S)" if not before else r"\. ", run)[-1]
    if before[-1:].isalnum() and expression == run and not re.match(r" [\d(.]", run):
        return None  # the tail of "2x + 3"
    numbers = iter(re.findall(r"[\d.]+", expression))
    try:
        tree = ast.parse(re.sub(r"[\d.]+", "n", expression).strip(), mode="eval").body
        return _evaluate(tree, numbers) if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _evaluate(node: ast.expr, numbers: Iterator[str]) -> Fraction:
    match node:
        case ast.Name():
            return Fraction(next(numbers))
        case ast.UnaryOp(op=ast.USub()):
            return -_evaluate(node.operand, numbers)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_evaluate(node.left, numbers), _evaluate(node.right, numbers))
    raise ValueError("not arithmetic")


def check_steps(reply: str) -> list[bool]:
    """For each `expression = number` in a reply, whether the number is right to the decimals written."""
    verdicts = []
    for stated in _STATED.finditer(reply):
        if (value := trailing_value(reply[: stated.start()])) is not None:
            number = stated[1].replace(",", "")
            decimals = len(number.partition(".")[2])
            slack = Fraction(1, 2 * 10**decimals) if decimals or abs(value) >= 10**9 else 0
            verdicts.append(abs(Fraction(number) - value) <= slack)
    return verdicts


def text_calculator(text: str) -> str:
    """What a calculator in the sampling loop writes next: a result after `=`, as in GSM8K's paper."""
    body = text.rstrip(" $")
    if (
        not body.endswith("=")
        or (value := trailing_value(body[:-1])) is None
        or not (result := written(value))
    ):
        return ""
    return f" {result}" if text.endswith(" =") else result
