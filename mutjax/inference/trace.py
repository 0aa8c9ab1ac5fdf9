"""The calculator's readouts, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from mutjax.mutation import Calculator
from mutjax.mutation.calculator.display import DARK
from mutjax.mutation.calculator.machine import Readout
from mutjax.mutation.calculator.rule import Trace
from mutjax.mutation.calculator.tape import Reason, spell_tape
from mutjax.mutation.calculator.writing import spell_text


@dataclass(frozen=True)
class Calculation:
    expression: str  # as it was read: "15% * 2340"
    result: str  # without thousands commas

    @classmethod
    def at(cls, readouts: Readout, index: int | tuple[int, int]) -> "Calculation":
        return cls(spell_tape(readouts.tape[index].tolist()), spell_text(readouts.text[index].tolist()))


@dataclass(frozen=True)
class TokenTrace:
    token: str
    keys: tuple[str, ...]
    confidence: float
    display: str | None  # the text that should come next, a hint such as "<end>", or None while dark
    calculation: Calculation | None  # on the token that completed it
    reason: str | None  # why a result that this token called for isn't shown


def describe(rule: Calculator, tokens: Sequence[str], trace: Trace) -> list[TokenTrace]:
    """`trace` is one row's, on the host."""
    readout, described, serial = trace.readout, [], 0
    pieces = [piece if isinstance(piece, str) else f"<{piece.name.lower()}>" for piece in rule.pieces]
    for index, token in enumerate(tokens):
        keys = rule.chords[trace.chord[index]].lower().split()
        piece, reason = int(readout.piece[index]), Reason(int(readout.reason[index]))
        described.append(
            TokenTrace(
                token=token,
                keys=tuple(key[1] if key[1:].isdigit() else key for key in keys),
                confidence=float(trace.confidence[index]),
                display=None if piece == DARK else pieces[piece],
                calculation=Calculation.at(readout, index) if readout.serial[index] != serial else None,
                reason=reason.name.lower().replace("_", " ") if reason else None,
            )
        )
        serial = int(readout.serial[index])
    return described
