"""Steps through a program. Under `vmap`, several programs share each step."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from mutjax.calculator.arithmetic import numbers
from mutjax.calculator.arithmetic.assembler import DONE, Assembler
from mutjax.calculator.arithmetic.naturals import BASE
from mutjax.calculator.arithmetic.numbers import Number
from mutjax.calculator.arithmetic.registers import LOCALS, OUTPUTS, SLOTS
from mutjax.calculator.arrays import cases, first, lookup, places
from mutjax.calculator.reasons import Reason


class Library(NamedTuple):
    """Assembled kernels, with the constants that they and their callers need."""

    instructions: np.ndarray
    entries: dict[Callable[..., Any], int]
    constants: dict[Fraction, int]  # the register of each; those of 0 to `SLOTS` are in order
    constant_rows: np.ndarray

    @classmethod
    def of(cls, kernels: list[Callable[..., Any]], constants: list[Fraction]) -> "Library":
        assembler = Assembler(LOCALS)
        registers = {value: assembler.constant(value) for value in [*map(Fraction, range(SLOTS)), *constants]}
        entries = {kernel: assembler.entry(kernel) for kernel in kernels}
        values = jax.tree.map(
            lambda *parts: np.stack(parts), *(numbers.constant(*one) for one in assembler.constants)
        )
        with jax.ensure_compile_time_eval():
            return cls(assembler.instructions, entries, registers, np.asarray(numbers.pack(values)))


def run(
    library: Library, calls: Int[Array, "calls 4"], operands: Number, shape: Array
) -> tuple[Number, Array]:
    """Each call is an entry or `DONE`, then the registers of its two arguments and its result.

    Gives the outputs, and the `Reason` if the first has no value. Any other that fails stays zero.
    """
    constant_rows = jnp.asarray(library.constant_rows)
    registers = jnp.concatenate(
        [
            numbers.pack(operands),
            jnp.tile(constant_rows[0], (OUTPUTS.stop - SLOTS, 1)),
            lookup(constant_rows, shape),
            jnp.tile(constant_rows[0], (len(LOCALS), 1)),
            constant_rows,
        ]
    )
    entries = jnp.append(calls[:, 0], DONE)
    needed = first(calls[:, 3] == OUTPUTS.start)
    next_call = functools.partial(_next_call, entries)

    def step(loop: Any) -> Any:
        call, address, pointer, registers, _ = loop
        row = lookup(library.instructions, address).astype(jnp.int32)
        named = jnp.append(lookup(calls, call)[1:], pointer)
        chosen = jnp.where(row[1:4] < 0, lookup(named, jnp.maximum(-1 - row[1:4], 0)), row[1:4])
        value, unsure, reason = numbers.apply(row[0], numbers.unpack(lookup(registers, chosen[1:])))
        branches = (row[4] != row[5]) | (row[5] != row[6])
        following = cases(
            (reason != Reason.NONE, -reason),
            (unsure & branches, -Reason.DIGIT_IN_DOUBT),
            otherwise=lookup(row, 5 + value.sign),
        )
        fails = (following < 0) & (call <= needed)
        call = cases((fails, len(calls)), (following <= DONE, next_call(call)), otherwise=call)
        return (
            call,
            jnp.where(following <= DONE, lookup(entries, call), following),
            value.parts[0, 0] + BASE * value.parts[0, 1],
            jax.lax.dynamic_update_index_in_dim(registers, numbers.pack(value), chosen[0], 0),
            jnp.where(fails, -following, Reason.NONE),
        )

    start, zero = next_call(-1), jnp.int32(0)
    *_, registers, reason = jax.lax.while_loop(
        lambda loop: loop[0] < len(calls), step, (start, lookup(entries, start), zero, registers, zero)
    )
    return numbers.unpack(registers[OUTPUTS.start : OUTPUTS.stop]), reason


def _next_call(entries: Array, call: Array | int) -> Array:
    return jnp.minimum(first((places(entries) > call) & (entries != DONE)), len(entries) - 1)
