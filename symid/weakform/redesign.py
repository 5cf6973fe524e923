"""Other designs that a fitted law asks for: less noise, a solver's stencils, other windows, optics.

The first design comes from the spectrum of the data, before any law is known. Each function here proposes a
new one, or None. The driver fits it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symid.inference.artefacts import Lighting, may_be_light
from symid.inference.choices import (
    BLUR_LEVEL,
    DOUBT_LEVEL,
    LARGEST_BLUR,
    OVERESTIMATED_NOISE,
    SMALL_TERM,
    STENCIL_EVIDENCE,
    STENCIL_TOLERANCE,
)
from symid.inference.diagnostics import Diagnostics
from symid.inference.effects import Effect
from symid.inference.estimate import Estimate
from symid.inference.gmm import largest_misfit
from symid.inference.moments import Moments, Nuisance
from symid.inference.penalised import penalised_fit
from symid.inference.ties import parts_of_tie
from symid.observation.measurement import HARMLESS_NOISE
from symid.weakform.assembler import Assembler
from symid.weakform.source import WeakForm
from symid.weakform.truncation import COMMON_ACCURACIES, truncations

# Windows change by this factor: much less would change the fit by less than its scatter.
WINDOW_STEP = 1.7
# A lack of fit of this share is neither noise nor hopeless. It may lie at small scales, so windows widen.
UNEXPLAINED_RANGE = (0.02, 0.9)
# Above this share of the signal, one side's noise limits the fit: the right side's asks for wider windows,
# and the left side's, if it is this many times the larger, for narrower ones.
LIMITING_NOISE, LEFT_DOMINANCE = 0.15, 10.0


def _noise_share(source: WeakForm, moments: Moments) -> float:
    """The least-squares residual over what the noise should leave. It bounds the true noise from above."""
    gram, unfitted = moments.gram, 1 - moments.dictionary.size / moments.effective_rows
    residual = gram.residual(moments.pilot)
    # No law cancels the left side's own noise, which makes it the safe yardstick.
    is_low = residual < OVERESTIMATED_NOISE * unfitted * gram.noise_residual(moments.lhs)
    if not (is_low and source.assembler.is_noisy(moments.dictionary.library.fields, HARMLESS_NOISE)):
        return 1.0
    return residual / (unfitted * gram.noise_residual(moments.pilot))


def with_less_noise(source: WeakForm, first_estimates: Sequence[Estimate]) -> WeakForm | None:
    """If the residual shows that signal at the grid scale was taken for noise."""
    share = min(_noise_share(source, estimate.moments) for estimate in first_estimates)
    if share >= OVERESTIMATED_NOISE:
        return None
    experiment = source.assembler.experiment.remeasured(lambda measurement: measurement.whitened(share))
    return WeakForm(Assembler(experiment, replace(source.assembler.requirements, stretch=1.0)))


def _obeys(estimate: Estimate, kinds: list[tuple[int, int]], axes: tuple[int, ...], accuracy: int) -> bool:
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
        atoms |= {
            i
            for i, atom in enumerate(dictionary.atoms)
            if not atom.exponents and dictionary.selectable_atoms[i]
        }
    vectors = estimate.prior.directions(replace(estimate.support, atoms=tuple(sorted(atoms))))
    matrix = moments.whitened(estimate.lack_of_fit, 0, Nuisance(0, blur=True)).matrix
    design = matrix @ np.hstack([moments.padded(vectors), errors])
    fitted = penalised_fit(design, matrix @ moments.padded(dictionary.fixed), [np.zeros(design.shape[1])])
    size, variance = fitted.mean[-1], fitted.covariance[-1, -1]
    # Solvers seldom treat one axis apart, so that takes twice the evidence.
    evidence = STENCIL_EVIDENCE * (1 if len(axes) == len(dictionary.library.scope.space) else 2)
    is_better = size**2 - (size - 1) ** 2 > evidence * variance
    return bool(variance > 0 and is_better and abs(size - 1) < STENCIL_TOLERANCE + 3 * np.sqrt(variance))


def exact_stencils(source: WeakForm, estimate: Estimate) -> dict[int, int]:
    """By space axis, the accuracy of a solver's stencil that the data obeys."""
    if source.assembler.requirements.accuracy:
        return {}
    designs = source.assembler.designs
    kinds = [(e.axis, e.accuracy) for e in truncations(estimate.dictionary, estimate.moments.pilot, designs)]
    axes = tuple(sorted({axis for axis, _ in kinds} - {0}))
    found: dict[int, int] = {}
    for accuracy in COMMON_ACCURACIES:
        # Solvers nearly always treat the axes alike, and together they give stronger evidence.
        for tried in dict.fromkeys([axes, *((axis,) for axis in axes)]):
            if tried and not found.keys() & set(tried) and _obeys(estimate, kinds, tried, accuracy):
                found |= dict.fromkeys(tried, accuracy)
    return found


def with_stencils(source: WeakForm, stencils: dict[int, int]) -> WeakForm:
    """The same windows, with stencils of these accuracies."""
    old = source.assembler
    merged = {**dict(old.requirements.stencils), **stencils}
    new = Assembler(old.experiment, replace(old.requirements, stencils=tuple(merged.items())))
    for block, same_windows in zip(new.blocks, old.blocks, strict=True):
        block.take_underived_from(same_windows)
    old.release()
    return WeakForm(new)


def window_factor(source: WeakForm, estimate: Estimate) -> float | None:
    """By how much the windows should widen, if they limit the fit."""
    moments = estimate.moments
    if moments.signal <= 0 or not source.assembler.requirements.windows:
        return None
    left = moments.gram.noise_residual(moments.lhs) / moments.signal
    right = moments.gram.noise_residual(estimate.coefficients) / moments.signal - left
    # Without noise, what is left is the data's own error, and wider windows would only let terms mimic it.
    low, high = UNEXPLAINED_RANGE if source.assembler.is_noisy(estimate.dictionary.library.fields) else (0, 0)
    if low**2 < estimate.lack_of_fit / moments.signal < high**2 or right > max(left, LIMITING_NOISE):
        return WINDOW_STEP
    return 1 / WINDOW_STEP if left > max(LEFT_DOMINANCE * right, LIMITING_NOISE) and right else None


def with_windows(source: WeakForm, factor: float) -> WeakForm | None:
    """With windows wider by this factor, unless the axes leave no room for that."""
    old = source.assembler
    new = Assembler(old.experiment, replace(old.requirements, stretch=old.requirements.stretch * factor))
    if [design.axes for design in new.designs] == [design.axes for design in old.designs]:
        return None
    # Of a large movie, the columns of two designs would not both fit in memory.
    old.release()
    return WeakForm(new)


def with_blur(source: WeakForm, estimate: Estimate) -> WeakForm | None:
    """If the law has a small term or a misfit that a blur might explain, and a nonlinear term to blur."""
    moments = estimate.moments
    if not moments.may_be_blurred or estimate.lack_of_fit > LARGEST_BLUR**2 * moments.signal:
        return None
    freedom = len(estimate.for_selection.matrix) - estimate.support.size
    is_suspect = estimate.scored.misfit > largest_misfit(freedom, BLUR_LEVEL) or estimate.shown_nuisance.blur
    return replace(source, is_blurred=True) if is_suspect or estimate.small_atoms(SMALL_TERM) else None


def with_lighting(source: WeakForm, estimate: Estimate) -> list[WeakForm]:
    """With uneven light, and with bleaching too, if a movie's law has a small or slow term, or a misfit."""
    run, moments, library = source.assembler.runs[0], estimate.moments, estimate.dictionary.library
    means = {name: run.measurement.means[name].real for name in library.scope.fields}
    is_movie = len(library.scope.space) > 1 and not (run.measurement.complex_fields or library.scope.vectors)
    is_movie &= all(may_be_light(mean, run.measurement.spreads[name]) for name, mean in means.items())
    asked = source.assembler.requirements
    if (
        not (is_movie and asked.windows and source.assembler.is_noisy(library.fields))
        or asked.accuracy
        or asked.stencils
    ):
        return []
    freedom = len(estimate.for_selection.matrix) - estimate.support.size
    is_suspect = estimate.scored.misfit > largest_misfit(freedom, DOUBT_LEVEL) or estimate.lack_of_fit
    is_suspect = is_suspect or bool(estimate.support.curves and not library.declared)
    if (
        not (
            is_suspect
            or estimate.small_atoms(SMALL_TERM)
            or Diagnostics(estimate, source.coverage(moments, source.pilot_summary)).instrumental
        )
        or estimate.lack_of_fit > LARGEST_BLUR**2 * moments.signal
    ):
        return []
    domain = run.domain
    ends = {
        a: p[[0, -1]]
        for a, p, wraps in zip(domain.names, domain.points, domain.periodic, strict=True)
        if not wraps
    }
    choices = [Effect.ILLUMINATION], [Effect.ILLUMINATION, Effect.BLEACHING]
    return [replace(source, lighting=lit) for own in choices if (lit := Lighting.of(own, ends, means)).gains]
