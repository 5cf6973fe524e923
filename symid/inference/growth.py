"""When the built-in ansatz should grow, and whether the law from the wider one is to be preferred."""

from collections.abc import Iterable

from symid.inference.admissibility import space_order
from symid.inference.choices import DOUBT_LEVEL
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.posterior import OtherTerms, Posterior
from symid.inference.prior import Support
from symid.inference.time_order import is_unsettled
from symid.symbolic.extensions import Family
from symid.symbolic.flux_form import Piece, lower

# A wider ansatz always fits a little better. If its law is still wanting, it must leave at most this part.
WORTHWHILE_GROWTH = 0.5


def _pieces(estimate: Estimate) -> list[Piece]:
    dictionary = estimate.dictionary
    own = [dictionary.pieces_of(dictionary.atoms[atom].column) for atom in estimate.support.atoms]
    return [
        p
        for pieces in (*own, *(lower(dictionary.terms[t].parts) for t in estimate.support.curves))
        for p in pieces
    ]


def families_for(posterior: Posterior) -> tuple[Family, ...]:
    """All of them for a law that is wanting. Otherwise those of which its terms may be a weak case."""
    estimate, found = posterior.estimate, posterior.diagnostics
    if found.is_still or not estimate.dictionary.library.scope.space:
        return ()
    if is_unsettled(posterior) or found.fails_j_test(DOUBT_LEVEL):
        return tuple(Family)
    pieces, own = _pieces(estimate), estimate.dictionary.library.fields
    orders = set(map(space_order, pieces))
    hints = {
        Family.MOBILITY: 4 in orders and orders <= {2, 4},
        Family.CROSS_DIFFUSION: any(
            space_order(piece) == 2 and derivative.field not in own
            for piece in pieces
            for derivative in piece.integrand.derivatives
        ),
        # Of long waves, u_xxt is the speed times u_xxx.
        Family.MIXED_DERIVATIVE: 3 in orders and estimate.support.size > 2,
    }
    return tuple(family for family, is_hinted in hints.items() if is_hinted)


def _summands(dictionary: Dictionary, atoms: Iterable[int]) -> set[tuple]:
    pieces = (piece for atom in atoms for piece in dictionary.pieces_of(dictionary.atoms[atom].column))
    return {(piece.field, piece.operators, piece.integrand.factor) for piece in pieces}


def _is_new(wide: Dictionary, support: Support, narrow: Dictionary) -> bool:
    """Whether it has a curve, or a summand, that the narrow ansatz lacks."""
    has_curve = not {wide.terms[term].name for term in support.curves} <= {t.name for t in narrow.terms}
    return has_curve or not _summands(wide, support.atoms) <= _summands(narrow, range(len(narrow.atoms)))


def is_promising(wide: Diagnostics, first: Diagnostics) -> bool:
    """On the pilot tiles: whether it is worth reading the others."""
    return wide.is_adequate or (
        not wide.ill_posed and wide.unexplained < WORTHWHILE_GROWTH * first.unexplained
    )


def is_better(wide: Posterior, first: Posterior) -> bool:
    """Whether the wider ansatz has brought a term to the law, or to a rival of it."""
    rivals = [rival.support for rival in wide.rivals if isinstance(rival, OtherTerms)]
    supports = wide.estimate.support, *rivals
    has_news = any(_is_new(wide.estimate.dictionary, one, first.estimate.dictionary) for one in supports)
    return has_news and is_promising(wide.diagnostics, first.diagnostics)
