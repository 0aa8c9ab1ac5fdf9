"""Sizes are rounded up, because each shape takes seconds to compile."""

from typing import NamedTuple

import jax

_FEW = 32  # tokens of a prompt
_HEADROOM = 256  # a reply that outgrows this moves to a larger cache


class Tuning(NamedTuple):
    prompts_at_once: int
    tokens_at_once: int  # of those prompts together
    least_pass: int  # a pass over fewer tokens than this takes nearly as long
    worth_a_shape: float  # weights × tokens: saving less work than this doesn't repay a compilation
    rule_draft: int  # the most tokens that are checked at once
    least_rule_draft: int  # checking fewer than this takes longer than generating them
    copied_draft: int
    least_repeat: int  # after a shorter one, a copy is wrong too often
    worth_copies: float  # weights: a smaller model's pass is too quick to repay a turn of the host


# A CPU is soon bound by arithmetic, so there padding costs more than another call, and so does a long guess.
_CPU = Tuning(
    16, 256, 128, 2e11, rule_draft=32, least_rule_draft=8, copied_draft=2, least_repeat=2, worth_copies=1e9
)
_ACCELERATOR = Tuning(
    64, 8192, 512, 1e14, rule_draft=8, least_rule_draft=3, copied_draft=8, least_repeat=1, worth_copies=1e9
)


def tuning() -> Tuning:
    return _CPU if jax.default_backend() == "cpu" else _ACCELERATOR


def bucket(size: int, least: int = 64) -> int:
    return max(least, 1 << (size - 1).bit_length())


def chunk_length(rows: int, longest: int, longest_of_job: int) -> int:
    """How many tokens of each prompt to read at once: few, the same for a whole job, or as many as fit."""
    few = _FEW if rows == 1 else min(max(longest_of_job + -longest_of_job % 8, 16), _FEW)
    fitting = min(tuning().tokens_at_once // rows, bucket(longest, 256))
    return few if longest <= 3 * few else max(fitting, few)


def slots(length: int, room: int) -> int:
    """How many to provide for a reply that may grow by `room` tokens."""
    return length + min(room, _HEADROOM)


def capacity(rows: int, needed: int) -> int:
    """Decoding reads the whole cache, so beyond 256 slots there is a size between each two powers of two."""
    size = bucket(needed, max(256 // rows, 64))
    return size * 3 // 4 if size > 256 and needed <= size * 3 // 4 else size
