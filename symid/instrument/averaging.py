"""Samples that average the field over a patch: blur and binning in space, and exposure in time.

An average of variance s**2 along an axis commutes with every linear term. Beside a nonlinear term F(u) it
leaves s**2/2 * F''(u) * u_a**2, which a search would take for a small term of the law. The same step,
applied to that term and halved, gives the next order.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import ceil, factorial
from typing import ClassVar, Self

import numpy as np
import sympy
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import matrix_power

from symid.data.scattered import axes_of
from symid.data.units import units_of
from symid.errors import InputError
from symid.inference.choices import DEVIATIONS_FOR_95, LEVEL_UNCERTAINTY, SIGNIFICANT, STRONG_EVIDENCE
from symid.inference.nuisance import NuisanceBlock
from symid.instrument.effect import Effect, EffectRecord, GridAxis, Sampling, nonnegative
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.flux_form import Feature, Piece, centred, collect_pieces, lower
from symid.symbolic.library import Part
from symid.symbolic.scope import TIME, Scope

# The variance of a box is its width squared over this.
BOX = 12
# A patch whose standard deviation is more than this share of the record leaves nothing to fit.
WIDEST_BLUR = 0.2
# The prior deviation of a blur's variance, in pixels squared. Optics spread a point over one to three.
BLUR_VARIANCE = 4.0


def is_local_function(piece: Piece) -> bool:
    """Whether the integrand is a function of the fields at one point alone."""
    integrand = piece.integrand
    return not (
        integrand.has_coordinates or any(any(d.orders) or any(d.shifts) for d in integrand.derivatives)
    )


@lru_cache(maxsize=256)
def _curvature_term(factor: sympy.Expr, axis: int, scope: Scope) -> sympy.Expr:
    """F''(u) * u_a**2: the second derivative of F along the axis, less its part in those of its arguments."""
    step, orders = sympy.Dummy(real=True), tuple(int(a == axis) for a in range(len(scope.axes)))
    # A conjugate is a variable of its own, and real symbols give Abs and Max their derivatives.
    slopes = {
        form(d): form(d.derived(orders))
        for d in derivatives_in(factor)
        for form in (sympy.Id, sympy.conjugate)
    }
    real = {symbol: sympy.Dummy(real=True) for pair in slopes.items() for symbol in pair}
    moved = factor.xreplace({symbol: real[symbol] + step * real[slope] for symbol, slope in slopes.items()})
    return moved.diff(step, 2).xreplace({step: sympy.S.Zero} | {dummy: s for s, dummy in real.items()})


def _commutator(
    law: Iterable[Piece], deviations: Mapping[str, float], order: int, scope: Scope
) -> tuple[Piece, ...]:
    """What an average with these standard deviations adds to a law, at this order in its variance."""
    pieces = []
    for piece, axes in product(filter(is_local_function, law), product(deviations, repeat=order)):
        factor, weight = piece.integrand.factor, piece.weight / factorial(order)
        for axis in axes:
            factor = _curvature_term(factor, scope.array_axes.index(axis), scope)
            weight *= deviations[axis] ** 2 / 2
        lowered = lower((Part(piece.field, (0,) * len(scope.axes), factor),))
        pieces += [
            inner._replace(operators=piece.operators, weight=inner.weight * weight)
            for inner in centred(lowered, dict(piece.integrand.centres))
        ]
    return collect_pieces(pieces)


def averaging_matrix(axis: GridAxis, variance: float) -> sparse.csr_array:
    """(points, points): an average of this variance, as explicit steps of the heat equation.

    It is exact for a parabola on any points.
    """
    size, gaps = len(axis.points), np.diff(axis.points)
    centres = np.arange(size) if axis.periodic else np.arange(size).clip(1, size - 2)
    before, after = gaps.take([centres - 1, centres], mode="clip")
    weights = np.column_stack([after, -before - after, before]) / (before * after * (before + after))[:, None]
    weights[[0, -1]] *= axis.periodic or not axis.keeps_ends
    columns = np.add.outer(centres, [-1, 0, 1]) % size
    half_curvature = sparse.csr_array(
        (weights.ravel(), columns.ravel(), 3 * np.arange(size + 1)), (size, size)
    )
    # Steps of a third of a cell squared have the kurtosis of a Gaussian.
    steps = ceil(3 * variance / gaps.min() ** 2)
    return matrix_power(sparse.eye_array(size, format="csr") + variance / steps * half_curvature, steps)


class Averaging(Effect):
    """`prior_variance` is the prior deviation of the patch's variance, in steps squared."""

    is_routine = True
    prior_variance: ClassVar[float]

    def axes_among(self, axes: Sequence[str]) -> Sequence[str]:
        """Those along which it averages, of these axes with time first."""
        raise NotImplementedError

    def deviations(self, axes: Sequence[str]) -> dict[str, float]:
        """The declared standard deviation of the patch, along each of these axes that has one."""
        raise NotImplementedError

    def describe(self, width: float, half_width: float) -> str:
        """A fitted standard deviation in steps, with the half-width of its interval, as a sentence."""
        raise NotImplementedError

    def check(self, record: xr.Dataset) -> None:
        for axis, deviation in self.deviations(axes_of(record)).items():
            if deviation > WIDEST_BLUR * (span := float(np.ptp(record[axis].values))) > 0:
                raise InputError(
                    f"The instrument would average over much of the record, which spans {span:.4g} in "
                    f"{axis}. Give a blur, a binning or an exposure in "
                    f"{units_of(record[axis]) or 'the units of the coordinates'}, "
                    "not in pixels or frames."
                )

    def nuisance(self, law: Sequence[Piece], sampling: Sampling) -> NuisanceBlock | None:
        """One column, whose coefficient is the variance over the declared one, or else in steps squared.

        A patch that was found gets a second column, for the square of its variance.
        """
        axes = sampling.scope.array_axes
        declared = self.deviations(axes)
        widths = declared or {axis: sampling.steps[axes.index(axis)] for axis in self.axes_among(axes)}
        orders = (1, 2) if self.name in sampling.found else (1,)
        features = tuple(Feature(_commutator(law, widths, order, sampling.scope)) for order in orders)
        if not features[0].pieces:
            return None
        if declared:
            return NuisanceBlock(self.name, features, (LEVEL_UNCERTAINTY,), mean=1.0)
        # The root mean squares of a normal variable, and of its square.
        spreads = (self.prior_variance, 3**0.5 * self.prior_variance**2)[: len(orders)]
        optional = features, spreads, 0.0, 0.0, (0.0, 1.0), STRONG_EVIDENCE
        return NuisanceBlock(self.name, *optional, is_positive=True)

    def applied(self, values: np.ndarray, axes: Sequence[GridAxis]) -> np.ndarray:
        deviations = self.deviations([TIME, *(axis.name for axis in axes if axis.name != TIME)])
        for place, axis in enumerate(axes, -len(axes)):
            if axis.name in deviations and len(axis.points) > 2:
                lines = np.moveaxis(values, place, 0)
                averaged = averaging_matrix(axis, deviations[axis.name] ** 2) @ lines.reshape(len(lines), -1)
                values = np.moveaxis(averaged.reshape(lines.shape), 0, place)
        return values

    def report_declared(self, units: Mapping[str, str]) -> Iterator[EffectRecord]:
        if widths := self.deviations(list(units)):
            axis = max(widths, key=widths.__getitem__)
            length = f"{widths[axis]:.3g} {units[axis] or f'in {axis}'}"
            text = f"The declared {self.name} has a deviation of {length}."
            yield EffectRecord(self.name, text, True, size=widths[axis], widths=widths)

    def report_fitted(self, sizes: np.ndarray, errors: np.ndarray, sampling: Sampling) -> EffectRecord | None:
        axes, variance, error = sampling.scope.array_axes, float(sizes[0]), float(errors[0])
        if self.deviations(axes) or variance < SIGNIFICANT * error:
            return None
        width, share = variance**0.5, DEVIATIONS_FOR_95 * error / (2 * variance)
        widths = {axis: width * sampling.steps[axes.index(axis)] for axis in self.axes_among(axes)}
        size = max(widths.values())
        text, interval = self.describe(width, share * width), [size * (1 - share), size * (1 + share)]
        return EffectRecord(self.name, text, size=size, interval=interval, widths=widths)


class Blur(Averaging):
    name, keys, prior_variance = "blur", ("blur", "binning"), BLUR_VARIANCE

    def axes_among(self, axes: Sequence[str]) -> Sequence[str]:
        return axes[1:]

    def deviations(self, axes: Sequence[str]) -> dict[str, float]:
        variances = dict.fromkeys(axes[1:], 0.0)
        for key, given in self.declared.items():
            if given and not variances:
                raise InputError(
                    f"The data has no space axis, so it has no {key}. Declare an exposure instead."
                )
            for axis, width in (
                given if isinstance(given, Mapping) else dict.fromkeys(axes[1:], given)
            ).items():
                if axis not in variances:
                    raise InputError(
                        f"The {key} names {axis!r}, but the space axes are {', '.join(axes[1:])}."
                    )
                variances[axis] += nonnegative(key, width) ** 2 / (BOX if key == "binning" else 1)
        return {axis: variance**0.5 for axis, variance in variances.items() if variance}

    def describe(self, width: float, half_width: float) -> str:
        size = f"{width:.2g} ± {half_width:.1g}"
        return f"A blur of {size} pixels, as a standard deviation. Binning does the same."

    @classmethod
    def restored(cls, record: EffectRecord, scope: Scope) -> Self:
        return cls({"blur": record.widths})


class Exposure(Averaging):
    """An exposure lasts at most a frame."""

    name, keys, prior_variance = "exposure", ("exposure",), 1 / BOX

    def axes_among(self, axes: Sequence[str]) -> Sequence[str]:
        return axes[:1]

    def deviations(self, axes: Sequence[str]) -> dict[str, float]:
        return {axes[0]: duration / BOX**0.5} if (duration := self.size("exposure")) else {}

    def describe(self, width: float, half_width: float) -> str:
        return f"An exposure of {width * BOX**0.5:.2g} ± {half_width * BOX**0.5:.1g} frames."

    @classmethod
    def restored(cls, record: EffectRecord, scope: Scope) -> Self:
        return cls({"exposure": (record.size or 0.0) * BOX**0.5})
