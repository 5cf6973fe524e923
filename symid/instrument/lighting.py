"""Light that varies smoothly over the view, or fades in time.

A gain 1 + g(x, t) leaves F'(u) * u * g under the derivatives of every term F(u). With g a polynomial, each of
its coefficients is a nuisance parameter.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import sympy
import xarray as xr

from symid.errors import InputError
from symid.inference.choices import BLEACHED_SHARE
from symid.inference.nuisance import NuisanceBlock
from symid.instrument.averaging import is_local_function
from symid.instrument.effect import Effect, EffectRecord, Sampling
from symid.printable import percent
from symid.symbolic.flux_form import Feature, Piece, collect_pieces
from symid.symbolic.numeric import value_of
from symid.symbolic.parser import parse_expression
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope

# Prior deviations: of the light in the corners of the view, and of the dark level over the field's mean.
UNEVEN_LIGHT, DARK_SHARE = 0.3, 0.3
# The brightest place lies near the middle of the view, so a slope is this much weaker than the curvature.
OFF_CENTRE = 0.25
# Bleaching costs more than a term, so that it never replaces a plain decay.
BLEACHING_COST = 16.0
# In factors of e. No camera spans more.
MOST_BLEACHING = 15.0


def _unit_coordinates(sampling: Sampling) -> list[sympy.Expr]:
    """Time, and each space axis that does not wrap around, scaled to run from -1 to 1."""
    return [
        (sympy.Symbol(axis) - float(np.mean(ends))) * (2 / float(np.ptp(ends)))
        for axis, ends in sampling.extents.items()
    ]


def _gain_terms(piece: Piece, gain: sympy.Expr, means: Mapping[str, float]) -> Iterator[Piece]:
    """What a summand loses as the gain is divided out of each field, or out of any given `means`."""
    integrand = piece.integrand
    for field in integrand.derivatives:
        level = means[field.field] if means else field + dict(integrand.centres).get(field.field, 0)
        for summand in sympy.Add.make_args(sympy.expand(integrand.factor.diff(field) * level)):
            number, factor = summand.as_coeff_Mul()
            yield piece._replace(
                integrand=integrand._replace(factor=factor * gain), weight=-piece.weight * float(number)
            )


class Lighting(Effect):
    """A smooth gain on a movie. Its coefficients have the prior deviation `spread`, and one `cost`."""

    spread: ClassVar[float]
    cost: ClassVar[float] = 0.0

    def basis(self, sampling: Sampling) -> list[sympy.Expr]:
        """The polynomials in the coordinates of which the gain is a sum."""
        raise NotImplementedError

    def describe(self, gains: np.ndarray, duration: float) -> tuple[float, str]:
        """The size of the effect and a sentence, from its gain on a grid over the record."""
        raise NotImplementedError

    def calibration(self, record: xr.Dataset) -> tuple[xr.Variable, xr.Variable] | None:
        if (correction := self.declaration.get("correction")) is None:
            return None
        symbols = sorted(correction.free_symbols, key=str)
        mesh = xr.broadcast(*(record[symbol.name] for symbol in symbols))
        factors = value_of(correction, {s: along.values for s, along in zip(symbols, mesh, strict=True)})
        return xr.Variable((), 0.0), xr.Variable(mesh[0].dims if mesh else (), 1 / factors)

    def nuisance(self, law: Sequence[Piece], sampling: Sampling) -> NuisanceBlock | None:
        """Two columns for each polynomial: one for the light that is counted, and one for the dark level."""
        if not (sampling.intensities and (basis := self.basis(sampling))):
            return None
        local = list(filter(is_local_function, law))
        features = [
            Feature(collect_pieces(summand for piece in local for summand in _gain_terms(piece, gain, means)))
            for gain in basis
            for means in ({}, sampling.intensities)
        ]
        spreads = (self.spread, DARK_SHARE * self.spread) * len(basis)
        return NuisanceBlock(self.name, tuple(features), spreads, scale=0.0, cost=self.cost)

    def report_fitted(self, sizes: np.ndarray, errors: np.ndarray, sampling: Sampling) -> EffectRecord | None:
        # The dark level is hardly known, so the gain is that of a pixel at the mean level.
        coefficients = (sizes[::2] + sizes[1::2]).tolist()
        correction = 1 - sum(c * gain for c, gain in zip(coefficients, self.basis(sampling), strict=True))
        mesh = np.ix_(*(np.linspace(ends[0], ends[1], 9) for ends in sampling.extents.values()))
        gains = 1 / value_of(correction, dict(zip(map(sympy.Symbol, sampling.extents), mesh, strict=True)))
        size, text = self.describe(gains, float(np.ptp(sampling.extents["t"])))
        return EffectRecord(self.name, text, size=size, gain=to_text(correction, sampling.scope))

    @classmethod
    def restored(cls, record: EffectRecord, scope: Scope) -> Self:
        correction = parse_expression(record.gain, scope) if record.gain else None
        if correction is not None and not correction.is_polynomial(*scope.coordinates):
            raise InputError(f"The gain of the {cls.name} must be a polynomial in the coordinates.")
        return cls({"correction": correction})


class Illumination(Lighting):
    name, spread = "uneven illumination", UNEVEN_LIGHT

    def basis(self, sampling: Sampling) -> list[sympy.Expr]:
        slopes = [OFF_CENTRE * coordinate for coordinate in _unit_coordinates(sampling)[1:]]
        bowl = sum(coordinate**2 for coordinate in _unit_coordinates(sampling)[1:]) / 2
        return [*slopes, bowl, bowl**2 / 2, *(slope * bowl for slope in slopes)] if slopes else []

    def describe(self, gains: np.ndarray, duration: float) -> tuple[float, str]:
        size = float(1 - gains.min() / gains.max())
        return size, f"The light is uneven: {percent(size)} dimmer in one place than in another."


class Bleaching(Lighting):
    name, keys, spread, cost = "bleaching", ("bleaching",), BLEACHED_SHARE, BLEACHING_COST

    def check(self, record: xr.Dataset) -> None:
        if self.size("bleaching") * float(np.ptp(record["t"].values)) > MOST_BLEACHING:
            raise InputError("At that rate of bleaching no light would be left. Give it per unit of t.")

    def calibration(self, record: xr.Dataset) -> tuple[xr.Variable, xr.Variable] | None:
        if not (rate := self.size("bleaching")):
            return super().calibration(record)
        times = record["t"].variable.to_base_variable()
        return xr.Variable((), 0.0), times.copy(data=np.exp(-rate * (times.values - times.values.min())))

    def basis(self, sampling: Sampling) -> list[sympy.Expr]:
        return [(_unit_coordinates(sampling)[0] + 1) / 2]

    def describe(self, gains: np.ndarray, duration: float) -> tuple[float, str]:
        rate = float(np.log(gains.flat[0] / gains.flat[-1]) / duration)
        text = f"The light {'fades' if rate > 0 else 'grows'} at a rate of about {abs(rate):.2g}."
        return rate, f"{text} Bleaching and a first-order decay cannot be told apart."
