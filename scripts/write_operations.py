"""Writes docs/operations.md from the table of operations."""

from pathlib import Path
from random import Random

from mutjax.calculator.fitting.instances import instance
from mutjax.calculator.operation import Operation
from mutjax.calculator.operations import OPERATIONS

HEAD = """# Operations

`python scripts/write_operations.py` makes this page from `mutjax/calculator/operations.py`. In a notation,
`#a` and `#b` are operands, `#s` is a list, `…` is any one word, and `{this|that}` is a choice. Letter case
and backslashes don't matter, except that AND, OR and NOT are capitals.
[The calculator](calculator.md#what-it-reads) has the rules.

| operation | notations | example | result |
|---|---|---|---|
"""
MOST_NOTATIONS = 7


def _code(text: str) -> str:
    return f"`{text}`".replace("|", "\\|")


def _row(operation: Operation) -> str:
    patterns = [*operation.written, *operation.with_constant]
    notations = ", ".join(map(_code, patterns[:MOST_NOTATIONS])) + " and so on" * (
        len(patterns) > MOST_NOTATIONS
    )
    text, answer, _ = instance(Random(operation.name), operation, 3, next(operation.notations()))
    return f"| {operation.name} | {notations} | {_code(text)} | {answer} |\n"


def write_operations(page: Path) -> None:
    page.write_text(HEAD + "".join(map(_row, OPERATIONS)), encoding="utf-8")


if __name__ == "__main__":
    write_operations(Path(__file__).parents[1] / "docs" / "operations.md")
