"""Laws that cannot be: one that is ill-posed, and one whose terms restate an identity between the fields."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import sympy

from symid.inference.choices import (
    CANCELLED_NOISE,
    DIFFERENCE_SHARE,
    ILL_POSED_STATES,
    OVERESTIMATED_NOISE,
    ROUGH_SHARE,
    WEAK_COEFFICIENT,
)
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.moments import Coverage
from symid.operators.dispersion import grows_without_bound
from symid.operators.orthogonal import RANK_TOLERANCE
from symid.symbolic.field_derivatives import FieldDerivative, Orders, add_orders
from symid.symbolic.flux_form import Piece
from symid.symbolic.origins import level_name


def is_product_of_slopes(factor: sympy.Expr) -> bool:
    """Whether a factor is nonlinear in derivatives, as u_x**2 is, and so has no slope at a uniform state."""
    powers = factor.as_powers_dict().items()
    return bool(sum(n for base, n in powers if any(getattr(base, "orders", ())) and n.is_Integer) > 1)


def _linearised(
    dictionary: Dictionary, law: np.ndarray, coverage: Coverage
) -> Iterator[tuple[str, str, Orders, np.ndarray]]:
    """Linearise a law about the uniform `coverage.states`, by central differences.

    Yields an equation's field, the field and the orders of a derivative in it, and its slope at each state.
    """
    start, states = 0, coverage.states
    for feature in dictionary.features:
        coefficients, start = law[start : start + feature.width], start + feature.width
        for piece in feature.pieces if coefficients.any() else ():
            is_nonlocal = piece.integrand.convolution or any(o.kernel for o in piece.operators)
            if is_nonlocal or is_product_of_slopes(piece.integrand.factor):
                continue
            symbols = sympy.Tuple(piece.integrand.factor, *piece.integrand.arguments).free_symbols
            zero = np.zeros(len(states[piece.field]))
            values = {symbol: states.get(level_name(symbol) or "", zero) for symbol in symbols}
            for derivative in piece.integrand.derivatives:
                step = DIFFERENCE_SHARE * (coverage.spreads[derivative.field] or 1.0)
                with np.errstate(all="ignore"):
                    above, below = (
                        piece.integrand.at({**values, derivative: values[derivative] + move}, feature.basis)
                        @ coefficients
                        for move in (step, -step)
                    )
                orders = add_orders(tuple(operator.order for operator in piece.operators), derivative.orders)
                slope = np.nan_to_num(piece.weight * (above - below) / (2 * step), posinf=0, neginf=0)
                yield piece.field, derivative.field, orders, slope + zero


def space_order(piece: Piece) -> int:
    """The highest order of a space derivative in a piece, once its outer derivatives are carried out."""
    inner = max((sum(derivative.orders[1:]) for derivative in piece.integrand.derivatives), default=0)
    return inner + sum(operator.order for operator in piece.operators[1:])


def _is_ill_posed(
    lhs: FieldDerivative, terms: list[tuple[str, Orders, np.ndarray]], coverage: Coverage
) -> bool:
    slopes: dict[Orders, np.ndarray] = {}
    for field, orders, slope in terms:
        if field == lhs.field:
            slopes[orders] = slopes.get(orders, 0) + slope
    # Where a coefficient such as u of u*u_xx passes near zero, noise decides its sign.
    clear = {orders: s * (abs(s) > WEAK_COEFFICIENT * abs(s).max()) for orders, s in slopes.items()}
    # (1 + b k**2) u_t = ... determines no rate at some wavelength, unless b is positive.
    inertia = slopes.get(lhs.orders, np.ones(1))
    leading = [1j ** sum(orders[1:]) * s for orders, s in clear.items() if orders[0] == lhs.orders[0]]
    if any(((symbol * np.conj(inertia)).real < 0).any() for symbol in leading):
        return True
    if any(field != lhs.field and sum(orders) > 1 or orders[0] > 2 for field, orders, _ in terms):
        # The equation of that other field could outweigh this one's growth.
        return False
    return bool(grows_without_bound(clear, coverage.steps[1:]).mean() > ILL_POSED_STATES)


def ill_posed_fields(dictionary: Dictionary, coefficients: np.ndarray, coverage: Coverage) -> list[str]:
    """The fields in whose equation, with its coefficients frozen, ever shorter waves grow ever faster."""
    library = dictionary.library
    if not library.scope.space or dictionary.functions_of_lhs:
        return []
    terms = list(_linearised(dictionary, coefficients, coverage))
    return [
        lhs.field
        for lhs in library.lhs
        if lhs.orders[0]
        and _is_ill_posed(lhs, [term[1:] for term in terms if term[0] == lhs.field], coverage)
    ]


def of_highest_order(estimate: Estimate) -> list[int]:
    """All atoms with as many space derivatives as the law has at most."""
    dictionary = estimate.dictionary
    orders = [max(map(space_order, dictionary.pieces_of(atom.column))) for atom in dictionary.atoms]
    highest = max((orders[atom] for atom in estimate.support.atoms), default=0)
    return [atom for atom, order in enumerate(orders) if order >= highest > 0]


def _fields_of(estimate: Estimate, atom: int) -> frozenset[str]:
    pieces = estimate.dictionary.pieces_of(estimate.dictionary.atoms[atom].column)
    return frozenset(d.field for piece in pieces for d in piece.integrand.derivatives)


def _derived_twins(estimate: Estimate) -> list[int]:
    """Find a kept atom of another field, and an atom of the law's fields that equals it, noise and all."""
    fields, gram = set(estimate.dictionary.library.fields), estimate.moments.gram
    directions = estimate.moments.padded(estimate.prior.atoms).T
    foreign = [atom for atom in estimate.support.atoms if not _fields_of(estimate, atom) <= fields]
    for atom, (twin, other) in product(foreign, enumerate(directions)):
        if frozenset() < _fields_of(estimate, twin) <= fields and (size := gram.residual(other)):
            rest = directions[atom] - other * (other @ gram.data @ directions[atom]) / size
            if gram.residual(rest) < OVERESTIMATED_NOISE * gram.noise_residual(rest):
                return [atom, twin]
    return []


def restated_identity(estimate: Estimate) -> list[int]:
    """Find atoms of several fields of which a combination vanishes, as w - v_x + u_y does, the largest first.

    The combination is the eigenvector of the least eigenvalue of their noise-corrected correlation matrix.
    """
    moments, dictionary, support = estimate.moments, estimate.dictionary, estimate.support
    # A curve takes part through its slope.
    slopes = [i for i, a in enumerate(dictionary.atoms) if a.term in support.curves and a.exponents == (1,)]
    atoms = [*support.atoms, *slopes]
    fields = [_fields_of(estimate, atom) for atom in atoms]
    if twins := _derived_twins(estimate):
        return twins
    if len(set(fields) - {frozenset()}) < 2:
        return []
    directions = moments.padded(estimate.prior.atoms[:, atoms])
    data, noise = (directions.T @ gram @ directions for gram in (moments.gram.data, moments.gram.noise))
    law_noise = moments.gram.noise_residual(estimate.coefficients)
    least = max(moments.gram.residual(estimate.coefficients), ROUGH_SHARE**2 * moments.signal)
    if least < CANCELLED_NOISE * law_noise:
        # The fields share their noise. The terms that bring most of it are those that cancel.
        brought = np.linalg.lstsq(directions, estimate.coefficients)[0] ** 2 * np.diag(noise)
        return [atoms[place] for place in np.argsort(-brought)[:2]]
    # Fields about one level cancel in their means, which is no identity.
    for constant in (column for column in dictionary.constants if moments.gram.data[column, column]):
        means = directions.T @ moments.gram.data[constant]
        data = data - np.outer(means, means) / moments.gram.data[constant, constant]
    is_varying = np.diag(data) > RANK_TOLERANCE * np.diag(directions.T @ moments.gram.data @ directions)
    sizes = np.sqrt(np.where(is_varying, np.diag(data), np.inf))
    shares, combinations = np.linalg.eigh((data - noise) / np.outer(sizes, sizes) + np.diag(~is_varying))
    weights = abs(combinations[:, 0])
    members = [place for place in np.argsort(-weights) if weights[place] > WEAK_COEFFICIENT]
    is_across = len({fields[place] for place in members} - {frozenset()}) > 1
    # What a whole law leaves is its left side, as for a signal that follows its source closely.
    is_part = len(members) < len(atoms)
    # A fast reaction holds a product near the field that it makes, and what is left drives the law.
    pieces = [
        piece for place in members for piece in dictionary.pieces_of(dictionary.atoms[atoms[place]].column)
    ]
    is_reaction = not any(map(space_order, pieces)) and any(len(fields[place]) > 1 for place in members)
    is_identity = is_across and is_part and not is_reaction and shares[0] < ROUGH_SHARE**2
    return [atoms[place] for place in members] if is_identity else []


def behind_identity(estimate: Estimate) -> list[int]:
    """The atoms to do without: all of a derived field, or else the largest one of the identity."""
    if not (twins := _derived_twins(estimate)):
        return restated_identity(estimate)[:1]
    derived = _fields_of(estimate, twins[0]) - set(estimate.dictionary.library.fields)
    return [atom for atom in range(len(estimate.prior.costs)) if derived & _fields_of(estimate, atom)]
