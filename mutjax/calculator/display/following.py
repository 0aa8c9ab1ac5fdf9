"""Compares what the text has written since a trigger with the result's spellings."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.calculator.arrays import ahead, among, cases, first, ints, last, lookup, packed, places, stored
from mutjax.calculator.display.decimals import NUMBER_LENGTH
from mutjax.calculator.display.spelling import FRACTIONS, PLAIN, ROWS, TAIL_LENGTH, TEXT_LENGTH, Spellings
from mutjax.calculator.keys import Key
from mutjax.calculator.reading.lexer import superseded
from mutjax.calculator.reading.lexicon import KEY_NAMES, ROLES, key_of, keys_of, playing

IS_FRACTION = np.isin(ROWS, ROWS[FRACTIONS])

_BEFORE_A_NUMBER = [
    *(
        Key.SPACE,
        Key.CURRENCY,
        Key.STAR,
        Key.BACKSLASH,
        Key.DASH,
        Key.OPEN_BRACE,
        Key.COLON,
        Key.QUOTE,
        Key.TO,
    ),
    *playing(Key.FILLER, Key.EQUALS_WORD, Key.ANSWER),
    key_of("frac"),
]
_IN_A_TAIL = np.arange(len(KEY_NAMES), dtype=np.int16)
_IN_A_TAIL[[Key.SPACE, Key.BACKSLASH, Key.OPEN_BRACE, Key.CLOSE_BRACE, Key.PLUS]] = Key.NOTHING
_IN_A_TAIL[[Key.STAR, Key.X, Key.DOT, *keys_of("times", "dot")]] = Key.CROSS
_IN_A_TAIL[Key.PERCENT_WORD] = Key.PERCENT


class Typed(NamedTuple):
    """The text since the trigger, as an opening, a number and a tail."""

    body: Int[Array, "text"]  # all that follows the opening, less thousands commas
    length: Int[Array, ""]
    head: Int[Array, "keys"]
    head_length: Int[Array, ""]
    tail: Int[Array, "tail"]
    tail_length: Int[Array, ""]
    in_head: Bool[Array, ""]  # nothing has followed the number, or begun in its place
    last_key: Int[Array, ""]  # or NOTHING
    signs: Int[Array, ""]
    money: Bool[Array, ""]
    over_bar: Bool[Array, ""]  # it opened with \frac
    in_braces: Bool[Array, ""]
    grouped: Bool[Array, ""]
    tail_grouped: Bool[Array, ""]


def read_typed(since: Int[Array, "text"], verbatim: Array) -> Typed:
    at, used = places(since), since != Key.NOTHING
    unfinished = superseded(lookup(ROLES, since))
    delimits = (ahead(since, -1) == Key.BACKSLASH) & (since == Key.OPEN)
    start = first(~(among(since, _BEFORE_A_NUMBER) | unfinished | delimits))
    opening = jnp.where(at < start, since, Key.NOTHING)
    signs, money, over_bar = (opening == ints([Key.DASH, Key.CURRENCY, key_of("frac")])[:, None]).sum(axis=1)

    may_go_on = ahead(since, 1, Key.NOTHING) <= Key.NOTHING
    commas = (since == Key.COMMA) & (ahead(since, -1, Key.NOTHING) < 10) & may_go_on & ~verbatim
    body = packed(since, (at >= start) & ~commas, TEXT_LENGTH, Key.NOTHING)
    body = stored(body)
    leading_point = body[0] == Key.POINT  # .5
    body = jnp.where(leading_point, ahead(body, -1), body)
    point = first((body == Key.POINT) & (ahead(body, 1, Key.NOTHING) <= Key.NOTHING))
    head_length, length = first((body > 9) & (at != point)), first(body == Key.NOTHING)

    body, head_length, length, over_bar = stored((body, head_length, length, over_bar))
    after = lookup(body, head_length + np.arange(2 * TAIL_LENGTH))
    bar = (over_bar > 0) & (after == Key.OPEN_BRACE) & (places(after) == 1)
    after = cases(
        (bar, Key.SLASH), (superseded(lookup(ROLES, after)), Key.NOTHING), otherwise=lookup(_IN_A_TAIL, after)
    )
    tail = packed(after, after != Key.NOTHING, TAIL_LENGTH, Key.NOTHING)
    within_head = at < start + head_length + head_length // 3
    return Typed(
        body=body,
        length=length,
        head=body[:NUMBER_LENGTH],
        head_length=head_length,
        tail=tail,
        tail_length=first(tail == Key.NOTHING),
        in_head=head_length == length,
        last_key=jnp.where(used.any(), lookup(since, jnp.maximum(last(used), 0)), Key.NOTHING),
        signs=signs,
        money=money > 0,
        over_bar=over_bar > 0,
        in_braces=(opening == Key.OPEN_BRACE).any(),
        grouped=(commas & within_head).any(),
        tail_grouped=(commas & ~within_head).any(),
    )


class Match(NamedTuple):
    """Arrays are by spelling, then by where it is rounded up: as the text has it, or at each next digit."""

    heads: Int[Array, "rows roundings keys"]
    most: Int[Array, "rows roundings"]
    alive: Bool[Array, "rows roundings"]  # the number so far is a start of it
    complete: Bool[Array, "rows"]  # and may end here
    tail_shared: Int[Array, "rows"]
    tail_done: Bool[Array, "rows"]
    in_tail: Bool[Array, "rows"]  # the text has written a start of the tail, and nothing else


def match(typed: Typed, spellings: Spellings, group: int) -> Match:
    true, at, cursor = spellings.heads.astype(jnp.int32), np.arange(NUMBER_LENGTH), typed.head_length
    at_cents = typed.money & spellings.cents & (ROWS == PLAIN)
    most = jnp.where(at_cents, jnp.minimum(spellings.most, spellings.whole + 3), spellings.most)
    least = jnp.where(at_cents, jnp.maximum(spellings.least, spellings.whole + 2), spellings.least)
    signed = jnp.where(spellings.negative, typed.signs == 1, typed.signs == 0)
    signed &= typed.in_braces | ~typed.over_bar
    most *= signed | (spellings.negative & (typed.signs == 0) & (typed.length == 0))
    differs = first((true != typed.head) & (at < cursor))

    # Rounding up at one place turns the nines after it into zeros, and then the number must end.
    rises = jnp.concatenate([differs[:, None], jnp.tile(cursor + np.arange(group), (len(ROWS), 1))], axis=1)
    rises, most = stored((rises, most))
    true, rises_ = true[:, None], rises[..., None]
    beyond = first((at > rises_) & (true != 9) & (true != Key.POINT))
    stop, risen = (lookup(true[:, 0], ROWS[:, None], place) for place in (beyond, rises))
    last_nine = last((at > rises_) & (at < beyond[..., None]) & (true == 9))
    reach = jnp.where((stop >= 5) & (stop < 10), beyond, last_nine)
    can_rise = (risen < 9) & (reach > rises) & (reach >= least[:, None]) & ~IS_FRACTION[:, None]
    unrounded = (differs == NUMBER_LENGTH)[:, None]
    is_true = unrounded & (places(rises) == 0)
    heads = cases((at == rises_, true + 1), ((at > rises_) & (true == 9), 0), otherwise=true)
    ends = jnp.where(is_true, most[:, None], jnp.minimum(most[:, None], reach * can_rise))
    ends = jnp.where(is_true | (ends > rises), ends, 0)

    heads, ends = stored((heads, ends))
    number_length = cursor - (lookup(typed.head, jnp.maximum(cursor - 1, 0)) == Key.POINT)
    alive = (
        ((heads == typed.head) | (at >= number_length)).all(axis=-1) & (number_length <= ends) & (ends > 0)
    )
    alive &= (cursor == number_length) | (spellings.whole == number_length)[:, None]
    alive = stored(alive)
    complete = alive[:, 0] & (number_length >= least)
    tail_length = first(spellings.tails == Key.NOTHING)
    tail_shared = jnp.minimum(first(spellings.tails != typed.tail), tail_length)
    done = complete & (tail_shared == tail_length)
    return Match(
        heads, ends, alive, complete, tail_shared, done, complete & ~done & (tail_shared == typed.tail_length)
    )
