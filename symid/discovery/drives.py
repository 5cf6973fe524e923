"""A periodic drive that is too fast for a spline, as a formula that the prediction fits."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy

from symid.discovery.proposals import Proposal
from symid.discovery.refit import Refit, Refitter
from symid.discovery.resimulation import confirm, with_checks
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.choices import DOMINANCE, FEW, STRONG_EVIDENCE
from symid.inference.verdict import Criterion
from symid.model.model import Model
from symid.operators.spectrum import origin_of_phase, strongest_frequencies
from symid.prediction.reading import check_sampling
from symid.symbolic.canonical import map_right_sides
from symid.symbolic.curves import SplineFunction
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.scope import TIME

OF_INSTRUMENT = Criterion("uniform-source", "ambiguous", "")
_DOUBT = "A drive that was not declared may be a hum of the instrument. A record of a blank would tell."


def _has_common_wave(problem: Problem) -> bool:
    """Whether the rate of one real field's mean is mostly a sinusoid, too fast for a spline.

    The mean must move far beyond its noise, as some sinusoid fits any few random numbers.
    """
    observations = problem.observations
    if len(observations.scope.fields) > 1 or observations.complex_fields:
        return False
    tile = observations.runs[0].first_tile
    (values,), times = tile.fields.values(), tile.domain.points[0]
    frames = values.reshape(len(times), -1)
    is_measured = np.isfinite(frames).any(axis=1)
    frames, times = frames[is_measured], times[is_measured]
    means, (noise,) = np.nanmean(frames, axis=1), observations.runs[0].measurement.noise.values()
    if means.var() < DOMINANCE * noise.variance / np.isfinite(frames).sum(axis=1).mean():
        return False
    rates = np.diff(means) / np.diff(times)
    waves = (
        np.exp(1j * w * times[1:])
        for w in strongest_frequencies(times[1:], rates, 1)
        if w * np.ptp(times) > 2 * FEW
    )
    return any(2 * abs(np.mean((rates - rates.mean()) * wave)) ** 2 > rates.var() / 2 for wave in waves)


def _with_sinusoid(model: Model, problem: Problem) -> Proposal | None:
    """The law with a level and a sinusoid: in the place of its free curve of time, or as its source."""
    scope, time, equations = model.scope, sympy.Symbol(TIME), model.symbolic
    level, size, frequency, phase = (sympy.Symbol(scope.unused(name)) for name in ("g0", "g1", "w", "phi"))
    wave, curves = (
        level + size * sympy.sin(frequency * time + phase),
        sympy.Tuple(*equations).atoms(SplineFunction),
    )
    if [curve.args for curve in curves] == [(time,)]:
        driven = map_right_sides(lambda right: right.xreplace(dict.fromkeys(curves, wave)), equations)
    elif not curves and model.status in ("approximate", "none") and _has_common_wave(problem):
        driven = map_right_sides(lambda right: right + wave, equations)
    else:
        return None
    law = ParametricLaw(scope, tuple(driven), {name: {name: 1.0} for name in scope.fields})
    return Proposal(law, names={constant: constant.name for constant in (frequency, phase)})


def _without_phase(refit: Refit) -> Proposal | None:
    """The same law with a plain sine or cosine, if the interval of its phase allows one."""
    law, values = refit.assessment.law, refit.assessment.values
    times = refit.experiment.records[0][TIME].values
    frequency, phase = refit.proposal.names
    if phase not in values or origin_of_phase(times):
        return None
    quarters, place = round(values[phase] / (np.pi / 2)), law.constants.index(phase)
    if (values[phase] - quarters * np.pi / 2) ** 2 > STRONG_EVIDENCE * refit.assessment.covariance[
        place, place
    ]:
        return None
    plain = map_right_sides(lambda right: right.xreplace({phase: quarters * sympy.pi / 2}), law.equations)
    return Proposal(replace(law, equations=tuple(plain)), values, {frequency: frequency.name})


def with_drive_tried(model: Model, problem: Problem) -> Model:
    """A found law with a sinusoid in it, if that leaves only noise. Else the model."""
    is_open = not (problem.system or problem.evidence or model.constraints or model.record.hidden)
    if not (is_open and model.scope.space and model.record.evidence in ("weak", "prediction")):
        return model
    with suppress(InputError):
        check_sampling(problem.observations)
        if proposal := _with_sinusoid(model, problem):
            refit = (refitter := Refitter(problem))(proposal, selects=True)
            refit = refitter(plain, selects=True) if (plain := _without_phase(refit)) else refit
            is_driven = any(right.has(sympy.Symbol(TIME)) for right in refit.assessment.law.rates.values())
            if is_driven and refit.assessment.is_white and refit.assessment.is_converged:
                other = refit.model(model.with_remarks(decisions=["Tried a sinusoid in time."]))
                return confirm(with_checks(other, [OF_INSTRUMENT.result(_DOUBT)]), problem)
    return model
