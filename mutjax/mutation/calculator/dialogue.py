"""Follows a question from where it is asked to where its answer is due."""

import functools
import itertools
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mutjax.mutation.calculator.keys import DIGITS, FUNCTION_WORDS, OPERATOR_WORDS, WORDS, Key
from mutjax.mutation.calculator.skipping import WAKING_KEYS
from mutjax.mutation.calculator.tables import tabulate


class Cue(IntEnum):
    NONE = 0
    ANSWER = auto()  # "Answer:" after a question
    WHOLE_REPLY = auto()  # the assistant's turn begins, and the question was all that the user wanted
    REPLY_OPENING = auto()  # likewise, but the user went on: "Explain how."


class _Phase(Enum):
    OPEN = auto()
    QUALIFIED = auto()  # the turn says something that may change the answer: "in binary", "then add 2"
    TASKED = auto()  # likewise, unless this is the "how" of "how much"
    ASKED = auto()
    PROMPTED = auto()  # "Answer" has followed the question
    ENDED = auto()  # the turn is over
    ADDRESSED = auto()  # "assistant" has followed it


class _State(NamedTuple):
    phase: _Phase
    went_on: bool = False


_QUALIFIERS = {*DIGITS, *OPERATOR_WORDS, *FUNCTION_WORDS, Key.SPOIL, Key.SETTING, Key.UNSURE, Key.QUESTION}


def _follow(state: _State, key: Key, asks: bool) -> tuple[_State, Cue]:
    phase = state.phase
    if asks:
        state = _State(_Phase.ASKED if phase is _Phase.OPEN else _Phase.QUALIFIED)
        return (state, Cue.NONE) if key is Key.QUESTION else _follow(state, key, False)

    if phase in (_Phase.ENDED, _Phase.ADDRESSED):
        if phase is _Phase.ADDRESSED and key is Key.NEWLINE:
            return _State(_Phase.OPEN), Cue.REPLY_OPENING if state.went_on else Cue.WHOLE_REPLY
        if key is Key.ASSISTANT:
            return state._replace(phase=_Phase.ADDRESSED), Cue.NONE
        return (state if key in (Key.BOUNDARY, Key.NEWLINE) else _State(_Phase.OPEN)), Cue.NONE

    if phase in (_Phase.ASKED, _Phase.PROMPTED):
        if phase is _Phase.PROMPTED and key in (Key.COLON, Key.IS):
            return _State(_Phase.OPEN), Cue.ANSWER
        if key in _QUALIFIERS:
            return _State(_Phase.QUALIFIED), Cue.NONE
        following = {Key.BOUNDARY: _Phase.ENDED, Key.ANSWER: _Phase.PROMPTED, Key.A: _Phase.PROMPTED}
        return _State(following.get(key, _Phase.ASKED), state.went_on or key in WORDS), Cue.NONE

    if key is Key.BOUNDARY or (phase, key) == (_Phase.TASKED, Key.ASK):
        return _State(_Phase.OPEN), Cue.NONE
    following = {Key.SETTING: _Phase.QUALIFIED, Key.TASK: _Phase.TASKED}
    return _State(following.get(key, phase) if phase is _Phase.OPEN else _Phase.QUALIFIED), Cue.NONE


@functools.cache
def _table() -> np.ndarray:
    def step(state: _State, given: tuple[Key, bool]) -> tuple[_State, tuple[int]]:
        following, cue = _follow(state, *given)
        return following, (cue,)

    return tabulate(_State(_Phase.OPEN), list(itertools.product(Key, (False, True))), step)


def sleeps(state: Array) -> Array:
    """Whether only a waking key, or a question, can change this state."""
    after_other_keys = np.delete(_table()[:, ::2, 0], WAKING_KEYS, axis=1)
    return jnp.asarray((after_other_keys == np.arange(len(_table()))[:, None]).all(axis=1))[state]


def follow(state: Array, key: Array, asks: Array) -> tuple[Array, Array]:
    """The next state, and the `Cue` that `key` gives. `asks` says that the key ends a question."""
    following, cue = jnp.asarray(_table())[state, 2 * key + asks]
    return following, cue
