"""What speaks against an estimate: too little explained, terms that are missing, too little evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from symid.inference.admissibility import ill_posed_fields, restated_identity
from symid.inference.choices import (
    BLEACHED_SHARE,
    CLEAR_LAW,
    CLEAR_TERM,
    DISCRETISATION_SHARE,
    LAWLESS_SHARE,
    LEVEL_UNCERTAINTY,
    MINOR_TERM,
    MISFIT_LEVEL,
    NARROW_FIELD,
    SMALL_TERM,
    SOLVER,
    STRONG_EVIDENCE,
)
from symid.inference.estimate import Estimate
from symid.inference.moments import Coverage
from symid.inference.nuisance import Scales
from symid.inference.prior import Support
from symid.inference.subsets import Subset
from symid.inference.visited import may_be_light
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Integrand, Piece
from symid.symbolic.library import Term


@dataclass(frozen=True)
class Diagnostics:
    """Statistics of an estimate's residual. Each is worked out when it is first asked for.

    `is_autocorrelated` says that the source saw structure in the residuals of the samples themselves.
    """

    estimate: Estimate
    coverage: Coverage
    is_autocorrelated: bool = False

    def summands(self, atoms: Subset) -> frozenset[tuple]:
        """What the expanded equation of these atoms is made of: a Laplacian is the same as its summands."""
        dictionary, means, spreads = self.estimate.dictionary, self.coverage.means, self.coverage.spreads

        def operand(integrand: Integrand, atom: int) -> object:
            """The integrand, or its derivatives if their fields are so narrow that all powers act alike."""
            origins = dictionary.origins_in(dictionary.atoms[atom].term, self.estimate.prior.origins)
            is_narrow = all(
                spreads[d.field] < NARROW_FIELD * abs(means[d.field] - origins.get(d.field, 0))
                for d in integrand.derivatives
            )
            return tuple(integrand.derivatives) if is_narrow else integrand

        return frozenset(
            (piece.field, piece.operators, operand(piece.integrand, atom), bool(piece.weight.imag))
            for atom in atoms
            for piece in dictionary.pieces_of(dictionary.atoms[atom].column)
        )

    def as_term(self, atom: int) -> Term:
        """An atom as a separate term, about the law's origins."""
        return self.estimate.dictionary.as_term(atom, self.estimate.prior.origins)

    def absent_atoms(self, kept: set[int]) -> list[int]:
        """The atoms that the law could have had, beside the terms `kept` with a free curve or formula."""
        dictionary, present = self.estimate.dictionary, self.summands(self.estimate.support.atoms)
        return [
            index
            for index, atom in enumerate(dictionary.atoms)
            if dictionary.selectable_atoms[index]
            and not (atom.term in kept or dictionary.terms[atom.term].transforms_lhs)
            and not self.summands((index,)) <= present
        ]

    def dropped(self, kept: set[int]) -> list[Term]:
        """The terms beside those kept, but for built-in ones that only spell a kept one another way."""
        dictionary, present = self.estimate.dictionary, self.summands(self.estimate.support.atoms)
        if not dictionary.library.declared:
            atoms = enumerate(dictionary.atoms)
            kept = kept | {a.term for i, a in atoms if not a.exponents and self.summands((i,)) <= present}
        return [
            term
            for index, term in enumerate(dictionary.terms)
            if not (term.instrument_only or term.transforms_lhs or index in kept)
        ]

    @cached_property
    def is_still(self) -> bool:
        """Whether the left side is rounding error."""
        moments = self.estimate.moments
        return moments.gram.residual(moments.lhs) <= self.coverage.rounding

    @property
    def is_static(self) -> bool:
        """Whether the field changes no more than its noise makes it."""
        moments = self.estimate.moments
        return self.is_still or moments.lack_of_fit(moments.lhs) == 0 and self.estimate.support == Support()

    @property
    def has_terms(self) -> bool:
        return bool(self.estimate.support.size or self.estimate.dictionary.library.known)

    @cached_property
    def unexplained(self) -> float:
        """The root-mean-square share of the left side that is neither law nor noise."""
        signal = self.estimate.moments.signal
        if self.is_still:
            return 0.0
        return min(float(np.sqrt(self.estimate.lack_of_fit / signal)), 1.0) if signal > 0 else 1.0

    @cached_property
    def predicts(self) -> bool:
        return self.estimate.moments.predicts(self.estimate.coefficients)

    @cached_property
    def missing(self) -> list[Term]:
        """Terms outside a declared ansatz that the data asks for."""
        estimate, dictionary = self.estimate, self.estimate.dictionary
        if not dictionary.library.declared or self.is_still:
            return []
        # Beyond what discretisation leaves, any term that helps is worth naming.
        is_large = self.unexplained > DISCRETISATION_SHARE
        whitened = estimate.moments.whitened(estimate.lack_of_fit) if is_large else estimate.for_selection
        selector, allowed = estimate.selector(whitened), dictionary.selectable_atoms
        present = selector.scored(estimate.support.atoms, estimate.support.curves)
        # An instrument that only ties declared terms together, as a Laplacian does, is nothing new.
        declared = self.summands(tuple(np.flatnonzero(allowed)))
        is_new = [
            dictionary.term_of(atom).instrument_only and not self.summands((atom,)) <= declared
            for atom in range(len(allowed))
        ]
        others = [term for term in dictionary.curves if dictionary.terms[term].instrument_only]
        wider = selector.best(allowed | is_new, dictionary.selectable_curves + others, present.atoms)
        gain = present.misfit - wider.misfit
        if wider.score > present.score - STRONG_EVIDENCE / 2 or gain < estimate.prior.costs.min():
            return []
        powers = [self.as_term(atom) for atom in wider.atoms if not allowed[atom]]
        return powers + [dictionary.terms[term] for term in wider.curves if term in others]

    @cached_property
    def is_incomplete(self) -> bool:
        """Whether more is left than noise and discretisation explain."""
        estimate, moments = self.estimate, self.estimate.moments
        if self.is_autocorrelated:
            return True
        if estimate.lack_of_fit > DISCRETISATION_SHARE**2 * moments.signal + moments.discretisation.tolerated:
            return True
        return self.j_test < MISFIT_LEVEL

    @cached_property
    def j_test(self) -> float:
        """The p-value of Hansen's J test, once the lack of fit that the discrepancy allows is taken off."""
        estimate = self.estimate
        freedom = len(estimate.for_selection.matrix) - estimate.support.size
        excused = estimate.lack_of_fit / estimate.for_selection.discrepancy
        return float(chdtrc(max(freedom, 1), max(estimate.scored.misfit - excused, 0)))

    @cached_property
    def ill_posed(self) -> list[str]:
        """The fields whose equations are ill-posed."""
        return ill_posed_fields(self.estimate.dictionary, self.estimate.coefficients, self.coverage)

    @cached_property
    def identity(self) -> list[int]:
        """Atoms of the law that cancel whatever the dynamics. Only the columns' own Gram shows that."""
        return restated_identity(self.estimate) if self.estimate.moments.has_plain_columns else []

    def _reselected(self, scales: Scales) -> Subset:
        """The best atoms near the law's, under other scales of the nuisance blocks."""
        return self.estimate.nearest_support(self.estimate.selection_under(scales)).atoms

    @cached_property
    def overcorrected(self) -> Subset:
        """Atoms of the law that are there only if a blur or an exposure is as large as was declared."""
        if not (declared := [block.name for block in self.estimate.moments.nuisance if block.mean]):
            return ()
        kept = self.summands(self._reselected(dict.fromkeys(declared, 1 / LEVEL_UNCERTAINTY)))
        return tuple(atom for atom in self.estimate.support.atoms if not self.summands((atom,)) <= kept)

    @property
    def admitted_effects(self) -> list[str]:
        """The effects of the instrument that nobody declared, but under which the terms were selected."""
        blocks = self.estimate.moments.nuisance
        return [block.name for block in blocks if block.scale and not block.mean and block.name != SOLVER]

    @cached_property
    def mimicked(self) -> Subset:
        """Atoms that were left out because those effects explain them as well."""
        if not self.admitted_effects:
            return ()
        present = self.summands(self.estimate.support.atoms)
        atoms = self._reselected(dict.fromkeys(self.admitted_effects, 0.0))
        return tuple(atom for atom in atoms if not self.summands((atom,)) <= present)

    def _may_be_a_movie(self, field: str) -> bool:
        """Whether a field could be the intensity of an image, which noise takes only a little below zero."""
        mean, spread = self.coverage.means[field].real, self.coverage.spreads[field]
        return bool(
            len(self.estimate.dictionary.library.scope.space) > 1
            and self.coverage.states[field].real.min() > -mean
            and may_be_light(mean, spread)
        )

    @property
    def instrumental(self) -> list[int]:
        """Terms 1, u and u_x that are as small or slow as uneven light, bleaching or drift makes them."""
        estimate, dictionary = self.estimate, self.estimate.dictionary
        if not estimate.moments.gram.noise.any():
            # No instrument makes a record without noise.
            return []
        sizes, small, minor = estimate.atom_sizes, *map(estimate.small_atoms, (SMALL_TERM, MINOR_TERM))

        def is_instrumental(piece: Piece) -> bool:
            factor, (in_time, *in_space) = piece.integrand.factor, [o.order for o in piece.operators]
            is_linear = isinstance(factor, FieldDerivative) and factor.field == piece.field
            is_light = not dictionary.library.scope.vector_of(piece.field)
            return is_light and (is_linear or factor == 1) and not in_time and sum(in_space) <= 1

        def is_slow(atom: int) -> bool:
            place = dictionary.lhs.index(dictionary.lhs_column(dictionary.atoms[atom].term))
            lhs, unit = dictionary.library.lhs[place], dictionary.constants[place]
            size = np.sqrt(estimate.atom_sizes[atom] / (estimate.moments.gram.data[unit, unit] or np.inf))
            effect = size * self.coverage.duration ** lhs.orders[0]
            mean, spread = self.coverage.means[lhs.field].real, self.coverage.spreads[lhs.field]
            # A user who declares a slow decay expects one, so it is not taken for bleaching.
            is_light = self._may_be_a_movie(lhs.field) and not dictionary.library.declared
            limit = max(spread * (atom in minor), BLEACHED_SHARE * mean * is_light * (len(sizes) > 1))
            return bool(lhs.orders[0] and effect < limit)

        return [
            atom
            for atom in sizes
            if all(map(is_instrumental, dictionary.pieces_of(dictionary.atoms[atom].column)))
            and (atom in small or (not estimate.moments.is_projected and is_slow(atom)))
        ]

    @property
    def is_law(self) -> bool:
        """Whether it accounts for most of the change, however roughly."""
        return not self.is_still and self.has_terms and self.unexplained <= LAWLESS_SHARE and self.predicts

    @property
    def explains(self) -> bool:
        """Whether the law leaves nothing but noise and discretisation."""
        return self.is_law and not self.missing and not self.is_incomplete

    @property
    def is_adequate(self) -> bool:
        """Whether it explains the data and can be a law, so that only a rival could speak against it."""
        return self.explains and not self.ill_posed

    @cached_property
    def is_faint(self) -> bool:
        """Whether the law, or its least certain term, is so near the noise that others may hide in it."""
        estimate, support = self.estimate, self.estimate.support
        if len(support.atoms) == estimate.dictionary.selectable_atoms.sum():
            return False
        search = estimate.selector(estimate.for_selection).search(support.curves)
        without_weakest = min(map(search.misfit, support.one_atom_fewer), default=np.inf)
        return without_weakest - search.misfit(support.atoms) < CLEAR_TERM**2 or estimate.z_score < CLEAR_LAW
