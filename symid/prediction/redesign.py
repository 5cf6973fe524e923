"""From a start to a finished fit: as many functions of space as the law needs, and the simplest walls."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symid.inference.choices import DOMINANCE, FEW, MAX_ROUNDS, SIGNIFICANT, STRONG_EVIDENCE
from symid.operators.covariance import inverse_of
from symid.prediction.choices import CHEAP_WORK, CONVERGED_GAIN, NEEDED_GAIN
from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import Iterate, PredictionFit, converge, first_iterate
from symid.prediction.probes import ALL_ERRORS, OFFSETS, is_usual
from symid.prediction.regression import loose_constants
from symid.prediction.residuals import ResidualVariances, Weights
from symid.prediction.segments import Segment, Unpredictable
from symid.prediction.state_space import orders_of_law
from symid.symbolic.parametric import ParametricLaw, Values

# Each refinement takes this many times the functions of space.
REFINEMENT = 1.4
# A fit that may yet be refined takes at most so many steps.
PILOT_STEPS = 10
# A basis is refined if it loses the first share of the nonlinear terms, and at once if it loses the second.
FINE_TRUNCATION, COARSE_TRUNCATION = 0.05, 0.15
# So many frames show whether a wall is steady, or whether the probes err.
TRIAL_FRAMES = 200
# The walls that do no work, by the orders of the derivatives that they hold.
STEADY_WALLS = {
    (0,): "fixed",
    (1,): "closed",
    (0, 1): "clamped",
    (0, 2): "pinned",
    (1, 3): "sliding",
    (2, 3): "free",
}


def warm_start(
    fit: PredictionFit, law: ParametricLaw, values: Values, segments: Sequence[Segment]
) -> PredictionFit:
    """Start a law from the fields of a fit. The segments may have another basis, or end sooner."""
    start, states = first_iterate(law, values, segments), []
    for old, new, trajectory in zip(fit.models, start.models, fit.last_step.iterate.states, strict=True):
        trajectory = trajectory[: len(new.segment.times)]
        if new.segment is old.segment and orders_of_law(new.law) == orders_of_law(old.law):
            states.append(trajectory)
            continue
        basis = new.segment.basis
        transfer = basis.from_nodes @ old.segment.basis.at(basis.nodes)
        fields = {
            field: [
                trajectory @ (transfer @ old.space.coefficients(field, rate)).T
                for rate in range(len(layout.interior))
            ]
            for field, layout in old.space.layouts.items()
        }
        states.append(new.space.states_of(fields))
    priors = [
        model.prior(trajectory, is_fitted=True)
        for model, trajectory in zip(start.models, states, strict=True)
    ]
    return replace(
        start,
        iterate=Iterate(start.iterate.values, states),
        weights=fit.weights,
        priors=priors,
        probe_errors=fit.probe_errors,
        probed_states=states,
    )


def _distance(first: PredictionFit, second: PredictionFit) -> float:
    """The squared difference of two fits' constants, in the second one's standard deviations."""
    shift, regression = second.iterate.values - first.iterate.values, second.regression
    return float(shift @ regression.of_constants @ shift)


def pilot_fit(start: PredictionFit, is_near: bool = False) -> PredictionFit:
    """A few steps, which end early if the basis will have to be refined anyway."""
    return converge(start, is_near=is_near, most_steps=PILOT_STEPS, most_truncation=COARSE_TRUNCATION)


def _is_fine_enough(fit: PredictionFit) -> bool:
    """Whether that is known without trying a finer basis."""
    variances, first = fit.last_step.variances, fit.segments[0]
    sized = [pair for s in fit.segments for pair in zip(s.axes, s.basis.shape, strict=True)]
    is_ample = all(size >= max(axis.ample_size, 2 * first.size_limits[0] - 1) for axis, size in sized)
    is_resolved = all(size < len(axis.places) for axis, size in sized)
    # Where the law's own error outweighs the noise, the basis that the samples need will do.
    is_rough = is_resolved and variances.is_mostly_structured
    # In a box a finer basis costs much, and is tried only if the law is seen to need it.
    is_held = first.is_box and variances.is_white and fit.truncation < FINE_TRUNCATION
    return bool(
        max(size for _, size in sized) in (1, first.size_limits[1])
        or (is_ample and fit.dynamics[0].is_linear)
        or is_rough
        or is_held
    )


def refine_basis(fit: PredictionFit) -> PredictionFit:
    """Add functions of space until that no longer moves the constants, or until the work is too great.

    The error falls faster than any power, so the last fit is far closer than the last change was. For a
    rough law each basis must help as much as a term would have to, lest unseen detail absorb its error.
    """
    if fit.is_refined:
        return fit
    last = 0.0
    while not _is_fine_enough(fit):
        segments = [
            replace(s, sizes=tuple(min(round(REFINEMENT * size), s.size_limits[1]) for size in s.basis.shape))
            for s in fit.segments
        ]
        try:
            finer = pilot_fit(warm_start(fit, fit.law, fit.values, segments), is_near=not fit.relaxation)
        except (Diverged, Unpredictable):
            break
        is_gaining = FINE_TRUNCATION < finer.truncation < fit.truncation / 2
        before, after = fit.last_step.variances, finer.last_step.variances
        is_stuck = after.is_mostly_structured and np.all((1 + NEEDED_GAIN) * after.total > before.total)
        distance, was_coarse = _distance(fit, finer), fit.truncation > FINE_TRUNCATION
        if finer.is_converged and distance < CONVERGED_GAIN and not after.is_white:
            break  # The finer basis would only slow what follows.
        fit = finer
        if not is_gaining and (is_stuck or was_coarse or distance < STRONG_EVIDENCE or distance**2 < last):
            break
        last = distance
    fit = fit if fit.is_converged else converge(fit, is_near=not fit.relaxation)
    fit.is_refined = True
    return fit


def _with_walls(
    fit: PredictionFit, orders: Sequence[tuple[int, ...]], frames: int | None = None
) -> PredictionFit:
    segments = [segment.during(slice(frames)).with_steady_walls(orders) for segment in fit.segments]
    return warm_start(fit, fit.law, fit.values, segments)


def _is_no_worse(new: ResidualVariances, old: ResidualVariances, absorbed: float) -> bool:
    """Whether the residual has grown by no more than twice the share that moving walls had `absorbed`.

    Beside a rough law, moving walls must help as much as a term would have to.
    """
    allowed = (1 + 2 * absorbed) * old.total + NEEDED_GAIN * old.structured
    return new.is_white >= old.is_white and bool(np.all(new.total < allowed))


def _has_white_errors_at(fit: PredictionFit, end: int) -> bool:
    """Whether the errors at the outermost place on this side are uncorrelated in time, as far as is seen."""
    errors = np.nan_to_num(fit.segments[0].values - fit.last_step.predictions[0])[..., end]
    errors /= fit.segments[0].noise
    scatter = max(np.mean(errors**2), 1) * SIGNIFICANT / np.sqrt(errors.size)
    return bool(np.mean(errors[1:] * errors[:-1]) < scatter)


def find_steady_walls(fit: PredictionFit) -> PredictionFit:
    """For a wave or a few frames, take the walls to be fixed or closed if that predicts as well.

    Unknown walls could feed or drain a standing wave, and a few frames do not show what they do in between.
    In a box the many outer samples show that well enough.
    """
    in_time, in_space, _ = max(orders_of_law(fit.law).values())
    conditions, segment = -(-in_space // 2), fit.segments[0]
    is_wave = in_time > 1 and fit.last_step.variances.is_white
    is_unknown = conditions and segment.drives_wall.sum() == 2
    if segment.is_box or segment.axes[0].walls or not (is_unknown and (is_wave or len(segment.times) < FEW)):
        return fit

    def trial(*orders: tuple[int, ...]) -> PredictionFit:
        return _with_walls(fit, orders, TRIAL_FRAMES)

    with suppress(Diverged, np.linalg.LinAlgError), np.errstate(all="ignore"):
        moving, absorbed = trial((), ()).last_step.variances, conditions / segment.place_count
        chosen = list[tuple[int, ...]]()
        for end in (0, -1):
            trials = {o: trial((), o) if end else trial(o, ()) for o in STEADY_WALLS if len(o) == conditions}
            orders, best = min(trials.items(), key=lambda pair: pair[1].last_step.variances.total.sum())
            is_steady = _is_no_worse(best.last_step.variances, moving, absorbed) and _has_white_errors_at(
                best, end
            )
            chosen.append(orders if is_steady else ())
        if any(chosen):
            steady = converge(_with_walls(fit, chosen), most_steps=PILOT_STEPS)
            if _is_no_worse(steady.last_step.variances, fit.last_step.variances, 2 * absorbed):
                return steady
    return fit


def find_probe_errors(fit: PredictionFit) -> PredictionFit:
    """Give each of a few probes a gain and an error of position too, if then only noise is left.

    They would imitate a part of any error of the law, so a law that stays rough does not get them.
    """
    variances = fit.last_step.variances
    if variances.is_white or not fit.regression.offsets or fit.probe_errors == ALL_ERRORS:
        return fit

    def has_usual_errors(other: PredictionFit) -> bool:
        return is_usual(
            max(other.probe_columns, key=lambda c: c.errors.size), other.last_step.probe_coefficients
        )

    def with_errors(frames: int | None) -> PredictionFit:
        start = warm_start(fit, fit.law, fit.values, [s.during(slice(frames)) for s in fit.segments])
        # The weights of a rough law would leave the errors no evidence.
        noise = Weights(*[np.minimum(variances.total, 1)] * 2)
        return replace(start, probe_errors=ALL_ERRORS, weights=noise)

    with suppress(Diverged, Unpredictable), np.errstate(all="ignore"):
        trial = with_errors(TRIAL_FRAMES)
        trial.choose_substeps()
        left = trial.last_step.variances.structured
        if np.all(DOMINANCE * left <= variances.structured) and has_usual_errors(trial):
            wider = converge(with_errors(None), is_near=True, most_steps=PILOT_STEPS)
            if wider.last_step.variances.is_white and has_usual_errors(wider):
                return wider
    return fit


def has_enough_probes(fit: PredictionFit) -> bool:
    """Whether their own errors can be told from those of the law."""
    return 2 * fit.segments[0].place_count >= FEW


def without_confounded_errors(fit: PredictionFit) -> PredictionFit:
    """The gains and positions of very few probes keep false terms out, but would absorb the law itself."""
    if fit.probe_errors == OFFSETS or has_enough_probes(fit):
        return fit
    return converge(replace(warm_start(fit, fit.law, fit.values, fit.segments), probe_errors=OFFSETS))


def reweighted(fit: PredictionFit, weights: Weights) -> PredictionFit:
    """The fit under these weights. Raises `Diverged` if it cannot be simulated."""
    if fit.weights is weights:
        return fit
    return converge(replace(fit, weights=weights), is_near=True, keeps_weights=True, most_steps=MAX_ROUNDS)


def deviance(fit: PredictionFit, weights: Weights, is_marginal: bool = False) -> float:
    """Minus twice the log-likelihood under these weights, at the best states or marginal over them.

    It is known up to a constant, which fits on the same segments and basis share.
    """
    with suppress(Diverged):
        regression = reweighted(fit, weights).regression
        return regression.best_offsets(())[0] + is_marginal * regression.log_determinant
    return np.inf


def _needs_no_other_start(fit: PredictionFit, earlier: Sequence[PredictionFit]) -> bool:
    law = fit.law
    if fit.is_converged and fit.work > CHEAP_WORK:
        return True
    if law.hidden and len(loose_constants(fit.iterate.values, inverse_of(fit.regression.of_constants))):
        return False
    is_linear = fit.dynamics[0].is_linear and law.constants == law.coefficients and not law.hidden
    is_repeated = any(_distance(other, fit) < STRONG_EVIDENCE for other in earlier)
    return fit.is_converged and (is_linear or is_repeated or fit.last_step.variances.is_white)


def _best_of(fits: Sequence[PredictionFit]) -> PredictionFit:
    """Of fits that are equally good, the one whose constants keep their written signs."""
    best = min(fits, key=lambda fit: fit.last_step.variances.total.prod())
    fits = [
        fit
        for fit in fits
        if fit.segments[0].basis.size == best.segments[0].basis.size
        and np.all(fit.last_step.variances.total <= DOMINANCE * best.last_step.variances.total)
    ]
    deviances = np.array([deviance(fit, best.weights) for fit in fits])
    flips = [np.sum(fit.iterate.values < 0) for fit in fits]
    return fits[np.lexsort(np.array([deviances, flips, deviances > deviances.min() + STRONG_EVIDENCE]))[0]]


def _before_ridge(start: PredictionFit, fit: PredictionFit) -> PredictionFit | None:
    """The start, if a fit has slid far from it along a ridge that only the walls' noise tilts.

    Toward one end of it the states fit more of the noise, which the marginal likelihood sees through.
    """
    is_far = np.any(np.abs(fit.iterate.values - start.iterate.values) > np.abs(fit.iterate.values))
    has_probes = fit.regression.offsets and fit.dynamics[0].is_linear and not fit.law.hidden
    if not (is_far and has_probes and fit.last_step.variances.is_white):
        return None
    held = replace(start.law, limits={c.name: (value, value) for c, value in start.values.items()})
    early = converge(replace(start, law=held), most_steps=PILOT_STEPS)
    if deviance(early, fit.weights, is_marginal=True) > deviance(fit, fit.weights, is_marginal=True):
        return None
    return replace(early, law=start.law)


def reweight_counts(fit: PredictionFit) -> PredictionFit:
    """Take the variance of counts from the predicted signal. Any noise in it would bias a few counts low."""
    if all(np.ptp(segment.noise_shape) == 0 for segment in fit.segments if len(segment.times) < FEW):
        return fit
    segments = [
        replace(m.segment, expected=m.predict(fit.signal(m, states)), sizes=m.segment.basis.shape)
        for m, states in zip(fit.models, fit.last_step.iterate.states, strict=True)
    ]
    with suppress(Diverged):
        counted = converge(warm_start(fit, fit.law, fit.values, segments), is_near=True)
        counted.is_refined = fit.is_refined
        return counted
    return fit


def finish(fit: PredictionFit) -> PredictionFit:
    """Settle the walls, the basis, the weights and the errors of the probes for the terms that a fit has."""
    return find_probe_errors(reweight_counts(refine_basis(find_steady_walls(fit))))


def fit_law(
    law: ParametricLaw, starts: Iterable[Values], segments: Sequence[Segment], is_near: bool = False
) -> PredictionFit:
    """Fit a law from several starts, and finish the best fit. Raises `Diverged` if none runs.

    One start is enough for a law that leaves white noise, or that is linear in fields and constants. A
    costly fit whose first start `is_near`, as a source's estimate is, gets no other. If that neither
    converges nor comes close, the law is at fault, and the fit is given up.
    """
    fits: list[PredictionFit] = []
    for values in starts:
        with suppress(Diverged):
            fit = pilot_fit(start := first_iterate(law, values, segments))
            if early := _before_ridge(start, fit):
                return early
            fits.append(refine_basis(fit) if fit.truncation > COARSE_TRUNCATION else fit)
            if is_near and fit.work > CHEAP_WORK:
                fits = [
                    last for last in fits if last.is_converged or not last.last_step.variances.dominates_noise
                ]
                break
            if len(fits) == MAX_ROUNDS or _needs_no_other_start(fits[-1], fits[:-1]):
                break
    if not fits:
        raise Diverged
    return finish(_best_of(fits))
