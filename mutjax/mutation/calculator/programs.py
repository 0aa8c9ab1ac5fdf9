"""Programs for a register machine, and their making from infix expressions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from mutjax.mutation.calculator import naturals as nat
from mutjax.mutation.calculator.expression import SLOTS, Expression
from mutjax.mutation.calculator.keys import among
from mutjax.mutation.calculator.rationals import Op, Rational, apply
from mutjax.mutation.calculator.tape import MAX_OPERANDS, Reason, Symbol

MAX_RESULTS = 9  # a 3 × 3 matrix

# The registers after the operands'. Those without a constant start at zero.
TWO, OPERAND_COUNT, SCRATCH, RESULTS = range(MAX_OPERANDS, MAX_OPERANDS + 4)
REGISTERS = RESULTS + MAX_RESULTS

Instruction = tuple[int, int, int, int]  # op, target, left, right
SKIP = (-1, 0, 0, 0)
_MACRO_LENGTH = 5
PROGRAM_LENGTH = _MACRO_LENGTH * MAX_OPERANDS


class Program(NamedTuple):
    instructions: Int[Array, "steps 4"]
    first_result: Int[Array, ""]
    shape: Int[Array, "2"]  # rows and columns; 0 for an axis that the result lacks


def _macros() -> dict[Symbol, tuple[int, list[Instruction]]]:
    """Each operator's precedence (Python's), and the instructions that leave its value in register `a`."""
    S, a, b, t = Symbol, -1, -2, SCRATCH
    whole_a, whole_b = (Op.WHOLE, a, a, a), (Op.WHOLE, b, b, b)
    add, subtract, multiply, divide = ((op, a, a, b) for op in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE))
    scale = [whole_a, (Op.COUNT, b, b, b), (Op.POWER, b, TWO, b)]
    return {
        S.OR: (1, [whole_a, whole_b, (Op.OR, a, a, b)]),
        S.XOR: (2, [whole_a, whole_b, (Op.XOR, a, a, b)]),
        S.AND: (3, [whole_a, whole_b, (Op.AND, a, a, b)]),
        S.SHIFT_LEFT: (4, [*scale, multiply]),
        S.SHIFT_RIGHT: (4, [*scale, divide, (Op.FLOOR, a, a, a)]),
        S.ADD: (5, [add]),
        **dict.fromkeys([S.SUBTRACT, S.TIGHT_DASH], (5, [subtract])),
        **dict.fromkeys([S.MULTIPLY, S.TIGHT_X, S.DOT, S.OF, S.ADJACENT], (6, [multiply])),
        **dict.fromkeys([S.DIVIDE, S.TIGHT_SLASH], (6, [divide])),
        S.MODULO: (6, [(Op.DIVIDE, t, a, b), (Op.FLOOR, t, t, t), (Op.MULTIPLY, b, b, t), subtract]),
        S.POWER: (7, [whole_b, (Op.POWER, a, a, b)]),
        S.NEGATE: (7, [subtract]),
        S.NOT: (7, [whole_b, subtract]),
        S.FRACTION_BAR: (8, [divide]),
    }


def padded(instructions: list[Instruction], length: int) -> list[Instruction]:
    return instructions + [SKIP] * (length - len(instructions))


def infix_program(expression: Expression) -> Program:
    """Operators run in order of depth and precedence, each leaving its value in its leftmost operand."""
    macros = [_macros().get(symbol, (0, [])) for symbol in range(max(Symbol) + 1)]  # type: ignore[call-overload]
    precedence = jnp.array([level for level, _ in macros])[expression.joints]
    templates = jnp.array([padded(steps, _MACRO_LENGTH) for _, steps in macros])[expression.joints]

    from_right = among(expression.joints, [Symbol.POWER, Symbol.NEGATE, Symbol.NOT])
    urgency = (16 * expression.joint_depths + precedence) * 64 + jnp.where(from_right, SLOTS, -SLOTS)
    later = urgency[None, :] < urgency[:, None]
    left = jnp.max(jnp.where(later & np.tri(MAX_OPERANDS, k=-1, dtype=bool), SLOTS + 1, 0), axis=1)

    registers = templates[..., 1:]
    registers = jnp.select(
        [registers == -1, registers == -2], [left[:, None, None], SLOTS[:, None, None] + 1], registers
    )
    instructions = templates.at[..., 1:].set(registers)[jnp.argsort(-urgency)]
    return Program(instructions.reshape(PROGRAM_LENGTH, 4), jnp.int32(0), jnp.zeros(2, jnp.int32))


def run(program: Program, expression: Expression) -> tuple[Rational, Int[Array, ""]]:
    """The registers at the end, and the `Reason` if the program stopped early."""
    spare = REGISTERS - MAX_OPERANDS
    constants = jnp.zeros(spare, jnp.int32).at[:2].set(jnp.stack([2, expression.count]))
    unset, ones = jnp.zeros(spare, bool), jnp.tile(nat.natural(1), (spare, 1))
    extra = Rational(unset, nat.natural(constants[:, None]), ones, unset)
    registers = jax.tree.map(lambda *parts: jnp.concatenate(parts), expression.operands, extra)

    def next_after(step: Array) -> Array:
        steps = jnp.arange(PROGRAM_LENGTH)
        return jnp.min(jnp.where((steps > step) & (program.instructions[:, 0] >= 0), steps, PROGRAM_LENGTH))

    def execute(loop: tuple[Array, Rational, Array]) -> tuple[Array, Rational, Array]:
        step, registers, _ = loop
        op, target, left, right = program.instructions[step]
        value, reason = apply(op, register(registers, left), register(registers, right))
        return (
            next_after(step),
            jax.tree.map(lambda all_, one: all_.at[target].set(one), registers, value),
            reason,
        )

    start = (next_after(jnp.int32(-1)), registers, jnp.int32(Reason.NONE))
    return jax.lax.while_loop(lambda loop: (loop[0] < PROGRAM_LENGTH) & (loop[2] == 0), execute, start)[1:]


def register(registers: Rational, index: Array) -> Rational:
    return jax.tree.map(lambda part: part[index], registers)
