"""What a vector without divergence allows: advection as a flux, and a law without its pressure.

A window's curl has no divergence, so a gradient gives nothing when it is tested against one. That is the same
as testing the curl of the law against the window. A steady force goes likewise, by a derivative in time.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import sympy

from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.flux_form import Feature, Piece, merged
from symid.symbolic.library import Part
from symid.symbolic.scope import Scope, Vector


def constraint(vector: Vector, scope: Scope) -> sympy.Eq:
    """Its divergence is zero, in components."""
    triples = zip(vector.signs, vector.components, scope.space, strict=True)
    total = sympy.Add(
        *[sign * scope.derivative(scope.field(name), {axis: 1}) for sign, name, axis in triples]
    )
    return sympy.Eq(total, 0, evaluate=False)


def with_transport(parts: Sequence[Part], scope: Scope) -> list[Part]:
    """With each V . grad(s) as div(V s), for a solenoidal V. No noisy value is then differentiated."""
    parts, count = list(parts), len(scope.axes)
    steps = [tuple(int(a == axis) for a in range(count)) for axis in range(1, count)]
    for vector in (one for one in scope.vectors if one.is_solenoidal):
        carriers = [FieldDerivative.of(name, (0,) * count) for name in vector.components]
        for first in [part for part in parts if not any(part.outer) and not part.arguments]:
            for slope in (d for d in derivatives_in(first.factor) if d.orders == steps[0]):
                weight, carried = first.factor / (vector.signs[0] * carriers[0] * slope), slope.underived
                factors = [weight * sign * one for sign, one in zip(vector.signs, carriers, strict=True)]
                group = [
                    replace(first, factor=f * carried.derived(s)) for f, s in zip(factors, steps, strict=True)
                ]
                is_constant = {symbol.name for symbol in weight.free_symbols} <= set(scope.controls)
                if is_constant and set(group) <= set(parts):
                    parts = [part for part in parts if part not in group] + [
                        Part(first.field, step, factor * carried, carrier=carrier)
                        for step, factor, carrier in zip(steps, factors, carriers, strict=True)
                    ]
    return parts


def _derived(piece: Piece, axis: int) -> Piece:
    operators = list(piece.operators)
    operators[axis] = operators[axis]._replace(order=operators[axis].order + 1)
    return piece._replace(operators=tuple(operators))


def _curl(piece: Piece, vector: Vector) -> Iterator[Piece]:
    """Its share in each component of the curl, which are named like those of the vector."""
    own = vector.components.index(piece.field)
    for row, axis, component in permutations(range(3)):
        if component == own and axis < len(vector.components):
            sign = vector.signs[own] * (1 if (axis - row) % 3 == 1 else -1)
            name = vector.components[row % len(vector.components)]
            yield _derived(piece, 1 + axis)._replace(field=name, weight=sign * piece.weight)


def eliminates(scope: Scope) -> bool:
    return any(vector.pressure or vector.force for vector in scope.vectors)


def tested(pieces: Iterable[Piece], scope: Scope) -> tuple[Piece, ...]:
    """The pieces of a law, in the rows from which its pressure and steady force are gone."""
    found: list[Piece] = []
    for piece in pieces:
        vector = scope.vector_of(piece.field)
        steady = _derived(piece, 0) if vector and vector.force else piece
        found += _curl(steady, vector) if vector and vector.pressure else [steady]
    # The derivative of a number is zero, and not the rounding error that a stencil makes of it.
    return merged(
        piece
        for piece in found
        if piece.integrand.arguments
        or piece.integrand.factor != 1
        or not any(o.order for o in piece.operators)
    )


def tested_features(features: list[Feature], scope: Scope) -> list[Feature]:
    if not eliminates(scope):
        return features
    return [feature._replace(pieces=tested(feature.pieces, scope)) for feature in features]


def rows_of(fields: Iterable[str], scope: Scope) -> list[str]:
    """The names of those rows for the equations of these fields. In a plane, a curl has one component."""
    idle = [one.components[1] for one in scope.vectors if one.pressure and len(one.components) == 2]
    return [field for field in fields if field not in idle]
