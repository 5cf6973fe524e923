"""Nuisance columns for what the optics do: blur, binning, exposure, uneven light and bleaching.

An average over a patch of variance s**2 along an axis commutes with every linear term. Beside a nonlinear
one, F(u), it leaves s**2/2 * F''(u) * u_a**2, which a search would take for a small term of the law.
A gain 1 + g(x, t) leaves F'(u) * u * g under the derivatives of every term.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from symid.inference.dictionary import Dictionary
from symid.inference.effects import Artefact, Effect
from symid.symbolic.field_derivatives import carried_out, derivatives_in
from symid.symbolic.flux_form import Feature, Piece, centred, lower, merged
from symid.symbolic.library import Part
from symid.symbolic.scope import Scope

# Prior deviations of the variance, in steps squared. An exposure is at most a frame, which makes 1/12.
# Optics commonly spread a point over one to three pixels.
EXPOSURE_VARIANCE, BLUR_VARIANCE = 1 / 12, 4.0
# A declared variance is taken to be known within this share, which also covers the next order in it.
DECLARED_ERROR = 0.1
# Prior deviations: of the light in the corners of the view, of what bleaches in the whole record, and of the
# camera's dark level as a share of the field's mean.
UNEVEN_LIGHT, BLEACHED_SHARE, DARK_SHARE = 0.3, 0.2, 0.3

# An image whose mean is more than so many times its spread shows nothing: such a field is no intensity.
FAINTEST_CONTRAST = 30.0

# The brightest place lies near the middle of the view, so a slope is this much weaker than the curvature.
OFF_CENTRE = 0.25

Column = tuple[Feature, Artefact]


class Lighting(NamedTuple):
    """The gains that may be present, with their effects, in coordinates that reach 1 at the record's ends."""

    gains: tuple[tuple[Effect, sympy.Expr], ...]
    means: tuple[tuple[str, float], ...]

    @staticmethod
    def of(effects: Sequence[Effect], ends: dict[str, np.ndarray], means: dict[str, float]) -> "Lighting":
        """`ends` has those of time, and then of each space axis that does not wrap around."""
        time, *space = (
            (sympy.Symbol(a) - float(np.mean(e))) * (2 / float(np.ptp(e))) for a, e in ends.items()
        )
        squared = sum(one**2 for one in space)
        gains = [
            (Effect.ILLUMINATION, gain)
            for gain in (
                *(OFF_CENTRE * one for one in space),
                squared / 2,
                squared**2 / 8,
                *(OFF_CENTRE * one * squared / 2 for one in space),
            )
            if space
        ]
        gains.append((Effect.BLEACHING, (time + 1) / 2))
        return Lighting(tuple(one for one in gains if one[0] in effects), tuple(means.items()))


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


def may_be_light(mean: float, spread: float) -> bool:
    """Whether a field with these moments could be an intensity."""
    return 0 < mean < FAINTEST_CONTRAST * spread


def _pieces(dictionary: Dictionary, pilot: np.ndarray) -> list[Piece]:
    return [piece for term in dictionary.weighted_pieces(pilot) for piece in term]


def blur_columns(
    dictionary: Dictionary, pilot: np.ndarray, steps: Sequence[float], declared: Sequence[float] = ()
) -> list[Column]:
    """For time and for space, the pilot law's column.

    `declared` are deviations along each axis, time first.
    """
    scope, pieces, columns = dictionary.library.scope, _pieces(dictionary, pilot), []
    for axes, effect in (([0], Effect.EXPOSURE), (range(1, len(scope.axes)), Effect.BLUR)):
        is_declared = bool(declared) and any(declared[axis] for axis in axes)
        widths = declared if is_declared else steps
        found = (own for piece in pieces for a in axes for own in _along(piece, a, widths[a], scope))
        usual = Artefact(effect, BLUR_VARIANCE if effect is Effect.BLUR else EXPOSURE_VARIANCE)
        if summed := merged(found):
            columns.append((Feature(summed), Artefact(effect, DECLARED_ERROR, 1.0) if is_declared else usual))
    return columns


def _lit(piece: Piece, gain: sympy.Expr, means: dict[str, float] | None) -> Iterator[Piece]:
    """What a piece loses as the gain is divided out of each field, or with `means`, out of those."""
    integrand = piece.integrand
    if integrand.has_coordinates or any(any(d.orders) or any(d.shifts) for d in integrand.derivatives):
        return
    for field in integrand.derivatives:
        level = means[field.field] if means else field + dict(integrand.centres).get(field.field, 0)
        for summand in sympy.Add.make_args(sympy.expand(integrand.factor.diff(field) * level)):
            number, factor = summand.as_coeff_Mul()
            yield piece._replace(
                integrand=integrand._replace(factor=factor * gain), weight=-piece.weight * float(number)
            )


def lighting_columns(dictionary: Dictionary, pilot: np.ndarray, lighting: Lighting) -> list[Column]:
    """Two for each gain: one for the light that the camera counts, and one for its dark level."""
    pieces, columns = _pieces(dictionary, pilot), []
    for effect, gain in lighting.gains:
        spread = BLEACHED_SHARE if effect is Effect.BLEACHING else UNEVEN_LIGHT
        for means, share in ((None, 1.0), (dict(lighting.means), DARK_SHARE)):
            summed = merged(own for piece in pieces for own in _lit(piece, gain, means))
            columns.append((Feature(summed), Artefact(effect, share * spread)))
    return columns
