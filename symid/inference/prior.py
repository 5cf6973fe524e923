"""The prior over laws: each atom and free curve of a dictionary, with the cost of including it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import sympy

from symid.inference.choices import (
    CHANCE_MARGIN,
    COMMON_DEGREE,
    COST_PER_DIRECTION,
    COST_PER_ORDER,
    DECLARED_MARGIN,
)
from symid.inference.dictionary import Atom, Dictionary, Origins
from symid.inference.gmm import Gram
from symid.inference.subsets import Subset
from symid.symbolic.flux_form import Piece


@dataclass(frozen=True)
class Support:
    """The atoms that a law has, and for each of its free curves the number of directions in use.

    Once it has been fitted, it has a `misfit`, and a `score` that adds the prior's cost to that.
    """

    atoms: Subset = ()
    curves: Mapping[int, int] = field(default_factory=dict)
    score: float = field(default=np.inf, compare=False)
    misfit: float = field(default=np.inf, compare=False)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.atoms) + sum(self.curves.values())

    @property
    def one_atom_fewer(self) -> list[Subset]:
        return [self.atoms[:index] + self.atoms[index + 1 :] for index in range(len(self.atoms))]


@dataclass(frozen=True)
class FreeCurve:
    """Directions (P, k) in which a free curve can bend, from smooth to rough, and its own atoms."""

    directions: np.ndarray
    roughness: np.ndarray
    atoms: tuple[int, ...]
    cost: float

    def cost_of(self, count: int | np.ndarray) -> float | np.ndarray:
        return self.cost + COST_PER_DIRECTION * count


@dataclass(frozen=True)
class Prior:
    """The laws c = fixed + atoms @ theta + curves. `atoms` is (P, n), with one cost each.

    The `settled` curves, with so many directions, are part of every law. The atoms' powers are taken
    about the `origins`.
    """

    fixed: np.ndarray
    atoms: np.ndarray
    costs: np.ndarray
    curves: Mapping[int, FreeCurve]
    origins: Origins = field(default_factory=dict)
    settled: Mapping[int, int] = field(default_factory=dict)

    def about(self, origins: Origins, dictionary: Dictionary) -> "Prior":
        moving = [atom for atom in range(len(self.costs)) if dictionary.names_moving([atom])]
        atoms = self.atoms.copy()
        atoms[:, moving] = -dictionary.atoms_about(origins, moving)
        return replace(self, atoms=atoms, origins=origins)

    def directions(self, support: Support) -> np.ndarray:
        """(P, parameters): the coefficients that each parameter of the support stands for."""
        curves = [self.curves[key].directions[:, :count] for key, count in support.curves.items()]
        return np.column_stack([self.atoms[:, support.atoms], *curves])

    def cost_of(self, support: Support) -> float:
        curves = sum(float(self.curves[key].cost_of(count)) for key, count in support.curves.items())
        return curves + float(self.costs[list(support.atoms)].sum())

    def free_curves(self, support: Support) -> list[int]:
        return sorted(support.curves.keys() - self.settled.keys())


@lru_cache(maxsize=4096)
def complexity_of(pieces: tuple[Piece, ...]) -> int:
    """Derivatives plus powers: 3 for u_xx, u*u_x and u**3."""

    def order(piece: Piece) -> int:
        total = sum(operator.order for operator in piece.operators)
        for factor in sympy.Mul.make_args(piece.integrand.factor):
            base, power = factor.as_base_exp()
            if base.free_symbols:
                total += (1 + sum(getattr(base, "orders", ()))) * (abs(int(power)) if power.is_Integer else 1)
        return total

    return max(map(order, pieces))


def parameter_cost(dictionary: Dictionary, among_all: bool = False) -> float:
    """The cost of the simplest term, among those of the ansatz or among the instruments too."""
    rivals = sum(among_all or not dictionary.terms[atom.term].instrument_only for atom in dictionary.atoms)
    return 2 * np.log(max(rivals, 2)) + CHANCE_MARGIN


def _cost(dictionary: Dictionary, atom: Atom) -> float:
    term = dictionary.terms[atom.term]
    is_declared = dictionary.library.declared and not term.instrument_only
    if is_declared and sum(atom.exponents) == min(term.arity, 1):
        # The user named this very term, so it competes only with the others that were named.
        named = sum(not other.instrument_only for other in dictionary.terms)
        return 2 * np.log(max(named, 2)) + DECLARED_MARGIN
    complexity = sum(atom.exponents) if is_declared else complexity_of(dictionary.pieces_of(atom.column))
    return parameter_cost(dictionary, term.instrument_only) + COST_PER_ORDER * complexity + term.surcharge


def on_the_right(dictionary: Dictionary, term: int, columns: np.ndarray, gram: Gram | None) -> np.ndarray:
    """Coefficient vectors that put these combinations of a term's columns on the right side.

    What a declared Phi0 adds to the left side is kept uncorrelated with that side. This fixes the common
    factor of all transformations, and bars the optimum in which Phi0 loses its dependence on the rate.
    """
    vectors = -columns
    if gram and dictionary.terms[term].transforms_lhs:
        lhs = dictionary.lhs_column(term)
        vectors[lhs] += gram.data[lhs, : dictionary.size] @ columns / (gram.data[lhs, lhs] or 1.0)
    return vectors


def prior_of(dictionary: Dictionary, gram: Gram | None) -> Prior:
    """Build the prior over a dictionary's laws. Only a declared Phi0 needs the Gram."""
    costs = np.array([_cost(dictionary, atom) for atom in dictionary.atoms])
    atoms = np.zeros((dictionary.size, len(dictionary.atoms)))
    for index, atom in enumerate(dictionary.atoms):
        atoms[atom.column, index] = atom.scale
        atoms[:, index] = on_the_right(dictionary, atom.term, atoms[:, index], gram)
    curves = {}
    for term, curve in dictionary.curves.items():
        owned = dictionary.owned_parameters(term)
        powers = tuple(index for index, atom in enumerate(dictionary.atoms) if atom.term == term)
        # A free curve is the last resort, so it costs as much as all the terms of a common polynomial.
        cost = (COMMON_DEGREE + 1) * parameter_cost(dictionary, dictionary.terms[term].instrument_only)
        vectors = on_the_right(dictionary, term, curve.columns(dictionary.size)[:, owned], gram)
        curves[term] = FreeCurve(vectors, curve.roughness[owned], powers, cost)
    return Prior(dictionary.fixed, atoms, costs, curves, dictionary.centres)


def whole_support(dictionary: Dictionary) -> Support:
    """Every declared constant, and every curve free."""
    atoms = [
        i for i, atom in enumerate(dictionary.atoms) if dictionary.selectable_atoms[i] and not atom.exponents
    ]
    counts = {term: int(dictionary.owned_parameters(term).sum()) for term in dictionary.selectable_curves}
    return Support(tuple(atoms), counts)
