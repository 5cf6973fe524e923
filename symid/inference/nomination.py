"""Laws that are worth a fit of their own, where a linearised misfit cannot be trusted far from its pilot."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from symid.inference.choices import (
    COMMON_DEGREE,
    FEW_PARAMETERS,
    MANY_PARAMETERS,
    PLAIN_ORDER,
    WORTHWHILE_GAIN,
)
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.prior import Support, complexity_of

# Derivatives plus powers: up to u_xx, up to u_xxx, and up to u_xxxx.
COMPLEXITIES = (PLAIN_ORDER - 1, PLAIN_ORDER, PLAIN_ORDER + 1)
# A field that other terms have bent costs a true law no more than this many times the noise's misfit.
BENT_FIELD = 3.0
# Factors on the cost of every term.
DEARER = (3.0, 30.0)


def plain_atoms(dictionary: Dictionary, complexity: int = COMPLEXITIES[-1]) -> np.ndarray:
    """A mask of the common built-in terms up to this complexity, or of the declared ones up to cubic."""

    def is_plain(atom: int) -> bool:
        _, exponents, column, _ = dictionary.atoms[atom]
        is_usual = len(dictionary.term_of(atom).parts) == 1 and not dictionary.term_of(atom).surcharge
        is_simple = is_usual and complexity_of(dictionary.pieces_of(column)) <= complexity
        return sum(exponents) <= COMMON_DEGREE and (dictionary.library.declared or is_simple)

    return dictionary.selectable_atoms & np.array(list(map(is_plain, range(len(dictionary.atoms)))), bool)


class Proposal(NamedTuple):
    """A support, and the coefficients of the dictionary's columns from which its own fit starts."""

    support: Support
    coefficients: np.ndarray


def proposal_of(estimate: Estimate, support: Support) -> Proposal:
    return Proposal(support, estimate.pilot_for(support))


def simple_proposals(estimate: Estimate) -> Iterator[Proposal]:
    """Supports that explain nearly as much as any, among the terms up to each complexity.

    They are the best of each short length, and the best as terms get dearer, which also reaches longer laws.
    """
    selector, dictionary = estimate.selector(estimate.for_selection), estimate.dictionary
    best, none = selector.best(dictionary.selectable_atoms, []), selector.scored((), {})
    excess = min(
        WORTHWHILE_GAIN * (none.misfit - best.misfit),
        BENT_FIELD * estimate.moments.gram.noise_residual(estimate.moments.lhs),
    )
    for allowed in (*(plain_atoms(dictionary, n) for n in COMPLEXITIES), dictionary.selectable_atoms):
        search = selector.search({})
        search.explore(allowed, longest := min(best.size + 1, MANY_PARAMETERS))
        seen = sorted({(), *search.seen}, key=lambda atoms: (len(atoms), atoms))
        subsets = [min(alike, key=search.score) for length, alike in groupby(seen, len) if length <= longest]
        for factor in DEARER if best.size > FEW_PARAMETERS else ():
            dearer = replace(estimate, prior=replace(estimate.prior, costs=factor * estimate.prior.costs))
            subsets.append(dearer.selector(estimate.for_selection).search({}).best(allowed))
        yield from (
            proposal_of(estimate, Support(atoms))
            for atoms in subsets
            if search.misfit(atoms) < best.score + excess
        )
    yield proposal_of(estimate, best)
