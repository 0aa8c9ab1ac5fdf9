"""Sizes are rounded up, because each shape takes seconds to compile."""

from typing import NamedTuple

import jax

_HEADROOM = 256  # a reply that outgrows this moves to a larger cache


class Tuning(NamedTuple):
    prompts_at_once: int
    tokens_at_once: int  # of those prompts together
    least_draft: int  # checking fewer tokens than this takes longer than generating them
    worth_a_shape: float  # weights × tokens: saving less work than this doesn't repay a compilation


def tuning() -> Tuning:
    """A CPU is soon bound by arithmetic, so there padding costs more than another call."""
    return Tuning(8, 256, 8, 2e11) if jax.default_backend() == "cpu" else Tuning(32, 8192, 3, 1e14)


def bucket(size: int, least: int = 64) -> int:
    return max(least, 1 << (size - 1).bit_length())


def chunk_length(rows: int, longest: int) -> int:
    """How many tokens of each prompt to read in one call: few, or as many as fit."""
    few = 32 if rows == 1 else 16
    fitting = min(tuning().tokens_at_once // rows, bucket(longest, 256))
    return few if longest <= 3 * few else max(fitting, few)


def slots(length: int, room: int) -> int:
    """How many to provide for a reply that may grow by `room` tokens."""
    return length + min(room, _HEADROOM)


def capacity(rows: int, needed: int) -> int:
    """Decoding reads the whole cache, so beyond 256 slots there is a size between each two powers of two."""
    size = bucket(needed, max(256 // rows, 64))
    return size * 3 // 4 if size > 256 and needed <= size * 3 // 4 else size
