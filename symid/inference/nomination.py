"""Laws that are worth a fit of their own, where a linearised misfit cannot be trusted far from its pilot."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symid.inference.choices import COMMON_DEGREE, PLAIN_ORDER
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.prior import Support, complexity_of

# Derivatives plus powers: up to u_xx, up to u_xxx, and up to u_xxxx.
COMPLEXITIES = (PLAIN_ORDER - 1, PLAIN_ORDER, PLAIN_ORDER + 1)
# Of the laws with at most so many terms, the best of each length is nominated.
LONGEST = 8
# A nominee leaves at most this share of what the best support explains.
NEARLY = 0.1


def plain_atoms(dictionary: Dictionary, complexity: int = COMPLEXITIES[-1]) -> np.ndarray:
    """A mask of the common built-in terms up to this complexity, or of the declared ones up to cubic."""

    def is_plain(atom: int) -> bool:
        _, exponents, column, _ = dictionary.atoms[atom]
        is_usual = len(dictionary.term_of(atom).parts) == 1 and not dictionary.term_of(atom).surcharge
        is_simple = is_usual and complexity_of(dictionary.pieces_of(column)) <= complexity
        return sum(exponents) <= COMMON_DEGREE and (dictionary.library.declared or is_simple)

    return dictionary.selectable_atoms & np.array(list(map(is_plain, range(len(dictionary.atoms)))), bool)


class Nominee(NamedTuple):
    """A support, and the coefficients of the dictionary's columns from which its own fit starts."""

    support: Support
    coefficients: np.ndarray


def nominee(estimate: Estimate, support: Support) -> Nominee:
    return Nominee(support, estimate.pilot_for(support))


def simple_nominees(estimate: Estimate) -> Iterator[Nominee]:
    """The best support of each length, among the terms up to each complexity, if it explains nearly as much as any."""
    selector, dictionary = estimate.selector(estimate.for_selection), estimate.dictionary
    best, none = selector.best(dictionary.selectable_atoms, []), selector.scored((), {})
    reach = best.misfit + NEARLY * (none.misfit - best.misfit) + best.score - best.misfit
    for allowed in (*(plain_atoms(dictionary, n) for n in COMPLEXITIES), dictionary.selectable_atoms):
        search = selector.search({})
        search.explore(allowed, longest := min(best.size + 1, LONGEST))
        for length in range(longest + 1):
            some = [atoms for atoms in sorted({(), *search.seen}) if len(atoms) == length]
            if some and search.misfit(atoms := min(some, key=search.score)) < reach:
                yield nominee(estimate, Support(atoms))
    yield nominee(estimate, best)
