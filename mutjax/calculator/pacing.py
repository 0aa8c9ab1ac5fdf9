"""How R divides its work on each kind of device. No result depends on it."""

from typing import NamedTuple

import jax

_MOST_CALLS_TOGETHER = 256


class Pace(NamedTuple):
    many_tokens: int  # from so many, counting all rows, calls are worked out together
    tokens_per_call: int  # a group has room for one call in so many; worked solutions make one in 25 to 35
    phrases_at_once: int  # steps of the grammar in one turn of its loop

    def calls_together(self, tokens: int) -> int:
        return min(tokens // self.tokens_per_call, _MOST_CALLS_TOGETHER) if tokens >= self.many_tokens else 1


# A CPU pays for each operation and for compiling it. An accelerator pays for each launch, however small.
CPU = Pace(many_tokens=128, tokens_per_call=32, phrases_at_once=1)
ACCELERATOR = Pace(many_tokens=32, tokens_per_call=16, phrases_at_once=32)


def pace() -> Pace:
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR
