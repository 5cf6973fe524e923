"""Redesigns that a fitted law asks for: a solver's stencils, other windows, and effects of the instrument.

The first design comes from the spectrum of the data, before any law is known.
"""

from dataclasses import replace

import numpy as np

from symid.evidence.source import Redesign
from symid.inference.choices import (
    DOMINANCE,
    LARGEST_ARTEFACT,
    LAWLESS_SHARE,
    NOISIEST_LAW,
    NUMERICAL_SHARE,
    OVERESTIMATED_NOISE,
    ROUGH_SHARE,
    SIGNIFICANT,
    SMALL_TERM,
    SOLVER,
    STENCIL_EVIDENCE,
    STENCIL_TOLERANCE,
    TEST_LEVEL,
    WORTHWHILE_GAIN,
)
from symid.inference.cross_validation import cross_validated
from symid.inference.estimate import Estimate
from symid.inference.nuisance import Scales, likeliest_scales
from symid.inference.penalised import penalised_fit
from symid.inference.prior import Support, whole_support
from symid.inference.ties import parts_of_tie
from symid.observation.choices import HARMLESS_NOISE
from symid.weakform.design import WINDOW_STEP
from symid.weakform.evidence import WeakEvidence
from symid.weakform.iterated_gmm import SIMPLIFICATIONS, GmmCandidate, exclude_inadmissible
from symid.weakform.truncation import COMMON_ACCURACIES, truncations

# Above this part of the signal's variance, one side's noise limits the fit: the right side's asks for wider
# windows, and the left side's, if it dominates, for narrower ones.
LIMITING_NOISE = 0.15


def evidence_of(candidate: GmmCandidate) -> WeakEvidence:
    assert isinstance(candidate.evidence, WeakEvidence)
    return candidate.evidence


def noise_share(pilot: GmmCandidate) -> float:
    """The least-squares residual over what the noise should leave if that is clearly under 1, or else 1."""
    moments = pilot.estimate.moments
    gram, unfitted = moments.gram, 1 - moments.dictionary.size / moments.effective_rows
    residual = gram.residual(moments.pilot)
    # No law cancels the left side's own noise, which makes it the safe yardstick.
    yardstick = min(gram.noise_residual(moments.lhs), gram.noise_residual(moments.pilot))
    is_noisy = pilot.evidence.assembler.is_noisy(moments.dictionary.library.fields, HARMLESS_NOISE)
    if not (is_noisy and residual < OVERESTIMATED_NOISE * unfitted * yardstick):
        return 1.0
    return residual / (unfitted * gram.noise_residual(moments.pilot))


def _carries_stencil_error(
    estimate: Estimate, kinds: list[tuple[int, int]], axes: tuple[int, ...], accuracy: int
) -> bool:
    """Whether the data carries the truncation error of this stencil along all of these axes.

    `kinds` has the axis and the accuracy of each nuisance column.
    """
    moments, dictionary = estimate.moments, estimate.dictionary
    others = sorted({(a, n) for a, n in kinds if (a == 0 and n < 4) or (a not in axes and n == accuracy)})
    errors = np.zeros((len(moments.lhs), len(others) + 1))
    errors[dictionary.size : dictionary.size + len(kinds)] = [
        [*(kind == other for other in others), kind[0] in axes and kind[1] == accuracy] for kind in kinds
    ]
    # A tie that does not quite hold would pass for the error of one axis.
    atoms = {part for atom in estimate.support.atoms for part in parts_of_tie(dictionary, atom) or [atom]}
    if dictionary.library.declared:
        # Under the wrong stencil a declared term may have been dropped, to make up for it.
        atoms.update(whole_support(dictionary).atoms)
    vectors = estimate.prior.directions(replace(estimate.support, atoms=tuple(sorted(atoms))))
    admitted = {block.name: float(block.name != SOLVER) for block in moments.nuisance}
    matrix = moments.whitened(estimate.lack_of_fit, 0, admitted).matrix
    design = matrix @ np.hstack([moments.padded(vectors), errors])
    fitted = penalised_fit(design, matrix @ moments.padded(dictionary.fixed), [np.zeros(design.shape[1])])
    size, variance = fitted.mean[-1], fitted.covariance[-1, -1]
    # Solvers seldom treat one axis apart, so that takes twice the evidence.
    evidence = STENCIL_EVIDENCE * (1 if len(axes) == len(dictionary.library.scope.space) else 2)
    is_better = size**2 - (size - 1) ** 2 > evidence * variance
    return bool(
        variance > 0 and is_better and abs(size - 1) < STENCIL_TOLERANCE + SIGNIFICANT * np.sqrt(variance)
    )


def match_stencils(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Fit the output of a finite-difference solver with that solver's stencils, if it carries their error."""
    assembler, estimate = best.evidence.assembler, best.estimate
    if assembler.requirements.accuracy:
        return None
    errors = truncations(estimate.dictionary, estimate.moments.pilot, assembler.designs)
    kinds = [(error.axis, error.accuracy) for error in errors]
    axes, stencils = tuple(sorted({axis for axis, _ in kinds} - {0})), dict[int, int]()
    for accuracy in COMMON_ACCURACIES:
        # Solvers nearly always treat the axes alike, and together they give stronger evidence.
        for tried in dict.fromkeys([axes, *((axis,) for axis in axes)]):
            is_open = tried and stencils.keys().isdisjoint(tried)
            if is_open and _carries_stencil_error(estimate, kinds, tried, accuracy):
                stencils |= dict.fromkeys(tried, accuracy)
    if not stencils:
        return None
    library = estimate.dictionary.library
    orders = ", ".join(f"{order} in {library.scope.array_axes[axis]}" for axis, order in stencils.items())
    evidence = replace(best.evidence, assembler=assembler.with_stencils(stencils))
    return Redesign(
        f"a solver's stencils, of accuracy {orders}", evidence.pilot(library), then=SIMPLIFICATIONS
    )


def _window_factor(best: GmmCandidate) -> float | None:
    """By how much the windows should widen, if they limit the fit."""
    estimate, assembler = best.estimate, best.evidence.assembler
    moments = estimate.moments
    if moments.signal <= 0 or not assembler.requirements.windows:
        return None
    left = moments.gram.noise_residual(moments.lhs) / moments.signal
    right = moments.gram.noise_residual(estimate.coefficients) / moments.signal - left
    # A lack of fit that is neither numerical nor hopeless may lie at small scales. Without noise it is the
    # data's own error, and wider windows would only let terms mimic it.
    is_misfitted = NUMERICAL_SHARE**2 < estimate.lack_of_fit / moments.signal < NOISIEST_LAW
    is_noisy = assembler.is_noisy(estimate.dictionary.library.fields)
    if (is_noisy and is_misfitted) or right > max(left, LIMITING_NOISE):
        return WINDOW_STEP
    return 1 / WINDOW_STEP if left > max(DOMINANCE * right, LIMITING_NOISE) and right else None


def resize_windows(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Widen or narrow the windows for as long as the law then stands further out of the noise."""
    evidence, factor = evidence_of(best), _window_factor(best)
    if factor is None or evidence.window_trend not in (None, factor):
        return None
    if (assembler := evidence.assembler.with_windows(factor)) is None:
        return None

    def is_clearer(outcome: GmmCandidate) -> bool:
        return (
            outcome.estimate.z_score > (1 + WORTHWHILE_GAIN) * best.estimate.z_score
            and outcome.diagnostics.predicts
        )

    pilot = replace(evidence, assembler=assembler, window_trend=factor).pilot(best.dictionary.library)
    return Redesign(f"windows {factor:.2g} times as wide", pilot, accepts=is_clearer, then=SIMPLIFICATIONS)


def _may_have_artefacts(best: GmmCandidate) -> bool:
    """Whether a measured law has a misfit or a small term, of a size that the optics could have made."""
    estimate, assembler, library = best.estimate, best.evidence.assembler, best.estimate.dictionary.library
    if not assembler.is_noisy(library.fields) or assembler.requirements.stencils:
        return False
    has_misfit = estimate.lack_of_fit or best.diagnostics.j_test < TEST_LEVEL
    has_curves = estimate.support.curves and not library.declared
    is_suspect = has_misfit or has_curves or estimate.small_atoms(SMALL_TERM) or best.diagnostics.instrumental
    return bool(is_suspect) and best.diagnostics.unexplained < LARGEST_ARTEFACT


def admit_effects(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Select terms with those undeclared effects of the instrument that raise the marginal likelihood."""
    evidence, estimate, dictionary = evidence_of(best), best.estimate, best.dictionary
    if evidence.effect_scales:
        return None
    suspects = [
        effect.name for effect in evidence.assembler.observations.instrument.effects if not effect.is_routine
    ]
    trial = replace(evidence, effect_scales=dict.fromkeys(suspects, 0.0))
    # The columns of an effect follow only the powers of a law, and a free curve may stand in for them.
    has_curves = bool(best.support.curves) and not dictionary.library.declared
    if _may_have_artefacts(best) and (
        has_curves or any(b.name in suspects for b in trial.effect_blocks(dictionary, estimate.moments.pilot))
    ):
        estimate = trial.reweight(estimate, estimate.without_curves(estimate.for_selection, Support()))
    blocks = [block for block in estimate.moments.nuisance if not block.scale]

    def deviance(scales: Scales) -> float:
        whitened = estimate.selection_under(scales)
        cost = sum(block.cost for block in blocks if scales[block.name] and block.name in suspects)
        return estimate.deviance(whitened, estimate.nearest_support(whitened), scales) + cost

    choices = {block.name: (0.0, 1.0) for block in blocks}
    scales = likeliest_scales(deviance, choices, [dict.fromkeys(choices, 0.0)])
    if not (admitted := {name: scale for name, scale in scales.items() if scale}):
        return None

    def is_worthwhile(outcome: GmmCandidate) -> bool:
        """Any effect must displace a free curve, and a rare one must not lengthen the law."""
        if has_curves and len(outcome.support.curves) >= len(best.support.curves):
            return False
        is_no_longer = outcome.prior.cost_of(outcome.support) <= best.prior.cost_of(best.support)
        return is_no_longer or (admitted.keys().isdisjoint(suspects) and not has_curves)

    # The terms that mimicked the effect have bent its columns, and may have moved the origins.
    evidence, whitened = replace(evidence, effect_scales=admitted), estimate.selection_under(admitted)
    support = estimate.nearest_support(whitened)
    moments = evidence.moments(dictionary, estimate.fitted(whitened, support)[: dictionary.size])
    prior = estimate.prior.about(dictionary.centres, dictionary)
    return Redesign(
        f"an allowance for {' and '.join(admitted)}",
        GmmCandidate(evidence, replace(estimate, moments=moments, prior=prior, support=support), True),
        accepts=is_worthwhile,
        then=(*SIMPLIFICATIONS, exclude_inadmissible),
    )


def prune_rough_law(best: GmmCandidate) -> Redesign[GmmCandidate] | None:
    """Keep only the terms of a roughly true, built-in law that help to predict stretches left out."""
    evidence, estimate = evidence_of(best), best.estimate
    dictionary = estimate.dictionary
    if dictionary.library.declared or not ROUGH_SHARE < best.diagnostics.unexplained <= LAWLESS_SHARE:
        return None
    if any(dictionary.terms[term].is_source for term in estimate.kept_terms):
        return None
    sparse = replace(estimate, support=estimate.without_curves(estimate.for_selection, estimate.support))
    pruned = cross_validated(sparse, evidence.folds(sparse))
    if pruned.support == estimate.support and np.array_equal(pruned.prior.costs, estimate.prior.costs):
        return None
    start = GmmCandidate(evidence, evidence.reweight(pruned, pruned.support))
    return Redesign(
        "only the terms that help to predict", start, False, lambda outcome: outcome.diagnostics.is_incomplete
    )
