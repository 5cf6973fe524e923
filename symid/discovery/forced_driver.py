"""The iteration for a law with a random force, and the decision that a record has one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symid.discovery.driver import Solution, admissible, first_estimate, iterated, reweighed, rival_terms
from symid.errors import InputError
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.law import Law
from symid.inference.posterior import Posterior
from symid.inference.prior import whole_support
from symid.inference.shapes import shapes_of
from symid.observation.experiment import Experiment, Run
from symid.observation.noise import Noise
from symid.stochastic.force import UNRESOLVED, Force, forces_of
from symid.stochastic.source import FEWEST_FRAMES, FEWEST_OF_PARTICLES, Increments
from symid.stochastic.variogram import nugget, wandering
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.library import Library
from symid.symbolic.solenoidal import eliminates

# Instruments step back by up to so many frames, while that moves a coefficient by this many deviations.
MOST_DELAY, LASTING_NOISE = 3, 3.5
# The weights of a declared law, or of particles, are renewed up to so many times, while that halves a misfit
# that is too large.
MOST_WEIGHINGS = 5
# The move of a coefficient is taken to scatter by at least this share of the coefficient's own deviation.
LEAST_SCATTER = 0.5
# A rate is nearer to a frame's first value than to its mean beyond this share of the way. The second share of
# a field's spread is the most noise that a solver's own output seems to have.
AHEAD, SLIGHT_NOISE = 0.5, 0.025
# The steps of single particles are left out if they worsen the best law's misfit by this much.
TRACER_CONFLICT = 16.0
# With the first share, increments are tried before the weak form, and with the second if that fails. A
# solver's rounding gives less.
EVIDENT_FORCE, POSSIBLE_FORCE = 0.03, 1e-4


def share_of_force(experiment: Experiment) -> float:
    """Roughly, of the variance of the change. This glance at the record costs a few milliseconds."""
    frames = min(run.samples.sizes["t"] for run in experiment.pilot_runs)
    if experiment.particles:
        return float(frames >= FEWEST_OF_PARTICLES)
    if frames < FEWEST_FRAMES or experiment.complex_fields or eliminates(experiment.scope):
        return 0.0
    return max(map(wandering, experiment.pilot_runs[0].recording.pilot_tiles[0].fields.values()))


def _are_of_first_order(libraries: Sequence[Library]) -> bool:
    inner = (
        d for one in libraries for part in one.parts for d in derivatives_in(part.factor, *part.arguments)
    )
    return (
        not any(derivative.orders[0] for derivative in inner)
        and all(lhs.orders[0] == 1 for one in libraries for lhs in one.lhs)
        and not any(term.transforms_lhs for one in libraries for term in one.terms)
    )


def _with_nugget(run: Run) -> Run:
    """A force is rough too, so the differences from which the noise was first estimated overstate it."""
    fields = run.recording.pilot_tiles[0].fields
    noise = {name: Noise(nugget(own), ((1.0,),) * own.ndim) for name, own in fields.items()}
    return replace(run, measurement=replace(run.measurement, noise=noise))


def _under(source: Increments, estimate: Estimate) -> Estimate:
    """The same terms."""
    moments = source.moments(estimate.dictionary, estimate.coefficients)
    return estimate.under(moments, estimate.support)


def _law(estimate: Estimate) -> Law:
    return Law(estimate, shapes_of(estimate, estimate.support))


def _has_moved(first: Law, later: Law) -> bool:
    """Hausman's test: the change between an efficient estimate and a safer one."""
    own, other = (np.diag(law.parameters.covariance) for law in (first, later))
    scatter = np.sqrt(np.maximum(other - own, LEAST_SCATTER**2 * own))
    return bool((abs(later.parameters.mean - first.parameters.mean) > LASTING_NOISE * scatter).any())


def _with_settled_weights(source: Increments, estimate: Estimate) -> Estimate:
    """With every term and no allowance for a lack of fit, lest poor weights excuse a law that lacks some."""
    dictionary, last = estimate.dictionary, np.inf
    whole = whole_support(dictionary)
    for _ in range(MOST_WEIGHINGS):
        whitened = estimate.moments.whitened(0)
        misfit = estimate.selector(whitened).scored(whole.atoms, whole.curves).misfit
        estimate = estimate.under(source.moments(dictionary, estimate.fitted(whitened, whole)), whole)
        if misfit < 2 * len(whitened.matrix) or misfit > last / 2:
            break
        last = misfit
    selector = estimate.selector(estimate.moments.whitened(0))
    return reweighed(
        source, estimate, selector.best(dictionary.selectable_atoms, dictionary.selectable_curves)
    )


def _searched(source: Increments, library: Library) -> tuple[Increments, Estimate]:
    first = first_estimate(source, library)
    if library.declared or source.assembler.experiment.particles:
        first = _with_settled_weights(source, first)
    estimate = admissible(iterated(source, first)).estimate
    if not source.diffusivities:
        return source, estimate
    alone, other = _searched(source.changed(diffusivities=()), library)
    return (
        (alone, other)
        if estimate.scored.misfit > other.scored.misfit + TRACER_CONFLICT
        else (source, estimate)
    )


def _unresolved(
    source: Increments, library: Library, forces: Sequence[Force], errors: np.ndarray, is_lasting: bool
) -> tuple[str, ...]:
    """Places between the points act on them unseen.

    That looks like noise, and like a rate that runs ahead.
    """
    if is_lasting or any(force.is_clear and force.relaxation > UNRESOLVED for force in forces):
        return ("t",)
    spreads = source.assembler.runs[0].measurement.spreads
    is_noisy = any(f.noise > SLIGHT_NOISE * spreads[n] for n, f in zip(library.fields, forces, strict=True))
    is_gridded = not source.assembler.experiment.particles
    return tuple(library.scope.space) if is_gridded and is_noisy and errors[1] > AHEAD else ()


def _solution(source: Increments, library: Library, is_certain: bool) -> Solution | None:
    source, estimate = _searched(source, library)
    for delay in range(MOST_DELAY + 1):
        settled, errors = source.learned(estimate)
        estimate = _under(settled, _under(settled, estimate))
        if not delay:
            forces = list(forces_of(settled, estimate.dictionary, estimate.coefficients, errors))
            if not (is_certain or all(force.is_white for force in forces)):
                return None
        later = _under(settled.changed(delay=delay + 1), estimate)
        if not (is_lasting := _has_moved(_law(estimate), _law(later))) or delay == MOST_DELAY:
            break
        source, estimate = _searched(source.changed(delay=delay + 1), library)
    if delay:
        forces = list(forces_of(settled, estimate.dictionary, estimate.coefficients, errors))
    change = later.coefficients - estimate.coefficients
    estimate = replace(estimate, moments=replace(estimate.moments, ridge=(change,)))
    settled = settled.changed(
        unresolved=_unresolved(settled, library, forces, errors, is_lasting), errors=errors
    )
    diagnostics = Diagnostics(estimate, settled.coverage(estimate.moments, settled.pilot_summary))
    posterior = Posterior(_law(estimate), diagnostics, rival_terms(settled, diagnostics))
    return Solution(settled, posterior, settled.pilot_summary, dict(zip(library.fields, forces, strict=True)))


def forced_solutions(experiment: Experiment, libraries: Sequence[Library]) -> list[Solution]:
    """One for each library, or none unless some field has a clear force and each residual is white in time.

    A density of particles is known to have one.
    """
    if not (libraries and _are_of_first_order(libraries)):
        return []
    particles = experiment.particles
    if not particles:
        experiment = replace(experiment, runs=tuple(map(_with_nugget, experiment.pilot_runs)))
    try:
        source = Increments.of_frames(experiment, libraries)
    except InputError:
        return []
    source, solutions = source.changed(diffusivities=particles.diffusivities if particles else ()), []
    for library in libraries:
        if not (solution := _solution(source, library, bool(particles))):
            return []
        solutions.append(solution)
    is_forced = particles or any(force.is_clear for one in solutions for force in one.forces.values())
    return solutions if is_forced else []
