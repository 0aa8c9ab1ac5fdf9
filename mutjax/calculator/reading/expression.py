"""Gives each joint its operation, and makes a tree of them by precedence."""

import functools
from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from mutjax.calculator.arithmetic.registers import SLOTS
from mutjax.calculator.arrays import (
    ahead,
    among,
    cases,
    first,
    ints,
    last,
    lookup,
    running_max,
    running_sum,
    stored,
)
from mutjax.calculator.operation import Level, Trait
from mutjax.calculator.operations import OPERATIONS, numbered
from mutjax.calculator.reading.operands import Operands
from mutjax.calculator.reading.phrases import SPACED, Form, Place, Use, numbers_of, phrasebook
from mutjax.calculator.reading.tape import Mark

AT = np.arange(SLOTS, dtype=np.int32)
BEFORE = AT[None, :] < AT[:, None]  # [i, j]: j stands before i
_UNKNOWN, _SILENT_HEAD, _SILENT_TAIL, _SILENT_LINK = range(4)


class Expression(NamedTuple):
    """Arrays are by joint. A node is a slot, or `SLOTS` plus a joint."""

    operands: Operands
    uses: Int[Array, "slots"]  # indices into `all_uses()`
    operations: Int[Array, "slots"]  # 0 for a joint that does nothing
    levels: Int[Array, "slots"]
    forms: Int[Array, "slots"]
    owners: Int[Array, "slots"]  # the first of its pair, or -1
    left: Int[Array, "slots"]
    right: Int[Array, "slots"]
    order: Int[Array, "slots"]  # when it is worked out
    covers: Bool[Array, "slots slots"]  # [i, j]: joint j is i, or under it

    @property
    def real(self) -> Bool[Array, "slots"]:
        return self.operands.marks != Mark.BLANK

    @property
    def unknown(self) -> Bool[Array, "slots"]:
        return self.real & (self.uses == _UNKNOWN)

    @property
    def root(self) -> Int[Array, ""]:
        return first(self.order == self.real.sum() - 1)

    def are(self, *names: str) -> Bool[Array, "slots"]:
        return among(self.operations, numbered(*names))

    def having(self, trait: Trait) -> Bool[Array, "slots"]:
        return among(
            self.operations, [number for number, one in enumerate(OPERATIONS, 1) if one.traits & trait]
        )

    def written(self, *texts: str, tight: bool = False) -> Bool[Array, "slots"]:
        marks = self.operands.marks
        return among(self.operands.phrases, numbers_of(*texts)) & ((marks == Mark.TIGHT_INFIX) | (not tight))

    def formed(self, form: Form) -> Bool[Array, "slots"]:
        return self.forms & int(form) != 0


@functools.cache
def all_uses() -> tuple[Use, ...]:
    silent = (
        Use(level=Level.PHRASE, constant=Fraction(0)),
        Use(),
        Use(level=Level.SUFFIX),
        Use(level=Level.PHRASE),
    )
    found = (use for one in phrasebook().phrases for use in (*one.alone.values(), *one.pairs.values()))
    return tuple(dict.fromkeys([*silent, *found]))


@functools.cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Uses by phrase and place; each phrase's row and column among the pairs; and uses by those."""
    phrases, index = phrasebook().phrases, {use: number for number, use in enumerate(all_uses())}
    alone = ints([[index[one.alone[at]] if at in one.alone else 0 for at in Place] for one in phrases])
    firsts = [one for one in phrases if one.pairs]
    seconds = sorted({second for one in firsts for second in one.pairs})
    sides, pairs = (
        np.zeros((len(phrases), 2), np.int32),
        np.zeros((len(firsts) + 1, len(seconds) + 1), np.int16),
    )
    sides[seconds, 1] = range(1, len(seconds) + 1)
    for row, one in enumerate(firsts, 1):
        sides[one.number, 0] = row
        pairs[row, sides[list(one.pairs), 1]] = [index[use] for use in one.pairs.values()]
    return alone, sides, pairs


def _use_fields(uses: Array) -> Array:
    return lookup(ints([(use.operation, use.level, use.form) for use in all_uses()]), uses)


def constant_operations(operands: Operands) -> Int[Array, "slots"]:
    return _use_fields(lookup(_tables()[0], operands.constants, Place.CONSTANT))[:, 0]


def same_group(operands: Operands) -> Bool[Array, "slots slots"]:
    """[i, j]: joint j stands before joint i, within the same brackets."""
    depths, real = operands.joint_depths, operands.marks != Mark.BLANK
    start = last(BEFORE & (depths[None, :] < depths[:, None]))
    return real[:, None] & BEFORE & (depths[None, :] == depths[:, None]) & (start[:, None] < AT)


def _pair_up(operands: Operands) -> tuple[Array, Array]:
    """Each joint's use and owner."""
    alone, sides, pairs = _tables()
    marks, depths, side = operands.marks, operands.joint_depths, lookup(sides, operands.phrases)
    candidates = lookup(pairs, side[None, :, 0], side[:, None, 1]).astype(jnp.int32)
    of_list = _use_fields(candidates)[..., 2] & int(Form.OF_LIST) != 0
    enclosing = last(BEFORE & (depths[None, :] < depths[:, None]))
    called = (
        (enclosing[:, None] == AT)
        & operands.before_bracket
        & (operands.phrases == numbers_of(",")[0])[:, None]
    )
    fits = (candidates > 0) & (same_group(operands) | called) & (marks > Mark.PREFIX)[:, None]
    fits &= of_list | (running_sum(fits.T).T == 1)
    owners = last(fits)

    owned = owners[:, None] == AT
    of_second, of_first = (jnp.where(owned, candidates, 0).max(axis=axis) for axis in (1, 0))
    on_first = _use_fields(jnp.stack([of_first, of_second]))[..., 2] & int(Form.ON_FIRST) != 0
    silent = cases(
        (marks == Mark.PREFIX, _SILENT_HEAD), (marks == Mark.SUFFIX, _SILENT_TAIL), otherwise=_SILENT_LINK
    )
    uses = cases(
        (of_first > 0, jnp.where(on_first[0], of_first, silent)),
        (of_second > 0, jnp.where(on_first[1], silent, of_second)),
        (marks == Mark.BLANK, _SILENT_LINK),
        otherwise=lookup(alone, operands.phrases, jnp.maximum(marks - Mark.CONSTANT, 0)),
    )
    return uses, owners


def build(operands: Operands) -> Expression:
    uses, owners = stored(_pair_up(operands))
    operations, levels, forms = _use_fields(uses).T
    marks, real = operands.marks, operands.marks != Mark.BLANK
    levels = jnp.where((marks == Mark.PREFIX) & (levels < Level.POWER), Level.FUNCTION, levels)

    # A fraction is one number after a whole one, and after a function or power that is put in words.
    wordy = (
        (forms & int(Form.WORDED) != 0)
        & (levels <= Level.FUNCTION)
        & ~among(levels, [Level.SUM, Level.PRODUCT])
    )
    leads = wordy | ahead(wordy & (levels == Level.PHRASE), 2) | (operands.phrases == numbers_of(SPACED)[0])
    slash = (marks == Mark.TIGHT_INFIX) & (operands.phrases == numbers_of("/")[0])
    fraction = slash & ahead(leads, -1) & (operands.joint_depths == ahead(operands.joint_depths, -1))
    levels = cases(
        (fraction, Level.LITERAL),
        ((levels == Level.FUNCTION) & operands.before_bracket, Level.CALL),
        otherwise=levels,
    )

    rank = jnp.where(levels == Level.FUNCTION, Level.POWER, levels)
    from_right = among(rank, [Level.POWER, Level.CALL])
    urgency = (16 * operands.joint_depths + rank) * 128 + jnp.where(from_right, AT, -AT)
    urgency = jnp.where(real, urgency, -1000 - AT)
    urgency = stored(urgency)
    later = urgency[None, :] < urgency[:, None]
    low, high = last(later & BEFORE), first(later & BEFORE.T)
    covers = (low[:, None] < AT) & (high[:, None] > AT) & real
    order = (~later).sum(axis=1, dtype=jnp.int32) - 1

    covers, order = stored((covers, order))

    def child(side: np.ndarray, slot: np.ndarray) -> Array:
        top = jnp.where(covers & side, order * SLOTS + AT, -1).max(axis=1)
        return jnp.where(top < 0, slot, SLOTS + top % SLOTS)

    left, right = child(BEFORE, AT), child(BEFORE.T, AT + 1)
    expression = Expression(operands, uses, operations, levels, forms, owners, left, right, order, covers)
    return _without_idle_degrees(expression)


def _without_idle_degrees(expression: Expression) -> Expression:
    """Outside a function of an angle, degrees are a unit like any other: 30° + 45° is 75."""
    converts = expression.having(Trait.OF_ANGLE) | expression.are("in radians")
    idle = expression.are("degrees") & ~(expression.covers & converts[:, None]).any(axis=0)
    return expression._replace(operations=jnp.where(idle, 0, expression.operations))


def leading_nodes(expression: Expression) -> Bool[Array, "slots"]:
    """The joints whose value a working step would begin with."""
    return expression.real & (expression.order == running_max(expression.order)) & (expression.operations > 0)
