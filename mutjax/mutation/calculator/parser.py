"""Runs the grammar inside the graph: one table look-up for each key."""

import functools
import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator import grammar
from mutjax.mutation.calculator.keys import FUNCTION_WORDS, UNITS, Key
from mutjax.mutation.calculator.moves import LINE, State
from mutjax.mutation.calculator.tables import tabulate
from mutjax.mutation.calculator.tape import TAPE_LENGTH, Symbol


class Parser(NamedTuple):
    state: Int[Array, ""]
    tape: Int[Array, "tape"]
    length: Int[Array, ""]  # may pass the tape's end, which makes the expression too long
    notes: Int[Array, ""]

    @classmethod
    def fresh(cls) -> "Parser":
        zero = jnp.zeros((), jnp.int32)
        return cls(zero, jnp.full(TAPE_LENGTH, Symbol.BLANK, jnp.int8), zero, zero)

    @property
    def symbols(self) -> Int[Array, "tape"]:
        return jnp.where(jnp.arange(TAPE_LENGTH) < self.length, self.tape, np.int8(Symbol.BLANK))

    @property
    def between_expressions(self) -> Bool[Array, ""]:
        return jnp.asarray(_table()[:, 0, -1], bool)[self.state]


@functools.cache
def _table() -> np.ndarray:
    def step(state: State, given: tuple[Key, bool]) -> tuple[State, tuple[int, ...]]:
        move = grammar.move(state, *given)
        first, second = (*move.write, 0, 0)[:2]
        actions = move.trigger, move.clear, move.erase, move.notes, len(move.write), first, second
        return move.state, (*actions, grammar.is_between_expressions(state))

    return tabulate(LINE, list(itertools.product(Key, (False, True))), step)


def press(parser: Parser, key: Array, spaced: Array) -> tuple[Parser, Int[Array, ""]]:
    """The parser after `key`, and the `Trigger` that the key pulled on the parser before it."""
    move = jnp.asarray(_table()[..., :-1])[parser.state, 2 * key + spaced]
    state, trigger, clear, erase, notes, count, first, second = move
    start = jnp.where(clear, 0, parser.length - erase)
    offset = jnp.arange(TAPE_LENGTH) - start
    written = jnp.where(offset == 0, first, second).astype(jnp.int8)
    tape = jnp.where((offset >= 0) & (offset < count), written, parser.tape)
    length = jnp.minimum(start + count, 2 * TAPE_LENGTH)
    return Parser(state, tape, length, jnp.where(clear, 0, parser.notes) | notes), trigger


def after_backslash(key: Array) -> Array:
    """LaTeX's delimiters and spacing mean nothing, and a command that we don't know spoils."""
    silent = [
        Key.OPEN,
        Key.CLOSE,
        Key.OPEN_SQUARE,
        Key.CLOSE_SQUARE,
        Key.LEFT,
        Key.RIGHT,
        Key.COMMA,
        Key.BANG,
    ]
    unknown = [Key.WORD, Key.CLAUSE, Key.LABEL, Key.TASK, Key.A, Key.TO, *UNITS, *FUNCTION_WORDS]
    meaning = np.arange(len(Key), dtype=np.int32)
    meaning[silent], meaning[unknown], meaning[Key.BACKSLASH] = Key.NOTHING, Key.SPOIL, Key.NEWLINE
    return jnp.asarray(meaning)[key]
