"""A model's instrument, as validation needs it: undone in the record, or added to the law."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
import xarray as xr
from sympy.core.function import AppliedUndef

from symid.data.scattered import is_scattered
from symid.model.schema import ModelRecord
from symid.observation.instrument import divided
from symid.symbolic.numeric import value_of
from symid.symbolic.parser import parse_expression
from symid.symbolic.scope import Scope


def widths_of(record: ModelRecord) -> dict[str, float]:
    """The deviation of the blur or exposure along each axis that has one."""
    return {axis: width for effect in record.instrument for axis, width in effect.widths.items()}


def blurred(equations: Sequence[sympy.Eq], widths: Mapping[str, float], scope: Scope) -> list[sympy.Eq]:
    """The law of the blurred fields, to first order in the variance: see `inference.artefacts`."""

    def commutator(summand: sympy.Expr, axis: sympy.Symbol) -> sympy.Expr:
        number, rest = summand.as_coeff_Mul()
        if isinstance(rest, sympy.Derivative):
            inner = commutator(rest.expr, axis)
            return number * sympy.Derivative(inner, *rest.variable_count) if inner != 0 else inner
        if rest.has(sympy.Derivative):
            return sympy.S.Zero
        fields = [call for call in rest.atoms(AppliedUndef) if scope.is_field(call)]
        return sympy.Add(*(summand.diff(a, b) * a.diff(axis) * b.diff(axis) for a in fields for b in fields))

    found = []
    for equation in equations:
        terms = [
            width**2 / 2 * commutator(summand, sympy.Symbol(axis))
            for summand in sympy.Add.make_args(equation.rhs)
            for axis, width in widths.items()
            if axis in scope.space
        ]
        found.append(sympy.Eq(equation.lhs, equation.rhs + sympy.Add(*terms), evaluate=False))
    return found


def evenly_lit(data: xr.Dataset, record: ModelRecord) -> xr.Dataset:
    """With the uneven light and the bleaching that the fit found undone."""
    scope, gains = record.scope, []
    for text in (effect.gain for effect in record.instrument if effect.gain and not is_scattered(data)):
        factor = parse_expression(text, scope)
        axes = sorted(symbol.name for symbol in factor.free_symbols)
        if set(axes) <= set(data.dims):
            mesh = np.meshgrid(*(data[axis].values for axis in axes), indexing="ij")
            gains.append(
                xr.Variable(axes, 1 / value_of(factor, dict(zip(map(sympy.Symbol, axes), mesh, strict=True))))
            )
    return divided(data, xr.Variable((), 0.0), gains) if gains else data
