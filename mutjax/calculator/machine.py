"""R itself. All tokens are treated at once, and only the arithmetic is left to a loop."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mutjax.calculator import pacing
from mutjax.calculator.arrays import among, first, from_row, lookup, packed, stored, to_row
from mutjax.calculator.display.decimals import NUMBER_LENGTH
from mutjax.calculator.display.pieces import GLYPHS, Keypad, all_pieces
from mutjax.calculator.display.showing import Readout, Tokens, show
from mutjax.calculator.keys import Key, Sense
from mutjax.calculator.memory import Memory, held, moved
from mutjax.calculator.reading.history import HISTORY, RECENT, Call, Stream, extend, find_calls
from mutjax.calculator.results import Result, evaluate


class Machine(NamedTuple):
    history: Int[Array, "batch history"]
    results: Int[Array, "batch 2 row"]  # the held `Result`, and the answer to the user's question
    memory: Int[Array, "batch row"]  # a `Memory`
    segment: Int[Array, "batch"]

    @classmethod
    def fresh(cls, batch: int) -> "Machine":
        history, results = np.full(HISTORY, Key.NOTHING, np.int16), np.tile(_blank_row(Result), (2, 1))
        return _repeated(cls(history, results, _blank_row(Memory), np.int32(0)), batch)  # type: ignore[arg-type]


def _blank_row(kind: type[Result | Memory | Readout]) -> np.ndarray:
    return np.concatenate(jax.tree.leaves(kind.blank()), axis=None, dtype=np.int32)


def _repeated(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), tree)


def run(
    machine: Machine,
    chords: Int[Array, "batch time keys"],
    senses: Bool[Array, "batch time senses"],
    segment_ids: Int[Array, "batch time"],
    keypad: Keypad,
) -> tuple[Machine, Float[Array, "batch time pieces"], Int[Array, "batch time row"]]:
    """Press each token's keys, padded with `NOTHING`. Gives weights on `all_pieces`, and each `Readout`."""
    real = segment_ids != 0
    segments = jax.vmap(held)(real, segment_ids, machine.segment)
    starts = real & (segments != jnp.concatenate([machine.segment[:, None], segments[:, :-1]], axis=1))
    streams = jax.vmap(extend)(machine.history, jnp.where(real[..., None], chords, Key.NOTHING), starts)
    recent = jax.vmap(lambda stream: stream.before(stream.ends, RECENT))(streams)
    calls, beyond = jax.vmap(find_calls)(recent, streams.pressed)
    tokens = Tokens(real, starts, senses & real[..., None], recent, calls, streams.ends - beyond)

    @jax.jit  # so that the branches share one tracing
    def display(results: Array, reasons: Array) -> tuple[Array, ...]:
        results, reasons = stored((results, reasons))  # so that the branches share their kernels too
        return jax.vmap(functools.partial(show, keypad))(streams, tokens, results, reasons, machine.memory)

    def no_new_results() -> tuple[Array, Array]:
        blank = jnp.broadcast_to(_blank_row(Result), (*calls.shape, machine.results.shape[-1]))
        return jnp.concatenate([machine.results, blank], axis=1), jnp.zeros_like(calls)

    def rest() -> tuple[Array, ...]:
        weights = jnp.zeros((*calls.shape, len(all_pieces(keypad.group))))
        return machine.results, machine.memory, weights, jnp.tile(_blank_row(Readout), (*calls.shape, 1))

    def follow() -> tuple[Array, ...]:
        return display(*no_new_results())

    def work() -> tuple[Array, ...]:
        return display(*_evaluate_calls(*no_new_results(), streams, tokens, keypad))

    # In a decode step, `follow` spares an accelerator the wait to learn that no call is pending.
    branches = [rest, follow, work] if calls.shape[1] == 1 else [rest, work]
    branch = jnp.where((calls != Call.NONE).any(), len(branches) - 1, _is_busy(machine, tokens))
    results, memory, weights, readouts = jax.lax.switch(branch, branches)
    added = streams.ends[:, -1] - HISTORY
    history = jax.vmap(lambda keys, at: jax.lax.dynamic_slice_in_dim(keys, at, HISTORY))(streams.keys, added)
    return Machine(history, results, moved(memory, added), segments[:, -1]), weights, readouts


def _is_busy(machine: Machine, tokens: Tokens) -> Bool[Array, ""]:
    """Whether anything but the history can change, even with no call."""
    memory = from_row(machine.memory, Memory.blank())
    result = from_row(machine.results[:, :1], Result.blank())
    may_restate = (result.distinct_after < NUMBER_LENGTH) & (first(tokens.recent[..., -8:] < 10) < 8)
    may_answer = (memory.has_question[:, None] > 0) & tokens.senses[..., Sense.ANSWER_DUE]
    turns = tokens.starts | among(tokens.recent[..., -1], [Key.BOUNDARY])
    return (turns | may_restate | may_answer | (memory.in_view[:, None] > 0)).any()


def _evaluate_calls(
    results: Int[Array, "batch 2+time row"],
    reasons: Int[Array, "batch time"],
    streams: Stream,
    tokens: Tokens,
    keypad: Keypad,
) -> tuple[Array, Array]:
    """Fills in the `Result` and the `Reason` of each token that calls for one."""
    calls, (batch, time) = tokens.calls, tokens.calls.shape
    together = pacing.pace().calls_together(calls.size)
    writable = tuple(key for key, text in GLYPHS.items() if text in keypad.pieces)

    def evaluate_one(row: Array, token: Array) -> tuple[Array, Array]:
        history = streams._replace(keys=lookup(streams.keys, row)).before(
            lookup(tokens.triggers, row, token), HISTORY
        )
        history = jnp.where(row < batch, history, Key.NOTHING)
        result, reason = evaluate(history, lookup(calls, row, token), writable, in_step=together > 1)
        return to_row(result), reason

    def next_group(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        pending, results, reasons = loop
        if together == 1:  # `vmap` would copy the registers at every instruction
            rows, at = jnp.divmod(first(pending.ravel()), time)
            found, why = evaluate_one(rows, at)
        else:
            rows, at = jnp.divmod(packed(jnp.arange(calls.size), pending.ravel(), together, calls.size), time)
            found, why = jax.vmap(evaluate_one)(rows, at)
        return (
            pending.at[rows, at].set(False, mode="drop"),
            results.at[rows, 2 + at].set(found, mode="drop"),
            reasons.at[rows, at].set(why, mode="drop"),
        )

    start = calls != Call.NONE, results, reasons
    return jax.lax.while_loop(lambda loop: loop[0].any(), next_group, start)[1:]
