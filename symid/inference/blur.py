"""Nuisance columns for blur, binning and exposure.

An average over a patch of variance s**2 along an axis commutes with every linear term. Beside a nonlinear
one, F(u), it leaves s**2/2 * F''(u) * u_a**2, which a search would take for a small term of the law.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy

from symid.inference.dictionary import Dictionary
from symid.symbolic.field_derivatives import carried_out, derivatives_in
from symid.symbolic.flux_form import Feature, Piece, centred, lower, merged
from symid.symbolic.library import Part
from symid.symbolic.scope import Scope

# Prior deviations of the variance, in steps squared. An exposure is at most a frame, which makes 1/12.
# Optics commonly spread a point over one to three pixels.
EXPOSURE_VARIANCE, BLUR_VARIANCE = 1 / 12, 4.0


@lru_cache(maxsize=256)
def _commutator(factor: sympy.Expr, axis: int, scope: Scope) -> sympy.Expr:
    """F''(u) * u_a**2: the second derivative of F along the axis, less its part in those of the fields."""
    second = carried_out(factor, tuple(2 * (a == axis) for a in range(len(scope.axes))), scope)
    return second.xreplace({d: sympy.S.Zero for d in derivatives_in(second) if d.orders[axis] == 2})


def _along(piece: Piece, axis: int, step: float, scope: Scope) -> list[Piece]:
    integrand = piece.integrand
    if integrand.has_coordinates or any(any(d.orders) or any(d.shifts) for d in integrand.derivatives):
        return []
    part = Part(piece.field, (0,) * len(scope.axes), _commutator(integrand.factor, axis, scope))
    return [
        own._replace(operators=piece.operators, weight=own.weight * piece.weight * step**2 / 2)
        for own in centred(lower((part,)), dict(integrand.centres))
    ]


def blur_columns(
    dictionary: Dictionary, pilot: np.ndarray, steps: Sequence[float]
) -> list[tuple[Feature, float]]:
    """For time and for space, the pilot law's column and the prior deviation of its coefficient."""
    scope = dictionary.library.scope
    pieces = [piece for term in dictionary.weighted_pieces(pilot) for piece in term]
    columns = []
    for axes, spread in (([0], EXPOSURE_VARIANCE), (range(1, len(scope.axes)), BLUR_VARIANCE)):
        found = (own for piece in pieces for a in axes for own in _along(piece, a, steps[a], scope))
        if summed := merged(found):
            columns.append((Feature(summed), spread))
    return columns
