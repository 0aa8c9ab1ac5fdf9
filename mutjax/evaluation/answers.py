"""Finding the answer in a reply. Replies and targets go through one parser."""

import re
from fractions import Fraction

_DECIMAL = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,200})(?:\.\d{1,200})?|\.\d{1,200}"
_NUMBER = re.compile(
    rf"""(?:(?<![\w)])(?P<sign>[-−]))? \\?[$€£]? (?P<late_sign>(?<=[$€£])-)?
        (?: \\d?frac\{{(?P<top>{_DECIMAL})\}}\{{(?P<bottom>{_DECIMAL})\}}
          | (?P<value>{_DECIMAL}) (?P<exponent>[eE][-+]?\d{{1,2}}\b)? (?:/(?P<divisor>\d{{1,200}}))? )""",
    re.VERBOSE,
)
_ANNOUNCEMENT = re.compile(r"\\boxed\{|####|\banswer(?: to [^.\n]*?)?\**(?: is\b|:)", re.IGNORECASE)
_REMARK = re.compile(r"(\d[^\d(]*) \([A-Za-z][^()]*\)")  # in brackets, after a number
_LETTER = re.compile(r"[\s:*$]*(?:[Oo]ption |\\text\{)?\(?([A-E])(?:[).:}*]|\s*$)")
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = Fraction(1, 1000), Fraction(1, 10**9)


def _value(found: re.Match[str] | None) -> Fraction | None:
    if not found:
        return None
    top = (found["top"] or found["value"] + (found["exponent"] or "")).replace(",", "")
    bottom = Fraction((found["bottom"] or found["divisor"] or "1").replace(",", ""))
    return (-1 if found["sign"] or found["late_sign"] else 1) * Fraction(top) / bottom if bottom else None


def leading_number(text: str) -> Fraction | None:
    """The number that `text` begins with, unless what follows makes it another: 34,315,80 or 0.25%."""
    found = _NUMBER.match(text := text.lstrip())
    return None if found and re.match(r"[.,]?\d|%", text[found.end() :]) else _value(found)


def final_number(text: str) -> Fraction | None:
    """The last answer announced by `\\boxed`, `####` or "answer is"; failing that, the last number."""
    text = text.replace("{,}", ",")  # LaTeX's thousands comma
    for announcement in reversed(list(_ANNOUNCEMENT.finditer(text))):
        sentence = re.split(r"\n|\. ", text[announcement.end() :].lstrip(" :*\n"))[0]
        if found := _NUMBER.search(_REMARK.sub(r"\1", sentence).rpartition("=")[2]):
            return _value(found)
    return _value(next(reversed(list(_NUMBER.finditer(text))), None))


def final_letter(text: str) -> str | None:
    """A choice counts where it is announced, or opens the reply. The A of "A train" is none."""
    starts = [0, *(announcement.end() for announcement in _ANNOUNCEMENT.finditer(text))]
    found = (_LETTER.match(text[start:].lstrip().partition("\n")[0]) for start in reversed(starts))
    return next((letter[1] for letter in found if letter), None)


def agrees(value: Fraction | None, target: Fraction) -> bool:
    """Whole targets must be met exactly. Other published ones are floats, so they get a tolerance."""
    if value is None or target.denominator == 1:
        return value == target
    tolerance = max(_ABSOLUTE_TOLERANCE * min(abs(target), Fraction(1)), _RELATIVE_TOLERANCE * abs(target))
    return abs(value - target) <= tolerance


def opens_with(reply: str, answer: str) -> bool:
    """Whether a reply begins with exactly this value, in any manner, or with this matrix."""
    return (
        reply.lstrip().startswith(answer)
        if answer.startswith("[")
        else leading_number(reply) == final_number(answer)
    )
