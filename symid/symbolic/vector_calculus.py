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
    """An unevaluated operator. Its subclasses are in lower case, as sympy prints the name of the class."""

    order = 0
    is_number = False

    @classmethod
    def _should_evalf(cls, argument: sympy.Expr) -> int:
        return -1


class grad(Operator):
    """The gradient. That of a vector W is the tensor dW_b/da, so that dot(V, grad(W)) advects W."""

    nargs, order = 1, 1


class laplacian(Operator):
    nargs, order = 1, 2


class div(Operator):
    nargs, order = 1, 1

    @classmethod
    def eval(cls, operand: sympy.Expr) -> sympy.Expr | None:
        return laplacian(operand.args[0]) if isinstance(operand, grad) else None


class curl(Operator):
    """The curl. In a plane, a scalar stands for the component that is normal to it."""

    nargs, order = 1, 1


class dot(Operator):
    nargs = 2


class cross(Operator):
    """The cross product. In a plane a scalar is normal to it: cross(1, V) is V turned by a right angle."""

    nargs = 2


class vector(Operator):
    """A vector by its components, which text spells [a, b]."""


VECTOR_OPERATORS = {kind.__name__: kind for kind in (grad, laplacian, div, curl, dot, cross, vector)}


class RankError(InputError):
    """The `expression` does with a vector what only a scalar allows, or the reverse."""

    def __init__(self, expression: sympy.Expr, cause: str) -> None:
        super().__init__(cause)
        self.expression = expression


def _array(entries: Any) -> np.ndarray:
    return np.array(entries, dtype=object)


def _elementwise(function: Any, *tensors: np.ndarray) -> np.ndarray:
    return _array(np.frompyfunc(function, len(tensors), 1)(*tensors))


class _Components:
    """Evaluates expressions to arrays of canonical ones, with an axis for each rank."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.size = scope, len(scope.space)

    def of(self, node: sympy.Expr) -> np.ndarray:
        if not has_vector_calculus(node, self.scope):
            return _array(node)
        if isinstance(node, AppliedUndef) and (named := self.scope.vector_of(node.name)):
            pairs = zip(named.signs, named.components, strict=True)
            return _array([sign * sympy.Function(name)(*node.args) for sign, name in pairs])
        if isinstance(node, sympy.Derivative) and set(node.variables) <= set(self.scope.coordinates):
            orders = {axis.name: node.variables.count(axis) for axis in node.variables}
            return _elementwise(lambda entry: self.scope.differentiated(entry, orders), self.of(node.expr))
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
            return _elementwise(node.func, *operands)
        if ranks[0] == 1 and isinstance(node, sympy.Abs):
            return _array(sympy.sqrt(operands[0] @ operands[0]))
        if ranks == [1, 0] and node.is_Pow and node.exp.is_even:
            return _array((operands[0] @ operands[0]) ** (node.exp / 2))
        raise RankError(node, "a vector cannot stand there; use dot(V, V), Abs(V) or a component")

    def _require(self, node: sympy.Expr, holds: bool, what: str) -> None:
        if not holds:
            raise RankError(node, f"{node.func.__name__} takes {what}")

    def _require_flat(self, node: sympy.Expr, holds: bool = True) -> None:
        """Refuse an operator in a curved geometry, where the unit vectors would turn."""
        if holds and self.scope.geometry.is_curved:
            raise RankError(node, f"in a {self.scope.geometry.kind} geometry, write this in components")

    def _along(self, tensor: np.ndarray, axis: int, order: int = 1) -> np.ndarray:
        return _elementwise(
            lambda entry: self.scope.differentiated(entry, {self.scope.space[axis]: order}), tensor
        )

    def _metric(self) -> list[tuple[int, sympy.Expr, sympy.Expr]]:
        return list(zip(range(self.size), *self.scope.geometry.metric(self.scope.space), strict=True))

    def _grad(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._require(node, operand.ndim < 2, "a scalar or a vector")
        self._require_flat(node, operand.ndim > 0)
        return [np.divide(self._along(operand, axis), scale) for axis, scale, _ in self._metric()]

    def _div(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._require(node, operand.ndim > 0, "a vector")
        self._require_flat(node, operand.ndim > 1)
        parts = [self._flux(_array(operand[a]), a, 1, h, growth) for a, h, growth in self._metric()]
        return _elementwise(sympy.Add, *parts)

    def _laplacian(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._require_flat(node, operand.ndim > 0)
        return _elementwise(
            sympy.Add, *[self._flux(operand, a, 2, h**2, growth) for a, h, growth in self._metric()]
        )

    def _flux(self, operand: np.ndarray, axis: int, order: int, scale: sympy.Expr, growth: sympy.Expr) -> Any:
        """Return (1/J) d/da (J G / scale), where G is the operand, or for order 2 its derivative."""
        scaled = _elementwise(lambda entry: entry / scale, operand)
        if growth == 0:
            return self._along(scaled, axis, order)
        inner = self._along(scaled, axis) if order > 1 else scaled
        return _elementwise(
            lambda outer, entry: outer + growth * entry, self._along(scaled, axis, order), inner
        )

    def _in_space(self, node: sympy.Expr, operand: np.ndarray) -> list[sympy.Expr]:
        self._require(
            node, (self.size, operand.ndim) in ((2, 0), (2, 1), (3, 1)), "vectors in 2 or 3 dimensions"
        )
        zero = sympy.S.Zero
        return [*operand, zero][:3] if operand.ndim else [zero, zero, operand.item()]

    def _of_space(self, entries: list[sympy.Expr], is_normal: bool) -> Any:
        return entries[2] if self.size == 2 and is_normal else entries[: self.size]

    def _curl(self, node: sympy.Expr, operand: np.ndarray) -> Any:
        self._require_flat(node)
        self._metric()
        entries = self._in_space(node, operand)

        def slope(of: int, axis: int) -> sympy.Expr:
            return self._along(_array(entries[of]), axis).item() if axis < self.size else sympy.S.Zero

        turned = [slope((a + 2) % 3, (a + 1) % 3) - slope((a + 1) % 3, (a + 2) % 3) for a in range(3)]
        return self._of_space(turned, operand.ndim == 1)

    def _cross(self, node: sympy.Expr, first: np.ndarray, second: np.ndarray) -> Any:
        self._require(node, bool(first.ndim or second.ndim), "at least one vector")
        left, right = (sympy.Matrix(self._in_space(node, operand)) for operand in (first, second))
        return self._of_space(list(left.cross(right)), first.ndim == second.ndim)

    def _dot(self, node: sympy.Expr, first: np.ndarray, second: np.ndarray) -> Any:
        self._require(node, bool(first.ndim and second.ndim), "two vectors, or a vector and its gradient")
        return first @ second

    def _vector(self, node: sympy.Expr, *entries: np.ndarray) -> Any:
        is_whole = len(entries) == self.size and not any(entry.ndim for entry in entries)
        self._require(node, is_whole, f"a scalar for each of the axes {', '.join(self.scope.space)}")
        return [entry.item() for entry in entries]


def has_vector_calculus(expression: sympy.Basic, scope: Scope) -> bool:
    """Return whether an expression holds an operator, or a vector under its own name."""
    return expression.has(Operator, *(sympy.Function(v.name) for v in scope.vectors))


def components(expression: sympy.Expr, scope: Scope) -> np.ndarray:
    """Evaluate an expression to an array of canonical ones, with an axis for each tensor rank."""
    return _Components(scope).of(expression)


def in_components(equation: sympy.Eq, scope: Scope) -> list[sympy.Eq]:
    """Return an equation for each component, with no factor on its left side."""
    if not has_vector_calculus(equation, scope):
        return [equation]
    left, right = (components(side, scope) for side in equation.args)
    if left.ndim != right.ndim and equation.rhs != 0:
        raise RankError(equation, f"it sets {_RANKS[left.ndim]} equal to {_RANKS[right.ndim]}")
    signs = [-1 if side.is_Mul and side.args[0] == -1 else 1 for side in left.flat]
    triples = zip(signs, left.flat, np.broadcast_to(right, left.shape).flat, strict=True)
    return [sympy.Eq(sign * lhs, sign * rhs, evaluate=False) for sign, lhs, rhs in triples]


def iterated_laplacian(operand: sympy.Expr, power: int) -> sympy.Expr:
    return reduce(lambda inner, _: laplacian(inner), range(power), operand)
