"""Equations compiled to one numerical right side that every discretisation shares."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from symid.errors import InputError
from symid.inference.choices import FORWARD_DIFFERENCE
from symid.simulation.constraints import remove_pressures
from symid.simulation.field_operators import TIME, FieldOperator, OperatorSymbols, plain
from symid.simulation.fluxes import PointwiseFunction, summands, to_flux_form
from symid.symbolic.field_derivatives import unit_orders
from symid.symbolic.numeric import compiled
from symid.symbolic.products import split_number


class EvolutionSystem:
    """A first-order system, dw_i/dt = sum_r linear[i, r] r + rest_i(operators, x, t), or a map.

    Attributes:
        space: names of the space axes.
        variables: (field, order of its time derivative) for each w_i; u_tt makes two of them.
        inputs: fields that are read but have no equation.
        linear: (i, operator, constant) for the terms that are linear in the present state.
        operators: the arguments of `rest`.
        fluxes: for each operator with an inner function that is just a summand of one rest_i, that i.
        has_only_fluxes: whether `rest` has no other summands.
        inners: the compiled inner function of each operator that has one.
        flows: for each vector whose pressure keeps it free of divergence, the row and sign of each component.
        inertia: (i, operator, constant) for terms such as u_xxt. The operator acts on dw_i/dt.
        map_step: for w(t + map_step) = ..., the step; None for differential equations.
    """

    def __init__(self, equations: sympy.Eq | Sequence[sympy.Eq]) -> None:
        self.equations = _as_equation_list(equations)
        evolving, flows = remove_pressures(self.equations)
        table = OperatorSymbols(_space_of(evolving[0].lhs))
        self.space = tuple(axis.name for axis in table.space)
        lefts = [_read_left_side(equation.lhs, table) for equation in evolving]
        self.fields = tuple(left.field for left in lefts)
        self.map_step = _map_step(lefts)
        self.variables = [(left.field, rate) for left in lefts for rate in range(max(left.rate, 1))]
        self.flows = [[(self.variables.index((field, 0)), sign) for field, sign in flow] for flow in flows]
        self.inertia: list[tuple[int, FieldOperator, complex]] = []
        rights = self._reduce_to_first_order(lefts, evolving, table)
        used = {dummy: operator for operator, dummy in table.items() if any(r.has(dummy) for r in rights)}
        self.all_operators = [*used.values(), *(operator for _, operator, _ in self.inertia)]
        self.all_operators += [
            plain(field, unit)
            for flow in flows
            for (field, _), unit in zip(flow, unit_orders(len(flow)), strict=True)
        ]
        self.inputs = tuple(sorted({operator.field for operator in self.all_operators} - set(self.fields)))
        self._check_operators()
        self.linear: list[tuple[int, FieldOperator, complex]] = []
        rests = [self._split_linear(row, right, used) for row, right in enumerate(rights)]
        dummies = [dummy for dummy in used if any(rest.has(dummy) for rest in rests)]
        self.operators = [used[dummy] for dummy in dummies]
        self.inners = {
            operator: PointwiseFunction(operator) for operator in self.operators if operator.inner is not None
        }
        terms = [
            (row, term) for row, rest in enumerate(rests) for term in sympy.Add.make_args(rest) if term != 0
        ]
        self.fluxes = {
            used[term]: row
            for row, term in terms
            if used.get(term) in self.inners and sum(other.has(term) for _, other in terms) == 1
        }
        self.has_only_fluxes = len(self.fluxes) == len(terms)
        self.is_complex = any(equation.rhs.has(sympy.I) for equation in self.equations)
        self.lags = sorted({operator.lag for operator in self.all_operators if operator.lag})
        self._rest = compiled([*dummies, *table.space, TIME], rests, optimise=True)

    def is_state(self, operator: FieldOperator) -> bool:
        """Return whether an operator reads the present state, rather than an input or the past."""
        return operator.field in self.fields and not operator.lag

    def rest(
        self, values: list[np.ndarray], mesh: Sequence[np.ndarray], time: float, out: np.ndarray
    ) -> None:
        """Write the terms outside `linear` into `out`, of shape (variables, *grid)."""
        for row, term in enumerate(self._rest(*values, *mesh, np.float64(time))):
            out[row] = term

    def slopes(
        self, values: list[np.ndarray], mesh: Sequence[np.ndarray], time: float, state: np.ndarray
    ) -> list[tuple[int, FieldOperator, np.ndarray]]:
        """Return (i, r, d rest_i / d r) for each operator r of the state, by forward differences."""
        base, moved = np.empty_like(state), np.empty_like(state)
        self.rest(values, mesh, time, base)
        derivatives = []
        for index, operator in enumerate(self.operators):
            if self.is_state(operator):
                nudge = FORWARD_DIFFERENCE * (np.abs(values[index]).max() or 1.0)
                self.rest([*values[:index], values[index] + nudge, *values[index + 1 :]], mesh, time, moved)
                change = np.nan_to_num((moved - base) / nudge, posinf=0.0, neginf=0.0)
                derivatives += [(row, operator, slope) for row, slope in enumerate(change) if slope.any()]
        return derivatives

    def uniform_rate(
        self, field: str, levels: Mapping[str, np.ndarray], place: Sequence[np.ndarray], time: float
    ) -> np.ndarray:
        """Return the right side for `field` in a uniform, steady state. Kernels count as of unit mass.

        `levels` has real values for every field and input, of the shape of the result.
        """

        def read(operator: FieldOperator) -> np.ndarray:
            level = levels[operator.field]
            level = self.inners[operator](level) if operator in self.inners else level
            return 0 * level if operator.rate or any(operator.orders) else level

        row = max(row for row, (name, _) in enumerate(self.variables) if name == field)
        rates = np.empty((len(self.variables), *levels[field].shape))
        with np.errstate(all="ignore"):
            self.rest([read(operator) for operator in self.operators], place, time, rates)
            return rates[row] + sum(size * read(operator) for i, operator, size in self.linear if i == row)

    def _reduce_to_first_order(
        self, lefts: list[FieldOperator], evolving: list[sympy.Eq], table: OperatorSymbols
    ) -> list[sympy.Expr]:
        """Return the right side of each variable, with u_tt = f as u_t = w and w_t = f."""
        rights = []
        for left, equation in zip(lefts, evolving, strict=True):
            rights += [table[plain(left.field, left.orders, rate)] for rate in range(1, left.rate)]
            right = to_flux_form(equation.rhs, left.field, table)
            unknown = right.free_symbols - {*table.values(), *table.space, TIME}
            if unknown or right.has(sympy.Derivative, sympy.Subs, sympy.Integral):
                names = ", ".join(sorted(map(str, unknown))) or equation.rhs
                raise InputError(f"Cannot simulate: {names} has no numerical value. Fit the equation first.")
            rights.append(self._split_inertia(len(rights), left, right, table))
        return rights

    def _split_inertia(
        self, row: int, left: FieldOperator, right: sympy.Expr, table: OperatorSymbols
    ) -> sympy.Expr:
        """Move terms such as u_xxt to `inertia`, and return the rest of the right side."""
        for operator, dummy in table.items() if left.rate else ():
            is_mixed = operator == plain(left.field, operator.orders, left.rate) and any(operator.orders)
            if is_mixed and (factor := right.diff(dummy)).is_number and factor != 0:
                size = float(factor) if factor.is_real else complex(factor)
                self.inertia.append((row, plain(left.field, operator.orders, left.rate - 1), size))
                right = right.xreplace({dummy: sympy.S.Zero})
        return right

    @property
    def is_implicit(self) -> bool:
        """Whether a linear system in space stands between the right side and the rate."""
        return bool(self.flows or self.inertia)

    def metric_along(self, axis: str) -> list[sympy.Expr]:
        """Return the factors that may be infinite at an end of this axis, as 1/r is."""
        nodes = {node for equation in self.equations for node in equation.rhs.atoms(sympy.Pow, sympy.tan)}
        factors = [node for node in nodes if node.free_symbols == {sympy.Symbol(axis)}]
        return [node for node in factors if not node.is_Pow or node.exp.is_negative]

    def _check_operators(self) -> None:
        for operator in self.all_operators:
            if operator.field in self.fields and operator.lag < 0:
                raise InputError(f"Cannot simulate: a right side needs future values of {operator.field}.")
            if operator.field in self.fields and operator.variable not in self.variables:
                raise InputError(
                    f"Cannot simulate: a right side holds {operator.field}_{'t' * operator.rate}. "
                    "Only a constant times a derivative in space of the left side may stand there."
                )

    def _split_linear(
        self, row: int, right: sympy.Expr, used: dict[sympy.Dummy, FieldOperator]
    ) -> sympy.Expr:
        """Move the terms that are linear in the state to `linear`, and return the rest."""
        rest = []
        for term in summands(right):
            factor, shape = split_number(term)
            operator = used.get(shape)
            if operator is not None and self.is_state(operator) and operator.inner is None:
                self.linear.append((row, operator, float(factor) if factor.is_real else complex(factor)))
            else:
                rest.append(term)
        return sympy.Add(*rest)


def _as_equation_list(equations: sympy.Eq | Sequence[sympy.Eq]) -> list[sympy.Eq]:
    listed = list(equations) if isinstance(equations, list | tuple) else [equations]
    if not listed or not all(isinstance(equation, sympy.Eq) for equation in listed):
        raise InputError("Give the equations to simulate as a sympy.Eq or a list of them.")
    return listed


def _space_of(left: sympy.Expr) -> tuple[sympy.Symbol, ...]:
    field = left.expr if isinstance(left, sympy.Derivative) else left
    if not field.args or not all(axis.is_Symbol for axis in field.args[:-1]):
        raise _bad_left_side(left)
    return field.args[:-1]


def _read_left_side(left: sympy.Expr, table: OperatorSymbols) -> FieldOperator:
    try:
        operator = table.read(left)
    except InputError:
        raise _bad_left_side(left) from None
    if not operator.is_value or not (operator.lag == 0 if operator.rate else operator.lag < 0):
        raise _bad_left_side(left)
    return operator


def _map_step(lefts: list[FieldOperator]) -> float | None:
    if len({left.field for left in lefts}) < len(lefts):
        raise InputError("Cannot simulate: a field has two equations.")
    if len({left.lag for left in lefts}) > 1:
        raise InputError("Cannot simulate: use time derivatives in all equations, or one time step in all.")
    return -lefts[0].lag or None


def _bad_left_side(left: sympy.Expr) -> InputError:
    return InputError(
        f"Cannot simulate an equation for {left}: the left side must be like u_t, u_tt or u(t + 1)."
    )
