"""A law in sympy as a fit takes it, and the starts for its constants when nothing is known of them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import sympy

from symid.inference.choices import RESOLUTION, SHORTLIST
from symid.operators.least_squares import scaled_lstsq
from symid.series.fitting import Diverged, Iterate, Linearisation, SeriesFit, fit_series, with_best_hold
from symid.series.record import Series
from symid.series.sums import SumOfTerms
from symid.series.terms import TermLibrary
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.numeric import compiled
from symid.symbolic.oscillation import frequency_laws, oscillating_constants
from symid.symbolic.parametric import ParametricLaw, slope_of
from symid.symbolic.scope import TIME

# So many combinations of the nonlinear constants are scanned.
SCAN_POINTS = 400
# A constant of unknown unit is tried at these multiples of 1, and of each argument's size and reciprocal.
MAGNITUDES = np.geomspace(1 / 16, 16, 9)
# The scan takes the law to miss this share of the rates.
SCAN_SHARE = 0.1


class LawDynamics:
    """The right sides of a `law` on a `series`, whose variables are the law's, in its order."""

    def __init__(self, law: ParametricLaw, series: Series) -> None:
        self.law, self.series = law, series
        states = [FieldDerivative.of(series.variables[place], (order,)) for place, order in series.states]
        inputs = [FieldDerivative.of(name, (0,)) for name in series.input_names]
        self.arguments = [*states, *inputs, sympy.Symbol(TIME)]
        rights = list(law.rates.values())
        slopes = [slope_of(right, by) for some in (states, law.constants) for right in rights for by in some]
        self._function = compiled([*self.arguments, *law.constants], [*rights, *slopes])

    def linearised(self, arguments: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
        count, shape = len(self.law.rates), arguments.shape[1:]
        parts = np.array(
            [
                np.broadcast_to(part, shape)
                for part in self._function(*arguments[:-1], arguments[-1] + self.series.origin, *values)
            ],
            float,
        )
        rates, by_state, by_constant = np.split(parts, [count, count * (1 + len(self.series.states))])
        return rates, by_state.reshape(count, -1, *shape), by_constant.reshape(count, len(values), *shape)

    @cached_property
    def _is_scale(self) -> np.ndarray:
        """Which constants stand inside functions or quotients, but in no sine."""
        others = {*self.law.coefficients, *oscillating_constants(*self.law.rates.values())}
        return np.array([constant not in others for constant in self.law.constants], bool)

    def trusted(self, values: np.ndarray, step: np.ndarray) -> np.ndarray:
        """A scale at most doubles or halves, so that it does not leap over a pole."""
        ends = np.sort([-values / 2, values], axis=0)
        step = np.where(self._is_scale & (values != 0), np.clip(step, *ends), step)
        return np.clip(step, *(self.law.bounds - values))

    def _trial_values(self, constant: sympy.Symbol, frequencies: Sequence[float]) -> np.ndarray:
        rights = self.law.rates.values()
        if inverse := frequency_laws(sympy.Symbol(TIME), *rights).get(constant):
            values = np.array(list(map(inverse, frequencies)))
        else:
            sizes = np.array([abs(row).max() or 1.0 for row in self.series.arguments(self.series.pilot[1])])
            magnitudes = np.outer([1.0, *sizes, *1 / sizes], MAGNITUDES).ravel()
            values = np.concatenate([magnitudes, magnitudes, -magnitudes])
        return np.clip(values, *self.law.bounds[:, self.law.constants.index(constant)])

    def _drive_frequencies(self, pilot: Iterate) -> list[float]:
        """The peaks in the spectra of the rates, and of what the terms without a drive leave of them."""
        series = self.series
        calm = self.law.with_fixed({c: 0.0 for c in self.law.coefficients if self._is_driven(c)})
        signals = [series.smooth_rates]
        with suppress(Diverged, np.linalg.LinAlgError):
            other, start = LawDynamics(calm, series), pilot._replace(values=np.ones(len(calm.constants)))
            signals.append(Linearisation(series, other, start).under(pilot.variances).by_variable)
        return series.peak_frequencies(np.hstack(signals))

    def _is_driven(self, coefficient: sympy.Symbol) -> bool:
        return any(slope.has(sympy.Symbol(TIME)) for slope in self.law.slopes(coefficient).values())

    def starts(self) -> list[Iterate]:
        """The best points of a scan of the nonlinear constants, each with the coefficients that suit it."""
        series, constants, random = self.series, self.law.constants, np.random.default_rng(0)
        is_linear = np.array([constant in self.law.coefficients for constant in constants], bool)
        pilot = Iterate.of_pilot(series, np.zeros(len(constants)), SCAN_SHARE)
        has_drive = frequency_laws(sympy.Symbol(TIME), *self.law.rates.values())
        frequencies = self._drive_frequencies(pilot) if has_drive else []
        points = np.zeros((SCAN_POINTS, len(constants)))
        for place in np.flatnonzero(~is_linear):
            points[:, place] = random.choice(self._trial_values(constants[place], frequencies), SCAN_POINTS)
        still = Linearisation(
            series, SumOfTerms.nothing(series, TermLibrary(series).spans), pilot._replace(values=np.zeros(0))
        )
        covariance, arguments, scanned = (
            still.under(pilot.variances).covariance,
            series.arguments(pilot.stages),
            [],
        )
        weights = still.steps.weights[..., series.driven].reshape(*still.defects.shape[:2], -1)
        for point in np.unique(points, axis=0):
            rates, _, slopes = self.linearised(arguments, point)
            columns = np.concatenate([rates[:, None], slopes[:, is_linear]], axis=1).transpose(2, 3, 0, 1)
            table = covariance.whitened(
                np.dstack([still.defects, weights @ columns.reshape(len(weights), -1, columns.shape[-1])])
            )
            if np.isfinite(table.sum()):
                target = table[:, 0] - table[:, 1]
                point[is_linear] = scaled_lstsq(table[:, 2:], target)
                scanned.append(
                    (
                        np.sum((target - table[:, 2:] @ point[is_linear]) ** 2),
                        np.clip(point, *self.law.bounds),
                    )
                )
        ranked = [point for _, point in sorted(scanned, key=lambda pair: pair[0])]
        # A broad mirror image, such as the far root of a quadratic, can crowd out the signs that were meant.
        plainest = sorted(range(len(ranked)), key=lambda place: np.sum(ranked[place] < 0))[:1]
        places = sorted({*range(len(ranked))[:SHORTLIST], *plainest})
        return [pilot._replace(values=ranked[place]) for place in places]

    @np.errstate(all="ignore")
    def fits(self) -> list[SeriesFit]:
        """One from each start that does not diverge, the best first. With none it raises `Diverged`."""
        fits = []
        for start in self.starts():
            with suppress(Diverged):
                fits.append(fit_series(self.series, self, start))
        if not fits:
            raise Diverged
        # Of mirror images, such as cos(w*t) for ±w, the one with fewer negative constants goes first.
        return sorted(fits, key=lambda fit: fit.deviance + np.sum(fit.iterate.values < 0) / 2)


def refitted(law: ParametricLaw, series: Series, values: np.ndarray) -> SeriesFit:
    """The fit from constants that are nearly right, under the best hold. It may raise `Diverged`."""
    start = Iterate.of_pilot(series, values, RESOLUTION**0.5)
    return with_best_hold(fit_series(series, LawDynamics(law, series), start))
