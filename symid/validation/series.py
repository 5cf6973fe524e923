"""Prediction of a few variables in time by one trajectory of the law, fitted to all their samples."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from symid.errors import InputError
from symid.inference.choices import FEW, RESOLUTION, RIVAL_LEVEL
from symid.observation.observations import Observations
from symid.series.declared import refitted
from symid.series.fitting import Diverged, SeriesFit
from symid.series.reading import is_series, series_for
from symid.series.record import SELECTED_VALUES, Series
from symid.symbolic.parametric import ParametricLaw
from symid.validation.predictor import NumericLaw, Predictor
from symid.validation.result import ERROR, FACTORS, FINITE, POWER, Validation
from symid.validation.shooting import Shooting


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
        variables = [lhs.field for lhs in law.rates]
        if absent := sorted({*variables, *law.inputs} - {*self.observations.scope.fields}):
            raise InputError(
                f"The law needs {absent[0]}, but the data has {', '.join(self.observations.scope.fields)}."
            )
        run = self.run.with_samples(self.run.samples.sel(t=slice(*self.options.span or (None,))))
        series = series_for(law, replace(self.observations, runs=(run,)))
        return series.bounded(max(round(SELECTED_VALUES * self.options.effort), FEW * len(series.states)))

    def _fit(self, law: ParametricLaw, series: Series) -> SeriesFit | None:
        """The best under any hold of the inputs, if it leaves only noise."""
        for is_raw in (False, True):
            with suppress(Diverged):
                fit = refitted(law, replace(series, is_raw=is_raw), np.ones(len(law.constants)))
                if fit.missed_share < RESOLUTION and fit.change < 1:
                    return fit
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
            shifts = fit.iterate.values - 1
            covariance = fit.regression.inverse + scaled.covariance[np.ix_(places, places)]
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
        weak = np.any(np.diag(fit.regression.inverse) > 1) and error > spread / 2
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
