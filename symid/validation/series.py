"""Prediction of a few variables in time by one trajectory of the law, fitted to all their samples."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from symid.errors import InputError
from symid.inference.choices import RESOLUTION, RIVAL_LEVEL
from symid.observation.observations import Observations
from symid.prediction.regression import inverse_of
from symid.series.declared import LawDynamics
from symid.series.fitting import Diverged, Iterate, SeriesFit, fit_series
from symid.series.reading import is_series, series_of
from symid.series.record import Series
from symid.simulation.history import HOLDS
from symid.symbolic.parametric import ParametricLaw
from symid.validation.predictor import NumericLaw, Predictor
from symid.validation.result import ERROR, FACTORS, FINITE, POWER, Validation
from symid.validation.shooting import Shooting

# So many values are predicted, times the effort.
PREDICTED_VALUES = 6000


class ByTrajectory(Predictor):
    """It can only confirm a law. One without such a trajectory is left to forecasts, which measure its error.

    A forecast from a denoised frame fails a right law where the noise hides a variable that will grow.
    """

    title = "one trajectory through all samples"
    unused = ("noise", "large_scale_noise", "ranges")
    reserve = Shooting
    defers_to_reserve = True

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        return law.source == "series" and is_series(observations) and law.scaled is not None

    def _series(self, law: ParametricLaw) -> Series:
        variables, orders = zip(*((lhs.field, lhs.orders[0]) for lhs in law.rates), strict=True)
        if absent := sorted({*variables, *law.inputs} - {*self.observations.scope.fields}):
            raise InputError(
                f"The law needs {absent[0]}, but the data has {', '.join(self.observations.scope.fields)}."
            )
        run = self.run.with_samples(self.run.samples.sel(t=slice(*self.options.span or (None,))))
        series = series_of(replace(self.observations, runs=(run,)), variables, law.inputs, orders)
        return series.bounded(round(PREDICTED_VALUES * self.options.effort))

    def _fit(self, law: ParametricLaw, series: Series) -> SeriesFit | None:
        """The best under any hold of the inputs, if it leaves only noise."""
        for is_raw in (False, True):
            fits = []
            for hold in HOLDS[: None if law.inputs else 1]:
                with suppress(Diverged):
                    reading = replace(series, hold=hold, is_raw=is_raw)
                    start = Iterate.of_pilot(reading, np.ones(len(law.constants)), RESOLUTION**0.5)
                    fits.append(fit_series(reading, LawDynamics(law, reading, law.inputs), start))
            best = min(fits, key=lambda fit: fit.deviance, default=None)
            if best and best.missed_share < RESOLUTION and best.change < 1:
                return best
        return None

    @np.errstate(all="ignore")
    def validate(self) -> Validation:
        assert self.law.scaled is not None
        scaled = self.law.scaled()
        law = ParametricLaw(scaled.scope, tuple(scaled.equations), scaled.sums)
        series = self._series(law)
        span, chance = (float(series.times[0]), float(series.times[-1])), 0.0
        observed, simulated = xr.Dataset(coords={"t": series.times}), xr.Dataset(coords={"t": series.times})
        if fit := self._fit(law, series):
            places = [scaled.factors.index(constant.name) for constant in law.constants]
            design, shifts = fit.regression.table[:, 1:], fit.iterate.values - 1
            covariance = inverse_of(design.T @ design) + scaled.covariance[np.ix_(places, places)]
            covariance += RESOLUTION**2 * np.eye(len(places))
            chance = float(chdtrc(len(places), shifts @ np.linalg.solve(covariance, shifts)))
        if not fit or chance < RIVAL_LEVEL:
            return Validation(
                [POWER.result("No trajectory of the law follows the record.")], span, observed, simulated
            )
        states = fit.iterate.states[:, : len(law.rates)]
        for lhs, samples, values in zip(law.rates, series.measured.T, states.T, strict=True):
            observed[lhs.field], simulated[lhs.field] = ("t", samples), ("t", values)
        error, size, stillness, spread = (
            float(np.sqrt(np.nansum((series.measured - level) ** 2)))
            for level in (states, 0, states[0], states.mean(0))
        )
        weak = np.any(np.diag(inverse_of(design.T @ design)) > 1) and error > spread / 2
        return Validation(
            [
                FINITE.result(""),
                ERROR.result(""),
                FACTORS.result("", chance),
                POWER.result(weak and "The record hardly rises above its noise, so it tests no law."),
            ],
            span,
            observed,
            simulated,
            "One trajectory of the law follows the record to within its noise.",
            error / size,
            error / size,
            stillness / size,
            error / spread,
            [span[0]],
        )
