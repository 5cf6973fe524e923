"""The validation of a law on binned cells, with its constants, sources and maps held."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.observation.observations import Observations
from symid.prediction.modal.assessment import CellAssessment
from symid.prediction.modal.binning import Binner
from symid.prediction.modal.choices import GAIN_CELLS, MOST_CELLS
from symid.prediction.modal.fitting import CellFit, balanced_sizes, refitted, with_best_start
from symid.prediction.modal.gains import with_gains
from symid.prediction.modal.profiles import Nodes
from symid.prediction.modal.splitting import SplitLaw
from symid.prediction.segments import Unpredictable
from symid.printable import percent
from symid.symbolic.curves import SplineFunction
from symid.symbolic.parametric import ParametricLaw
from symid.validation.predictor import NumericLaw, Predictor
from symid.validation.result import ERROR, FINITE, POWER, Validation


def _extent(function: SplineFunction, axes: Sequence[str]) -> dict[str, slice]:
    """The box of the cells on which it was fitted. Its spline reaches as many further as its degree."""
    box, spline = {}, function.spline
    for axis, knots, degree, count in zip(axes, spline.t, spline.k, spline.c.shape, strict=True):
        margin = (degree - 0.5) * (knots[-1] - knots[0]) / (count - 1)
        box[axis] = slice(knots[0] + margin, knots[-1] - margin)
    return box


class OnCells(Predictor):
    """Only the first state is fitted. The walls follow the data."""

    title = "a simulation on cells"
    unused = ("noise", "large_scale_noise", "accuracy", "ranges", "effort")

    @staticmethod
    def suits(law: NumericLaw, observations: Observations) -> bool:
        return law.source == "cells" and observations.is_gridded

    def _fit(self, most_cells: int) -> CellFit:
        equations, scope = sympy.Tuple(*self.law.equations), self.observations.scope
        splines = {call.name: call for call in equations.atoms(SplineFunction)}
        equations = equations.xreplace({c: sympy.Function(name)(*c.args) for name, c in splines.items()})
        fields = {call.name for call in equations.atoms(AppliedUndef)} - splines.keys()
        sums = self.law.sums or {name: {name: 1.0} for name in sorted(fields)}
        if absent := sorted(sums.keys() - {*scope.fields}):
            raise InputError(f"The law needs {absent[0]}, but the data has {', '.join(scope.fields)}.")
        split = SplitLaw(ParametricLaw(scope.with_fields(tuple(sorted(fields))), tuple(equations), sums))
        run = self.run
        if self.options.span:
            run = run.with_samples(run.samples.sel(t=slice(*self.options.span)))
        if split.source:
            run = run.with_samples(
                run.samples.sel(_extent(splines[split.source], split.functions[split.source]))
            )
        binner = Binner(run, 0, (*split.law.variables, *split.law.inputs), crops=not splines)
        movies = binner.movies(most_cells, bool(split.law.hidden))
        movies = [max(movies, key=lambda movie: len(movie.times))]

        def sampled(name: str) -> np.ndarray:
            nodes = Nodes(split, movies[0], name)
            grids = dict(zip(nodes.axes, np.meshgrid(*nodes.places, indexing="ij"), strict=True))
            return splines[name].evaluate(*(grids[axis] for axis in split.functions[name]))[nodes.is_node]

        profile = sampled(split.profile) if split.profile else np.zeros(0)
        shares = balanced_sizes(split, movies[0])[0] if split.shares else np.zeros(0)
        profile = np.log(profile) if split.is_diffusivity(split.profile) else profile
        source = sampled(split.source) if split.source else None
        return with_best_start(
            refitted(CellFit(split, movies, shares, shares, profile, source=source, is_held=True))
        )

    def _assessment(self) -> CellAssessment:
        """On a line, each frame has a gain if the light clearly flickers."""
        steady = CellAssessment(self._fit(MOST_CELLS), True)
        if len(self.observations.scope.space) == 1 and not (steady.is_white or steady.fit.split.functions):
            with suppress(Unpredictable):
                if (fitted := with_gains(self._fit(GAIN_CELLS), True)).is_flicker:
                    return fitted.assessment
        return steady

    def validate(self) -> Validation:
        fit = (assessment := self._assessment()).fit
        (movie,), (residuals,) = fit.movies, fit.residuals
        values = movie.values[:, : residuals.shape[1]]
        units, inner = movie.noise[: residuals.shape[1], None], values[..., movie.mesh.is_inner]
        errors = units * residuals @ movie.mesh.spectrum[1].T
        error, size, share = np.linalg.norm(errors), np.linalg.norm(inner) or 1.0, assessment.unexplained
        checks = [
            FINITE.result(""),
            ERROR.result(
                not assessment.is_white
                and f"The simulation misses {percent(share)} of the change, beyond the noise.",
                effect=share,
            ),
            POWER.result(
                assessment.is_white
                and not assessment.has_signal
                and "The record hardly rises above its noise, so it tests no law."
            ),
        ]
        return Validation(
            checks,
            (float(movie.times[0]), float(movie.times[-1])),
            movie.labelled(values, movie.names, self.observations.scope.array_axes),
            movie.labelled(inner - errors, movie.names, self.observations.scope.array_axes),
            "The simulation on cells follows the record to within its noise.",
            error=float(error / size),
            noise_floor=float(error / size * np.sqrt(min(fit.noise_misfits.mean() / fit.misfit, 1))),
            persistence=float(np.linalg.norm(inner - inner[0]) / size),
            normalised_error=float(error / np.linalg.norm(inner - inner.mean(axis=(0, 2), keepdims=True))),
            starts=[float(movie.times[0])],
        )
