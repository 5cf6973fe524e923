"""A model's law with a free factor on each term, by which sparse samples test it."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from symid.latent.probes import EFFECTS
from symid.model.schema import ModelRecord
from symid.symbolic.curves import SplineFunction
from symid.symbolic.products import replaced
from symid.validation.prediction import ScaledLaw


def scaled_law(
    record: ModelRecord, symbolic: Sequence[sympy.Eq], values: Mapping[sympy.Symbol, float]
) -> ScaledLaw:
    """Summands with one fitted number share a factor. One that the ansatz gave as known gets none."""
    numbers = {symbol: sympy.Float(value) for symbol, value in values.items()}
    factors: dict[sympy.Expr, sympy.Symbol] = {}

    def scaled(summand: sympy.Expr, lhs: sympy.Expr, is_fitted: bool) -> sympy.Expr:
        key = next((one for one in sympy.Mul.make_args(summand) if one in numbers), None)
        if key is None and is_fitted and not summand.has(SplineFunction, *numbers):
            return summand
        # No user's name can contain the bar.
        factor = factors.setdefault(key or sympy.Tuple(lhs, summand), sympy.Symbol(f"factor|{len(factors)}"))
        return factor * replaced(summand, numbers)

    equations = []
    for equation, stored in zip(symbolic, record.equations, strict=True):
        summands = [one for one in sympy.Add.make_args(equation.rhs) if one != 0]
        rhs = sympy.Add(
            *(scaled(one, equation.lhs, stored.conservation_form is not None) for one in summands)
        )
        equations.append(sympy.Eq(equation.lhs, rhs, evaluate=False))
    covariance = np.zeros((len(factors),) * 2)
    if record.covariance:
        names = {sympy.Symbol(one.symbol): one.name for e in record.equations for one in e.symbols}
        places = {key: place for place, key in enumerate(factors) if values.get(key)}
        sizes, rows = np.array([values[key] for key in places]), list(places.values())
        covariance[np.ix_(rows, rows)] = record.covariance.of([names[key] for key in places]) / np.outer(
            sizes, sizes
        )
    scope = record.scope
    has_flaws = any(effect.effect in EFFECTS and not effect.declared for effect in record.instrument)
    return ScaledLaw(equations, scope, [factor.name for factor in factors.values()], covariance, has_flaws)
