"""Which tokens may follow each piece on the display, and where in a text to practise it."""

from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from mutjax.data.calculator.labels import token_chord
from mutjax.errors import MutjaxError
from mutjax.mutation import Calculator
from mutjax.mutation.calculator.display import Hint
from mutjax.mutation.calculator.keys import DIGITS, Key, parse_chord

# After a result these would change its value: 0.25%, 10 + 4, 7 = 8. The more that a hint forbids, the
# more it disturbs the choice among the rest, so words that may be units ("times") stay allowed.
_ALTERING = {
    *DIGITS,
    *(Key.PLUS, Key.DASH, Key.STAR, Key.CROSS, Key.SLASH, Key.CARET, Key.EQUALS, Key.PERCENT),
    *(Key.X, Key.PLUS_WORD, Key.MINUS, Key.PERCENT_WORD),
}


class Vocabulary(Protocol):
    eos_ids: tuple[int, ...]

    def token_texts(self) -> list[str]: ...


def _leaves_result_alone(text: str) -> bool:
    body = text.lstrip(" ")
    first = token_chord(body if body.isalpha() else body[:1])
    return bool(body) and (text.startswith("**") or _ALTERING.isdisjoint(first))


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
    ids.setdefault(" -", ids.get(" ", -1))  # the display then shows the sign by itself
    allowed = np.zeros((len(rule.pieces), vocab_size), bool)
    for row, piece in zip(allowed, rule.pieces, strict=True):
        if isinstance(piece, Hint):
            row[: len(texts)] = [_HINTS[piece](text) for text in texts]
            row[list(tokenizer.eos_ids)] = piece is not Hint.MONEY
        elif piece in ids:
            row[ids[piece]] = True
        else:
            raise MutjaxError(f"the tokenizer has no token for {piece!r}: use a model with a byte-level one")
    return allowed


def practice_places(rule: Calculator, labels: np.ndarray, segment_ids: np.ndarray) -> list[np.ndarray]:
    """For each piece, the positions in the flattened rows at which to practise it."""
    certain = 100 * jax.nn.one_hot(labels, len(rule.chords))
    _, _, trace = rule(certain, rule.init_state(len(labels)), jnp.asarray(segment_ids))
    shown = np.ravel(trace.readout.piece)
    last_keys = np.array([(Key.NOTHING, *parse_chord(chord))[-1] for chord in rule.chords])[labels.ravel()]
    real = segment_ids.ravel() > 0
    digit = real & (last_keys < 10)
    places = {
        Hint.MONEY: last_keys == Key.EQUALS,
        Hint.END: shown == Hint.END,
        Hint.NO_DIGIT: (shown == Hint.END) | (np.roll(digit, 1) & np.isin(last_keys, [Key.POINT, Key.COMMA])),
    }
    return [
        np.flatnonzero(places.get(piece, digit) if isinstance(piece, Hint) else real) for piece in rule.pieces
    ]
