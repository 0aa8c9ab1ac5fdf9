"""What R remembers from token to token, worked out for all the tokens of a row at once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.calculator.arrays import ints, latest, lookup
from mutjax.calculator.reading.history import HISTORY

NEVER = -2 * HISTORY  # as a place in the stream
REMEMBERED_EQUATIONS = 8


class Memory(NamedTuple):
    # Places in the stream.
    trigger: Array  # where the held result was called for
    reply: Array  # where the assistant's turn began
    due: Array  # where the answer to the question last fell due
    # Of the reply.
    has_question: Array  # whose answer is left to fall due
    reply_vetoed: Array
    # Of the held result.
    steps: Array  # a working step may come
    dictates: Array
    muted: Array
    in_view: Array  # the text may still be stating it
    rivals: Array  # the longest start that a later number has shared with it
    sharing: Array  # likewise of the number in progress, unless that is the whole result
    departed: Array  # the text didn't go on with it in full
    contradicted: Array  # its pattern, if the text went on with another number
    stated_otherwise: Array  # the identities of such equations

    @classmethod
    def blank(cls) -> "Memory":
        return cls._make([*ints([NEVER] * 3 + [0] * 10), np.zeros(REMEMBERED_EQUATIONS, np.int32)])

    def moved(self, keys: Array) -> "Memory":
        """As the history moves on by so many keys."""
        trigger, reply, due = (
            jnp.where(at == NEVER, at, jnp.maximum(at - keys, NEVER + 1)) for at in self[:3]
        )
        return self._replace(trigger=trigger, reply=reply, due=due)


def held(changes: Bool[Array, "time"], values: Array, before: Array) -> Array:
    """At each token, the value from the latest one that `changes` it."""
    return lookup(jnp.concatenate([before[None], values.astype(before.dtype)]), latest(changes) + 1)


class Timeline:
    """Each field of `Memory` after each token. A new text starts from a blank one."""

    def __init__(self, before: Memory, starts: Bool[Array, "time"]) -> None:
        self.before, self.starts, self._fields = before, starts, dict[str, Array]()

    def __getitem__(self, name: str) -> Int[Array, "time ..."]:
        return self._fields[name]

    def __setitem__(self, name: str, values: Array) -> None:
        self._fields[name] = values.astype(jnp.int32)

    def hold(self, changes: Bool[Array, "time"], **values: Array) -> None:
        """Set these fields wherever `changes` holds."""
        blank, before = (
            jnp.stack([getattr(of, name) for name in values]) for of in (Memory.blank(), self.before)
        )
        new = jnp.where(changes[:, None], jnp.stack(list(values.values()), axis=1, dtype=jnp.int32), blank)
        self._fields |= zip(values, held(changes | self.starts, new, before).T, strict=True)

    def earlier(self, name: str, values: Array | None = None) -> Int[Array, "time ..."]:
        """As it stood before each token."""
        after = self[name] if values is None else values
        shifted = jnp.concatenate([getattr(self.before, name)[None], after[:-1]])
        return jnp.where(self.starts, getattr(Memory.blank(), name)[..., None], shifted.T).T

    def last(self) -> Memory:
        return Memory(**{name: values[-1] for name, values in self._fields.items()})
