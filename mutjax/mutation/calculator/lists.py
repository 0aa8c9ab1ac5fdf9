"""Lists, vectors and matrices. Every form that can be computed is in one table, with its program."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from mutjax.mutation.calculator.expression import SLOTS, Expression
from mutjax.mutation.calculator.programs import (
    OPERAND_COUNT,
    PROGRAM_LENGTH,
    RESULTS,
    SCRATCH,
    Instruction,
    Program,
    padded,
)
from mutjax.mutation.calculator.rationals import Op
from mutjax.mutation.calculator.tape import MAX_OPERANDS, Symbol

MAX_ITEMS = 16
MAX_SIDE = 3


class _Form(NamedTuple):
    function: Symbol
    outline: list[int]  # an `_entry` for each operand
    instructions: list[Instruction]
    first_result: int = 0
    shape: tuple[int, int] = (0, 0)


def _entry(depth: Any, joint: Any, joint_depth: Any) -> Any:
    return (depth * 256 + joint_depth) * 64 + joint


def _outline(shape: tuple[int, ...], then: Symbol) -> list[int]:
    """A nested list of this shape, followed by the joint `then` outside all brackets."""
    inner = [np.flatnonzero(index)[-1] + 1 for index in list(np.ndindex(shape))[1:]]
    return [*(_entry(len(shape), Symbol.NEXT, depth) for depth in inner), _entry(len(shape), then, 0)]


def _flat(count: int, joint: Symbol = Symbol.NEXT) -> list[int]:
    return [_entry(0, joint, 0)] * (count - 1) + [_entry(0, Symbol.BLANK, 0)]


def _fold(op: Op, count: int) -> list[Instruction]:
    return [(op, 0, 0, item) for item in range(1, count)]


def _sum_of_products(target: int, pairs: list[tuple[int, int]]) -> list[Instruction]:
    return [
        step for a, b in pairs for step in [(Op.MULTIPLY, SCRATCH, a, b), (Op.ADD, target, target, SCRATCH)]
    ]


def _statistics(count: int) -> Iterator[_Form]:
    items, total, per_item = _flat(count), _fold(Op.ADD, count), (Op.DIVIDE, 0, 0, OPERAND_COUNT)
    yield _Form(Symbol.SUM, items, total)
    yield _Form(Symbol.PRODUCT, items, _fold(Op.MULTIPLY, count))
    yield _Form(Symbol.MEAN, items, [*total, per_item])
    squares = _sum_of_products(RESULTS, [(item, item) for item in range(count)])
    spread = [(Op.MULTIPLY, 0, 0, 0), per_item, (Op.SUBTRACT, 0, RESULTS, 0), per_item]
    yield _Form(Symbol.VARIANCE, items, [*squares, *total, *spread])
    whole: list[Instruction] = [(Op.WHOLE, item, item, item) for item in range(count)]
    for function, op in [(Symbol.AND_ALL, Op.AND), (Symbol.OR_ALL, Op.OR), (Symbol.XOR_ALL, Op.XOR)]:
        yield _Form(function, items, whole + _fold(op, count))


def _pairs() -> Iterator[_Form]:
    S = Symbol
    for function, joint, op in [
        (S.SUM, S.TO, Op.ADD),
        (S.PRODUCT, S.BY, Op.MULTIPLY),
        (S.QUOTIENT, S.BY, Op.DIVIDE),
        (S.QUOTIENT, S.NEXT, Op.DIVIDE),
        (S.DIFFERENCE, S.NEXT, Op.SUBTRACT),
        (S.DISTANCE, S.NEXT, Op.DISTANCE),
    ]:
        yield _Form(function, _flat(2, joint), _fold(op, 2))
    yield _Form(S.TAKE, _flat(2, S.FROM), [(Op.SUBTRACT, 0, 1, 0)])


def _products(left: tuple[int, ...], right: tuple[int, ...]) -> Iterator[_Form]:
    a = np.arange(np.prod(left)).reshape(-1, left[-1])
    b = a.size + np.arange(np.prod(right)).reshape(right[0], -1)
    instructions = [
        step
        for target, (row, column) in enumerate(itertools.product(a, b.T), RESULTS)
        for step in _sum_of_products(target, list(zip(row, column, strict=True)))
    ]
    rows, columns = (0, 0, *left[:-1], *right[1:])[-2:]
    S = Symbol
    notations = [(S.BLANK, S.DOT), (S.DOT_PRODUCT, S.NEXT)]
    if len(left) == 2:  # between two vectors, × may be the cross product
        notations += [(S.BLANK, S.MULTIPLY), (S.BLANK, S.TIGHT_X), (S.PRODUCT, S.NEXT), (S.PRODUCT, S.BY)]
    for function, joint in notations:
        outline = _outline(left, joint) + _outline(right, S.BLANK)
        yield _Form(function, outline, instructions, RESULTS, (rows, columns))


def _forms() -> Iterator[_Form]:
    yield from _pairs()
    for count in range(2, MAX_ITEMS + 1):
        yield from _statistics(count)
        yield from _products((count,), (count,))
    sides = range(1, MAX_SIDE + 1)
    for rows, inner in itertools.product(sides, sides):
        for right in [(inner,), *((inner, columns) for columns in sides)]:
            yield from _products((rows, inner), right)


@functools.cache
def _table() -> tuple[np.ndarray, ...]:
    forms = list(_forms())
    return (
        np.array(
            [[form.function, *form.outline] + [0] * (MAX_OPERANDS - len(form.outline)) for form in forms],
            np.int32,
        ),
        np.array([padded(form.instructions, PROGRAM_LENGTH) for form in forms], np.int8),
        np.array([form.first_result for form in forms], np.int32),
        np.array([form.shape for form in forms], np.int32),
    )


def list_program(expression: Expression) -> tuple[Program, Bool[Array, ""]]:
    """The program of the form that the expression has, and whether it has one."""
    outlines, *programs = _table()
    joined = expression.joints != Symbol.BLANK
    outermost = jnp.min(jnp.where(joined, expression.joint_depths, MAX_OPERANDS))
    joint_depths = jnp.where(joined, expression.joint_depths - outermost, 0)
    outline = _entry(expression.depths - outermost, expression.joints, joint_depths) * (
        expression.count > SLOTS
    )
    matches = (outlines == jnp.append(expression.function, outline)).all(axis=1)
    return Program(
        *(jnp.asarray(part)[matches.argmax()].astype(jnp.int32) for part in programs)
    ), matches.any()
