"""Sources propose, and prediction decides: which laws are refitted by simulation, and which is taken."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
from msgspec import structs

from symid.discovery import proposals
from symid.discovery.cell_search import CellSearch, needs_cells, suits_cells
from symid.discovery.proposals import Proposal
from symid.discovery.refit import Refit, Refitter
from symid.discovery.resimulation import (
    AGREES,
    LEFT_OVER,
    SAME_CONSTANTS,
    confirm,
    resimulation_check,
    with_checks,
)
from symid.discovery.search import NoPlainLaw
from symid.discovery.series import is_beyond_series, is_short, refit_series, suits_series
from symid.discovery.steps import StepFitter, suits_steps
from symid.discovery.stretches import on_sound_stretches
from symid.errors import InputError
from symid.evidence.problem import Problem, SourceName
from symid.evidence.source import OptionError
from symid.inference.choices import DISCRETISATION_SHARE, FEW, LARGEST_ARTEFACT, LAWLESS_SHARE, ROUGH_SHARE
from symid.inference.verdict import Check, failed_codes, verdict_of
from symid.instrument.detector import CountingNoise, Offsets
from symid.latent.sampling import is_coarsely_sampled
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.prediction.assessment import EXPLAINS, RIVALS, SAMPLES
from symid.prediction.choices import HELPFUL_GAIN
from symid.prediction.probes import ALL_ERRORS
from symid.prediction.reading import check_sampling, has_few_frames
from symid.prediction.segments import Unpredictable
from symid.progress import stage
from symid.steps.questions import OF_TERMS, SHORT_TIMES
from symid.symbolic.oscillation import frequency_laws
from symid.symbolic.parser import parse_equations

# It gives the model of the sources.
Proposer = Callable[[Problem], Model]
# It gives the model of the later routes.
Fallback = Callable[[], Model]
Route = Callable[[Problem, Proposer, bool, Fallback], Model]

# With more frames than this, probes settle a law of transport, and the search of a latent field takes long.
LATENT_SEARCH_FRAMES = 500
# Between close probes any law predicts much. One that explains the record halves a straight line's error.
USEFUL_SKILL = 0.5
# Where these checks fail, the source's terms and numbers are off, whatever else is in doubt.
BIASED = frozenset({"sampling", SAME_CONSTANTS.code})
# These checks are of the equation's residual, and the prediction makes them anew on the samples themselves.
RETESTED = frozenset(
    {*BIASED, "omitted-variables", "j-test", "lack-of-fit", "explained-share", "predictive", "any-term"}
    | {"re-simulation", "well-posed", "shared-constants", "settled-formulas", "convergence"}
    | {"white-residual", "determined"}
)
# Of the instrument's effects that a source finds, the fit by prediction allows only for these.
MODELLED_EFFECTS = frozenset({Offsets.name, CountingNoise.name, "unequal noise", "faulty probe"})


def check_predictable(problem: Problem) -> None:
    """Raise `Unpredictable` if the options or the sampling rule out a fit by prediction."""
    if problem.evidence not in (None, "prediction") or problem.pointwise or problem.accuracy:
        raise Unpredictable("A fit by prediction has no stencils. Leave out pointwise= and accuracy=.")
    check_sampling(problem.observations)


def is_predictable(problem: Problem) -> bool:
    with suppress(Unpredictable):
        check_predictable(problem)
        return True
    return False


def has_few_probes(observations: Observations) -> bool:
    """Whether they are a line of few places that were read many times."""
    return is_coarsely_sampled(observations) and len(observations.runs[0].samples["t"]) >= FEW


def _own_proposals(problem: Problem) -> Iterator[Proposal]:
    """The ansatz, or else the plain laws from which a search starts."""
    try:
        if problem.system:
            yield proposals.from_ansatz(problem.system)
        else:
            yield from proposals.plain_laws(problem)
    except Unpredictable:
        if problem.evidence:
            raise


def goes_first(problem: Problem) -> bool:
    """Whether few probes or frames call for a simulation, and no source is needed to propose its terms."""
    observations = problem.observations
    if len(observations.scope.space) > 1:
        return has_few_frames(observations) or bool(problem.hidden)
    return is_coarsely_sampled(observations) if problem.system else has_few_probes(observations)


def _is_final(refit: Refit) -> bool:
    """Whether no source could do better: the fit has converged, and what it leaves is small."""
    assessment = refit.assessment
    if sum(len(segment.times) for segment in assessment.fit.segments) > LATENT_SEARCH_FRAMES:
        is_close = assessment.is_white or assessment.skill < USEFUL_SKILL
    else:
        is_close = assessment.is_exact or assessment.unexplained < DISCRETISATION_SHARE
    is_tested = not failed_codes(assessment.checks) & {EXPLAINS.code, SAMPLES.code}
    is_sound = assessment.is_converged and is_tested
    return is_sound and (assessment.is_declared or (is_close and assessment.unexplained < LARGEST_ARTEFACT))


def _can_model_instrument(model: Model, observations: Observations) -> bool:
    """Whether a refit has the effects that the source found, or the law's own error outweighs them."""
    record = model.record
    modelled = MODELLED_EFFECTS | {kind.name for kind in ALL_ERRORS if has_few_probes(observations)}
    is_outweighed = "lack-of-fit" in model.record.failed_checks and _unexplained(model) > ROUGH_SHARE
    return is_outweighed or all(effect.declared or effect.effect in modelled for effect in record.instrument)


def _has_waves(model: Model) -> bool:
    """Whether its ansatz has a sine or cosine of a coordinate, with an unknown frequency."""
    waves = [text for text in model.record.ansatz if "sin(" in text or "cos(" in text]
    rights = [equation.rhs for text in waves for equation in parse_equations(text, model.scope)]
    return any(frequency_laws(axis, *rights) for axis in model.scope.coordinates)


def calls_for_refit(model: Model, observations: Observations) -> bool:
    """Whether a source doubts its law only by the equation's residual, and a simulation can test that."""
    record, failed = model.record, model.record.failed_checks
    if model.status != "identified" and _has_waves(model):
        # A wave that is too fast for its spline is left to the instrument's flicker or offsets.
        return not record.has_force
    if record.accuracy or record.has_force or not _can_model_instrument(model, observations):
        return False
    if model.status == "ambiguous":
        # A record that is too weak a test gains nothing from another fit, and a movie's takes long.
        slight = {AGREES.code, *["j-test"] * (len(model.scope.space) > 1)}
        return bool(BIASED & failed or (failed - slight and failed <= RETESTED))
    if model.status == "none":
        # Noise that swamps a term's derivatives does a simulation no harm.
        return bool(record.ansatz) or record.evidence == "latent" or failed == {"predictive"}
    return model.status == "approximate"


def _proposal_after(model: Model, problem: Problem) -> Iterator[tuple[Proposal, bool]]:
    """The source's law if a simulation can fit it, with whether its terms are open to selection."""
    with suppress(Unpredictable):
        if problem.system:
            near = {} if _has_waves(model) else model.parameters
            yield proposals.from_ansatz(problem.system).starting_at(near), True
            return
    with suppress(Unpredictable):
        is_open = model.status != "ambiguous" or bool(BIASED & model.record.failed_checks)
        yield proposals.from_model(model), is_open and not problem.system


def _rank(refit: Refit) -> tuple[bool, float]:
    """A law that leaves only noise goes first. Otherwise each constant must lower the error by its share."""
    assessment, count = refit.assessment, len(refit.assessment.fit.law.constants)
    variances = assessment.fit.last_step.variances
    if assessment.is_white:
        return False, count + float(np.mean(variances.total)) / (1 + float(np.mean(variances.total)))
    return True, float(np.log(variances.structured.max()) / 2 - count * np.log(1 - HELPFUL_GAIN))


def _standing_doubts(model: Model) -> list[Check]:
    """The objections to an ambiguous law that a fit by prediction does not test again."""
    checks = (c for e in model.record.equations for c in e.checks if model.status == "ambiguous")
    return list({c.code: c for c in checks if c.has_failed and c.code not in RETESTED}.values())


def _lacks_fit(model: Model) -> bool:
    """Whether the equation's own residual is more than noise, whatever a simulation shows."""
    checks = (check for equation in model.record.equations for check in equation.checks)
    return verdict_of(c for c in checks if c.code != AGREES.code).status in ("approximate", "none")


def _replaces(refit: Refit, model: Model) -> bool:
    """A refit never replaces a law that leaves only noise by one that leaves more, nor a law by none.

    A random force can excuse any law, so a law that needs none goes first if it comes close.
    """
    assessment = refit.assessment
    if not assessment.is_converged or assessment.checks[0].has_failed:
        return False
    if model.record.has_force:
        return assessment.unexplained < LARGEST_ARTEFACT
    return assessment.is_exact or _lacks_fit(model)


class _Refits:
    """The fits by prediction of one problem so far, and the reasons for those that could not be made."""

    def __init__(self, problem: Problem, selects: bool) -> None:
        self.refitter, self.selects = Refitter(problem), selects
        self.made, self.refusals = list[Refit](), list[str]()

    @stage("fitting by simulation")
    def attempt(self, proposal: Proposal, is_open: bool = True) -> bool:
        """Refit a proposal, and say whether that needs no other."""
        try:
            self.made.append(self.refitter(proposal, self.selects and is_open))
        except Unpredictable as refusal:
            self.refusals.append(f"Could not fit a law by prediction. {refusal}")
            return False
        return _is_final(self.made[-1])


def _of_plain_law(problem: Problem, selects: bool) -> Model | None:
    """That of the ansatz or of a law of transport, if its prediction comes close."""
    refits = _Refits(problem, selects)
    any(map(refits.attempt, _own_proposals(problem)))
    best = min(refits.made, key=_rank, default=None)
    is_close = (
        best and best.assessment.unexplained < LARGEST_ARTEFACT and not best.assessment.checks[0].has_failed
    )
    return confirm(best.model(), problem) if best and is_close else None


def _by_sources_and_refits(
    problem: Problem, propose: Proposer, selects: bool, has_templates: bool = False
) -> Model:
    if problem.evidence == "prediction":
        check_predictable(problem)
    elif not is_predictable(problem):
        return confirm(propose(problem), problem)
    is_log = has_few_probes(problem.observations) and not has_templates
    if is_log and (trimmed := on_sound_stretches(problem, lambda part: _of_plain_law(part, selects))):
        return trimmed
    refits = _Refits(problem, selects)

    # Coarse samples are simulated first.
    if problem.evidence or (goes_first(problem) and not has_templates):
        if any(map(refits.attempt, _own_proposals(problem))) or (problem.evidence and refits.made):
            return confirm(
                min(refits.made, key=_rank).model(
                    solve=lambda: propose(replace(problem, is_first_look=False)).proposal
                ),
                problem,
            )
        if problem.evidence:
            raise OptionError(f"{refits.refusals[0]} Leave out evidence=.")

    model = confirm(propose(problem), problem)
    has_doubtful_force = model.record.has_force and model.status != "identified"
    if not (calls_for_refit(model, problem.observations) or (refits.made and has_doubtful_force)):
        return model
    is_first_attempt = not (refits.made or refits.refusals)
    for proposal, is_open in _proposal_after(model, problem):
        refits.attempt(proposal, is_open)
    # Many laws leave no residual on a front. If the shortest does not predict it, a plain one may.
    is_on_line = not problem.system and len(problem.observations.scope.space) == 1
    has_rivals = RIVALS.code in model.record.failed_checks
    if is_on_line and is_first_attempt and not _lacks_fit(model):
        for proposal in _own_proposals(problem):
            assessments = [refit.assessment for refit in refits.made]
            if not any(a.is_exact or (a.is_white and not has_rivals) for a in assessments):
                refits.attempt(proposal)
    if better := [refit for refit in refits.made if _replaces(refit, model)]:
        refitted = min(better, key=_rank).model(model.with_remarks(decisions=refits.refusals))
        return confirm(with_checks(refitted, _standing_doubts(model)), problem)
    last = refits.made[-1].assessment if refits.made else None
    if (
        model.record.evidence == "latent"
        and last
        and last.open_loop_share > max(LAWLESS_SHARE, last.unexplained)
    ):
        # Between few probes, a latent field hides as much of a wrong law as a fitted first state does.
        model = with_checks(model, last.checks[:1])
    kept = ["Kept this law, as no refit by prediction did better."] if refits.made else []
    return model.with_remarks(decisions=refits.refusals + kept)


def _unexplained(model: Model) -> float:
    return max(equation.unexplained or 0 for equation in model.record.equations)


def _missed_by_simulation(model: Model, problem: Problem) -> float:
    """The share of the change that a re-simulation misses. It is zero unless that contradicts the law."""
    if not model.validations:
        resimulation_check(model, problem)
    for _, validation in model.validations:
        if validation.status in ("disagrees", "diverged"):
            return max(validation.missed_share, _unexplained(model))
    return 0.0


def _is_bettered_on_cells(model: Model, search: CellSearch) -> bool:
    """A law that misses far less goes first, and then one that leaves only noise.

    Otherwise a rough law replaces none that a prediction fitted.
    """
    is_found, is_movie = not search.problem.system, len(model.scope.space) > 1
    terms = [term.term for equation in model.record.equations for term in equation.terms]
    diffuses = any(f"_{axis}{axis}" in term for axis in model.scope.space for term in terms)
    # Among the noisy pixels of a movie, the sources can miss the diffusion altogether.
    is_other_law = is_found and is_movie and not diffuses
    is_left_over = model.status != "ambiguous" or model.record.failed_checks & LEFT_OVER
    if model.status == "identified" or not (is_left_over or is_other_law):
        return False
    # The cells would take an effect of the instrument for a source or a hidden field.
    is_close = model.status != "none" and _unexplained(model) < LARGEST_ARTEFACT
    has_effects = is_found and diffuses and is_close and any(not e.declared for e in model.record.instrument)
    if has_effects and not (search.plain.assessment.unexplained < LARGEST_ARTEFACT and search.is_plain):
        return False
    if (other := search.model).status == "none":
        return False
    if is_found and not search.is_significant:
        return False
    if is_found and _missed_by_simulation(model, search.problem) > max(
        2 * _unexplained(other), LARGEST_ARTEFACT
    ):
        return True
    if is_other_law and not _unexplained(other):
        return True
    if not search.is_clear:
        return False
    if other.status == "identified":
        # On a line, the sources' own prediction has put the same questions to the same law.
        return not search.is_plain or model.status != "ambiguous" or (is_movie and not has_effects)
    if is_found and is_movie and not (search.is_plain or _unexplained(other)):
        return True
    is_open = model.status == "none" or (model.status == "approximate" and is_movie and not model.refit)
    return is_open and (is_movie or not is_found)


def _is_random(model: Model) -> bool:
    """Whether a random force accounts for what the law leaves."""
    return model.record.has_force and model.status in ("identified", "ambiguous")


def _by_series(problem: Problem, propose: Proposer, selects: bool, fallback: Fallback) -> Model:
    """Predict a short series first, and a long one if no other route settles its law."""
    if not (problem.evidence or suits_series(problem)):
        return fallback()
    if not (problem.evidence or is_short(problem)):
        other = fallback()
        if other.status == "identified" or _is_random(other) or is_beyond_series(other, problem):
            return other
    refit = refit_series(problem, selects)
    model = refit.model(lambda: propose(problem).proposal)
    if not (problem.evidence or refit.assessment.is_adequate):
        is_closer = fallback().status == "approximate" and 2 * _unexplained(model) < _unexplained(fallback())
        if model.status == "none" or _is_random(fallback()) or not (is_closer or fallback().status == "none"):
            return fallback()
    return confirm(model, problem)


def _by_steps(problem: Problem, propose: Proposer, selects: bool, fallback: Fallback) -> Model:
    """Fit the steps of a random walk first, and those of a series if no other route finds a law.

    A slow filter makes a series look smooth, so that its random walk shows only over longer steps.
    """
    is_walk = problem.evidence or suits_steps(problem)
    if not is_walk and (problem.observations.scope.space or fallback().status != "none"):
        return fallback()
    try:
        with stage("fitting the steps"):
            steps = StepFitter(problem, lambda: propose(problem).proposal).best(selects)
    except Unpredictable as refusal:
        if not problem.evidence and (particles := problem.observations.particles) and particles.limit:
            raise InputError(f"{refusal} The particles are too few, or too many, for a density.") from None
        raise
    if not (is_walk or steps.record.failed_checks == {SHORT_TIMES.code}):
        return fallback()
    model = confirm(steps, problem)
    if problem.evidence or not (model.status == "none" or model.record.failed_checks & OF_TERMS):
        return model
    with suppress(InputError):
        is_new = {*(other := fallback()).terms, *other.record.parameters} - model.intervals.keys()
        # A density that is nearly flat fits many a law, and says less than the steps do.
        is_close = other.status != "none" and _unexplained(other) < LARGEST_ARTEFACT
        is_sound = other.status == "identified" or (
            not model.scope.space and (other.status == "ambiguous" or is_close)
        )
        if (is_new and is_sound) or (model.status == "none" and (is_sound or not model.scope.space)):
            return other.with_remarks(decisions=[f"Set aside the law of the steps. {model.reason}"])
    return model


def _on_cells(problem: Problem, propose: Proposer, selects: bool, fallback: Fallback) -> Model:
    """Fit on cells after the sources, or first if the ansatz needs them or a movie shows no plain law."""
    if not (problem.evidence or suits_cells(problem)):
        return fallback()
    search = CellSearch(problem, selects)

    def taken(earlier: Sequence[str] = ()) -> Model:
        record = structs.replace(search.model.record, decisions=[*earlier, *search.model.record.decisions])
        return confirm(Model(record, None, search.model.refit, lambda: propose(problem).proposal), problem)

    if problem.evidence:
        return taken()
    if needs_cells(problem):
        try:
            return taken()
        except Unpredictable as refusal:
            note = f"{refusal} So the law's residual was fitted, which is less exact."
            return fallback().with_remarks(notes=[note])
    if not problem.system and len(problem.observations.scope.space) > 1:
        posed = replace(problem, is_explained=search.leaves_only_noise)
        try:
            model = _by_sources_and_refits(replace(posed, is_first_look=True), propose, selects)
        except NoPlainLaw:
            if search.is_sufficient:
                return taken()
            model = _by_sources_and_refits(posed, propose, selects)
    else:
        model = fallback()
    with suppress(Unpredictable):
        if _is_bettered_on_cells(model, search):
            return taken(model.record.decisions)
    return model.with_remarks(decisions=search.fitter.decisions)


# In the order of trial, each by the name under which it can be asked for. The sources come after them all.
ROUTES: tuple[tuple[SourceName, Route], ...] = (
    ("series", _by_series),
    ("steps", _by_steps),
    ("cells", _on_cells),
)


def decide(problem: Problem, propose: Proposer, selects: bool = True, has_templates: bool = False) -> Model:
    """The model of a problem. Each route gives its own law or that of the later ones, run on demand."""

    @cache
    def from_route(place: int) -> Model:
        if place == len(ROUTES):
            return _by_sources_and_refits(problem, propose, selects, has_templates)
        (name, route), fallback = ROUTES[place], partial(from_route, place + 1)
        if problem.evidence == name or not (problem.evidence or has_templates):
            try:
                return route(problem, propose, selects, fallback)
            except Unpredictable as refusal:
                if problem.evidence:
                    raise OptionError(f"{refusal} Leave out evidence=.") from None
        return fallback()

    return from_route(0)
