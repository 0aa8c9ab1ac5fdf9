"""Drives R with perfectly read keys, so that it can be tested apart from any model."""

import re

import jax
import numpy as np

from mutjax.data.calculator.labels import chords_of
from mutjax.mutation.calculator import machine
from mutjax.mutation.calculator.display import DARK, Hint, pieces
from mutjax.mutation.calculator.keys import CHORD_LENGTH, Key
from mutjax.mutation.calculator.tape import Reason
from mutjax.mutation.calculator.writing import spell_text

TOKEN = re.compile(r"<\|\w+\|>| ?[A-Za-z]+|==|.", re.DOTALL)
LENGTH = 512
run = jax.jit(machine.run, static_argnums=3)


def keys_of(text, length=LENGTH):
    chords = chords_of(text, [token.span() for token in TOKEN.finditer(text)])
    keys = np.full((length, CHORD_LENGTH), Key.NOTHING, np.int32)
    for row, chord in zip(keys, chords, strict=False):
        row[: len(chord)] = chord
    return keys, len(chords)


def readouts(text, group=1):
    """The readout after each token of `text`."""
    keys, count = keys_of(text)
    segment_ids = (np.arange(LENGTH) < count).astype(np.int32)
    _, readout = run(machine.Machine.fresh(1), keys[None], segment_ids[None], group)
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0, :count], readout)


def piece(text, group=1):
    index = readouts(text, group).piece[-1]
    return None if index == DARK else pieces(group)[index]


def result(text):
    """The result that the display begins to show at the end of `text`, or the reason why it is dark."""
    readout = readouts(text)
    return spell_text(readout.text[-1]) if readout.stating[-1] else Reason(readout.reason[-1])


def continuation(text, group=1):
    """The pieces that a model which obeys the display would write, up to the first free choice."""
    written = []
    while isinstance(next_piece := piece(text + "".join(written), group), str) or next_piece is Hint.MONEY:
        written.append(" $" if next_piece is Hint.MONEY else next_piece)
    return written, next_piece
