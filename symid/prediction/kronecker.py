"""Matrices that act on values over several axes, and are never formed."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

import numpy as np

# An array, or a `Kronecker`. Both have `T`, `+` and `@`, and are applied as `vectors @ operator.T`.
Operator: TypeAlias = Any

_ONE = np.ones((1, 1))


class Kronecker:
    """A sum of Kronecker products, each given by its factors. A shorter one has leading factors of 1.

    With n values on each of d axes, a product with a vector costs d n^(d+1) multiplications, not n^(2d).
    See C. F. Van Loan, J. Comput. Appl. Math. 123, 85 (2000).
    """

    __array_ufunc__ = None  # numpy then leaves `array @ self` to this class

    def __init__(self, terms: Iterable[Sequence[np.ndarray]]) -> None:
        self.terms, self._plans = list(terms), dict[np.dtype, list]()

    @cached_property
    def T(self) -> "Kronecker":
        return Kronecker([factor.T for factor in term] for term in self.terms)

    def __add__(self, other: "Kronecker | int") -> "Kronecker":
        return Kronecker(self.terms + (other.terms if isinstance(other, Kronecker) else []))

    __radd__ = __add__

    def __rmul__(self, number: float) -> "Kronecker":
        return Kronecker([*term[:-1], number * term[-1]] for term in self.terms)

    def __matmul__(self, other: "Kronecker") -> "Kronecker":
        return Kronecker(
            list(map(np.matmul, [_ONE] * (len(b) - len(a)) + [*a], [_ONE] * (len(a) - len(b)) + [*b]))
            for a in self.terms
            for b in other.terms
        )

    def _plan(self, term: Sequence[np.ndarray], precision: np.dtype) -> list[tuple[np.ndarray, int]]:
        """The factors, each with the stride of its axis. Those that shrink most go first."""
        if term[0].size == 1:
            term = [*term[1:-1], term[0].item() * term[-1]]
        shape, plan = [len(factor) for factor in term], []
        for axis in np.argsort([factor.shape[1] / len(factor) for factor in term]).tolist():
            stride = prod(shape[axis + 1 :])
            plan.append((np.ascontiguousarray(term[axis].T if stride > 1 else term[axis], precision), stride))
            shape[axis] = term[axis].shape[1]
        return plan

    def __rmatmul__(self, vectors: np.ndarray) -> np.ndarray:
        """The product has the precision of the vectors."""
        if vectors.dtype not in self._plans:
            self._plans[vectors.dtype] = [self._plan(term, vectors.dtype) for term in self.terms]
        products = []
        for plan in self._plans[vectors.dtype]:
            values = vectors
            for factor, stride in plan:
                if stride > 1:
                    values = factor @ values.reshape(-1, factor.shape[1], stride)
                else:
                    values = values.reshape(-1, len(factor)) @ factor
            products.append(values.reshape(*vectors.shape[:-1], -1))
        return sum(products[1:], products[0])


def kronecker(factors: Iterable[np.ndarray]) -> Operator:
    """The Kronecker product of matrices. That of one is the matrix itself."""
    factors = list(factors)
    return Kronecker([factors]) if len(factors) > 1 else factors[0]


def stacked(operators: Sequence[Operator]) -> Operator:
    """One below the other. The first factor of each Kronecker product must be a single row."""
    if isinstance(operators[0], np.ndarray):
        return np.vstack(operators)
    rows = np.eye(len(operators))[..., None]
    return Kronecker(
        [row * first, *others]
        for row, operator in zip(rows, operators, strict=True)
        for first, *others in operator.terms
    )


def apply(matrix: Operator, vectors: np.ndarray) -> np.ndarray:
    """Multiply the vectors along the last axis by a matrix, in one product.

    An array (m, m, n) is a matrix of m by m blocks, each of them diagonal.
    """
    if isinstance(matrix, Kronecker) or matrix.ndim == vectors.ndim == 2:
        return vectors @ matrix.T
    if matrix.ndim == 2:
        return (vectors.reshape(-1, vectors.shape[-1]) @ matrix.T).reshape(*vectors.shape[:-1], len(matrix))
    parts = vectors.reshape(*vectors.shape[:-1], 1, *matrix.shape[1:])
    products = [matrix[:, column] * parts[..., column, :] for column in range(len(matrix))]
    return sum(products[1:], products[0]).reshape(vectors.shape)
