"""Quotients, curves times fields, resonances of complex amplitudes, and coefficients that vary."""

from dataclasses import dataclass

import numpy as np

from symid.discovery import libraries
from symid.discovery.solution import Solution
from symid.discovery.widenings.widening import (
    FLEXIBLE_REACH,
    Widening,
    builtin_field,
    has_new_terms,
    is_coarse,
    is_unsettled,
    lacks_something,
)
from symid.evidence.source import Source
from symid.inference.admissibility import space_order
from symid.inference.choices import FEW, FEW_PARAMETERS, SIGNIFICANT
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.posterior import Posterior
from symid.inference.prior import complexity_of
from symid.observation.observations import Observations
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.library import Library
from symid.symbolic.scope import TIME
from symid.symbolic.wider import with_couplings, with_resonances, with_varying_coefficients

# The coefficients of so many of a law's largest terms may vary, beside those of the plain ones.
VARIED_TERMS = 3


def _positive_fields(observations: Observations, library: Library) -> tuple[str, ...]:
    """The scalars that stay well above zero and their noise, and yet vary."""
    run, scope = observations.runs[0], library.scope
    lowest = {
        name: np.nanmin(run.first_tile.fields[name]) for name in scope.fields if not scope.vector_of(name)
    }
    noise, spreads = run.measurement.noise, run.measurement.spreads
    return tuple(
        name for name, low in lowest.items() if low > SIGNIFICANT * noise[name].std + spreads[name] / FEW
    )


def _narrow_library(source: Source, solution: Solution) -> Library | None:
    """The built-in library of a doubtful law on a fine, straight grid, which the weak form can widen."""
    field, scope, posterior = builtin_field(solution), source.scope, solution.posterior
    is_plain = (
        source.name == "weak" and scope.geometry.kind == "cartesian" and not source.observations.particles
    )
    if (
        not (field and is_plain and libraries.has_room(source))
        or is_coarse(posterior)
        or posterior.diagnostics.is_still
    ):
        return None
    is_wanted = _is_wanting(posterior) or _may_be_stand_in(posterior)
    return libraries.builtin(source, field, solution.library.lhs[0].orders[0]) if is_wanted else None


def _may_be_stand_in(posterior: Posterior) -> bool:
    """Whether a law has a free flux or several nonlinear ones, or is long and has rivals."""
    estimate, dictionary = posterior.estimate, posterior.estimate.dictionary
    terms = [dictionary.terms[term] for term in estimate.support.curves]
    terms = [term for term in terms if derivatives_in(*term.parts[0].arguments)]
    pieces = (dictionary.pieces_of(dictionary.atoms[atom].column) for atom in estimate.support.atoms)
    # The components of one anisotropic flux, as (u²)_xx and (u²)_xy, count once.
    fluxes = {
        frozenset((piece.integrand.factor, space_order(piece)) for piece in some)
        for some in pieces
        if (order := max(map(space_order, some))) > 1 and complexity_of(some) > order + 1
    }
    is_loose = estimate.support.size > FEW_PARAMETERS and bool(posterior.rivals)
    return is_loose or len(fluxes) > 1 or len(terms) > 1 or any(any(term.parts[0].outer) for term in terms)


def _is_wanting(posterior: Posterior) -> bool:
    return is_unsettled(posterior.diagnostics) or lacks_something(posterior)


class _Dearer(Widening):
    """A step whose law must mend what the narrow one leaves, or be shorter, by terms that this lacks."""

    reach = FLEXIBLE_REACH

    def is_promising(self, wide: Diagnostics, narrow: Diagnostics) -> bool:
        is_closer = not (narrow.is_adequate or wide.ill_posed) and wide.unexplained < narrow.unexplained / 2
        return wide.is_adequate or is_closer

    def is_used(self, wide: Estimate, narrow: Estimate) -> bool:
        return has_new_terms(wide.dictionary, wide.support, narrow.dictionary)

    def is_better(self, wide: Posterior, narrow: Posterior) -> bool:
        if not narrow.diagnostics.is_adequate:
            return self.is_promising(wide.diagnostics, narrow.diagnostics)
        is_shorter = wide.estimate.support.size < narrow.estimate.support.size
        return not _is_wanting(wide) and (is_shorter or _is_wanting(narrow))


class Couplings(_Dearer):
    title = "quotients and further couplings"

    def library(self, source: Source, solution: Solution) -> Library | None:
        amplitudes = source.observations.complex_fields
        if not (library := _narrow_library(source, solution)):
            return None
        if (field := library.fields[0]) in amplitudes:
            return with_resonances(library, tuple(sorted(amplitudes - {field})))
        return (
            with_couplings(library, _positive_fields(source.observations, library))
            if source.scope.space
            else None
        )


@dataclass(frozen=True)
class VaryingCoefficients(_Dearer):
    in_time: bool

    title = "coefficients that vary along an axis"

    def library(self, source: Source, solution: Solution) -> Library | None:
        posterior, observations, scope = solution.posterior, source.observations, source.scope
        library = _narrow_library(source, solution) if scope.space else None
        if not library or scope.vector_of(library.fields[0]) or observations.complex_fields:
            return None
        # Gains that differ between the pixels act as such coefficients do.
        if not self.in_time and any(
            observations.runs[0].measurement.noise[library.fields[0]].patterns.of_pixels
        ):
            return None
        estimate, sizes = posterior.estimate, observations.runs[0].samples.sizes
        plain = [atom for atom in estimate.atom_sizes if not estimate.dictionary.term_of(atom).is_source]
        largest = sorted(plain, key=estimate.atom_sizes.__getitem__)[-VARIED_TERMS:]
        kept = tuple(estimate.dictionary.as_term(atom, {}) for atom in largest)
        kept = tuple(
            term for term in kept if {type(s) for s in term.parts[0].factor.free_symbols} == {FieldDerivative}
        )
        axes = tuple(axis for axis in ((TIME,) if self.in_time else scope.space) if sizes[axis] >= 3 * FEW)
        radii = tuple(
            a for a in axes if a != TIME and all(record[a].min() > 0 for record in observations.records)
        )
        return with_varying_coefficients(library, axes, radii, kept) if axes else None
