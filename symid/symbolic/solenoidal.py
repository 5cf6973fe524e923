"""What a vector without divergence allows: advection as a flux, and a law without its pressure.

A window's curl has no divergence, so a gradient gives nothing when it is tested against one. That is the same
as testing the curl of the law against the window. A steady force goes likewise, by a derivative in time.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import sympy

from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, unit_orders
from symid.symbolic.flux_form import Feature, Piece, collect_pieces
from symid.symbolic.library import Part
from symid.symbolic.scope import Scope, Vector


def constraint(vector: Vector, scope: Scope) -> sympy.Eq:
    """Return the equation div(vector) = 0, in components."""
    triples = zip(vector.signs, vector.components, scope.space, strict=True)
    total = sympy.Add(
        *[sign * scope.derivative(scope.field(name), {axis: 1}) for sign, name, axis in triples]
    )
    return sympy.Eq(total, 0, evaluate=False)


def with_transport(parts: Sequence[Part], scope: Scope) -> list[Part]:
    """Write each V . grad(s) as div(V s) for a solenoidal V, so that no noisy value is differentiated."""
    parts, count = list(parts), len(scope.axes)
    steps = unit_orders(count)[1:]
    for vector in (vector for vector in scope.vectors if vector.is_solenoidal):
        carriers = [FieldDerivative.of(name, (0,) * count) for name in vector.components]
        for first in [part for part in parts if not any(part.outer) and not part.arguments]:
            for slope in (d for d in derivatives_in(first.factor) if d.orders == steps[0]):
                weight, advected = first.factor / (vector.signs[0] * carriers[0] * slope), slope.underived
                factors = [weight * sign * u for sign, u in zip(vector.signs, carriers, strict=True)]
                group = [
                    replace(first, factor=f * advected.derived(s))
                    for f, s in zip(factors, steps, strict=True)
                ]
                is_constant = {symbol.name for symbol in weight.free_symbols} <= set(scope.controls)
                if is_constant and set(group) <= set(parts):
                    parts = [part for part in parts if part not in group] + [
                        Part(first.field, step, factor * advected, carrier=carrier)
                        for step, factor, carrier in zip(steps, factors, carriers, strict=True)
                    ]
    return parts


def _differentiate(piece: Piece, axis: int) -> Piece:
    operators = list(piece.operators)
    operators[axis] = operators[axis]._replace(order=operators[axis].order + 1)
    return piece._replace(operators=tuple(operators))


def _curl(piece: Piece, vector: Vector) -> Iterator[Piece]:
    """Yield a piece's share in each component of the curl, which are named like those of the vector."""
    index = vector.components.index(piece.field)
    for row, axis, component in permutations(range(3)):
        if component == index and axis < len(vector.components):
            sign = vector.signs[index] * (1 if (axis - row) % 3 == 1 else -1)
            name = vector.components[row % len(vector.components)]
            yield _differentiate(piece, 1 + axis)._replace(field=name, weight=sign * piece.weight)


def eliminates(scope: Scope) -> bool:
    """Return whether a pressure or a steady force must be eliminated from the law."""
    return any(vector.pressure or vector.force for vector in scope.vectors)


def project_on_solenoidal(pieces: Iterable[Piece], scope: Scope) -> tuple[Piece, ...]:
    """Eliminate the pressure from a law's pieces by a curl, and a steady force by a derivative in time."""
    rows: list[Piece] = []
    for piece in pieces:
        vector = scope.vector_of(piece.field)
        steady = _differentiate(piece, 0) if vector and vector.force else piece
        rows += _curl(steady, vector) if vector and vector.pressure else [steady]
    # The derivative of a number is zero, and not the rounding error that a stencil makes of it.
    constant = [piece for piece in rows if not piece.integrand.arguments and piece.integrand.factor == 1]
    vanishing = [piece for piece in constant if any(operator.order for operator in piece.operators)]
    return collect_pieces(piece for piece in rows if piece not in vanishing)


def tested_features(features: list[Feature], scope: Scope) -> list[Feature]:
    """Eliminate any pressure and steady force from each feature, as `project_on_solenoidal` does."""
    if not eliminates(scope):
        return features
    return [feature._replace(pieces=project_on_solenoidal(feature.pieces, scope)) for feature in features]


def rows_of(fields: Iterable[str], scope: Scope) -> list[str]:
    """Return the names of the rows that the curl leaves of these fields. A plane's curl has one component."""
    idle = [v.components[1] for v in scope.vectors if v.pressure and len(v.components) == 2]
    return [field for field in fields if field not in idle]
