"""R itself: the parser, the dialogue and the display, stepped key by key."""

from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from mutjax.mutation.calculator import dialogue, parser
from mutjax.mutation.calculator.dialogue import Cue
from mutjax.mutation.calculator.display import DARK, Display, Hint, Mode, advance, is_stating, shown
from mutjax.mutation.calculator.doubts import noted
from mutjax.mutation.calculator.evaluate import Result, evaluate
from mutjax.mutation.calculator.keys import Key, among
from mutjax.mutation.calculator.parser import Parser
from mutjax.mutation.calculator.skipping import next_stops
from mutjax.mutation.calculator.tape import Note, Reason, Trigger

Tree = TypeVar("Tree")
_SENTENCE_ENDS = (Key.QUESTION, Key.POINT, Key.BANG, Key.BOUNDARY)


class Progress(NamedTuple):
    """All that a key can change, short of computing a result."""

    parser: Parser
    dialogue: Int[Array, ""]
    display: Display
    spaced: Bool[Array, ""]
    escaped: Bool[Array, ""]


class Machine(NamedTuple):
    now: Progress
    before_word: Progress  # to go back to if the next token continues the word
    in_word: Bool[Array, ""]
    result: Result
    serial: Int[Array, ""]  # how many results there have been
    segment: Int[Array, ""]

    @classmethod
    def fresh(cls, batch: int) -> "Machine":
        zero, no = jnp.int32(0), jnp.bool_(False)
        progress = Progress(Parser.fresh(), zero, Display.fresh(), no, no)
        row = cls(progress, progress, no, Result.blank(), zero, zero)
        return jax.tree.map(lambda leaf: jnp.repeat(leaf[None], batch, axis=0), row)


class Readout(NamedTuple):
    """The machine as seen from outside, after a token."""

    piece: Int[Array, "..."]  # an index into `pieces`, or `DARK`
    reason: Int[Array, "..."]  # why a result that this token called for isn't shown
    stating: Bool[Array, "..."]  # the text is about to state the result, or is stating it
    serial: Int[Array, "..."]
    tape: Int[Array, "... tape"]
    text: Int[Array, "... text"]
    cursor: Int[Array, "..."]  # how much of `text` has been written
    grouped: Bool[Array, "..."]  # it is being written with thousands commas


class _Step(NamedTuple):
    """A key half pressed: parsed, with the result that it calls for still to be computed."""

    key: Array
    before: Progress
    parser: Parser
    trigger: Array


def _choose(condition: Array, chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def _parse(machine: Machine, key: Array) -> _Step:
    continues = machine.in_word & (key >= Key.WORD)
    before = _choose(continues, machine.before_word, machine.now)
    key = jnp.where(continues & (key == Key.IS), Key.WORD, key)  # a misread "tenn" "is" must not fire
    key = jnp.where(before.escaped, parser.after_backslash(key), key)
    pressed, trigger = parser.press(before.parser, key, before.spaced)
    notes = before.parser.notes
    wanted = (noted(notes, Note.COMPOUND) | (trigger == Trigger.CUT_SHORT)) & (
        (trigger != Trigger.FULL_STOP) | noted(notes, Note.ASKED)
    )
    return _Step(key, before, pressed, jnp.where(wanted & ~_silent(key), trigger, Trigger.NONE))


def _silent(key: Array) -> Array:
    return among(key, [Key.NOTHING, Key.SPACE, Key.BACKSLASH])


def _finish(machine: Machine, pressed: Array, step: _Step, result: Result, reason: Array) -> Machine:
    key, before = step.key, step.before
    computed = (step.trigger != Trigger.NONE) & (reason == Reason.NONE)
    result = _choose(computed, result, machine.result)

    left_open = (before.display.mode == Mode.WAITING) & among(key, _SENTENCE_ENDS)  # 3 + 4 = ?
    asks = (computed & (step.trigger >= Trigger.QUESTION)) | left_open
    conversation, cue = dialogue.follow(before.dialogue, key, asks)

    opens = (computed & ~asks) | (cue != Cue.NONE)
    needs_space = (step.trigger != Trigger.TIGHT_EQUALS) & (cue < Cue.WHOLE_REPLY)
    ending = jnp.select(
        [cue == Cue.WHOLE_REPLY, cue == Cue.REPLY_OPENING], [Hint.END_TURN, Hint.END_LINE], Hint.END
    )
    display = _choose(computed, Display.fresh(), before.display)
    display = _choose(opens, display.opened(result, needs_space, ending), advance(display, result, key))

    spoken = Progress(step.parser, conversation, display, jnp.bool_(False), jnp.bool_(False))
    silent = before._replace(
        display=_choose(key == Key.SPACE, display, before.display),
        spaced=before.spaced | (key == Key.SPACE),
        escaped=key == Key.BACKSLASH,
    )
    now = _choose(_silent(key), silent, spoken)
    following = Machine(now, before, pressed >= Key.WORD, result, machine.serial + computed, machine.segment)
    return _choose(pressed == Key.NOTHING, machine, following)


def _evaluate_rows(steps: _Step) -> tuple[Result, Array]:
    """Long arithmetic runs only for the rows that call for it, one after another."""

    def next_row(loop: tuple[Array, Any]) -> tuple[Array, Any]:
        pending, outcomes = loop
        row = jnp.argmax(pending)
        outcome = evaluate(*jax.tree.map(lambda leaf: leaf[row], (steps.before.parser, steps.trigger)))
        return pending.at[row].set(False), jax.tree.map(
            lambda all_, one: all_.at[row].set(one), outcomes, outcome
        )

    batch = len(steps.key)
    blank = Machine.fresh(batch).result, jnp.zeros(batch, jnp.int32)
    pending = steps.trigger != Trigger.NONE
    # Entering the loop costs as much as all the rest of a key, even when it has no row to work on.
    return jax.lax.cond(
        pending.any(),
        lambda: jax.lax.while_loop(lambda loop: loop[0].any(), next_row, (pending, blank))[1],
        lambda: blank,
    )


def _press_chords(machine: Machine, chords: Int[Array, "batch keys"]) -> tuple[Machine, Int[Array, "batch"]]:
    def press(slot: Array, loop: tuple[Machine, Array]) -> tuple[Machine, Array]:
        machine, earlier_reasons = loop
        steps = jax.vmap(_parse)(machine, chords[:, slot])
        results, reasons = _evaluate_rows(steps)
        machine = jax.vmap(_finish)(machine, chords[:, slot], steps, results, reasons)
        return machine, jnp.maximum(earlier_reasons, reasons)

    longest = (chords != Key.NOTHING).any(axis=0).sum()
    return jax.lax.fori_loop(0, longest, press, (machine, jnp.zeros(len(chords), jnp.int32)))


def _read_out(machine: Machine, reason: Array, group: int) -> Readout:
    display, result = machine.now.display, machine.result
    stating = is_stating(display, result)
    text = result.texts[display.as_money.astype(jnp.int32)]
    piece = shown(display, result, group)
    return Readout(piece, reason, stating, machine.serial, result.tape, text, display.cursor, display.grouped)


def _take_token(
    machine: Machine, chord: Int[Array, "batch keys"], segment: Int[Array, "batch"], group: int
) -> tuple[Machine, Readout]:
    real, fresh = segment != 0, Machine.fresh(len(chord))._replace(segment=segment)
    machine = jax.vmap(_choose)(real & (segment != machine.segment), fresh, machine)
    machine, reasons = _press_chords(machine, jnp.where(real[:, None], chord, Key.NOTHING))
    readout = jax.vmap(_read_out, (0, 0, None))(machine, reasons, group)
    piece, stating = jnp.where(real, readout.piece, DARK), real & readout.stating
    return machine, readout._replace(piece=piece, stating=stating)


def _at_rest(progress: Progress) -> Array:
    idle = (progress.display.mode == Mode.IDLE) & ~progress.escaped
    return idle & progress.parser.between_expressions & dialogue.sleeps(progress.dialogue)


def run(
    machine: Machine, chords: Int[Array, "batch time keys"], segment_ids: Int[Array, "batch time"], group: int
) -> tuple[Machine, Readout]:
    """Press each token's keys in turn. Chords are padded with `NOTHING`. Each row skips at its own pace."""
    batch, time = segment_ids.shape
    if time == 1:
        machine, readout = _take_token(machine, chords[:, 0], segment_ids[:, 0], group)
        return machine, jax.tree.map(lambda leaf: leaf[:, None], readout)
    rows, slots, stops = jnp.arange(batch), jnp.arange(time), next_stops(chords, segment_ids)
    ends = jnp.where(segment_ids != 0, slots + 1, 0).max(axis=1)

    def take_next(loop: tuple[Array, Machine, Readout, Array]) -> tuple[Array, Machine, Readout, Array]:
        at, machine, readouts, taken = loop
        at = jnp.where(_at_rest(machine.now) & (at < ends), stops[rows, at], at)
        segment = jnp.where(at < ends, segment_ids[rows, at], 0)
        machine, readout = _take_token(machine, chords[rows, at], segment, group)
        readouts, taken = jax.tree.map(
            lambda all_, one: all_.at[rows, at].set(one, mode="drop"), (readouts, taken), (readout, True)
        )
        return at + 1, machine, readouts, taken

    first = jax.vmap(_read_out, (0, 0, None))(machine, jnp.zeros(batch, jnp.int32), group)
    blank = jax.tree.map(lambda leaf: jnp.repeat(leaf[:, None], time, axis=1), first)
    start = jnp.zeros(batch, jnp.int32), machine, blank, jnp.zeros((batch, time), bool)
    _, machine, readouts, taken = jax.lax.while_loop(lambda loop: (loop[0] < ends).any(), take_next, start)

    latest = jax.lax.cummax(jnp.where(taken, slots, 0), axis=1)
    readouts = jax.tree.map(lambda leaf: leaf[rows[:, None], latest], readouts)
    return machine, readouts._replace(
        piece=jnp.where(taken, readouts.piece, DARK),
        reason=jnp.where(taken, readouts.reason, Reason.NONE),
        stating=taken & readouts.stating,
    )
