"""A model's law with a free factor on each term, by which sparse samples test it."""

from collections.abc import Sequence

import numpy as np
import sympy

from symid.errors import InputError
from symid.instrument.detector import DetectorError
from symid.instrument.instrument import EFFECTS
from symid.model.schema import ModelRecord
from symid.symbolic.curves import SplineFunction
from symid.symbolic.products import with_numbers
from symid.symbolic.scope import Scope
from symid.validation.predictor import ScaledLaw


def scaled_law(record: ModelRecord, symbolic: Sequence[sympy.Eq], data: Scope) -> ScaledLaw:
    """The law for data with this scope.

    Summands with one fitted number share a factor, and a known one has none.
    """
    if data.space != tuple(record.axes):
        axes = (", ".join(names) or "none" for names in (record.axes, data.space))
        raise InputError("The model's space axes are {}, but those of the data are {}.".format(*axes))
    if absent := [name for name in record.measured or record.fields if name not in data.fields]:
        raise InputError(f"The model needs the field {absent[0]}, but the data has {', '.join(data.fields)}.")
    sums = record.measured | {name: {name: 1.0} for name in record.fields if name in data.fields}
    values = record.values
    factors: dict[sympy.Expr, sympy.Symbol] = {}

    def scaled(summand: sympy.Expr, lhs: sympy.Expr, is_fitted: bool) -> sympy.Expr:
        key = next((part for part in sympy.Mul.make_args(summand) if part in values), None)
        if key is None and is_fitted and not summand.has(SplineFunction, *values):
            return summand
        # No user's name can contain the bar.
        factor = factors.setdefault(key or sympy.Tuple(lhs, summand), sympy.Symbol(f"factor|{len(factors)}"))
        return factor * with_numbers(summand, values)

    equations = []
    for equation, stored in zip(symbolic, record.equations, strict=True):
        summands = [term for term in sympy.Add.make_args(equation.rhs) if term != 0]
        rhs = sympy.Add(
            *(scaled(summand, equation.lhs, stored.conservation_form is not None) for summand in summands)
        )
        equations.append(sympy.Eq(equation.lhs, rhs, evaluate=False))
    covariance = np.zeros((len(factors),) * 2)
    if record.covariance:
        places = {key: place for place, key in enumerate(factors) if values.get(key)}
        sizes, rows = np.array([values[key] for key in places]), list(places.values())
        names = [record.symbols[key].name for key in places]
        covariance[np.ix_(rows, rows)] = record.covariance.of(names) / np.outer(sizes, sizes)
    of_detector = {effect.name for effect in EFFECTS if issubclass(effect, DetectorError)}
    has_probe_errors = any(
        effect.effect in of_detector and not effect.declared for effect in record.instrument
    )
    return ScaledLaw(
        equations, record.scope, [f.name for f in factors.values()], covariance, sums, has_probe_errors
    )
