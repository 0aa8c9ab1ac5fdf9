"""Chooses what to show after a token. The model decides whether a number comes, and R its digits.

A weight of 1 raises a piece just enough to outweigh every token that isn't offered, so that the model's
own order among the offered ones holds. Where one piece is offered, it is forced.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mutjax.calculator.arrays import among, cases, first, ints, lookup, stored
from mutjax.calculator.display.following import IS_FRACTION, Match, Typed
from mutjax.calculator.display.pieces import GLYPHS, Hint, all_pieces
from mutjax.calculator.display.spelling import FRACTIONS, PERCENTAGE, PLAIN, ROWS, WORKING
from mutjax.calculator.keys import Key, Sense
from mutjax.calculator.reading.lexicon import KEY_NAMES, key_of
from mutjax.calculator.results import Result

LIFT = 32.0  # in logits, of a piece of weight 1
FORCE = 6.0
_NUDGE = 0.35  # where a digit is only one of the likely tokens. More would raise "six" with "6".
# In logits: how much more the model must want these than the plain value.
_OTHER_FORM, _EARLY_ROUNDING, _PADDING, _WORKING_STEP, _RESTATING = 1.0, 3.0, 4.0, 1.5, 2.0
_CLOSING = 6.0  # in favour of the brace, where the model wanted to go on with the number
_BEYOND_A_COEFFICIENT = 2  # true digits, after which a number in algebra is taken for the result

IS_WORKING = np.isin(ROWS, ROWS[WORKING])
_RESTATES = np.isin(ROWS, ROWS[-2:])


class Offer(NamedTuple):
    pieces: Int[Array, "options"]  # indices into `all_pieces`
    weights: Float[Array, "options"]


class Stance(NamedTuple):
    """How R stands towards the result at this token."""

    armed: Bool[Array, ""]
    dictates: Bool[Array, ""]  # it supplies the opening, and the result in full
    waits: Bool[Array, ""]  # for a decimal point, before it takes the number for the result
    in_algebra: Bool[Array, ""]  # it waits for the result's first digits
    steps: Bool[Array, ""]  # a working step may come
    restates: Bool[Array, ""]  # even one that begins with the first operand, and leaves the rest to the model


def _piece(text: str, group: int) -> int:
    return all_pieces(group).index(text)


def _glyph_pieces(keys: Array, group: int, **instead: Any) -> Array:
    texts = GLYPHS | {Key[name]: text for name, text in instead.items()}
    return lookup(ints([_piece(texts.get(key, Hint.END), group) for key in range(len(KEY_NAMES))]), keys)


def _digit_pieces(upcoming: Array, sizes: Array | np.ndarray, group: int) -> Array:
    """The piece of the first `sizes` of the `upcoming` digits."""
    powers = ints([[10 ** (size - 1 - at) * (at < size) for at in range(group)] for size in range(group + 1)])
    starts = ints([_piece("0" * max(size, 1), group) for size in range(group + 1)])
    return lookup(starts, sizes) + (jnp.minimum(upcoming, 9) * lookup(powers, sizes)).sum(axis=-1)


def next_piece(
    text: Array, cursor: Array, whole: Array, grouped: Array, last_key: Array, group: int
) -> Array:
    """Of a text that has one spelling. Tokenizers group digits from the left, and a comma ends a run."""
    upcoming, remaining = lookup(text, cursor + np.arange(group)), whole - cursor
    room = jnp.where(grouped & (remaining > 0), (remaining - 1) % 3 + 1, group)
    size = jnp.minimum(first(upcoming > 9), room)
    comma = grouped & (last_key < 10) & (remaining > 0) & (remaining % 3 == 0)
    return cases(
        (comma, _piece(",", group)),
        (size > 0, _digit_pieces(upcoming, size, group)),
        otherwise=_glyph_pieces(upcoming[0], group),
    )


def dictate(typed: Typed, result: Result, group: int) -> tuple[Array, Array]:
    """The next piece of the result in full, and whether the text has followed that so far."""
    is_, negative = result.is_, result.spellings.negative[PLAIN]
    text, cursor, last_key = lookup(result.texts, typed.money).astype(jnp.int32), typed.length, typed.last_key
    length, whole = first(text == Key.NOTHING), first(text > 9)
    closing = (cursor == length + 1) & (last_key == Key.POINT) | (cursor == length) & (last_key == Key.COMMA)
    follows = (first(typed.body != text) >= jnp.minimum(cursor, length)) & ((cursor <= length) | closing)
    follows &= ~typed.over_bar & ((typed.signs == negative) | (negative & (typed.signs == 0) & (cursor == 0)))

    after_word = (
        (last_key == Key.NOTHING) & is_.needs_space | (last_key >= Key.WORD) | (last_key == Key.COLON)
    )
    unsigned = negative & (typed.signs == 0)
    opening = cases(
        (unsigned, _piece(" -", group)),
        (text[0] == key_of("yes"), _piece(" Yes", group)),
        (text[0] == key_of("no"), _piece(" No", group)),
        (is_.money & ~is_.verbatim, _piece(Hint.MONEY, group)),
        otherwise=_piece(" ", group),
    )
    ending = cases(
        (is_.question & is_.ends_turn, _piece(Hint.END_TURN, group)),
        (is_.question & ~is_.needs_space, _piece(Hint.END_LINE, group)),
        otherwise=_piece(Hint.END, group),
    )
    grouped = jnp.where(cursor > (whole - 1) % 3 + 1, typed.grouped, is_.grouped) & ~is_.verbatim
    piece = cases(
        (closing, _piece(Hint.NO_DIGIT, group)),
        (cursor == length, ending),
        ((cursor == 0) & after_word, opening),
        (unsigned, _piece("-", group)),
        otherwise=next_piece(text, cursor, whole, grouped, last_key, group),
    )
    return piece, follows


def offered_rows(typed: Typed, result: Result, stance: Stance) -> Bool[Array, "rows"]:
    """The spellings that suit the opening."""
    spellings, is_ = result.spellings, result.is_
    short = first(spellings.tails == Key.NOTHING) <= 4
    lowest = FRACTIONS.start == ROWS
    restates = (
        ~is_.compound & (spellings.tails[FRACTIONS.start] == spellings.tails[FRACTIONS.start + 1]).all()
    )
    inline = ~typed.money & (is_.of_fractions | (lowest & short & ~restates))
    return cases(
        (_RESTATES, stance.steps & stance.restates),
        (IS_WORKING, stance.steps),
        (IS_FRACTION, typed.over_bar | inline),
        (ROWS == PERCENTAGE, ~typed.over_bar & ~typed.money),
        otherwise=~typed.over_bar,
    )


def _next_digits(typed: Typed, matched: Match, result: Result, rows: Array, group: int) -> Offer:
    spellings, cursor, sizes = result.spellings, typed.head_length, np.arange(1, group + 1)
    roundings = np.arange(group + 1)
    upcoming = lookup(matched.heads, ROWS[:, None, None], roundings[:, None], cursor + np.arange(group))
    end, whole = cursor + sizes, spellings.whole[:, None, None]
    at_comma = (end < whole) & ((whole - end) % 3 == 0)
    can_stop = (sizes == group) | at_comma | (end == whole) | (end >= spellings.least[:, None, None])
    skips_comma = typed.grouped & (cursor < whole) & (sizes > (whole - cursor - 1) % 3 + 1)
    needs_comma = typed.grouped & (cursor < whole) & ((whole - cursor) % 3 == 0) & (typed.last_key < 10)
    signed = (spellings.negative == (typed.signs == 1)) & rows
    allowed = (matched.alive & signed[:, None])[..., None] & (first(upcoming > 9)[..., None] >= sizes)
    allowed &= (end <= matched.most[..., None]) & can_stop & ~skips_comma & ~needs_comma
    allowed &= (roundings[:, None] == 0) | (roundings[:, None] <= sizes)

    early = (roundings[:, None] > 0) & (cursor + roundings[:, None] < whole + 3)
    pads = (cursor >= spellings.exact) & (ROWS != PLAIN)  # 75.000%
    handicap = (_handicaps() + _PADDING * pads)[:, None, None] + _EARLY_ROUNDING * early
    pieces = _digit_pieces(upcoming[:, :, None], sizes, group)
    return Offer(pieces.ravel(), (allowed * (1 - handicap / LIFT)).ravel())


def _handicaps() -> np.ndarray:
    kinds = [ROWS == PLAIN, ~IS_WORKING, ~_RESTATES]
    return np.select(kinds, [0, _OTHER_FORM, _WORKING_STEP], _RESTATING).astype(np.float32)


def _next_marks(typed: Typed, matched: Match, result: Result, rows: Array, group: int) -> Offer:
    """For each spelling: a sign, point or comma within its number, and the next of its tail."""
    spellings, cursor, last_key = result.spellings, typed.head_length, typed.last_key
    alive, remaining = rows & matched.alive.any(axis=1) & typed.in_head, spellings.whole - cursor
    unsigned = spellings.negative & (typed.signs == 0)
    has_decimals = (matched.alive & (matched.most > spellings.whole[:, None])).any(axis=1)
    point = ((remaining == 0) | ((cursor == 0) & (spellings.heads[:, 0] == 0))) & has_decimals
    comma = (remaining > 0) & (remaining % 3 == 0) & (last_key < 10) & (typed.grouped | (cursor <= 3))
    within = cases((unsigned, _piece("-", group)), (point, _piece(".", group)), otherwise=_piece(",", group))

    shared = matched.tail_shared
    upcoming = lookup(spellings.tails, ROWS[:, None], shared[:, None] + np.arange(group)).astype(jnp.int32)
    in_tail = rows & matched.in_tail & (last_key != Key.POINT)
    key, size, escaped = upcoming[:, 0], first(upcoming > 9), last_key == Key.BACKSLASH
    of_tail = cases(
        (size > 0, _digit_pieces(upcoming, size, group)),
        (escaped & (key == Key.CROSS), _piece("times", group)),
        (~escaped & (key == Key.PERCENT), _piece(Hint.PERCENT, group)),
        (typed.over_bar & (key == Key.SLASH), _piece("}{", group)),
        otherwise=_glyph_pieces(key, group, CROSS=Hint.TIMES, CARET=Hint.POWER),
    )
    # In LaTeX a backslash comes before %, and anywhere a space may come before the 10.
    is_sign = (key == Key.PERCENT) & result.is_.latex & ~escaped
    spaces = (spellings.tails[:, 0] == Key.CROSS) & (shared == 1) & (last_key != Key.SPACE)
    before = jnp.where(spaces, _piece(" ", group), _piece("\\", group))
    with_commas, may_group = _next_of_denominator(typed, spellings.tails, shared, group)

    allowed = jnp.stack(
        [
            alive & (unsigned | point | comma),
            in_tail & ~typed.tail_grouped,
            in_tail & (is_sign | spaces),
            in_tail & may_group,
        ]
    )
    handicap = _handicaps() + _PADDING * (cursor >= spellings.exact) * ints([1, 0, 0, 0])[:, None]
    pieces = jnp.stack([within, of_tail, before, with_commas])
    return Offer(pieces.ravel(), (allowed * (1 - handicap / LIFT)).ravel())


def _next_of_denominator(typed: Typed, tails: Array, shared: Array, group: int) -> tuple[Array, Array]:
    """Its next piece if it has thousands commas, and whether it still can have them."""
    length = first(tails == Key.NOTHING)  # the bar and the digits
    with_commas = partial(next_piece, grouped=jnp.bool_(True), last_key=typed.last_key, group=group)
    in_first_group = length - shared >= (length - 2) // 3 * 3
    pieces = jax.vmap(with_commas)(tails.astype(jnp.int32), shared, length)
    return pieces, (typed.tail_grouped | in_first_group) & (shared > 0) & IS_FRACTION


def offer(
    typed: Typed, matched: Match, result: Result, stance: Stance, senses: Bool[Array, "senses"], group: int
) -> tuple[Offer, Bool[Array, ""]]:
    """What keeps the number true, and whether the text is stating the result."""
    rows, last_key = stored(offered_rows(typed, result, stance)), typed.last_key
    digits, marks = (
        stored(part(typed, matched, result, rows, group)) for part in (_next_digits, _next_marks)
    )
    digits = digits._replace(weights=digits.weights * typed.in_head)
    has_digits, likely, sure = (digits.weights > 0).any(), senses[Sense.DIGIT_NEXT], senses[Sense.DIGIT_SURE]
    alive = rows & matched.alive.any(axis=1)
    of_value, unopened = (alive & ~IS_WORKING).any(), typed.length == 0
    done = rows & matched.tail_done & ~IS_WORKING
    ended = (done & (matched.tail_shared == typed.tail_length)).any()
    one_past = done.any() & (typed.length == typed.head_length + 1)

    # Where the number can't end, or a digit is sure to come, the true pieces are raised.
    may_open = unopened & of_value & (typed.in_braces | ~typed.over_bar)
    opens = may_open & (sure | (last_key == Key.SPACE) | (typed.over_bar & likely))
    step_ends = (rows & matched.complete & IS_WORKING).any() & typed.in_head & (last_key < 10)
    must_go_on = jnp.where(unopened, opens, ~ended) & (has_digits | (marks.weights > 0).any() | step_ends)
    may_end = ended & typed.in_head
    raises = must_go_on | (may_end & sure & has_digits)

    # Elsewhere the wrong ones are lowered, and only if one may be about to come.
    guards = (may_open | may_end | (one_past & (last_key == Key.POINT))) & likely
    exponent = one_past & (last_key == key_of("e"))
    # The sense knows only operators that follow a space, and so misses the bar of 561/177.
    operator = senses[Sense.OPERATOR_NEXT] | result.is_.denominator
    operator &= ended & ((last_key < 10) | (last_key == Key.BACKSLASH))
    operator &= ~step_ends & ~sure
    minus = may_open & senses[Sense.MINUS_NEXT] & result.is_.equation & (last_key == Key.NOTHING)
    minus &= ~(alive & result.spellings.negative).any()
    lowers = ~raises & ~minus & (guards | exponent | operator)
    strength = lowers * jnp.where(sure | exponent | operator, 1, _NUDGE)
    closes = lowers & sure & typed.in_braces & (last_key < 10)

    hints = {
        " ": minus & ~raises,
        Hint.END: strength * (exponent | operator),
        Hint.NO_DIGIT: strength * ~(exponent | operator),
        Hint.CLOSE: closes * _CLOSING / LIFT,
        Hint.OPERATOR: (must_go_on & step_ends) * (1 - _WORKING_STEP / LIFT),
    }
    restored = raises + strength * guards * ~(exponent | operator)
    pieces = jnp.concatenate([digits.pieces, marks.pieces, ints([_piece(hint, group) for hint in hints])])
    of_hints = jnp.stack(list(hints.values()), dtype=jnp.float32)
    pieces, weights = stored(
        (pieces, jnp.concatenate([digits.weights * restored, marks.weights * must_go_on, of_hints]))
    )
    only_one = (
        ~lowers & ~step_ends & ((pieces == jnp.where(weights > 0, pieces, 0).max()) | (weights == 0)).all()
    )
    lit = stance.armed & (~stance.waits | (typed.head == Key.POINT).any())
    lit &= ~stance.in_algebra | (typed.head_length >= _BEYOND_A_COEFFICIENT)
    weights = jnp.where(only_one, FORCE * (weights > 0), weights) * lit
    return Offer(pieces, weights), lit & of_value & typed.in_head


def single(piece: Array, like: Offer, group: int) -> Offer:
    """Only a piece that leaves no choice is forced."""
    free = among(piece, [_piece(hint, group) for hint in (Hint.END, Hint.NO_DIGIT, Hint.MONEY)])
    return Offer(jnp.full_like(like.pieces, piece), jnp.full_like(like.weights, jnp.where(free, 1, FORCE)))
