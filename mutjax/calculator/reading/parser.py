"""Runs the grammar over the text before a trigger, and keeps the last expression that it finds."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.calculator import pacing
from mutjax.calculator.arrays import ahead, among, cases, first, ints, last, lookup, packed, places, stored
from mutjax.calculator.keys import DIGITS, Key
from mutjax.calculator.reading import grammar
from mutjax.calculator.reading.lexer import LEXEMES, Lexemes
from mutjax.calculator.reading.lexicon import SUPERSCRIPTS, keys_of
from mutjax.calculator.reading.moves import DANGLING, Given, Lexeme, Move, Next, Question, State
from mutjax.calculator.reading.phrases import ADJACENT, SPACED, numbers_of, phrasebook
from mutjax.calculator.reading.tape import MARKS, TAPE_LENGTH, Implied, Mark, Trigger, unpacked

_FOLLOWERS = list(itertools.product(Next, (False, True)))
_MOST_ACTIONS = 128


class Parse(NamedTuple):
    tape: Int[Array, "tape"]
    too_long: Bool[Array, ""]
    notes: Int[Array, ""]
    trigger: Int[Array, ""]
    # Places among the lexemes.
    start: Int[Array, ""]
    end: Int[Array, ""]  # of the trigger
    is_last: Bool[Array, ""]  # nothing follows the trigger


class _Tables(NamedTuple):
    classes: np.ndarray  # of each phrase
    seen_ahead: np.ndarray  # likewise
    moves: np.ndarray  # by state and input: `_MOST_ACTIONS` times the next state, plus the action
    actions: np.ndarray  # the other fields of a `Move`


@functools.cache
def _alike(index: int, questions: tuple[Question, ...]) -> list[int]:
    """The followers that give the same answers as this one."""
    answers = [[question(follower) for question in questions] for follower in _FOLLOWERS]
    return [other for other, theirs in enumerate(answers) if theirs == answers[index]]


def _moves_by_what_follows(state: State, lexeme: Lexeme, spaced: bool) -> Iterator[tuple[Move, list[int]]]:
    """Each move, and the places in `_FOLLOWERS` of those before which it is made."""
    settled = set[int]()
    for index, follower in enumerate(_FOLLOWERS):
        if index not in settled:
            given = Given(lexeme, spaced, follower, [])
            move = grammar.move(state, given)
            settled.update(followers := _alike(index, tuple(given.asked)))
            yield move, followers


@functools.cache
def _tables() -> _Tables:
    def alike(lexeme: Lexeme) -> Lexeme:
        return lexeme._replace(role=Key.D0) if lexeme.role in DIGITS else lexeme

    lexemes = [alike(phrase.lexeme) for phrase in phrasebook().phrases]
    classes = {lexeme: number for number, lexeme in enumerate(dict.fromkeys(lexemes))}
    # A window may begin in the middle of anything.
    states, numbers, actions, rows = [DANGLING], {DANGLING: 0}, dict[tuple, int](), []
    for state in states:  # grows as new states are found
        for lexeme, spaced in itertools.product(classes, (False, True)):
            row = [0] * len(_FOLLOWERS)
            for move, followers in _moves_by_what_follows(state, lexeme, spaced):
                if (number := numbers.setdefault(move.state, len(states))) == len(states):
                    states.append(move.state)
                outcome = _MOST_ACTIONS * number + actions.setdefault(move[1:], len(actions))
                for follower in followers:
                    row[follower] = outcome
            rows += row
    assert len(actions) <= _MOST_ACTIONS
    return _Tables(
        ints([classes[lexeme] for lexeme in lexemes]),
        ints([lexeme.seen_ahead for lexeme in lexemes]),
        np.array(rows, np.uint16).reshape(len(states), -1),
        ints(list(actions)),
    )


def _moves(lexemes: Lexemes) -> tuple[Move, Array]:
    """The move at each place, and whether a phrase begins there."""
    tables, at = _tables(), places(lexemes.phrases)
    decimal = (
        (lexemes.roles == Key.POINT) & (ahead(lexemes.roles, 1, Key.NOTHING) < 10) & ~ahead(lexemes.spaced, 1)
    )
    seen = 2 * jnp.where(decimal, Next.AMOUNT, lookup(tables.seen_ahead, lexemes.phrases)) + lexemes.spaced
    following = lookup(jnp.append(seen, 2 * Next.ENDING), at + lexemes.lengths)
    inputs = (2 * lookup(tables.classes, lexemes.phrases) + lexemes.spaced) * 2 * len(Next) + following

    def step(carry: Array, given: Array) -> tuple[Array, Array]:
        state, covered = carry >> 4, carry & 15  # in one number, a step is one small kernel
        move = lookup(tables.moves, state, given >> 4).astype(jnp.int32)
        begun = jax.lax.div(move, _MOST_ACTIONS) << 4 | (given & 15) - 1
        return jnp.where(covered > 0, carry - 1, begun), carry

    at_once = pacing.pace().phrases_at_once
    _, carries = jax.lax.scan(step, jnp.int32(0), inputs << 4 | lexemes.lengths, unroll=at_once)
    begins = (carries & 15 == 0) & (lexemes.roles != Key.NOTHING)
    action = lookup(tables.moves, carries >> 4, inputs).astype(jnp.int32) & _MOST_ACTIONS - 1
    fields = jnp.where(begins[:, None], lookup(tables.actions, action), ints(Move(DANGLING)[1:]))
    return Move(DANGLING, *stored(fields).T), begins


def parse(lexemes: Lexemes) -> Parse:
    """The expression that holds the last number of the text."""
    move, begins = _moves(lexemes)
    at, clears = places(begins), jnp.asarray(move.clear) > 0
    last_number = last(among(jnp.asarray(move.mark), [Mark.DIGIT, Mark.CONSTANT]))
    start = last(clears & (at <= last_number))
    end = first((at > last_number) & ((move.trigger != Trigger.NONE) | clears))
    start, end = stored((start, end))
    inside = (at >= start) & (at < end) & (start >= 0)

    symbols = _symbols(move, lexemes.phrases).ravel()
    kept = jnp.repeat(inside, 2) & (unpacked(symbols)[0] != Mark.BLANK)
    notes = jax.lax.reduce(jnp.where(inside, move.notes, 0), 0, jax.lax.bitwise_or, [0])
    trigger = jnp.where((end < LEXEMES) & (start >= 0), lookup(move.trigger, end), Trigger.NONE)
    tape = packed(symbols, kept, TAPE_LENGTH, Mark.BLANK)
    return Parse(tape, kept.sum() > TAPE_LENGTH, notes, trigger, start, end, end == last(begins))


def _symbols(move: Move, phrases: Array) -> Int[Array, "lexemes 2"]:
    adjacent, spaced, caret, minus = (MARKS * number for number in numbers_of(ADJACENT, SPACED, "^", "-"))
    raised = np.zeros(len(phrasebook().phrases), np.int32)
    raised[keys_of(*SUPERSCRIPTS)] = [*range(10), minus + Mark.PREFIX]
    fixed = ints([Mark.BLANK, adjacent + Mark.TIGHT_INFIX, spaced + Mark.INFIX, caret + Mark.TIGHT_INFIX])
    implied = jnp.where(
        move.implied == Implied.OWN_PREFIX, MARKS * phrases + Mark.PREFIX, lookup(fixed, move.implied)
    )
    own = cases(
        (move.mark == Mark.DIGIT, phrases),
        (move.mark == Mark.RAISED_DIGIT, lookup(raised, phrases)),
        (move.mark >= Mark.CONSTANT, MARKS * phrases + move.mark),
        otherwise=move.mark,
    )
    return jnp.stack([implied, own], axis=-1)
