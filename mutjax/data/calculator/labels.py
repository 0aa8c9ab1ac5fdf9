"""Program-made labels: the chord that each token should press, given only the text up to its end."""

import functools
import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mutjax.data.calculator.lexicon import CAPITALS, SIGNS, WORDS, word_key
from mutjax.mutation import Calculator
from mutjax.mutation.calculator.keys import CHORD_LENGTH, DIGITS, Chord, Key, chord_name

Span = tuple[int, int]

_SPECIAL = re.compile(r"<\|\w+\|>|</?s>")
_LEXEME = re.compile(r"[A-Za-z]+|.", re.DOTALL)
_WORD_SO_FAR = re.compile(r"[A-Za-z]+(?:['’][A-Za-z]*)?$")
_USEFUL_RUN = re.compile(
    r"""[0-9]+ | << | >> | -> | :\*\* | \$\\ | [$%][.,]
      | [-/\\(][A-Za-z]+  # Llama 3 joins a sign to the word after it, as in "/box"
      | %?[)\]}]*  ([-+*/^=,.:?] | \*\*)?  [(\[{]*  [-$\\]?  # close, join, open""",
    re.VERBOSE,
)
_LONGEST_WORD = 1 + max(map(len, WORDS))


class Vocabulary(Protocol):
    def token_texts(self) -> list[str]: ...


def chords_of(text: str, offsets: Sequence[Span]) -> list[Chord]:
    """A character that takes several tokens presses its key on the last of them."""
    following = [*(start for start, _ in offsets), len(text)][1:]
    chords: list[Chord] = []
    for (start, end), next_start in zip(offsets, following, strict=True):
        if start == end:  # a token that the tokenizer added, such as BOS
            chords.append((Key.BOUNDARY,))
        else:
            before = _WORD_SO_FAR.search(text, max(start - _LONGEST_WORD, 0), start)
            stem = before.group() if before and before.end() == start else ""
            chords.append(token_chord(text[start : min(end, max(next_start, start))], stem))
    return chords


@functools.lru_cache(maxsize=1 << 18)
def token_chord(token: str, stem: str = "") -> Chord:
    """The keys of `token`, where `stem` is the unfinished word before it."""
    if _SPECIAL.fullmatch(token):
        return (Key.BOUNDARY,)
    keys: list[Key] = []
    for lexeme in _LEXEME.findall(token):
        letters = lexeme.isascii() and lexeme.isalpha()
        if not (letters or (stem and lexeme in "'’")):
            stem = ""
            keys.append(SIGNS.get(lexeme, Key.FOREIGN))
        elif (stem := stem + lexeme).isalpha():  # the ending of "what's" or "Tom's" presses nothing
            keys.append(word_key(stem))
    return _simplified(token, keys)


def _simplified(token: str, keys: list[Key]) -> Chord:
    """Runs of signs that arithmetic has no use for share a few chords, which keeps W_pre small."""
    for blank in (Key.SPACE, Key.NEWLINE):
        keys = [key for index, key in enumerate(keys) if not (index and key is blank is keys[index - 1])]
    if Key.NEWLINE in keys:
        keys = [*keys[: keys.index(Key.NEWLINE)], Key.NEWLINE]
    marks = [key for key in keys if key not in (Key.SPACE, Key.NEWLINE)]
    if len(keys) <= CHORD_LENGTH and (len(marks) < 2 or _USEFUL_RUN.fullmatch(token.strip())):
        return tuple(keys)
    return (keys[-1] if keys[-1] in (Key.NEWLINE, Key.CLEAR, Key.COMMA, Key.COLON) else Key.FOREIGN,)


def blank_calculator(tokenizer: Vocabulary) -> Calculator:
    """The rule whose chords cover this tokenizer's tokens."""
    texts = tokenizer.token_texts()
    chords = {token_chord(text) for text in texts}
    # A token may also finish a word or a character, or begin a character after a space.
    chords |= {(), *((key,) for key in {*WORDS.values(), *CAPITALS.values(), *SIGNS.values(), Key.BOUNDARY})}
    chords |= {(Key.FOREIGN,), (Key.WORD,)}
    digit_group = max(len(chord) for chord in chords if DIGITS.issuperset(chord))
    return Calculator(tuple(chord_name(chord) for chord in sorted(chords)), digit_group)


def key_labels(rule: Calculator, text: str, offsets: Sequence[Span]) -> np.ndarray:
    """Each token's index in `rule.chords`."""
    indices = _indices(rule)
    unknown = indices[Key.FOREIGN.name]
    return np.array([indices.get(chord_name(chord), unknown) for chord in chords_of(text, offsets)], np.int32)


@functools.cache
def _indices(rule: Calculator) -> dict[str, int]:
    return {name: index for index, name in enumerate(rule.chords)}
