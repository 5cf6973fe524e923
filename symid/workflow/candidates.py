"""A layout as candidates for selection, each with the evidence that it must bring."""

from functools import cache

import numpy as np
import sympy

from symid.assembly.curves import Atom
from symid.assembly.layout import Layout
from symid.assembly.lowering import Piece
from symid.regression.gram import Gram
from symid.regression.selection import Candidates, FreeCurve

# Costs are in chi-square units. The largest of n chance gains is about 2 ln n; this much more makes a
# false term a one-in-a-hundred event.
CHANCE_MARGIN = 4.0
# A declared term is likely beforehand, and dropping a true one biases the rest: one chance in ten will do.
DECLARED_MARGIN = 2.0
# Each derivative and each power makes a term a little less likely beforehand.
COST_PER_ORDER = 1.0
# In terms: a free curve is dearer than a whole cubic, so that it is the last resort.
FREE_CURVE_COST = 4


@cache
def complexity_of(pieces: tuple[Piece, ...]) -> int:
    """Derivatives plus powers: 3 for u_xx, u*u_x and u**3."""

    def order(piece: Piece) -> int:
        total = sum(step.order for step in piece.steps)
        for factor in sympy.Mul.make_args(piece.integrand.factor):
            base, power = factor.as_base_exp()
            if base.free_symbols:
                total += (1 + sum(getattr(base, "orders", ()))) * (abs(int(power)) if power.is_Integer else 1)
        return total

    return max(map(order, pieces))


def parameter_cost(layout: Layout, among_all: bool = False) -> float:
    """The evidence that the simplest term of the ansatz, or of the probes too, must bring."""
    rivals = sum(among_all or not layout.terms[atom.term].outside for atom in layout.atoms)
    return 2 * np.log(max(rivals, 2)) + CHANCE_MARGIN


def _cost(layout: Layout, atom: Atom) -> float:
    term = layout.terms[atom.term]
    is_declared = layout.problem.declared and not term.outside
    if is_declared and sum(atom.exponents) == min(term.arity, 1):
        # The user named this very term, so it competes only with the others that were named.
        return 2 * np.log(max(sum(not other.outside for other in layout.terms), 2)) + DECLARED_MARGIN
    complexity = sum(atom.exponents) if is_declared else complexity_of(layout.pieces_of(atom.column))
    return parameter_cost(layout, term.outside) + COST_PER_ORDER * complexity + term.surcharge


def directions(layout: Layout, term: int, columns: np.ndarray, gram: Gram) -> np.ndarray:
    """Coefficient vectors that put these combinations of a term's columns on the right side.

    What a declared Phi0 adds to the left side is kept uncorrelated with that side. This fixes the common
    factor of all transformations, and bars the optimum in which Phi0 loses its dependence on the rate.
    """
    vectors = -columns
    if layout.terms[term].transforms_lhs:
        lhs = layout.lhs[layout.problem.fields.index(layout.terms[term].parts[0].field)]
        vectors[lhs] += gram.data[lhs, : layout.size] @ columns / (gram.data[lhs, lhs] or 1.0)
    return vectors


def owned_parameters(layout: Layout, term: int) -> np.ndarray:
    """Which parameters of a curve are its own: a power may belong to an earlier term, or vanish."""
    curve = layout.curves[term]
    return np.array(
        [power in layout.atoms for power in curve.powers]
        + [True] * (len(curve.roughness) - len(curve.powers))
    )


def candidates_of(layout: Layout, gram: Gram) -> Candidates:
    costs = np.array([_cost(layout, atom) for atom in layout.atoms])
    atoms = np.zeros((layout.size, len(layout.atoms)))
    for index, atom in enumerate(layout.atoms):
        atoms[atom.column, index] = atom.scale
        atoms[:, index] = directions(layout, atom.term, atoms[:, index], gram)
    curves = {}
    for term, curve in layout.curves.items():
        owned = owned_parameters(layout, term)
        own_atoms = tuple(index for index, atom in enumerate(layout.atoms) if atom.term == term)
        cost = FREE_CURVE_COST * parameter_cost(layout, layout.terms[term].outside)
        vectors = directions(layout, term, curve.columns(layout.size)[:, owned], gram)
        curves[term] = FreeCurve(vectors, curve.roughness[owned], own_atoms, cost)
    return Candidates(layout.fixed, atoms, costs, curves)
