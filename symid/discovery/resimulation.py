"""The checks that need a finished model: no law is identified unless its re-simulation agrees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs
from scipy.special import ndtri

from symid.discovery import proposals
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.choices import DEVIATIONS_FOR_95, SMALL_TERM, TEST_LEVEL
from symid.inference.verdict import Check, Criterion, Verdict, overall, verdict_of
from symid.model.model import Model
from symid.model.schema import Forecast
from symid.prediction.assessment import OMITTED, RIVALS, SAMPLES, Assessment
from symid.prediction.choices import CHECKED_FUNCTIONS, MOST_PROBES
from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import converge, first_iterate
from symid.prediction.probes import ALL_ERRORS
from symid.prediction.reading import check_sampling, segments_of
from symid.prediction.redesign import PILOT_STEPS
from symid.prediction.segments import Unpredictable, busiest_part
from symid.printable import percent
from symid.progress import stage
from symid.symbolic.parametric import Values
from symid.validation.result import severity

# The score tests take so many frames, and a nonlinear law only if the noise is under this share of a spread.
QUESTIONED_FRAMES, NOISIEST_RECORD = 100, 0.3

AGREES = Criterion("re-simulation", "approximate", "Re-simulating the law agrees with the record.")
MAJORITY = Criterion("region", "approximate", "The law holds on most of what moves.")
# A record that is too weak a test is no evidence against the law.
CONCLUSIVE = AGREES._replace(status="ambiguous")
PREDICTED_OMISSIONS = OMITTED._replace(code="predicted-omissions")
SAME_CONSTANTS = Criterion(
    "predicted-constants", "ambiguous", "A fit by prediction gives the same constants."
)
# These checks fail where a law leaves out a source or a hidden field. The J test alone fails by chance, and
# a free source would then imitate a true nonlinear term.
LEFT_OVER = frozenset({OMITTED.code, PREDICTED_OMISSIONS.code, AGREES.code, "lack-of-fit", "ill-posed-rival"})


def with_checks(model: Model, checks: Sequence[Check]) -> Model:
    """The model with more checks of every equation, and the status of all."""
    equations = []
    for equation in model.record.equations:
        every = [*equation.checks, *checks]
        equations.append(structs.replace(equation, checks=every, **verdict_of(every)._asdict()))
    verdict = overall({equation.lhs: Verdict(equation.status, equation.reason) for equation in equations})
    return model.with_record(structs.replace(model.record, equations=equations, **verdict._asdict()))


def resimulation_check(model: Model, problem: Problem) -> Check:
    """Validate on each pilot run, and keep the results. None may contradict the law, and one must agree."""
    observations = problem.observations
    boundary = {axis: dict(walls) for axis, walls in problem.walls.items()} or None
    validations, refusal = [], ""
    for run in observations.pilot_runs:
        try:
            validation = model.validate(replace(observations, runs=(run,)), boundary=boundary)
        except InputError as error:
            refusal = str(error)
            continue
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            return CONCLUSIVE.result(f"The re-simulation failed: {error}")
        model.validations.append((run, validation))
        validations.append(validation)
        if validation.status in ("disagrees", "diverged"):
            return AGREES.result(validation.headline, effect=validation.normalised_error)
    if not validations:
        return AGREES.not_run(refusal)
    if not any(validation.conclusive for validation in validations):
        return CONCLUSIVE.result(validations[-1].headline)
    return AGREES.result("", effect=max(validation.normalised_error for validation in validations))


def _constants_check(model: Model, start: Values, assessment: Assessment) -> Check:
    """Whether the constants that predict best are the source's, at the `start`. Coarse frames bias those."""
    clear = -ndtri(TEST_LEVEL / 2)
    for place, (constant, value) in enumerate(assessment.values.items()):
        if (shift := abs(value - start[constant])) < SMALL_TERM * abs(start[constant]):
            continue
        # Both are of the same samples, so their difference scatters less than the vaguer one does.
        deviation = np.ptp(model.derive(constant.name).interval) / 2 / DEVIATIONS_FOR_95
        if shift > clear * deviation and shift > clear * np.sqrt(assessment.covariance[place, place]):
            return SAME_CONSTANTS.result(
                "Other constants predict the record clearly better, as where frames are too far apart."
            )
    return SAME_CONSTANTS.result("")


def prediction_checks(model: Model, problem: Problem) -> list[Check]:
    """Refit the law to a bounded part of the record. A weak hidden field or a bias would show there."""
    try:
        check_sampling(problem.observations)
        if len(problem.observations.scope.space) > 1:
            raise Unpredictable("Any part of a movie that is simulated in a second is too small a test.")
        law = (proposal := proposals.from_fitted(model, problem.system)).law
        if model.record.accuracy:
            raise Unpredictable("The simulation lacks the stencil that the source found.")
        observations = replace(problem.observations, runs=problem.observations.runs[:1])
        segments = segments_of(observations, law, problem.walls)
        # The pixels may differ in offset, gain and position, and only a few can have errors of their own.
        noises = observations.runs[0].measurement.noise.values()
        most_places = MOST_PROBES if any(any(noise.patterns.of_pixels) for noise in noises) else None
        longest = max(segments, key=lambda segment: len(segment.times))
        part = busiest_part(longest, CHECKED_FUNCTIONS, QUESTIONED_FRAMES, most_places)
        start = first_iterate(law, proposal.values, [part])
        if any(any(noise.patterns.of_pixels[1:]) for noise in noises):
            start = replace(start, probe_errors=ALL_ERRORS, probed_states=start.iterate.states)
        if np.any(part.noise > NOISIEST_RECORD * part.spread) and not start.dynamics[0].is_linear:
            raise Unpredictable("The noise hides scales that a nonlinear law needs, and any weak cause.")
        fit = converge(start, is_near=True, most_steps=PILOT_STEPS)
        if not (fit.is_converged and (omissions := (assessment := Assessment(fit, True)).omissions)):
            raise Unpredictable("The prediction does not leave white noise, which these tests need.")
    except (Unpredictable, Diverged) as refusal:
        return [criterion.not_run(str(refusal)) for criterion in (PREDICTED_OMISSIONS, SAME_CONSTANTS)]
    cause, chance = min(omissions.causes.items(), key=lambda pair: pair[1])
    omitted = PREDICTED_OMISSIONS.result(chance < TEST_LEVEL and cause, chance)
    return [omitted, _constants_check(model, proposal.values, assessment)]


@stage("checking the law")
def confirm(model: Model, problem: Problem) -> Model:
    """Add the check by re-simulation, which a law needs once it has passed all others.

    A law on a line needs it beside rivals too, as a simulation tells a front that grows from one that drifts.
    """
    if (region := model.record.region).is_found:
        objection = f"The law holds on only {percent(region.active_share)} of what moves in the record."
        model = with_checks(model, [MAJORITY.result(region.active_share < 0.5 and objection)])
    failed, is_open = model.record.failed_checks, model.status == "ambiguous" and len(model.scope.space) == 1
    has_rivals = is_open and RIVALS.code in failed and SAMPLES.code not in failed
    if not (model.status == "identified" or has_rivals):
        return with_checks(model, [AGREES.not_run("Another check had failed.")])
    checks = [resimulation_check(model, problem)]
    is_of_source = model.record.evidence not in ("prediction", "cells", "steps", "series")
    if is_of_source and not (has_rivals or checks[0].has_failed):
        checks += prediction_checks(model, problem)
    worst = max((validation for _, validation in model.validations), key=severity, default=None)
    model = model.with_record(structs.replace(model.record, forecast=worst and Forecast.of(worst)))
    return with_checks(model, checks)
