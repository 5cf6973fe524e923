"""What the steps of single particles add to the moments of their density: its dilute diffusivity."""

from collections.abc import Sequence

import numpy as np
import sympy

from symid.inference.dictionary import Dictionary
from symid.stochastic.rows import Rows
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature, Piece

# Crowding may spread a density by larger steps or by a push, which its law does not tell. So a nonlinear
# diffusivity enters that of a single particle with a share between 0 and 1: this, give or take as much.
CROWDED_SHARE = 0.5


def _is_linear(piece: Piece) -> bool:
    factors = [
        factor for factor in sympy.Mul.make_args(piece.integrand.factor) if factor.has(FieldDerivative)
    ]
    in_curve = any(argument.has(FieldDerivative) for argument in piece.integrand.arguments)
    return not in_curve and [isinstance(factor, FieldDerivative) for factor in factors] == [True]


def _diffusivities(feature: Feature, axis: int, rows: Rows) -> np.ndarray:
    """The linear and the other parts (2, width) of a feature's diffusivity, averaged over the particles."""
    parts, wanted = np.zeros((2, feature.width)), [2 * (a == axis) for a in range(1 + len(rows.shape))]
    for piece in feature.pieces:
        if [operator.order for operator in piece.operators] == wanted:
            bare = piece._replace(operators=tuple(o._replace(order=0) for o in piece.operators))
            mean = rows.frames([Feature((bare,), feature.basis)], {piece.field: 1.0})[0].mean(axis=(1, 2))
            density = rows.block.fields[piece.field][rows.block.interior].mean()
            parts[int(not _is_linear(piece))] += mean / density
    return parts


def tracer_rows(
    dictionary: Dictionary, law: np.ndarray, measured: Sequence[tuple[float, float]], rows: Rows
) -> np.ndarray:
    """Moments (axes, columns) of unit variance, which say that the law has the `measured` diffusivities."""
    moments = np.zeros((len(measured), dictionary.size))
    for axis, (diffusivity, error) in enumerate(measured):
        linear, crowded = np.hstack(
            [_diffusivities(feature, 1 + axis, rows) for feature in dictionary.features]
        )
        moments[axis] = linear + CROWDED_SHARE * crowded
        moments[axis, dictionary.lhs[0]] += diffusivity
        moments[axis] /= np.hypot(error, CROWDED_SHARE * crowded @ law)
    return moments
