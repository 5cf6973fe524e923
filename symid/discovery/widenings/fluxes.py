"""Mobilities, cross-diffusion, mixed derivatives, and coefficients that bend with a control."""

from symid.discovery import libraries
from symid.discovery.solution import Solution
from symid.discovery.widenings.sources import has_source
from symid.discovery.widenings.widening import (
    Widening,
    builtin_field,
    has_new_terms,
    is_coarse,
    is_unsettled,
    pieces_of,
)
from symid.evidence.source import Source
from symid.inference.admissibility import space_order
from symid.inference.choices import TEST_LEVEL
from symid.inference.diagnostics import Diagnostics
from symid.inference.posterior import OtherTerms, Posterior
from symid.symbolic.extensions import Family, extended, with_control_curves
from symid.symbolic.flux_form import lower
from symid.symbolic.library import Library


def _families(diagnostics: Diagnostics) -> tuple[Family, ...]:
    """All of them for a law that is wanting. Otherwise those of which its terms may be a weak case."""
    dictionary, support = diagnostics.estimate.dictionary, diagnostics.estimate.support
    if diagnostics.is_still or not dictionary.library.scope.space:
        return ()
    if is_unsettled(diagnostics) or diagnostics.j_test < TEST_LEVEL:
        return tuple(Family)
    pieces = pieces_of(dictionary, support.atoms)
    pieces += [piece for term in support.curves for piece in lower(dictionary.terms[term].parts)]
    orders = set(map(space_order, pieces))
    diffusing = {d.field for piece in pieces if space_order(piece) == 2 for d in piece.integrand.derivatives}
    hints = {
        Family.MOBILITY: 4 in orders and orders <= {2, 4},
        Family.CROSS_DIFFUSION: not diffusing <= set(dictionary.library.fields),
        # Of long waves, u_xxt is the speed times u_xxx.
        Family.MIXED_DERIVATIVE: 3 in orders and support.size > 2,
    }
    return tuple(family for family, is_hinted in hints.items() if is_hinted)


class Fluxes(Widening):
    title = "rarer fluxes and curves of the controls"

    def library(self, source: Source, solution: Solution) -> Library | None:
        posterior, estimate, library = solution.posterior, solution.posterior.estimate, solution.library
        if not (
            builtin_field(solution) and libraries.has_room(source) and libraries.is_builtin(source, library)
        ):
            return None
        if has_source(estimate) and posterior.diagnostics.is_adequate:
            # Terms of high order that nearly cancel would only drown the source in their noise.
            return None
        # Between two values of a control, any dependence on it is a straight line.
        controls = libraries.varied_controls(source.observations).items()
        has_inverse = {
            name: min(values) > 0 or max(values) < 0 for name, values in controls if len(values) > 2
        }
        kept = {estimate.dictionary.term_of(atom).name for atom in estimate.support.atoms}
        library = with_control_curves(library, kept, has_inverse)
        if is_coarse(posterior) or library.lhs[0].orders[0] > 1 or source.observations.complex_fields:
            return library
        return extended(library, _families(posterior.diagnostics))

    def is_promising(self, wide: Diagnostics, narrow: Diagnostics) -> bool:
        """A wider library always fits a little better. A law that is still wanting must halve the rest."""
        return wide.is_adequate or (not wide.ill_posed and wide.unexplained < narrow.unexplained / 2)

    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        """Whether the wider library has brought a term to the law, or to a rival of it."""
        supports = wide.estimate.support, *(r.support for r in wide.rivals if isinstance(r, OtherTerms))
        is_new = any(
            has_new_terms(wide.estimate.dictionary, support, narrow.estimate.dictionary)
            for support in supports
        )
        return is_new and self.is_promising(wide.diagnostics, narrow.diagnostics)
