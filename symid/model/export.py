"""A model as an equation of py-pde.

Its operators take their ghost cells from the walls of the field, whatever they are applied to.
"""

import keyword
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.data.formats.extras import from_extra
from symid.errors import InputError
from symid.model.running import Runnable, at_controls, control_values
from symid.model.schema import ModelRecord
from symid.operators.rounding import ROUNDING
from symid.simulation.boundaries import parse_sides
from symid.symbolic.curves import SplineFunction, convolve
from symid.symbolic.numeric import TABLE_CELLS
from symid.symbolic.scope import TIME

# Beyond its support a curve is straight. The table follows it for so many times that range.
TABLE_REACH = 100.0


def _interpolant(points: np.ndarray, values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Make a piecewise linear interpolant that numba can compile."""
    values = np.ascontiguousarray(values)
    return lambda argument: np.interp(argument, points, values)


class _Translator:
    """Translates a law into sympy with py-pde's names. `functions` gathers the tables of its curves.

    Along the `inhomogeneous` axes, a wall has a value or a slope other than zero.
    """

    def __init__(self, record: ModelRecord, second_order: set[str]) -> None:
        self.scope, self.second_order = record.scope, second_order
        self.axes = dict(zip(record.axes, "r" if self.scope.geometry.is_curved else "xyz", strict=False))
        self.functions: dict[str, Callable] = {}
        self.inhomogeneous: set[str] = set()

    def _curve(self, points: np.ndarray, values: np.ndarray, argument: sympy.Expr) -> sympy.Expr:
        self.functions[name := f"curve{len(self.functions)}"] = _interpolant(points, values)
        return sympy.Function(name)(argument)

    def _spline(self, call: SplineFunction) -> sympy.Expr:
        """Tabulate a spline. A surface becomes a sum of products of curves, by its singular values."""
        arguments, count = list(map(self.translate, call.args)), TABLE_CELLS[len(call.args)] + 1
        fractions = np.r_[-TABLE_REACH, np.linspace(0, 1, count), 1 + TABLE_REACH]
        grids = [low + (high - low) * fractions for low, high in call.support]
        values = call.evaluate(*np.meshgrid(*grids, indexing="ij"))
        if len(grids) == 1:
            return self._curve(grids[0], values, arguments[0])
        left, sizes, right = np.linalg.svd(values)
        return sympy.Add(
            *(
                self._curve(grids[0], sizes[n] * left[:, n], arguments[0])
                * self._curve(grids[1], right[n], arguments[1])
                for n in np.flatnonzero(sizes > ROUNDING * sizes[0])
            )
        )

    def _derivative(self, node: sympy.Derivative) -> sympy.Expr:
        orders = {str(axis): int(order) for axis, order in node.variable_count}
        derivative = self.translate(node.expr)
        if in_time := orders.pop(TIME, 0):
            if in_time > 1 or node.expr.name not in self.second_order:
                raise InputError("py-pde cannot take a rate on the right side. Use model.simulate.")
            derivative = sympy.Symbol(f"{node.expr.name}_t")
        for axis, order in orders.items():
            for name in [f"d2_d{self.axes[axis]}2"] * (order // 2) + [f"d_d{self.axes[axis]}"] * (order % 2):
                operator = sympy.Function(name)
                # A wall's constant is the field's, and drops out of its rate and of its slope along the wall.
                # The operator is affine in its operand, so this difference has the wall without the constant.
                is_derived = in_time or not derivative.is_Symbol
                has_constant = is_derived and self.axes[axis] in self.inhomogeneous
                derivative = (
                    operator(2 * derivative) - operator(derivative) if has_constant else operator(derivative)
                )
        return derivative

    def translate(self, node: sympy.Basic) -> sympy.Expr:
        if isinstance(node, convolve) or (self.scope.is_field(node) and node.args != self.scope.coordinates):
            raise InputError("py-pde has no delays, lattices or kernels. Use model.simulate.")
        if isinstance(node, SplineFunction):
            return self._spline(node)
        if isinstance(node, sympy.Derivative):
            return self._derivative(node)
        if isinstance(node, AppliedUndef | sympy.Symbol):
            return sympy.Symbol(self.axes.get(node.name, node.name))
        return node.func(*map(self.translate, node.args)) if node.args else node


def _translate_walls(
    boundary: Any, field: str, axes: Mapping[str, str], is_high_order: bool
) -> dict[str, Any]:
    """Translate the walls of one field into py-pde's boundary conditions."""
    given = boundary if isinstance(boundary, Mapping) else dict.fromkeys(axes, boundary)
    if unknown := [axis for axis in given if axis not in axes]:
        raise InputError(
            f"A boundary condition names {unknown[0]!r}, but the space axes are: {', '.join(axes)}."
        )
    conditions: dict[str, Any] = {}
    for axis, name in axes.items():
        walls = parse_sides(given[axis], field, np.arange(2.0)) if given.get(axis) is not None else ()
        if not walls or walls[0].kind == "periodic":
            conditions[name] = "periodic" if walls else "auto_periodic_neumann"
            continue
        for wall, sign, end in zip(walls, (-1, 1), "-+", strict=True):
            if wall.kind == "data" or callable(wall.value) or (wall.value and is_high_order):
                raise InputError(
                    "py-pde takes walls with a constant value or slope, which must be 0 for a law of "
                    "more than second order. Use model.simulate for others."
                )
            outward = {"derivative": sign * wall.value}  # py-pde's slopes point out of the domain
            conditions[name + end] = {"value": wall.value} if wall.kind == "dirichlet" else outward
    return conditions


def _refuse_unsupported(record: ModelRecord) -> None:
    if record.constraints or record.geometry == "sphere" or any(v.force for v in record.vectors.values()):
        raise InputError("py-pde cannot take a pressure, a steady force or a sphere. Use model.simulate.")
    for name in record.fields:
        # py-pde compiles its equations as Python.
        if not name.isascii() or keyword.iskeyword(name) or name in ("x", "y", "z"):
            raise InputError(f"py-pde cannot call a field {name}. Fit it under another name, with field=.")
    for force in filter(None, (equation.random_force for equation in record.equations)):
        if force.conserved or force.correlation_length or not force.additive:
            raise InputError("py-pde takes only a white, additive random force. Use model.simulate.")


def as_py_pde(
    model: Runnable, equations: list[sympy.Eq], boundary: Any, controls: Mapping[str, float]
) -> Any:
    """Build py-pde's `PDE` from a model's expanded equations.

    An equation for u_tt gives the fields u and u_t, and an input keeps its first values.
    """
    pde, record = from_extra("pde", "pde", "model.to_pde"), model.record
    _refuse_unsupported(record)
    if record.experiment:
        raise InputError(
            "py-pde cannot take a described experiment with its walls and sensors. Use model.simulate."
        )
    equations = at_controls(equations, control_values(model, None, controls))
    if not all(isinstance(equation.lhs, sympy.Derivative) for equation in equations):
        raise InputError("py-pde has no lattice maps. Use model.simulate.")
    translator = _Translator(record, {e.lhs.expr.name for e in equations if e.lhs.derivative_count == 2})
    is_high_order = any(d.derivative_count > 2 for e in equations for d in e.rhs.atoms(sympy.Derivative))
    by_field = [_translate_walls(boundary, name, translator.axes, is_high_order) for name in record.fields]
    if any(walls != by_field[0] for walls in by_field):
        raise InputError("py-pde sets walls by equation, not by field. Give all fields the same ones.")
    translator.inhomogeneous = {
        side[:-1] for side, wall in by_field[0].items() if isinstance(wall, dict) and any(wall.values())
    }
    rates, noise = dict[str, str](), dict[str, float]()
    for equation, stored in zip(equations, record.equations, strict=True):
        name, force = equation.lhs.expr.name, stored.random_force
        if name in translator.second_order:
            rates[name] = f"{name}_t"
            name = rates[name]
        rate = translator.translate(equation.rhs) + (force.offset if force else 0)
        rates[name] = sympy.sstr(rate, full_prec=True)
        noise[name] = force.strength**2 if force else 0.0
    used = {call.name for equation in equations for call in equation.rhs.atoms(AppliedUndef)}
    rates |= {name: "0" for name in record.fields if name in used and name not in rates}
    variances = [noise.get(name, 0.0) for name in rates]
    return pde.PDE(
        rates, bc=by_field[0], user_funcs=translator.functions, noise=variances if any(variances) else 0
    )
