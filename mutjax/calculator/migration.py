"""Names the keys and pieces of a calculator that was stored in format 1. Its weights stay as they are."""

from typing import Any

_WORDS = """MINUS NEGATIVE TIMES DIVIDED POWER SQUARED CUBED MOD XOR SHIFTED FRAC BETWEEN SUM PRODUCT
    DIFFERENCE QUOTIENT MEAN VARIANCE ADD SUBTRACT MULTIPLY DIVIDE"""
_RENAMED = {
    **{name: name.lower() for name in _WORDS.split()},
    **{"PLUS_WORD": "plus", "DOT_WORD": "dot", "SUPER_2": "²", "SUPER_3": "³"},
    **{"SETTING": "SPOIL", "LABEL": "SPOIL", "TASK": "WORD"},  # it has no veto to do their work
}
_FIRST_PIECES = ("<money>", "<end>", "<no_digit>", "<no_comma>", "<end_turn>", "<end_line>", " -", *"-.,% []")


def from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    chords = (" ".join(_RENAMED.get(name, name) for name in chord.split()) for chord in settings["chords"])
    sizes = range(1, settings["digit_group"] + 1)
    digits = (f"{value:0{size}}" for size in sizes for value in range(10**size))
    return settings | {"chords": tuple(chords), "senses": (), "pieces": (*_FIRST_PIECES, *digits)}
