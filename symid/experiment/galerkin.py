"""The Galerkin equations of an experiment on tensor B-splines: d/dt storage(c) = rate(c, t).

Each law is tested by the splines that vanish like the walls' highest derivatives, with one derivative of
each flux moved to them. The walls take the remaining rows, as algebraic equations. A state has the shape
(unknowns, stages, members). See K. Höllig, Finite Element Methods with B-Splines (SIAM, 2003).
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from math import prod
from typing import NamedTuple

import numpy as np
import sympy
from scipy import sparse

from symid.experiment.balance import Balance, Balances
from symid.experiment.banded import BandedPattern
from symid.experiment.formula import Parameters, formula_of
from symid.experiment.jumps import growth_of, mollified, width_of
from symid.experiment.mesh import Basis
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.parametric import slope_of

STORAGE, RATE = 0, 1
# A jump is smoothed over this share of a cell of the quadrature, which Gauss points still integrate well.
JUMP_WIDTH = 0.5


def along_axes(matrices: Sequence[sparse.csr_array | np.ndarray], array: np.ndarray) -> np.ndarray:
    """Apply one matrix along each leading axis of an array."""
    for axis, matrix in enumerate(matrices):
        moved = array.swapaxes(0, axis)
        array = (matrix @ moved.reshape(len(moved), -1)).reshape(-1, *moved.shape[1:]).swapaxes(0, axis)
    return array


class Space:
    """Tensor products of one `Basis` along each axis, for each field. A state lists the fields in turn."""

    def __init__(self, balances: Balances, bases: Sequence[Basis]) -> None:
        self.balances, self.bases = balances, bases
        *self.axes, self.time = balances.setup.scope.coordinates
        self.shape = tuple(basis.size for basis in bases)
        count = prod(self.shape)
        self.slices = {name: slice(n * count, (n + 1) * count) for n, name in enumerate(balances.fields)}
        self.size = count * len(self.slices)

    def smoothed(self, expression: sympy.Expr, may_overshoot: bool = False) -> sympy.Expr:
        domain = dict(zip(self.axes, self.balances.setup.domain.values(), strict=True))
        return mollified(expression, domain, may_overshoot)

    def coordinates(self, points: Sequence[np.ndarray], subcells: int) -> dict[sympy.Symbol, np.ndarray]:
        """The coordinates of these points, which broadcast to their grid, and the width of a jump there."""
        known = {}
        for axis, basis, along in zip(self.axes, self.bases, points, strict=True):
            known[axis] = along[..., None, None]
            for order, symbol in enumerate((width_of(axis), growth_of(axis))):
                known[symbol] = JUMP_WIDTH / subcells * basis.cell_size(known[axis], order)
        return known


class Term(NamedTuple):
    """An `expression` that is integrated against `tests` along each axis, and added to some `rows`."""

    kind: int
    rows: slice
    tests: Sequence[sparse.csr_array]
    expression: sympy.Expr


class _Integral:
    """The terms that are evaluated on one grid of points: those of the volume, or of one wall."""

    def __init__(self, space: Space, points: Sequence[np.ndarray], terms: Sequence[Term]) -> None:
        self.space, self.terms = space, [term for term in terms if term.expression != 0]
        self.shape, self.known = tuple(map(len, points)), space.coordinates(np.ix_(*points), 1)
        expressions = tuple(space.smoothed(term.expression) for term in self.terms)
        self.formula = formula_of(expressions)
        self.trials = {
            d: [
                basis.at(at, order)
                for basis, at, order in zip(space.bases, points, d.orders[1:], strict=True)
            ]
            for d in derivatives_in(*expressions)
        }
        slopes = [
            (term, d, slope_of(e, d))
            for term, e in zip(self.terms, expressions, strict=True)
            for d in derivatives_in(e)
        ]
        self.slopes = formula_of(tuple(slope for *_, slope in slopes))
        self.couplings = [self._coupling(term, derivative) for term, derivative, _ in slopes]

    def _coupling(self, term: Term, derivative: FieldDerivative) -> tuple[int, np.ndarray, np.ndarray, list]:
        """The Jacobian's rows and columns, and along each axis the products of test and trial functions."""
        rows, columns, products = np.zeros(1, int), np.zeros(1, int), []
        for test, trial in zip(term.tests, self.trials[derivative], strict=True):
            first, second = (abs(test) @ abs(trial)).nonzero()
            products.append(sparse.csr_array(test[first].multiply(trial.T.tocsr()[second])))
            rows = np.add.outer(rows * test.shape[0], first).ravel()
            columns = np.add.outer(columns * trial.shape[1], second).ravel()
        return (
            term.kind,
            term.rows.start + rows,
            self.space.slices[derivative.field].start + columns,
            products,
        )

    def _values(self, states: np.ndarray, known: Mapping[sympy.Symbol, np.ndarray]) -> dict:
        values, shape = {**known, **self.known}, (*self.space.shape, *states.shape[1:])
        for derivative, trials in self.trials.items():
            values[derivative] = along_axes(
                trials, states[self.space.slices[derivative.field]].reshape(shape)
            )
        return values

    def add_to(self, totals: np.ndarray, states: np.ndarray, known: Mapping, splines: Mapping) -> None:
        shape = (*self.shape, *states.shape[1:])
        for term, value in zip(self.terms, self.formula(self._values(states, known), splines), strict=True):
            value = value if np.shape(value) == shape else np.broadcast_to(value, shape)
            totals[term.kind, term.rows] += along_axes(term.tests, value).reshape(-1, *states.shape[1:])

    def entries(self, state: np.ndarray, known: Mapping, splines: Mapping) -> list[np.ndarray]:
        """Those of each coupling, by sum factorisation."""
        slopes = self.slopes(self._values(state, known), splines)
        return [
            along_axes(products, np.broadcast_to(slope, (*self.shape, 1, 1))).ravel()
            for (*_, products), slope in zip(self.couplings, slopes, strict=True)
        ]


def _tests(basis: Basis, vanishing: Sequence[Sequence[int]]) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The matrices that integrate a source, and the derivative of a flux, from their values.

    Those are at the two ends and at the Gauss points between. Each row has a volume of about 1.
    """
    points, weights = basis.quadrature()
    combinations, ends = basis.vanishing(vanishing).T, basis.breaks[[0, -1]]
    values = basis.at(points).T.multiply(weights)
    slopes = basis.at(points, 1).T.multiply(weights) + values.multiply(
        basis.power / points if basis.power else 0
    )
    edges = basis.at(ends).T.multiply([-1, 1] * ends**basis.power * (not basis.is_periodic)).tocsc()
    sources = combinations @ sparse.hstack([0 * edges[:, :1], values, 0 * edges[:, 1:]])
    fluxes = combinations @ sparse.hstack([edges[:, :1], -slopes, edges[:, 1:]])
    scales = sparse.diags_array(1 / abs(sources).sum(axis=1))
    pair = [sparse.csr_array(scales @ matrix) for matrix in (sources, fluxes)]
    for matrix in pair:
        matrix.eliminate_zeros()
    return pair[0], pair[1]


def _highest_orders(walls: Sequence[Balance], name: str, index: int) -> list[int]:
    """For each condition at one end, the field's highest normal derivative that no other has taken."""
    orders: list[int] = []
    for wall in walls:
        present = {d.orders[index] for d in derivatives_in(*wall.parts) if d.field == name}
        orders.append(max(present - {*orders}, default=min({*range(len(walls))} - {*orders})))
    return orders


class Galerkin:
    """The semi-discrete equations. Rows without storage are algebraic."""

    def __init__(self, space: Space) -> None:
        self.space, balances, bases = space, space.balances, space.bases
        names = balances.setup.scope.space
        points = [np.r_[b.breaks[0], b.quadrature()[0], b.breaks[-1]] for b in bases]
        volume, faces, self.is_algebraic = [], dict[tuple[int, int], list[Term]](), np.zeros(0, bool)
        plain = [_tests(basis, [[], []])[0] for basis in bases]
        for name, law in balances.laws.items():
            walls = [[balances.walls.get((name, axis, side), []) for side in (0, 1)] for axis in names]
            tests = [
                _tests(basis, [_highest_orders(end, name, index) for end in ends])
                for index, (basis, ends) in enumerate(zip(bases, walls, strict=True), 1)
            ]
            sources = [source for source, _ in tests]
            volume += self._terms(law, sources)
            for axis, flux in law.fluxes.items():
                index = names.index(axis)
                volume.append(
                    Term(
                        RATE,
                        volume[-1].rows,
                        [*sources[:index], tests[index][1], *sources[index + 1 :]],
                        flux,
                    )
                )
            for index, ends in enumerate(walls):
                on_face = [*sources[:index], sparse.csr_array([[1.0]]), *plain[index + 1 :]]
                for side, end in enumerate(ends):
                    for wall in end:
                        faces.setdefault((index, side), []).extend(self._terms(wall, on_face))
        self.integrals = [_Integral(space, points, volume)]
        for (index, side), terms in faces.items():
            on_wall = [*points[:index], points[index][[-side]], *points[index + 1 :]]
            self.integrals.append(_Integral(space, on_wall, terms))

    def _terms(self, balance: Balance, tests: Sequence[sparse.csr_array]) -> list[Term]:
        """The storage and the source of an equation, in the next free rows."""
        first, count = len(self.is_algebraic), prod(test.shape[0] for test in tests)
        self.is_algebraic = np.r_[self.is_algebraic, np.full(count, balance.storage == 0)]
        rows = slice(first, first + count)
        return [Term(STORAGE, rows, tests, balance.storage), Term(RATE, rows, tests, balance.source)]

    def evaluate(self, states: np.ndarray, times: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The storage and the rate, of shape (2, unknowns, stages, members), at times (stages, members)."""
        totals, known = np.zeros((2, *states.shape)), {**parameters.constants, self.space.time: times}
        for integral in self.integrals:
            integral.add_to(totals, states, known, parameters.splines)
        return totals

    @cached_property
    def _layout(self) -> tuple[BandedPattern, np.ndarray]:
        """The pattern that both Jacobians share, and the place of each coupling's entries in the two."""
        size, couplings = self.space.size, [c for integral in self.integrals for c in integral.couplings]
        keys = np.concatenate([rows * size + columns for _, rows, columns, _ in couplings])
        kinds = np.concatenate([np.full(len(rows), kind) for kind, rows, _, _ in couplings])
        distinct, places = np.unique(keys, return_inverse=True)
        pattern = BandedPattern(distinct // size, distinct % size, size, len(self.space.slices))
        return pattern, places + len(distinct) * kinds

    @property
    def pattern(self) -> BandedPattern:
        return self._layout[0]

    def jacobians(self, state: np.ndarray, time: float, parameters: Parameters) -> np.ndarray:
        """The entries (2, nonzeros) of the derivatives of storage and rate, for one member and one stage."""
        known, (pattern, places) = {**parameters.constants, self.space.time: np.array([[time]])}, self._layout
        entries = [
            e for integral in self.integrals for e in integral.entries(state, known, parameters.splines)
        ]
        return np.bincount(places, np.concatenate(entries), 2 * len(pattern.rows)).reshape(2, -1)

    @cached_property
    def volumes(self) -> np.ndarray:
        """The integral of each tensor spline."""
        rules = [(basis, *basis.quadrature()) for basis in self.space.bases]
        return reduce(np.kron, [weights @ basis.at(points) for basis, points, weights in rules], np.ones(1))
