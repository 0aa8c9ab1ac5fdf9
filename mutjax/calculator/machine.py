"""R itself. All tokens are treated at once, and only the arithmetic is left to a loop."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mutjax.calculator.arrays import among, first, lookup
from mutjax.calculator.display.decimals import NUMBER_LENGTH
from mutjax.calculator.display.pieces import GLYPHS, Keypad
from mutjax.calculator.display.showing import Readout, Tokens, show
from mutjax.calculator.keys import Key, Sense
from mutjax.calculator.memory import Memory, held
from mutjax.calculator.reading.history import HISTORY, RECENT, Call, Stream, extend, find_calls
from mutjax.calculator.results import Result, evaluate

_TOKENS_PER_CALL, _MOST_CALLS_TOGETHER = 64, 64


class Machine(NamedTuple):
    history: Int[Array, "batch history"]
    results: Result  # the held one, and the answer to the user's question
    memory: Memory
    segment: Int[Array, "batch"]

    @classmethod
    def fresh(cls, batch: int) -> "Machine":
        history, results = np.full(HISTORY, Key.NOTHING, np.int16), _repeated(Result.blank(), 2)
        return _repeated(cls(history, results, Memory.blank(), np.int32(0)), batch)  # type: ignore[arg-type]


def _repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), tree)


def run(
    machine: Machine,
    chords: Int[Array, "batch time keys"],
    senses: Bool[Array, "batch time senses"],
    segment_ids: Int[Array, "batch time"],
    keypad: Keypad,
) -> tuple[Machine, Float[Array, "batch time pieces"], Readout]:
    """Press each token's keys, padded with `NOTHING`. Gives the weight on each of `all_pieces`."""
    real = segment_ids != 0
    segments = jax.vmap(held)(real, segment_ids, machine.segment)
    starts = real & (segments != jnp.concatenate([machine.segment[:, None], segments[:, :-1]], axis=1))
    streams = jax.vmap(extend)(machine.history, jnp.where(real[..., None], chords, Key.NOTHING), starts)
    recent = jax.vmap(lambda stream: stream.before(stream.ends, RECENT))(streams)
    calls, beyond = jax.vmap(find_calls)(recent, streams.pressed)
    tokens = Tokens(real, starts, senses & real[..., None], recent, calls, streams.ends - beyond)

    @jax.jit  # so that the shapes and the branch share one tracing
    def work(results: Result, memory: Memory) -> tuple[Result, Memory, Array, Readout]:
        results, reasons = _evaluate_calls(results, streams, tokens, keypad)
        return jax.vmap(functools.partial(show, keypad))(streams, tokens, results, reasons, memory)

    def rest(results: Result, memory: Memory) -> tuple[Result, Memory, Array, Readout]:
        weights, readout = jax.tree.map(jnp.zeros_like, jax.eval_shape(work, results, memory)[2:])
        return results, memory, weights, readout._replace(piece=readout.piece - 1)

    busy = _is_busy(machine, tokens)
    results, memory, weights, readout = jax.lax.cond(busy, work, rest, machine.results, machine.memory)
    moved = streams.ends[:, -1] - HISTORY
    history = jax.vmap(lambda keys, at: jax.lax.dynamic_slice_in_dim(keys, at, HISTORY))(streams.keys, moved)
    return Machine(history, results, memory.moved(moved), segments[:, -1]), weights, readout


def _is_busy(machine: Machine, tokens: Tokens) -> Bool[Array, ""]:
    """Whether anything but the history can change."""
    memory, memorable = machine.memory, machine.results.distinct_after[:, :1] < NUMBER_LENGTH
    may_restate = memorable & (first(tokens.recent[..., -8:] < 10) < 8)
    may_answer = (memory.has_question[:, None] > 0) & tokens.senses[..., Sense.ANSWER_DUE]
    turns = tokens.starts | (tokens.calls != Call.NONE) | among(tokens.recent[..., -1], [Key.BOUNDARY])
    return (turns | may_restate | may_answer | (memory.in_view[:, None] > 0)).any()


def _evaluate_calls(kept: Result, streams: Stream, tokens: Tokens, keypad: Keypad) -> tuple[Result, Array]:
    """The two results kept, then one for each token; and each token's `Reason`."""
    calls, (batch, time) = tokens.calls, tokens.calls.shape
    together = int(np.clip(calls.size // _TOKENS_PER_CALL, 1, _MOST_CALLS_TOGETHER))
    writable = tuple(key for key, text in GLYPHS.items() if text in keypad.pieces)

    def evaluate_one(row: Array, token: Array) -> tuple[Result, Array]:
        history = streams._replace(keys=lookup(streams.keys, row)).before(
            lookup(tokens.triggers, row, token), HISTORY
        )
        return evaluate(jnp.where(row < batch, history, Key.NOTHING), lookup(calls, row, token), writable)

    def next_group(loop: tuple[Array, Result, Array]) -> tuple[Array, Result, Array]:
        pending, results, reasons = loop
        if together == 1:  # `vmap` would copy the registers at every instruction
            rows, at = jnp.divmod(first(pending.ravel()), time)
            found, why = evaluate_one(rows, at)
        else:
            rows, at = jnp.divmod(jnp.nonzero(pending.ravel(), size=together, fill_value=calls.size)[0], time)
            found, why = jax.vmap(evaluate_one)(rows, at)
        results = jax.tree.map(lambda all_, new: all_.at[rows, 2 + at].set(new, mode="drop"), results, found)
        return (
            pending.at[rows, at].set(False, mode="drop"),
            results,
            reasons.at[rows, at].set(why, mode="drop"),
        )

    blank = _repeated(_repeated(Result.blank(), time), batch)
    room = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), kept, blank)
    return jax.lax.while_loop(lambda loop: loop[0].any(), next_group, (calls != Call.NONE, room, 0 * calls))[
        1:
    ]
