"""Shows a result piece by piece, for as long as the text follows it."""

import functools
from enum import IntEnum, auto
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator.evaluate import Result
from mutjax.mutation.calculator.keys import DIGITS, Key, among
from mutjax.mutation.calculator.writing import GLYPHS, TEXT_LENGTH

DARK = -1
# How many digits of a held result the model must restate unaided before the display supplies the rest.
RECALL_DIGITS, CUED_RECALL_DIGITS = 4, 2


class Hint(IntEnum):
    """Pieces that allow several tokens, among which the model chooses as it otherwise would."""

    MONEY = 0  # a space, with or without a currency sign
    END = auto()  # anything that leaves the result as it is
    NO_DIGIT = auto()
    NO_COMMA = auto()
    END_TURN = auto()
    END_LINE = auto()


@functools.cache
def pieces(group: int) -> tuple[Hint | str, ...]:
    """All that the display can show, for a tokenizer that takes up to `group` digits at a time."""
    marks = [glyph for key, glyph in GLYPHS.items() if key not in DIGITS]
    groups = [f"{value:0{size}}" for size in range(1, group + 1) for value in range(10**size)]
    return (*Hint, " -", *marks, *groups)


class Mode(IntEnum):
    IDLE = 0
    WAITING = auto()  # for the result's first glyph
    SHOWING = auto()
    RECALLING = auto()  # a number has begun as the held result does
    CLOSING = auto()  # a point or comma has followed the result


class Display(NamedTuple):
    mode: Int[Array, ""]
    cursor: Int[Array, ""]
    ending: Int[Array, ""]  # the hint to show after the last glyph
    needs_space: Bool[Array, ""]
    as_money: Bool[Array, ""]
    grouped: Bool[Array, ""]
    cued: Bool[Array, ""]  # the words so far announce an answer
    last_key: Int[Array, ""]

    @classmethod
    def fresh(cls) -> "Display":
        zero, no = jnp.int32(0), jnp.bool_(False)
        return cls(zero, zero, zero, no, no, no, no, jnp.int32(Key.NEWLINE))

    def opened(self, result: Result, needs_space: Array, ending: Array) -> "Display":
        return Display.fresh()._replace(
            mode=jnp.int32(Mode.WAITING), ending=ending, needs_space=needs_space, grouped=result.grouped
        )


def _sign_length(result: Result) -> Array:
    return (result.texts[0, 0] == Key.DASH).astype(jnp.int32)


def _upcoming(display: Display, result: Result, count: int) -> Array:
    return result.texts[
        display.as_money.astype(jnp.int32), jnp.minimum(display.cursor + jnp.arange(count), TEXT_LENGTH - 1)
    ]


def _comma_fits(display: Display, result: Result) -> Array:
    remaining = result.integer_end - display.cursor
    return (display.last_key < 10) & (remaining > 0) & (remaining % 3 == 0)


def is_stating(display: Display, result: Result) -> Array:
    """Whether some of the result is still to be written."""
    return among(display.mode, [Mode.WAITING, Mode.SHOWING]) & (
        _upcoming(display, result, 1)[0] != Key.NOTHING
    )


def advance(display: Display, result: Result, key: Array) -> Display:
    """The display after the text has pressed `key`. Text that departs from it darkens it."""
    mode, cursor, sign = display.mode, display.cursor, _sign_length(result)
    waiting, showing, recalling = mode == Mode.WAITING, mode == Mode.SHOWING, mode == Mode.RECALLING
    glyph = _upcoming(display, result, 1)[0]
    comma_fits = _comma_fits(display, result) & (showing | recalling)

    matches = (key == glyph) & (waiting | showing | (recalling & (cursor < result.integer_end)))
    currency = (key == Key.CURRENCY) & (waiting | (showing & (cursor <= sign)))
    idles = waiting & among(
        key, [Key.SPACE, Key.NEWLINE, Key.STAR, Key.COLON, Key.EQUALS_WORD, Key.TO, Key.FILLER, Key.ASK]
    )
    stays = currency | idles | (comma_fits & (key == Key.COMMA))
    closes = showing & (glyph == Key.NOTHING) & among(key, [Key.POINT, Key.COMMA])
    starts_number = ~among(display.last_key, [*DIGITS, Key.POINT, Key.COMMA])
    recalls = (
        ~matches & starts_number & (key == result.texts[0, sign]) & (result.distinct_after < TEXT_LENGTH)
    )

    keeps_cue = among(
        key, [*DIGITS, Key.SPACE, Key.IS, Key.COLON, Key.STAR, Key.CURRENCY, Key.DASH, Key.OPEN_BRACE]
    )
    return Display(
        mode=jnp.select(
            [matches & waiting, matches | stays, closes, recalls],
            [Mode.SHOWING, mode, Mode.CLOSING, Mode.RECALLING],
            Mode.IDLE,
        ),
        cursor=jnp.where(recalls, sign + 1, cursor + matches),
        ending=display.ending,
        needs_space=jnp.where(idles, key >= Key.COLON, display.needs_space) & ~currency & (key != Key.STAR),
        as_money=display.as_money | currency,
        grouped=jnp.select([recalls, comma_fits], [result.grouped, key == Key.COMMA], display.grouped),
        cued=(key == Key.ANSWER) | (display.cued & (keeps_cue | stays)),
        last_key=key,
    )


def shown(display: Display, result: Result, group: int) -> Int[Array, ""]:
    """The index in `pieces(group)` of what should come next, or `DARK`."""
    index = pieces(group).index
    mode, remaining = display.mode, result.integer_end - display.cursor
    upcoming, comma_fits = _upcoming(display, result, group).astype(jnp.int32), _comma_fits(display, result)

    # Tokenizers group digits from the left of a run, and a thousands comma ends the run.
    room = jnp.where(display.grouped & (remaining > 0), (remaining - 1) % 3 + 1, group)
    size = jnp.minimum(jnp.cumprod(upcoming < 10).sum(), room)
    value = (jnp.where(jnp.arange(group) < size, upcoming, 0) * 10 ** np.arange(group)[::-1]).sum() // 10 ** (
        group - size
    )
    digits = index("0") + (10**size - 10) // 9 + value
    marks = jnp.asarray([index(GLYPHS[key]) if key in GLYPHS else DARK for key in Key])
    glyph = jnp.select([display.grouped & comma_fits, size > 0], [index(","), digits], marks[upcoming[0]])

    opening = jnp.select([upcoming[0] == Key.DASH, result.money], [index(" -"), Hint.MONEY], index(" "))
    restated = display.cursor - _sign_length(result)
    distinct = (mode == Mode.RECALLING) & (restated >= result.distinct_after)
    recalled = distinct & (restated >= jnp.where(display.cued, CUED_RECALL_DIGITS, RECALL_DIGITS))
    choices: list[tuple[Array, Array | int]] = [
        ((mode == Mode.WAITING) & display.needs_space, opening),
        ((mode == Mode.SHOWING) & (upcoming[0] == Key.NOTHING), display.ending),
        ((mode == Mode.CLOSING) | (recalled & (remaining == 0)), Hint.NO_DIGIT),
        (is_stating(display, result) | recalled, glyph),
        (distinct & (display.cued | (restated > 1)) & ~comma_fits, Hint.NO_COMMA),
    ]
    return jnp.select([when for when, _ in choices], [piece for _, piece in choices], DARK)
