"""Turns a state machine written in Python into arrays that a compiled graph can index."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

State = TypeVar("State", bound=Hashable)


def tabulate(
    start: State, inputs: Sequence[Any], step: Callable[[State, Any], tuple[State, Sequence[int]]]
) -> np.ndarray:
    """Number the states that can be reached, `start` being 0.

    Row `[state, input]` of the result is the next state's number, then the step's outputs.
    """
    states, numbers, rows = [start], {start: 0}, []
    for state in states:  # grows as new states are found
        for given in inputs:
            following, outputs = step(state, given)
            if following not in numbers:
                numbers[following] = len(states)
                states.append(following)
            rows.append((numbers[following], *outputs))
    return np.array(rows, np.int32).reshape(len(states), len(inputs), -1)
