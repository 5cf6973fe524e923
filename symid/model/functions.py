"""The nonlinear functions of a law, each as one curve: r*u and -r*u**2/K are one rate of growth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import sympy
import xarray as xr

from symid.data.units import with_units_of
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.inference.moments import CURVE_POINTS
from symid.model.fitted_numbers import DEFAULT_DIGITS, FittedNumbers
from symid.model.quantities import dimensions_of
from symid.model.schema import Curve, Equation, ModelRecord
from symid.operators.rounding import ROUNDING
from symid.symbolic.curves import SplineFunction
from symid.symbolic.printing import to_text
from symid.symbolic.products import with_numbers


def _group_terms(rhs: sympy.Expr, field: sympy.Expr, constants: set[sympy.Symbol]) -> dict[tuple, sympy.Expr]:
    """Sum the functions of one field that share an outer derivative and their other factors."""
    groups: dict[tuple, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for summand in sympy.Add.make_args(rhs):
        number, rest = summand.as_independent(*field.args, as_Add=False)
        is_flux = isinstance(rest, sympy.Derivative)
        inner, outer = (rest.expr, tuple(rest.variable_count)) if is_flux else (rest, ())
        local = [
            factor
            for factor in sympy.Mul.make_args(inner)
            if not factor.has(sympy.Derivative, SplineFunction)
            and factor.xreplace({field: sympy.Symbol(field.name)}).free_symbols
            <= {sympy.Symbol(field.name), *constants}
        ]
        if number.free_symbols <= constants and not number.has(sympy.I):
            groups[outer, inner / sympy.Mul(*local)] += number * sympy.Mul(*local)
    return groups


def _polynomial_curves(record: ModelRecord, equation: Equation) -> Iterator[Curve]:
    """Sample each polynomial in one field that the equation's terms add up to, with its 95% band."""
    if record.covariance is None:
        return
    rhs, scope, values = record.parse(equation.conservation_form or "0"), record.law_scope, record.values
    for name, (low, high) in record.ranges.items():
        field, at = scope.field(name), np.linspace(low, high, CURVE_POINTS)
        for (outer, factor), total in _group_terms(rhs, field, set(values)).items():
            formula = total.xreplace({field: (argument := sympy.Dummy())})
            is_lone_term = (outer or factor != 1) and not total.is_Add
            if is_lone_term or not formula.has(*values) or not formula.is_polynomial(argument):
                continue
            samples = FittedNumbers.of(record, formula).band(formula, argument, at)
            if not _is_nonlinear(samples["value"], is_summand=factor == 1):
                continue
            term, dimensions = factor * sympy.Function("F")(field), dimensions_of(record)
            yield Curve(
                name="F",
                argument=name,
                term=f"{to_text(sympy.Derivative(term, *outer) if outer else term, scope)} in {equation.lhs}",
                kind="polynomial",
                form=to_text(with_numbers(total, values), scope, DEFAULT_DIGITS),
                **samples,
                alternatives=[],
                units=dimensions.text(dimensions.of(total)),
                argument_units=dimensions.text(dimensions.of(field)),
            )


def _is_nonlinear(values: Sequence[float] | np.ndarray, is_summand: bool) -> bool:
    """Return whether a sampled curve is a summand that bends, or a factor that varies."""
    return len(values) > 2 and abs(np.diff(values, 1 + is_summand)).max() > ROUNDING * np.abs(values).max()


def functions_of(record: ModelRecord) -> list[Curve]:
    """List the nonlinear curves of the ansatz, and the sums of powers of a field that none of them holds."""
    curves = []
    for equation in record.equations:
        curves += [c for c in equation.curves if _is_nonlinear(c.value, c.term == f"{c.name}({c.argument})")]
        curves += [c for c in _polynomial_curves(record, equation) if not _is_held(c, equation)]
    return list({(curve.name, curve.term): curve for curve in curves}.values())


def _is_held(curve: Curve, equation: Equation) -> bool:
    """Return whether a curve of the equation stands where this sum does."""
    term = curve.term.rpartition(" in ")[0]
    spellings = {c.term.replace(f"{c.name}(", "F(") for c in equation.curves if c.argument == curve.argument}
    # A flux has many spellings, so any curve that is not a plain summand may hold one.
    return term in spellings or (term.startswith("diff(") and bool(spellings - {f"F({curve.argument})"}))


def maps_of(record: ModelRecord, equations: Sequence[sympy.Eq]) -> xr.Dataset:
    """Each function that has `deviations`, at the centres of its cells or steps, and curves of an axis."""
    calls = {call.name: call for equation in equations for call in equation.atoms(SplineFunction)}
    maps = []
    for name in sorted(record.deviations.keys() & calls.keys()):
        deviation = record.deviations[name].spline()
        # A spline of the first degree has a knot at each node, and two more at each end.
        places = {str(axis): knots[2:-2] for axis, knots in zip(calls[name].args, deviation.t, strict=True)}
        grids = np.meshgrid(*places.values(), indexing="ij")
        arrays = {
            name: record.curves[name].evaluate(*grids),
            f"{name}_std": deviation(np.stack(grids, axis=-1)),
        }
        maps.append(xr.Dataset({key: (list(places), values) for key, values in arrays.items()}, places))
    for curve in (curve for equation in record.equations for curve in equation.curves):
        if curve.argument in record.scope.array_axes and curve.name not in record.deviations:
            spread = (np.array(curve.high) - curve.low) / (2 * DEVIATIONS_FOR_95)
            arrays = {curve.name: np.array(curve.value), f"{curve.name}_std": spread}
            maps.append(
                xr.Dataset({k: (curve.argument, v) for k, v in arrays.items()}, {curve.argument: curve.at})
            )
    return with_units_of(xr.merge(maps, join="outer", compat="no_conflicts"), record.stated_units)
