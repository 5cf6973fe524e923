"""How well a whole ansatz does beside others, and the odds that a law outside all of them is the true one."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from symid.inference.choices import RIVAL_LEVEL, STRONG_EVIDENCE, TEST_LEVEL
from symid.inference.estimate import Estimate
from symid.inference.posterior import Posterior
from symid.inference.prior import Support
from symid.inference.shapes import Polynomial


def whole_estimate(posterior: Posterior) -> Estimate:
    """The estimate with every term of the law, also those that were kept whatever their evidence."""
    estimate = posterior.law.estimate
    atoms = {atom for shape in posterior.law.shapes if isinstance(shape, Polynomial) for atom in shape.atoms}
    return replace(estimate, support=Support(tuple(sorted(atoms)), estimate.support.curves))


def excess_misfit(estimate: Estimate, share: float) -> float:
    """The J statistic less the number of moments.

    All hypotheses may leave this `share` of the signal, lest one excuse itself.
    """
    whitened = estimate.moments.whitened(share * abs(estimate.moments.signal))
    misfit = estimate.selector(whitened).scored(estimate.support.atoms, estimate.support.curves).misfit
    return misfit - len(whitened.matrix)


def cost_of(posterior: Posterior) -> float:
    """The prior cost of a law's free constants, and the misfit that their ties and bounds add."""
    named = posterior.law.named
    free = whole_estimate(posterior).support.size - named.freedom + len(named.at_limits)
    terms, formulas = posterior.law.dictionary.terms, posterior.law.dictionary.library.constants.formulas
    # A curve chose its form by the data, which counts as one constant more.
    free += sum(
        bool(terms[s.term].arity) and terms[s.term].name not in formulas for s in posterior.law.shapes
    )
    return STRONG_EVIDENCE * free + named.conflict


def log_odds_against(posterior: Posterior) -> float:
    """The log of the summed odds of all laws that add a built-in term to this law, or swap one in."""
    estimate, diagnostics = whole_estimate(posterior), posterior.diagnostics
    dictionary, support, costs = estimate.dictionary, estimate.support, estimate.prior.costs
    present = diagnostics.summands(support.atoms)
    search = estimate.selector(estimate.for_selection).search(support.curves)
    others = [
        atom
        for atom in np.flatnonzero(~dictionary.selectable_atoms).tolist()
        if dictionary.term_of(atom).instrument_only and not diagnostics.summands((atom,)) <= present
    ]
    bases = [(support.atoms, 0.0), *((base, STRONG_EVIDENCE) for base in support.one_atom_fewer)]
    scores = [
        search.misfit(base) - search.gains(base)[others] + costs[others] - saved for base, saved in bases
    ]
    log_odds = (search.misfit(support.atoms) - np.concatenate(scores)) / 2
    is_rejected = (
        not diagnostics.is_law or diagnostics.is_incomplete or posterior.law.conflict_chance < RIVAL_LEVEL
    )
    return float(logsumexp([*log_odds, -np.log(TEST_LEVEL) if is_rejected else -np.inf]))
