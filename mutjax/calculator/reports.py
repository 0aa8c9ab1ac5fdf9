"""The machine's readouts in words, on the host. Nothing here reaches the model."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

import jax

from mutjax.calculator.display.pieces import spell
from mutjax.calculator.display.showing import Readout
from mutjax.calculator.keys import Sense
from mutjax.calculator.operations import OPERATIONS, SCALE_WORDS
from mutjax.calculator.reading.phrases import Place, Use, phrasebook
from mutjax.calculator.reading.tape import MARKS, Mark
from mutjax.calculator.reasons import Reason
from mutjax.mutation.hooks import Calculation, TokenTrace

if TYPE_CHECKING:
    from mutjax.calculator.rule import Trace

_PLAIN_MARKS = [*"0123456789", "", *".,%()[]"]
_WHOLE = r"\d+(?:,\d{3})*"
_NUMBER = re.compile(
    rf"""(?: \\[dt]?frac\{{ -?(?P<top>{_WHOLE}) \}}\{{ (?P<bottom>{_WHOLE}) \}}
           | (?P<number> {_WHOLE}(?:\.\d+)? | \.\d+ )
             (?: /(?P<divisor>{_WHOLE}) | (?:e|\ ?(?:[x×*]|\\times)\ ?10\^\{{?)(?P<power>[-+]?\d{{1,4}})
               | \ ?\\?(?P<percent>%|percent) | \ (?P<scale>{"|".join(SCALE_WORDS.values())}) )? )""",
    re.VERBOSE,
)
_OPENING = re.compile(r"(?:[\s$€£¥₹*:\"{(-]|\\(?![dt]?frac\{)[a-z]*|approximately|equal to)*")


def spell_tape(symbols: Iterable[int]) -> str:
    text, awaited = "", list[dict[int, Use]]()
    for number, mark in (divmod(int(symbol), MARKS) for symbol in symbols):
        phrase = phrasebook().phrases[number]
        words = phrase.text.strip().rstrip("([").lstrip("\\").removeprefix("the ")
        if mark < Mark.CONSTANT:
            text = (
                text.removesuffix("\0") + _PLAIN_MARKS[mark]
                if mark == Mark.OPEN
                else text + _PLAIN_MARKS[mark]
            )
        elif mark >= Mark.INFIX and awaited and number in awaited[-1] and not words:  # frac(1)(2)
            text += phrase.text
            awaited.pop()
        elif mark >= Mark.INFIX:
            operation = phrase.alone.get(Place.INFIX, Use()).operation
            words = (OPERATIONS[operation - 1].sign if operation else "") or words
            text += {",": ", ", "": " ", "e": "e"}.get(words, f" {words} ")
        elif mark == Mark.PREFIX:
            text += words + ("" if not words[-1].isalpha() else " " if " " in words else "\0")
            awaited += [phrase.pairs] * bool(phrase.pairs)
        else:
            text += " " * (mark == Mark.SUFFIX and words[0].isalpha()) + words
    return text.replace("\0", " ")


def _in_full(readout: Readout) -> Calculation:
    return Calculation(spell_tape(readout.tape), "-" * bool(readout.negative) + spell(readout.text))


def describe(
    tokens: Sequence[str], chords: Sequence[str], trace: "Trace", pieces: Sequence[str]
) -> list[TokenTrace]:
    described = []
    for index, token in enumerate(tokens):
        readout = jax.tree.map(lambda leaf, index=index: leaf[index], trace).readout
        keys = [key[1] if key[1:].isdigit() else key.lower() for key in chords[index].split()]
        if readout.computed or readout.reason or readout.stating:
            keys += [sense.name.lower() for sense in Sense if trace.senses[index, sense]]
        described.append(
            TokenTrace(
                token=token,
                keys=tuple(keys),
                confidence=float(trace.confidence[index]),
                display=None if readout.piece < 0 else pieces[readout.piece],
                calculation=_in_full(readout) if readout.computed else None,
                reason=Reason(int(readout.reason)).name.lower().replace("_", " ") if readout.reason else None,
            )
        )
    return described


def unwritten(readout: Readout) -> str:
    """The part of the result that is certain to follow."""
    glyphs = [spell([key]) for key in readout.text]
    if readout.grouped and (whole := re.match(r"\d+", "".join(glyphs))):
        for at in range(whole.end() - 3, 0, -3):
            glyphs[at] = f",{glyphs[at]}"
    return "".join(glyphs[int(readout.typed) :][: max(int(readout.forced), 0)])


def stated(text: str, moments: Sequence[tuple[int, Readout]], withheld: str | None) -> list[Calculation]:
    """The results that `text` goes on to state, whole and truly, from the places where one was on display."""
    found: dict[str, Calculation] = {}
    reached, cut_off = -1, withheld is None or bool(re.match(r"[\d.,/e]", withheld))
    for offset, readout in moments:
        full = _in_full(readout)
        if offset <= reached or full.expression in found:
            continue
        begun = spell(readout.digits if full.result.lstrip("-")[0].isdigit() else readout.text)[
            : int(readout.typed)
        ]
        opening = "" if begun else _OPENING.match(text, offset).group()  # type: ignore[union-attr]
        if "-" in opening and not readout.negative:
            continue
        rest = begun + text[offset + len(opening) :]
        if not begun and re.search(r"\\[dt]?frac\{-?$", text[:offset] or "\\frac{" * ("}{" in rest[:16])):
            rest = f"\\frac{{{rest}"
        if statement := _statement(rest, readout, cut_off):
            result, length = statement
            reached = len(text) - len(rest) + length
            found[full.expression] = Calculation(full.expression, "-" * bool(readout.negative) + result)
    return list(found.values())


def _statement(text: str, readout: Readout, cut_off: bool) -> tuple[str, int] | None:
    """The result as `text` begins with it, and the length of that."""
    full = spell(readout.text)
    if not full[0].isdigit():
        return (full, len(full)) if text.startswith(full) else None
    if not (written := _NUMBER.match(text)):
        return None
    shown = written.group().replace(",", "")
    if shown == full:
        return full, written.end()
    if (
        not (digits := spell(readout.digits))
        or "e" in full
        or (cut_off and text[written.end() :] in ("", ".", ","))
    ):
        return None

    number = (written["number"] or written["top"]).replace(",", "")
    scale = {word: power for power, word in SCALE_WORDS.items()}.get(written["scale"], 0)
    unit = Fraction(10) ** (int(written["power"] or scale) - 2 * bool(written["percent"]))
    below = int((written["bottom"] or written["divisor"] or "0").replace(",", ""))
    if below and abs(Fraction(number) / below - Fraction(digits)) < Fraction(1, 10**20):
        return f"{number}/{below}", written.end()
    place = Fraction(1, 10 ** len(number.partition(".")[2]))
    readings = [(unit, shown.replace("\\%", "%") if unit != 1 else number), (Fraction(1), number)]
    # "75%" may also answer 3/4 * 100
    for factor, spelling in readings:
        if abs(Fraction(number) * factor - Fraction(digits)) < factor * place:
            return spelling, written.end()
    return None
