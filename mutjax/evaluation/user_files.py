"""The questions and answers of a user's file."""

import logging
import re
from collections.abc import Iterator
from fractions import Fraction

from mutjax.data.rows import read_rows
from mutjax.errors import MutjaxError
from mutjax.evaluation.gold import read_gold

log = logging.getLogger(__name__)

_COLUMNS = [("question", "answer"), ("prompt", "completion")]
_SUMMARY_LABEL = re.compile(r"\W*(?:(?:grand|sub)[ -]?)?(?:totals?|sum|average|mean|count)\W*", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2}\.\d{3}\D*")
_ANY_LABEL = re.compile(r"[^\d\s?]*(?: [^\d\s?]+)?")


def read_problems(path: str) -> Iterator[tuple[str, str]]:
    """A spreadsheet's row of totals is left out."""
    numbers, with_points = list[Fraction](), dict[str, str]()
    rows = list(read_rows(path, layouts=_COLUMNS))
    for place, (where, row) in enumerate(rows, 1):
        question, answer = (
            str(next((row[name] for name in names if row.get(name) is not None), "")).strip()
            for names in zip(*_COLUMNS, strict=True)
        )
        labels = [question] if question else [str(cell) for cell in row.values()]
        labelled = "?" not in question and any(map(_SUMMARY_LABEL.fullmatch, labels))
        if labelled or (place == len(rows) and _sums_up(question, answer, numbers)):
            log.warning("%s is a row of totals, not a problem, so it is left out", where)
            continue
        if not question or not answer:
            raise MutjaxError(f"{where} needs a question and an answer that is or ends with a number")
        try:
            numbers.append(_number(answer))
        except MutjaxError as error:
            raise MutjaxError(f"{where}: {error}") from None
        if re.search(r"\d\.\d", answer):
            with_points[where] = answer
        yield question, answer
    if with_points and all(map(_MAYBE_THOUSANDS.fullmatch, with_points.values())):
        where, answer = next(iter(with_points.items()))
        log.warning("%s: the point in %r is read as decimal; remove it if it groups thousands", where, answer)


def _number(answer: str) -> Fraction:
    return read_gold(answer, formulas=False).number or Fraction()


def _sums_up(question: str, answer: str, numbers: list[Fraction]) -> bool:
    """Whether a row has a bare label, in any language, and the sum of the answers above it."""
    try:
        return (
            len(numbers) > 1
            and bool(_ANY_LABEL.fullmatch(question))
            and abs(_number(answer) - sum(numbers)) < 0.01
        )
    except MutjaxError:
        return False
