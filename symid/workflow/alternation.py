"""The one estimator: alternate between choosing a law and weighing the data by that law's noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symid.assembly.layout import Layout
from symid.assembly.lowering import Feature
from symid.assembly.streaming import Request, waiting_grams
from symid.assembly.survey import Survey
from symid.assembly.truncation import Truncation, truncations
from symid.regression.gram import least_squares
from symid.regression.selection import Choice
from symid.workflow.candidates import candidates_of
from symid.workflow.estimation import MAX_ROUNDS, Estimate


def _features(layout: Layout, errors: Sequence[Truncation]) -> list[Feature]:
    return layout.features + [error.feature for error in errors]


def first_estimate(survey: Survey, layout: Layout) -> Estimate:
    """With no law yet to follow the noise through, the rows are taken to be alike."""
    gram = survey.gram(layout.features, layout.weights, None)
    candidates = candidates_of(layout, gram)
    # Least squares would bend a declared Phi0 so as to hide the left side's noise.
    is_right = [not term.transforms_lhs for term in layout.terms]
    curves = [curve.directions for term, curve in candidates.curves.items() if is_right[term]]
    free = np.hstack([candidates.atoms[:, [is_right[atom.term] for atom in layout.atoms]], *curves])
    pilot = least_squares(gram.data, layout.fixed, free)
    estimate = Estimate(survey, layout, gram, pilot, candidates=candidates, choice=Choice())
    scatter = gram.data * gram.noise_residual(estimate.pilot) / estimate.independent_rows
    return replace(estimate, gram=replace(gram, scatter=scatter))


def reweighed(estimate: Estimate, choice: Choice) -> Estimate:
    """The same data, weighed by the noise of this choice."""
    survey, layout = estimate.survey, estimate.layout
    pilot = estimate.coefficients(estimate.selecting, choice)[: layout.size]
    errors = truncations(layout, pilot, survey)
    features = _features(layout, errors)
    gram = survey.gram(features, layout.weights, np.concatenate([pilot, np.zeros(len(errors))]))
    return replace(
        estimate, gram=gram, pilot=pilot, choice=choice, truncations=tuple(errors), is_weighed=True
    )


def refined(estimate: Estimate) -> Estimate:
    """Reweigh until a law is the best under its own noise.

    Of laws that point to each other, the better stands.
    """
    tried: list[Estimate] = []
    for _ in range(MAX_ROUNDS):
        estimate = reweighed(estimate, estimate.proposal)
        tried.append(estimate)
        choices = [other.choice for other in tried]
        if estimate.proposal in choices:
            tried = tried[choices.index(estimate.proposal) :]
            break
    if tried[-1].choice.curves and tried[-1].gram.noise.any():
        # A rough curve can bend the weighing in its own favour, so the best law without one is tried too.
        sparse = estimate.selector(estimate.selecting).best(estimate.inside[0], [], estimate.choice.atoms)
        tried.append(reweighed(estimate, sparse))
    if len(tried) == 1:
        return tried[0]
    return min(
        tried,
        key=lambda other: (other.choice != Choice() and not other.predicts(other.chosen), other.own_score),
    )


def on_all_data(estimates: list[Estimate]) -> list[Estimate]:
    """Add the tiles that were not needed for planning. The estimates are of the same runs."""
    runs = estimates[0].survey.runs if estimates else ()
    if not any(run.waiting for run in runs):
        return estimates
    for estimate in estimates:
        estimate.survey.release()
    requests = [
        Request(e.survey.plans, _features(e.layout, e.truncations), e.layout.weights, e.padded(e.pilot))
        for e in estimates
    ]
    grams = waiting_grams(runs, requests)
    wholes = [replace(e, gram=e.gram + gram) for e, gram in zip(estimates, grams, strict=True)]
    return [replace(estimate, choice=estimate.proposal) for estimate in wholes]
