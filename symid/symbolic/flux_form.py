"""Terms in flux form: as many derivatives as possible stand outside, where no noisy value is differentiated.

u*u_x becomes d/dx (u**2/2), and D(u)*u_x the derivative of an antiderivative of D. This is called lowering.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy

from symid.operators.axis import AxisOperator
from symid.operators.splines import SplineBasis
from symid.symbolic.field_derivatives import (
    FieldDerivative,
    Orders,
    add_orders,
    derivatives_in,
    summands,
    unit_orders,
)
from symid.symbolic.library import Part
from symid.symbolic.numeric import Values, value_of
from symid.symbolic.origins import level_name, level_names
from symid.symbolic.products import split_number

CONVOLVED = sympy.Symbol("convolved|")


class Integrand(NamedTuple):
    """What is evaluated point by point: factor times, if there are arguments, a basis of them.

    `order` is 1 for the basis' derivative and -1 for its antiderivative. With `smooth`, the fields are
    low-passed first, since a nonlinear function of a raw derivative is all noise. `centres` are subtracted
    from the fields and coordinates that they name. A `convolution` has the operand and the operators that
    give CONVOLVED in the factor. It averages its noise away, and so counts as exact.
    """

    factor: sympy.Expr
    arguments: tuple[sympy.Expr, ...] = ()
    order: int = 0
    smooth: bool = False
    centres: tuple[tuple[str, float], ...] = ()
    convolution: tuple[sympy.Expr, tuple[AxisOperator, ...]] | None = None

    @property
    def derivatives(self) -> list[FieldDerivative]:
        return _derivatives(self.factor, self.arguments)

    @property
    def has_coordinates(self) -> bool:
        return _has_coordinates(self.factor, *self.arguments)

    def about_centres(self, values: Values) -> Values:
        if not (centres := dict(self.centres)):
            return values
        return {symbol: value - centres.get(level_name(symbol) or "", 0) for symbol, value in values.items()}

    def at(self, values: Values, basis: SplineBasis | None) -> np.ndarray:
        """Evaluate the integrand at exact values of its symbols, with a last axis for the basis."""
        values = self.about_centres(values)
        factor = value_of(self.factor, values)[..., None]
        if basis is None:
            return factor
        return factor * basis([value_of(argument, values).real for argument in self.arguments], self.order)


@cache
def _derivatives(factor: sympy.Expr, arguments: tuple[sympy.Expr, ...]) -> list[FieldDerivative]:
    return derivatives_in(factor, *arguments)


@cache
def _has_coordinates(*expressions: sympy.Expr) -> bool:
    return any(not isinstance(symbol, FieldDerivative) for e in expressions for symbol in e.free_symbols)


class Piece(NamedTuple):
    """weight * (one operator along each axis) of an integrand, in the equation of `field`."""

    field: str
    operators: tuple[AxisOperator, ...]
    integrand: Integrand
    weight: complex


class Feature(NamedTuple):
    """A sum of pieces: one column, or with a basis one for each of its functions."""

    pieces: tuple[Piece, ...]
    basis: SplineBasis | None = None

    @property
    def width(self) -> int:
        return self.basis.size if self.basis else 1


def _first_derivatives(derivative: FieldDerivative) -> list[FieldDerivative]:
    """Return u_a, u_b, ... for the derivative u_ab..."""
    pairs = zip(unit_orders(len(derivative.orders)), derivative.orders, strict=True)
    return [derivative.underived.derived(unit) for unit, order in pairs for _ in range(order)]


def _integrate_by_parts(
    factor: sympy.Expr, arguments: tuple[sympy.Expr, ...]
) -> list[tuple[Orders, Integrand]] | None:
    """Rewrite c(u) times a derivative of u as outer derivatives of terms with only first derivatives.

    Return None for any other product. With C' = c:
    c u_a = C_a,  c u_ab = C_ab - c' u_a u_b,
    c u_abc = C_abc - (c' u_a u_b)_c / 2 - ... + c'' u_a u_b u_c / 2.
    """
    derived = [derivative for derivative in derivatives_in(factor, *arguments) if any(derivative.orders)]
    if len(derived) != 1:
        return None
    derivative, field = derived[0], derived[0].underived
    if not arguments and factor in (derivative, sympy.conjugate(derivative)):
        return [(derivative.orders, Integrand(factor.xreplace({derivative: field})))]
    base, power = (factor / derivative).as_base_exp()
    if arguments == (field,) and factor == derivative:
        whole, slope, bend = (Integrand(sympy.S.One, arguments, order) for order in (-1, 1, 2))
    elif not arguments and base == field and power.is_Integer and power > 0:
        whole = Integrand(field ** (power + 1) / (power + 1))
        slope, bend = (Integrand((field**power).diff(field, order)) for order in (1, 2))
    else:
        return None

    def times(integrand: Integrand, *factors: sympy.Expr) -> Integrand:
        return integrand._replace(factor=sympy.Mul(integrand.factor, *factors))

    firsts, none, half = _first_derivatives(derivative), (0,) * len(derivative.orders), sympy.S.Half
    if len(firsts) < 3:
        return [(derivative.orders, whole), (none, times(slope, -1, *firsts))][: len(firsts)]
    if len(firsts) > 3:
        return None
    mixed = [(u_a.orders, times(slope, -half, *firsts[:i], *firsts[i + 1 :])) for i, u_a in enumerate(firsts)]
    return [(derivative.orders, whole), *mixed, (none, times(bend, half, *firsts))]


def as_flux(product: sympy.Expr, outer: Orders) -> tuple[Orders, sympy.Expr]:
    """Move a space derivative outside where it comes out whole, as of u*u_x: return (outer, flux)."""
    match _integrate_by_parts(product, ()):
        case [(orders, flux)] if not orders[0]:
            return add_orders(outer, orders), flux.factor
    return outer, product


def _make_piece(field: str, outer: Orders, integrand: Integrand, weight: sympy.Expr) -> Piece:
    """Build a piece, with its number in the weight and any shift that all fields share in the operators."""
    number, factor = split_number(integrand.factor)
    expressions = [factor, *integrand.arguments]
    derivatives = derivatives_in(*expressions)
    shifts = (0.0,) * len(outer)
    if len({derivative.shifts for derivative in derivatives}) == 1 and not integrand.has_coordinates:
        shifts = derivatives[0].shifts
        unshifted = {d: FieldDerivative.of(d.field, d.orders) for d in derivatives}
        expressions = [e.xreplace(unshifted) for e in expressions]
    varying = [f for f in sympy.Mul.make_args(factor) if derivatives_in(f)]
    is_linear = not derivatives_in(*integrand.arguments) and len(varying) == 1 and varying[0].is_Symbol
    smooth = any(any(derivative.orders) for derivative in derivatives) and not is_linear
    operators = tuple(AxisOperator(order, shift) for order, shift in zip(outer, shifts, strict=True))
    lowered = Integrand(expressions[0], tuple(expressions[1:]), integrand.order, smooth)
    return Piece(field, operators, lowered, complex(weight * number))


def _expand_moduli(factor: sympy.Expr) -> sympy.Expr:
    """Write |u|**2 as u * conjugate(u), a monomial, whose noise bias is known exactly."""
    powers = [p for p in factor.atoms(sympy.Pow) if isinstance(p.base, sympy.Abs) and p.exp.is_even]
    fields = {p: u for p in powers if p.exp > 0 and isinstance(u := p.base.args[0], FieldDerivative)}
    return factor.xreplace({p: (u * sympy.conjugate(u)) ** (p.exp // 2) for p, u in fields.items()})


@cache
def _lower(part: Part) -> list[Piece]:
    pieces = []
    for summand in summands(_expand_moduli(part.factor)):
        weight, factor = split_number(summand)
        if factor == 1 and not part.arguments and any(part.outer):
            continue
        plain = [((0,) * len(part.outer), Integrand(factor, part.arguments))]
        for orders, integrand in _integrate_by_parts(factor, part.arguments) or plain:
            pieces.append(_make_piece(part.field, add_orders(part.outer, orders), integrand, weight))
    return pieces


@cache
def lower(parts: tuple[Part, ...]) -> tuple[Piece, ...]:
    """Lower a sum of parts to pieces in flux form, in an order that does not depend on how it was written.

    A kernel's part is lowered without its kernel, which the caller puts into the operators.
    """
    bare = [replace(part, arguments=(), kernel=False) if part.kernel else part for part in parts]
    return collect_pieces(piece for part in bare for piece in _lower(part))


def convolved(part: Part, kernels: Mapping[int, Callable[[np.ndarray], np.ndarray]]) -> list[Piece]:
    """Return the pieces of a kernel's part, with these functions of the lag as its kernel along some axes."""
    if part.multiplier == 1:
        return [
            piece._replace(
                operators=tuple(o._replace(kernel=kernels.get(a)) for a, o in enumerate(piece.operators))
            )
            for piece in lower((part,))
        ]
    along = tuple(AxisOperator(kernel=kernels.get(axis)) for axis in range(len(part.outer)))
    integrand = Integrand(part.multiplier * CONVOLVED, convolution=(part.factor, along))
    return [Piece(part.field, tuple(map(AxisOperator, part.outer)), integrand, 1.0)]


def centred(pieces: tuple[Piece, ...], centres: Mapping[str, float]) -> tuple[Piece, ...]:
    """Measure the fields and coordinates of polynomial pieces from their `centres`."""

    def moved(piece: Piece) -> Piece:
        factor = piece.integrand.factor
        if isinstance(factor, FieldDerivative) and any(operator.order for operator in piece.operators):
            return piece
        used = tuple((name, centres[name]) for name in sorted(level_names(factor) & centres.keys()))
        return piece._replace(integrand=piece.integrand._replace(centres=used))

    return tuple(map(moved, pieces)) if centres else pieces


def lower_lhs(lhs: FieldDerivative) -> tuple[Piece, ...]:
    """Return the pieces of an equation's left side."""
    return lower((Part(lhs.field, (0,) * len(lhs.orders), lhs),))


@cache
def _sort_key(integrand: Integrand) -> tuple:
    return tuple(e.sort_key() for e in (integrand.factor, *integrand.arguments)), integrand.order


def collect_pieces(pieces: Iterable[Piece]) -> tuple[Piece, ...]:
    """Add up the pieces that differ only in their weight, and sort them."""
    weights: dict[Piece, complex] = defaultdict(complex)
    for piece in pieces:
        weights[piece._replace(weight=0)] += piece.weight
    kept = [piece._replace(weight=weight) for piece, weight in weights.items() if weight != 0]
    if len(kept) > 1:
        kept.sort(key=lambda p: (p.field, [operator[:3] for operator in p.operators], _sort_key(p.integrand)))
    return tuple(kept)
