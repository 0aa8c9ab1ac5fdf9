"""The calculator as a `Rule`: key logits in, the display out."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mutjax.mutation.calculator import machine
from mutjax.mutation.calculator.display import Hint, pieces
from mutjax.mutation.calculator.keys import CHORD_LENGTH, Key, parse_chord
from mutjax.mutation.calculator.machine import Machine, Readout
from mutjax.mutation.rule import register_rule


class Trace(NamedTuple):
    chord: Int[Array, "batch time"]  # the likeliest, as an index into `Calculator.chords`
    confidence: Float[Array, "batch time"]
    readout: Readout


@register_rule
@dataclass(frozen=True)
class Calculator:
    """Takes a logit for each chord, and gives the piece on display as one-hot, or zeros while dark."""

    name: ClassVar[str] = "calculator"
    replaces: ClassVar[bool] = False
    chords: tuple[str, ...] = tuple(Key.__members__)  # every run of keys that one token can press
    digit_group: int = 1  # the most digits in one token: 3 for Llama 3
    threshold: float = 0.5  # a chord less likely than this presses UNSURE

    def __post_init__(self) -> None:
        if unknown := {name for chord in self.chords for name in chord.split()} - Key.__members__.keys():
            raise ValueError(f"unknown keys {sorted(unknown)}: the mutation may need a newer mutjax")

    @property
    def pieces(self) -> tuple[Hint | str, ...]:
        return pieces(self.digit_group)

    def widths(self, lanes: int) -> tuple[int, int]:
        return len(self.chords), len(self.pieces)

    def init_state(self, batch: int) -> Machine:
        return Machine.fresh(batch)

    def __call__(
        self,
        reading: Float[Array, "batch time chords"],
        state: Machine,
        segment_ids: Int[Array, "batch time"],
    ) -> tuple[Float[Array, "batch time pieces"], Machine, Trace]:
        chord, confidence = reading.argmax(axis=-1), jax.nn.softmax(reading).max(axis=-1)
        keys = self.key_table()[jnp.where(confidence >= self.threshold, chord, len(self.chords))]
        with jax.enable_x64(False):  # R is int32 throughout, whatever the caller has set
            state, readout = _run(state, keys, segment_ids.astype(jnp.int32), self.digit_group)
        return jax.nn.one_hot(readout.piece, len(self.pieces)), state, Trace(chord, confidence, readout)

    def key_table(self) -> Int[Array, "chords+1 keys"]:
        """Each chord's keys, and last those of an unsure token."""
        chords = [*map(parse_chord, self.chords), (Key.UNSURE,)]
        padding = (Key.NOTHING,) * CHORD_LENGTH
        return jnp.asarray(np.array([(chord + padding)[:CHORD_LENGTH] for chord in chords], np.int32))


_run = jax.jit(machine.run, static_argnums=3)  # traced once for each shape, however many programs hold it
