"""Recognises a product of two vectors or matrices, written as nested lists of plain numbers."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from mutjax.calculator.arrays import first, lookup, stored
from mutjax.calculator.reading.expression import AT, Expression
from mutjax.calculator.reading.tape import Mark

MAX_ITEMS = 16
MAX_SIDE = 3


class Product(NamedTuple):
    found: Bool[Array, ""]
    starts: Int[Array, "2"]  # the first slot of each factor
    inner: Int[Array, ""]
    shape: Int[Array, "2"]  # rows and columns; 0 for an axis that the result lacks


def find_product(expression: Expression) -> Product:
    operands = expression.operands
    commas, head = expression.written(","), (operands.marks[0] == Mark.PREFIX).astype(jnp.int32)
    others = expression.real & ~commas & (head <= AT)
    middle, end = first(others), expression.real.sum() + 1
    outer = lookup(operands.joint_depths, middle)

    starts, counts = jnp.stack([head, middle + 1]), jnp.stack([middle + 1 - head, end - middle - 1])
    starts, counts, outer, middle = stored((starts, counts, outer, middle))
    index = AT - starts[:, None]
    items, between = (index >= 0) & (index < counts[:, None]), (index >= 0) & (index < counts[:, None] - 1)
    ranks = stored(lookup(operands.depths, starts) - outer)
    new_row = between & (ranks[:, None] == 2) & (operands.joint_depths == outer + 1)
    rows = 1 + new_row.sum(axis=1, dtype=jnp.int32)
    widths = jnp.maximum(counts // rows, 1)
    rows, widths, new_row = stored((rows, widths, new_row))
    regular = (
        (~items | (operands.depths == outer + ranks[:, None])).all()
        & (~between | (new_row == ((index + 1) % widths[:, None] == 0))).all()
        & (~between | (operands.joint_depths > outer)).all()
        & ((rows * widths == counts) & (ranks >= 1) & (ranks <= 2)).all()
    )

    is_matrix = ranks == 2
    dotted = lookup(expression.are("dot"), middle)
    multiplied = lookup(expression.are("multiply") & ~expression.written(""), middle)
    # Between two vectors, × may be the cross product.
    sensible = jnp.where(
        is_matrix[0],
        (dotted | multiplied) & (jnp.maximum(rows, widths) <= MAX_SIDE).all(),
        dotted & ~is_matrix[1] & (widths[0] <= MAX_ITEMS),
    )
    fits = widths[0] == jnp.where(is_matrix[1], rows[1], widths[1])
    plain = (expression.operations[0] == 0) | (head == 0)
    found = commas.any() & (others.sum() == 1) & plain & regular & sensible & fits & ~operands.constants.any()
    found = stored(found)
    shape = jnp.where(is_matrix[1], jnp.stack([rows[0], widths[1]]), jnp.stack([0, rows[0] * is_matrix[0]]))
    return Product(found, starts, widths[0], shape * found)
