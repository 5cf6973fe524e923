"""The operators of vector calculus, as they are written, and what they are in components.

An ansatz keeps them unevaluated, so that a result can be printed as it was written. Everything else works on
the components, which are ordinary canonical expressions.
"""

from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.scope import Scope

_RANKS = ("a scalar", "a vector", "a tensor")


class Operator(sympy.Function):
    """The subclasses are in lower case, as sympy prints a function by the name of its class."""

    order = 0
    is_number = False

    @classmethod
    def _should_evalf(cls, argument: sympy.Expr) -> int:
        return -1


class grad(Operator):
    """Of a vector W it is the tensor of all dW_b/da, so that dot(V, grad(W)) is the advection of W."""

    nargs, order = 1, 1


class laplacian(Operator):
    nargs, order = 1, 2


class div(Operator):
    nargs, order = 1, 1

    @classmethod
    def eval(cls, operand: sympy.Expr) -> sympy.Expr | None:
        return laplacian(operand.args[0]) if isinstance(operand, grad) else None


class curl(Operator):
    """In a plane, a scalar stands for the component that is normal to it."""

    nargs, order = 1, 1


class dot(Operator):
    nargs = 2


class cross(Operator):
    """In a plane, as for `curl`: cross(1, V) is V turned by a right angle."""

    nargs = 2


class vector(Operator):
    """A vector by its components, which text spells [a, b]."""


VECTOR_OPERATORS = {kind.__name__: kind for kind in (grad, laplacian, div, curl, dot, cross, vector)}


class RankError(InputError):
    """The `expression` does with a vector what only a scalar allows, or the reverse."""

    def __init__(self, expression: sympy.Expr, cause: str) -> None:
        super().__init__(cause)
        self.expression = expression


def _array(items: Any) -> np.ndarray:
    return np.array(items, dtype=object)


def _each(function: Any, *tensors: np.ndarray) -> np.ndarray:
    return _array(np.frompyfunc(function, len(tensors), 1)(*tensors))


class _Components:
    """Evaluates expressions to arrays of canonical ones, with an axis for each rank."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.size = scope, len(scope.space)

    def of(self, node: sympy.Expr) -> np.ndarray:
        if not has_vector_calculus(node, self.scope):
            return _array(node)
        if isinstance(node, AppliedUndef) and (own := self.scope.vector_of(node.name)):
            pairs = zip(own.signs, own.components, strict=True)
            return _array([sign * sympy.Function(name)(*node.args) for sign, name in pairs])
        if isinstance(node, sympy.Derivative) and set(node.variables) <= set(self.scope.coordinates):
            orders = {axis.name: node.variables.count(axis) for axis in node.variables}
            return _each(lambda entry: self.scope.differentiated(entry, orders), self.of(node.expr))
        operands = list(map(self.of, node.args))
        if isinstance(node, Operator):
            return _array(getattr(self, f"_{node.func.__name__}")(node, *operands))
        return self._algebra(node, operands)

    def _algebra(self, node: sympy.Expr, operands: list[np.ndarray]) -> np.ndarray:
        ranks = [operand.ndim for operand in operands]
        if node.is_Add and len(set(ranks)) > 1:
            low, high = (node.args[ranks.index(pick(ranks))] for pick in (min, max))
            cause = f"it adds {_RANKS[min(ranks)]} to {_RANKS[max(ranks)]}"
            raise RankError(low + high, cause)
        if not any(ranks) or node.is_Add or (node.is_Mul and np.count_nonzero(ranks) == 1):
            return _each(node.func, *operands)
        if ranks[0] == 1 and isinstance(node, sympy.Abs):
            return _array(sympy.sqrt(operands[0] @ operands[0]))
        if ranks == [1, 0] and node.is_Pow and node.exp.is_even:
            return _array((operands[0] @ operands[0]) ** (node.exp / 2))
        raise RankError(node, "a vector cannot stand there; use dot(V, V), Abs(V) or a component")

    def _need(self, node: sympy.Expr, holds: bool, what: str) -> None:
        if not holds:
            raise RankError(node, f"{node.func.__name__} takes {what}")

    def _flat_for(self, node: sympy.Expr, holds: bool = True) -> None:
        """In a curved geometry the unit vectors turn, which is not allowed for."""
        if holds and self.scope.geometry.is_curved:
            raise RankError(node, f"in a {self.scope.geometry.kind} geometry, write this in components")

    def _along(self, tensor: np.ndarray, axis: int, order: int = 1) -> np.ndarray:
        return _each(lambda entry: self.scope.differentiated(entry, {self.scope.space[axis]: order}), tensor)

    def _metric(self) -> list[tuple[int, sympy.Expr, sympy.Expr]]:
        return list(zip(range(self.size), *self.scope.geometry.metric(self.scope.space), strict=True))

    def _grad(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._need(node, operand.ndim < 2, "a scalar or a vector")
        self._flat_for(node, operand.ndim > 0)
        return [
            _each(lambda entry, h=h: entry / h, self._along(operand, a)).tolist()
            for a, h, _ in self._metric()
        ]

    def _div(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._need(node, operand.ndim > 0, "a vector")
        self._flat_for(node, operand.ndim > 1)
        parts = [self._flux(_array(operand[a]), a, 1, h, growth) for a, h, growth in self._metric()]
        return _each(sympy.Add, *parts)

    def _laplacian(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._flat_for(node, operand.ndim > 0)
        return _each(sympy.Add, *[self._flux(operand, a, 2, h**2, growth) for a, h, growth in self._metric()])

    def _flux(self, operand: np.ndarray, axis: int, order: int, scale: sympy.Expr, growth: sympy.Expr) -> Any:
        """(1/J) d/da (J G / scale), where G is the operand, or for order 2 its derivative."""
        scaled = _each(lambda entry: entry / scale, operand)
        if growth == 0:
            return self._along(scaled, axis, order)
        inner = self._along(scaled, axis) if order > 1 else scaled
        return _each(lambda outer, entry: outer + growth * entry, self._along(scaled, axis, order), inner)

    def _in_space(self, node: sympy.Expr, operand: np.ndarray) -> list[sympy.Expr]:
        self._need(
            node, (self.size, operand.ndim) in ((2, 0), (2, 1), (3, 1)), "vectors in 2 or 3 dimensions"
        )
        zero = sympy.S.Zero
        return [*operand, zero][:3] if operand.ndim else [zero, zero, operand.item()]

    def _of_space(self, entries: list[sympy.Expr], is_normal: bool) -> Any:
        return entries[2] if self.size == 2 and is_normal else entries[: self.size]

    def _curl(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._flat_for(node)
        self._metric()
        entries = self._in_space(node, operand)

        def slope(of: int, axis: int) -> sympy.Expr:
            return self._along(_array(entries[of]), axis).item() if axis < self.size else sympy.S.Zero

        turned = [slope((a + 2) % 3, (a + 1) % 3) - slope((a + 1) % 3, (a + 2) % 3) for a in range(3)]
        return self._of_space(turned, operand.ndim == 1)

    def _cross(self, node: sympy.Expr, first: np.ndarray, second: np.ndarray) -> Any:
        self._need(node, bool(first.ndim or second.ndim), "at least one vector")
        one, other = (sympy.Matrix(self._in_space(node, operand)) for operand in (first, second))
        return self._of_space(list(one.cross(other)), first.ndim == second.ndim)

    def _dot(self, node: sympy.Expr, first: np.ndarray, second: np.ndarray) -> Any:
        self._need(node, bool(first.ndim and second.ndim), "two vectors, or a vector and its gradient")
        return first @ second

    def _vector(self, node: sympy.Expr, *entries: np.ndarray) -> Any:
        is_whole = len(entries) == self.size and not any(entry.ndim for entry in entries)
        self._need(node, is_whole, f"a scalar for each of the axes {', '.join(self.scope.space)}")
        return [entry.item() for entry in entries]


def has_vector_calculus(expression: sympy.Basic, scope: Scope) -> bool:
    """Whether it holds an operator, or a vector under its own name."""
    return expression.has(Operator, *(sympy.Function(one.name) for one in scope.vectors))


def components(expression: sympy.Expr, scope: Scope) -> np.ndarray:
    """An array of canonical expressions: of no axis for a scalar, and of one for a vector."""
    return _Components(scope).of(expression)


def in_components(equation: sympy.Eq, scope: Scope) -> list[sympy.Eq]:
    """An equation for each component, with no factor on its left side."""
    if not has_vector_calculus(equation, scope):
        return [equation]
    left, right = (components(side, scope) for side in equation.args)
    if left.ndim != right.ndim and equation.rhs != 0:
        raise RankError(equation, f"it sets {_RANKS[left.ndim]} equal to {_RANKS[right.ndim]}")
    signs = [-1 if side.is_Mul and side.args[0] == -1 else 1 for side in left.flat]
    triples = zip(signs, left.flat, np.broadcast_to(right, left.shape).flat, strict=True)
    return [sympy.Eq(sign * one, sign * other, evaluate=False) for sign, one, other in triples]


def iterated_laplacian(operand: sympy.Expr, power: int) -> sympy.Expr:
    return reduce(lambda inner, _: laplacian(inner), range(power), operand)
