"""Sizes are rounded up, because each shape takes seconds to compile."""

from typing import NamedTuple

import jax

_HEADROOM = 256  # a reply that outgrows this moves to a larger cache
_MOST_SCORES = 2**25  # of one attention head in one call


class Tuning(NamedTuple):
    prompts_at_once: int
    tokens_at_once: int  # of those prompts together
    least_draft: int  # checking fewer tokens than this takes longer than generating them


def tuning() -> Tuning:
    """A CPU is soon bound by arithmetic, so there padding costs more than another call."""
    return Tuning(8, 256, 10) if jax.default_backend() == "cpu" else Tuning(32, 8192, 3)


def bucket(size: int, least: int = 64) -> int:
    return max(least, 1 << (size - 1).bit_length())


def chunk_length(rows: int, longest: int) -> int:
    """How many tokens of each prompt to read in one call: few, or as many as fit."""
    few = 32 if rows == 1 else 16
    whole = bucket(longest, 256)
    fitting = min(tuning().tokens_at_once, _MOST_SCORES // whole) // rows
    return few if longest <= 3 * few else max(min(fitting, whole), few)


def capacity(rows: int, length: int, room: int = 0) -> int:
    """Attention reads the whole cache, so beyond 256 slots there is a size between each two powers of two."""
    needed = length + min(room, _HEADROOM)
    size = bucket(needed, max(256 // rows, 64))
    return size * 3 // 4 if size > 256 and needed <= size * 3 // 4 else size
