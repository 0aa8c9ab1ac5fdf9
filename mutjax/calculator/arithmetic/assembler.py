"""Turns kernels, written in a small part of Python, into a table of instructions.

A kernel may use `+ - * /`, assignment, `if`, `while`, `return`, `assert test, reason`, single
comparisons joined by `and` or `or`, and calls of other kernels, which are inlined. `items[i]` reads the
register numbered `items + i`. A comparison that the error bound can't decide makes the display dark.
"""

import ast
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mutjax.calculator.arithmetic.numbers import EXACT, Op

Kernel = Callable[..., Any]

# Registers that each call names for itself, and the one that the last result points to.
FIRST, SECOND, RESULT, POINTED = -1, -2, -3, -4
DONE = 0  # as an address. A negative one is minus a `Reason`.

_OPS = {ast.Add: Op.ADD, ast.Sub: Op.SUBTRACT, ast.Mult: Op.MULTIPLY, ast.Div: Op.DIVIDE}
_SIGNS = {ast.Lt: [-1], ast.LtE: [-1, 0], ast.Eq: [0], ast.NotEq: [-1, 1], ast.GtE: [0, 1], ast.Gt: [1]}

Exit = tuple[int, int]  # an instruction, and which of its three successors is still to be named


class Constant(NamedTuple):
    value: Fraction
    error: float = EXACT
    pis: int = 0


class Register(NamedTuple):
    number: int


class Primitive(NamedTuple):
    """One instruction, which a kernel calls like a function."""

    op: Op

    def __call__(self, *operands: Any) -> Any:
        raise TypeError("kernels are assembled, not called")


@dataclass
class _Scope:
    module: dict[str, Any]
    names: dict[str, int]
    result: int
    returns: list[Exit] = field(default_factory=list)


@functools.cache
def _definition(kernel: Kernel) -> ast.FunctionDef:
    (definition,) = ast.parse(inspect.getsource(kernel)).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


def _assigned(definition: ast.FunctionDef) -> list[str]:
    names = (node for node in ast.walk(definition) if isinstance(node, ast.Name))
    return list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))


class Assembler:
    """Locals take the registers `locals_`, and constants those that follow."""

    def __init__(self, locals_: range) -> None:
        self._locals, self._top = locals_, locals_.start
        self.constants: dict[Constant, int] = {}
        self._rows = [[Op.COPY, 0, 0, 0, DONE, DONE, DONE]]
        self._exits: list[Exit] = []
        self._entries: dict[Kernel, int] = {}

    @property
    def instructions(self) -> np.ndarray:
        """Rows of op, target, two operands, and where to go if the result is below, at or above zero."""
        return np.array(self._rows, np.int16)

    def constant(self, value: Constant | Fraction | int) -> int:
        known = value if isinstance(value, Constant) else Constant(Fraction(value))
        return self.constants.setdefault(known, self._locals.stop + len(self.constants))

    def entry(self, kernel: Kernel) -> int:
        """The address of a kernel of up to two arguments."""
        if kernel not in self._entries:
            self._entries[kernel] = len(self._rows)
            self._call(kernel, [FIRST, SECOND], RESULT)
            self._go_to(DONE)
        return self._entries[kernel]

    def _go_to(self, address: int) -> None:
        for row, slot in self._exits:
            self._rows[row][4 + slot] = address
        self._exits = []

    def _emit(self, op: Op, target: int, left: int, right: int = 0) -> int:
        self._go_to(row := len(self._rows))
        self._rows.append([op, target, left, right, DONE, DONE, DONE])
        self._exits = [(row, slot) for slot in range(3)]
        return target

    def _local(self) -> int:
        assert self._top in self._locals, "the kernels need more registers"
        self._top += 1
        return self._top - 1

    @contextmanager
    def _temporaries(self) -> Iterator[None]:
        top = self._top
        yield
        self._top = top

    def _call(self, kernel: Kernel, arguments: list[int], result: int) -> int:
        definition = _definition(kernel)
        given = dict(zip((argument.arg for argument in definition.args.args), arguments, strict=False))
        with self._temporaries():
            own = {name: self._local() for name in _assigned(definition)}
            for name in sorted(own.keys() & given.keys()):
                self._emit(Op.COPY, own[name], given[name])
            scope = _Scope(kernel.__globals__, given | own, result)
            self._block(definition.body, scope)
        self._exits += scope.returns
        return result

    def _block(self, statements: list[ast.stmt], scope: _Scope) -> None:
        for statement in statements:
            with self._temporaries():
                self._statement(statement, scope)

    def _statement(self, node: ast.stmt, scope: _Scope) -> None:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]):
                self._value(node.value, scope, scope.names[name])
            case ast.AugAssign(target=ast.Name(id=name)):
                self._value(ast.BinOp(node.target, node.op, node.value), scope, scope.names[name])
            case ast.Return(value=ast.expr() as value):
                self._value(value, scope, scope.result)
                scope.returns, self._exits = scope.returns + self._exits, []
            case ast.If():
                failed = self._test(node.test, scope)
                self._block(node.body, scope)
                after, self._exits = self._exits, failed
                self._block(node.orelse, scope)
                self._exits += after
            case ast.While():
                start, failed = len(self._rows), self._test(node.test, scope)
                self._block(node.body, scope)
                self._go_to(start)
                self._exits = failed
            case ast.Assert(msg=ast.Attribute(value=ast.Name(id=reasons), attr=reason)):
                for row, slot in self._test(node.test, scope):
                    self._rows[row][4 + slot] = -scope.module[reasons][reason]
            case ast.Expr(value=ast.Constant()):
                pass
            case _:
                raise SyntaxError(f"a kernel can't hold {ast.unparse(node)}")

    def _test(self, node: ast.expr, scope: _Scope) -> list[Exit]:
        """Goes on where the test holds, and returns the exits where it fails."""
        match node:
            case ast.BoolOp(op=ast.And()):
                return [exit_ for part in node.values for exit_ in self._test(part, scope)]
            case ast.BoolOp(op=ast.Or()):
                held = list[Exit]()
                for part in node.values:
                    failed = self._test(part, scope)
                    held, self._exits = held + self._exits, failed
                self._exits = held
                return failed
            case ast.Compare(ops=[relation], comparators=[right]):
                with self._temporaries():
                    self._value(ast.BinOp(node.left, ast.Sub(), right), scope)
                exits, signs = self._exits, _SIGNS[type(relation)]
                self._exits = [exit_ for exit_ in exits if exit_[1] - 1 in signs]
                return [exit_ for exit_ in exits if exit_[1] - 1 not in signs]
        raise SyntaxError(f"a kernel can't test {ast.unparse(node)}")

    def _value(self, node: ast.expr, scope: _Scope, target: int | None = None) -> int:
        """The register that holds the value, which is `target` if one is given."""
        if isinstance(node, ast.Name | ast.Constant):
            register = self._named(node, scope)
            return register if target is None else self._emit(Op.COPY, target, register)
        target = self._local() if target is None else target
        with self._temporaries():
            match node:
                case ast.UnaryOp(op=ast.USub()):
                    return self._emit(Op.SUBTRACT, target, self.constant(0), self._value(node.operand, scope))
                case ast.BinOp():
                    left, right = self._value(node.left, scope), self._value(node.right, scope)
                    return self._emit(_OPS[type(node.op)], target, left, right)
                case ast.Subscript():
                    self._value(ast.BinOp(node.value, ast.Add(), node.slice), scope)
                    return self._emit(Op.COPY, target, POINTED)
                case ast.Call(func=ast.Name(id=name)):
                    called, arguments = scope.module[name], [self._value(part, scope) for part in node.args]
                    if isinstance(called, Primitive):
                        return self._emit(called.op, target, *arguments)
                    return self._call(called, arguments, target)
        raise SyntaxError(f"a kernel can't compute {ast.unparse(node)}")

    def _named(self, node: ast.Name | ast.Constant, scope: _Scope) -> int:
        if isinstance(node, ast.Constant):
            return self.constant(Fraction(str(node.value)))
        if node.id in scope.names:
            return scope.names[node.id]
        value = scope.module[node.id]
        return value.number if isinstance(value, Register) else self.constant(value)
