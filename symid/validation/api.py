"""The one validator: it chooses a way to predict from the law and the sampling, and runs that."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy
import xarray as xr

from symid.errors import InputError
from symid.observation.observations import Observations
from symid.observation.run import Run
from symid.progress import entry_point
from symid.simulation.frames import select_record
from symid.simulation.system import EvolutionSystem
from symid.validation.assimilation import LatentPredictor
from symid.validation.cells import OnCells
from symid.validation.multiple_shooting import MultipleShooting
from symid.validation.predictor import Draw, NumericLaw, Options, Predictor, check_options
from symid.validation.result import Validation
from symid.validation.series import ByTrajectory
from symid.validation.shooting import Shooting
from symid.validation.step_ahead import StepAhead
from symid.validation.steps import BySteps

# From the most particular to the most general.
PREDICTORS: tuple[type[Predictor], ...] = (
    BySteps,
    StepAhead,
    OnCells,
    ByTrajectory,
    MultipleShooting,
    LatentPredictor,
    Shooting,
)


def predictors_for(laws: Sequence[NumericLaw], observations: Observations) -> list[type[Predictor]]:
    """The ways that suit any of these laws, in order. Shooting is only for a law without a force."""
    suitable = [kind for kind in PREDICTORS if any(kind.suits(law, observations) for law in laws)]
    return suitable[:1] if StepAhead in suitable else suitable


@entry_point("Re-simulating")
def validate_law(
    law: NumericLaw,
    observations: Observations,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any],
    needs_verdict: bool = True,
) -> Validation:
    """Validate by the first suitable way that can take the law, the run, and the `given` options.

    If that refuses or is inconclusive, its reserve is asked. Unless the caller `needs_verdict`, only the
    errors of the result count, and the first way that gives them is taken.
    """
    given = {name: value for name, value in given.items() if value is not None and value != {}}
    check_options(given, observations.scope)
    if "noise" in given and observations.instrument.size("noise"):
        raise InputError("The noise is given twice. Give it as noise= or in instrument=.")
    options, refusals, results = Options(**{**defaults, **given}), list[str](), list[Validation]()
    ways = predictors_for([law], observations)
    for kind in dict.fromkeys([*ways, *filter(None, (way.reserve for way in ways))]):
        try:
            if unused := [name for name in kind.unused if name in given]:
                raise InputError(
                    f"These samples are predicted by {kind.title}, so {unused[0]}= has no use. Leave it out."
                )
            predictor = kind(law, observations, options)
            results.append(validation := predictor.validate() if needs_verdict else predictor.forecast())
        except InputError as error:
            refusals.append(str(error))
            continue
        validation.notes += [
            f"It was tested by {kind.title}, as the usual way was refused. {text}" for text in refusals
        ]
        if validation.conclusive or not (needs_verdict or kind.defers_to_reserve):
            return validation
        if not kind.reserve:
            break
    if not results:
        raise InputError(next(iter(refusals), "This law can be tested only on a grid."))
    return results[min(ways[0].defers_to_reserve, len(results) - 1)]


def validate(
    equations: sympy.Eq | Sequence[sympy.Eq],
    data: xr.Dataset | Run,
    *,
    noise: Mapping[str, float] | None = None,
    large_scale_noise: Mapping[str, float] | None = None,
    draw: Draw | None = None,
    periodic: Iterable[str] = (),
    wraps: Iterable[str] = (),
    accuracy: Mapping[str, int | None] | None = None,
    boundary: object = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    span: tuple[float, float] | None = None,
    effort: float = 1.0,
) -> Validation:
    """Forecast from denoised frames of a record, and judge the forecasts against the frames that follow.

    Args:
        equations, periodic, wraps, accuracy, boundary, ranges: as for `simulate`. An axis without a condition
            wraps around if the record shows that, and otherwise takes its edges from the record.
        data: a checked Dataset, or a run of an Experiment. Only a bounded part of it is read.
        noise: the standard deviation of each field's noise; zero for a field that is not named.
            By default it is that of the run's measurement.
        large_scale_noise: for correlated noise, the level of white noise with its power at large scales.
        draw: gives the equations with coefficients drawn from their covariance, for the ensemble. Without
            it, or if it gives None, they are taken to be about as good as a fit under this noise.
        span: the first and last time to compare, such as frames that were held out of the fit.
        effort: scales the cap on the work, which may end a forecast before the end of the record.
    """
    system = EvolutionSystem(equations)
    if not isinstance(data, Run):
        data = Run.of(select_record(data, system))
    options = {
        "noise": noise,
        "large_scale_noise": large_scale_noise,
        "draw": draw,
        "periodic": periodic,
        "wraps": wraps,
        "accuracy": accuracy,
        "boundary": boundary,
        "ranges": ranges,
        "span": span,
        "effort": effort,
    }
    law = NumericLaw([equations] if isinstance(equations, sympy.Eq) else equations)
    return validate_law(law, Observations((data,)), options, {})
