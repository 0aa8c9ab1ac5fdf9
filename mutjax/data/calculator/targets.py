"""Which tokens may follow each piece on the display, and where in a text each hint is met."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from mutjax.data.calculator.labels import token_chord
from mutjax.errors import MutjaxError
from mutjax.mutation import Calculator
from mutjax.mutation.calculator.display import Hint
from mutjax.mutation.calculator.keys import DIGITS, OPERATOR_SIGNS, OPERATOR_WORDS, Key, parse_chord

# After a result these would change its value: 0.25%, 10 + 4, 3 million, 7 = 8.
_ALTERING = {
    *DIGITS,
    *OPERATOR_SIGNS,
    *OPERATOR_WORDS,
    Key.PERCENT,
    Key.X,
    Key.SPOIL,
    Key.EQUALS,
    Key.BACKSLASH,
}


class Vocabulary(Protocol):
    eos_ids: tuple[int, ...]

    def token_texts(self) -> list[str]: ...


def _leaves_result_alone(text: str) -> bool:
    if text.strip() in ("**", "**.", "\\"):  # closing bold text, or LaTeX
        return True
    body = text.lstrip(" ")
    glued = text[:1].isalnum() or text[:1] in ("(", "[", "!")
    first = (*token_chord(body if body.isalpha() else body[:1]), Key.SPACE)[0]
    return not glued and first not in {*_ALTERING, Key.SPACE, Key.FOREIGN}


_HINTS: dict[Hint, Callable[[str], bool]] = {
    Hint.MONEY: lambda text: text in (" ", " $", " €", " £"),
    Hint.END: _leaves_result_alone,
    Hint.NO_DIGIT: lambda text: not text[:1].isdigit(),
    Hint.NO_COMMA: lambda text: not text.startswith(","),
    Hint.END_TURN: lambda text: False,
    Hint.END_LINE: lambda text: text in ("\n", "\n\n"),
}


def allowed_tokens(rule: Calculator, tokenizer: Vocabulary, vocab_size: int) -> np.ndarray:
    """A boolean for each piece and token."""
    texts = tokenizer.token_texts()[:vocab_size]
    ids = {text: token for token, text in reversed(list(enumerate(texts)))}
    allowed = np.zeros((len(rule.pieces), vocab_size), bool)
    for row, piece in zip(allowed, rule.pieces, strict=True):
        if isinstance(piece, Hint):
            row[: len(texts)] = [_HINTS[piece](text) for text in texts]
            row[list(tokenizer.eos_ids)] = piece is not Hint.MONEY
        elif (token := ids.get(piece, ids.get(" ") if piece == " -" else None)) is not None:
            row[token] = True
        else:
            raise MutjaxError(
                f"the tokenizer has no token for {piece!r}, so it can't spell a result: use a Llama 3 tokenizer"
            )
    return allowed


def hint_places(rule: Calculator, labels: np.ndarray) -> Sequence[np.ndarray]:
    """For each piece, the positions in a stream of labels at which to practise it."""
    last_keys = np.array([(Key.NOTHING, *parse_chord(chord))[-1] for chord in rule.chords])[labels]
    digit = last_keys < 10
    places = {
        Hint.MONEY: np.isin(last_keys, [Key.EQUALS, Key.IS]),
        Hint.END: digit | np.isin(last_keys, [Key.PERCENT, Key.CLOSE_SQUARE]),
        Hint.NO_DIGIT: digit | (np.roll(digit, 1) & np.isin(last_keys, [Key.POINT, Key.COMMA])),
        Hint.NO_COMMA: digit,
        Hint.END_TURN: digit,
        Hint.END_LINE: digit,
    }
    anywhere = np.ones_like(digit)
    return [np.flatnonzero(places[piece] if isinstance(piece, Hint) else anywhere) for piece in rule.pieces]
