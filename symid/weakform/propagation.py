"""How measurement noise travels into a block's columns, and from there into its Gram.

To first order, a column's noise is a sum of operators applied to (sensitivity * noise), where the
sensitivity is the integrand's derivative with respect to a field derivative. That derivative moves into the
operator by Leibniz' rule. The sums over points that follow are smooth, so they are taken on a thinned
lattice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import comb, prod

import numpy as np

from symid.errors import InputError
from symid.inference.gmm import Gram
from symid.symbolic.field_derivatives import FieldDerivative, Orders
from symid.symbolic.flux_form import Feature, Piece
from symid.weakform.block import Block, Operators
from symid.weakform.integrands import directions
from symid.weakform.lattice import Lattice
from symid.weakform.noise_path import Channel, NoisePath, Response
from symid.weakform.prewhitening import prewhiteners

# For derivatives of higher order, whose noise is all in the leading term, the slope is taken to vary slowly.
LEIBNIZ_ORDER = 2
# Squares of larger numbers leave no room below overflow for the inverse of a rounding error.
LARGEST_COLUMN = np.sqrt(np.finfo(float).max) * np.finfo(float).eps


def _by_leibniz(piece: Piece) -> Iterator[tuple[FieldDerivative, int, Operators, Orders]]:
    """s * D^n e = sum over k of (-1)^k C(n, k) D^(n - k) (D^k s * e), as (e, multiple, operators, k)."""
    for derivative in piece.integrand.derivatives:
        is_expanded = sum(derivative.orders) <= LEIBNIZ_ORDER
        for orders in product(*[range(n + 1 if is_expanded else 1) for n in derivative.orders]):
            operators = piece.operators
            if any(derivative.orders) or any(derivative.shifts):
                moves = zip(operators, derivative.orders, orders, derivative.shifts, strict=True)
                operators = tuple(
                    s._replace(order=s.order + n - k, shift=s.shift + d) for s, n, k, d in moves
                )
            multiple = (-1) ** sum(orders) * prod(map(comb, derivative.orders, orders))
            yield derivative, multiple, operators, orders


class NoisyBlock:
    """A block, with what is needed to follow its noise."""

    def __init__(self, block: Block, lattice: Lattice | None = None) -> None:
        self.block, self.lattice = block, lattice or Lattice(block)
        self._paths: dict[tuple[str, complex], NoisePath] = {}

    def release(self) -> None:
        """Free what can be made again."""
        self._paths.clear()
        self.lattice.release()

    def _responses(
        self, features: Sequence[Feature], weights: Mapping[str, float]
    ) -> dict[tuple[str, complex], list[Response]]:
        """For each independent noise, a field and a direction, what it does to the columns."""
        responses, start = defaultdict[tuple[str, complex], list[Response]](list), 0
        for feature in features:
            for piece in feature.pieces:
                weight = weights[piece.field] * (piece.weight if piece.weight.imag else piece.weight.real)
                for derivative, multiple, operators, orders in _by_leibniz(piece):
                    for direction in directions(self.block.fields[derivative.field]):
                        sensitivity = (piece.integrand, feature.basis), derivative, direction, orders
                        channel = Channel(piece.field, operators, sensitivity)
                        responses[derivative.field, direction] += [
                            Response(start, multiple * weight, channel)
                        ]
            start += feature.width
        return {key: responses[key] for key in responses if self.block.design.noise[key[0]].variance > 0}

    def gram(
        self, features: Sequence[Feature], weights: Mapping[str, float], pilot: np.ndarray | None
    ) -> Gram:
        """The block's Gram. Without a pilot its covariance is zero."""
        columns = self.block.on_rows(self.block.columns(features, weights))
        return self.gram_against(columns, features, weights, pilot)

    def gram_against(
        self,
        instruments: np.ndarray,
        features: Sequence[Feature],
        weights: Mapping[str, float],
        pilot: np.ndarray | None,
    ) -> Gram:
        """For any columns Z (equations, n, *rows): Z'Z, the features' noise, and the covariance of Z'X c."""
        size, filters = sum(feature.width for feature in features), prewhiteners(self.block, weights)
        if filters:
            pairs = zip(weights, instruments, strict=True)
            instruments = np.array([filters[field](z) if field in filters else z for field, z in pairs])
        (data, covariance), noise = np.zeros((2, *[instruments.shape[1]] * 2)), np.zeros((size, size))
        with np.errstate(over="ignore", invalid="ignore"):
            for matrix in instruments.reshape(*instruments.shape[:2], -1):
                data += (matrix.conj() @ matrix.T).real
        if not data.diagonal().max() < LARGEST_COLUMN**2:
            raise InputError(
                f"In these units a term exceeds {LARGEST_COLUMN:.0e}. "
                "Choose units that bring the fields nearer 1."
            )
        for source, responses in self._responses(features, weights).items():
            path = self._paths.setdefault(source, NoisePath(self.lattice, source[0]))
            noise += path.noise_gram(responses, size)
            if pilot is not None:
                covariance += path.covariance(responses, dict(zip(weights, instruments, strict=True)), pilot)
        for field, whitener in filters.items():
            shares = [
                whitener.noise_share(f) if f.pieces and f.pieces[0].field == field else 1.0 for f in features
            ]
            scales = np.repeat(shares, [feature.width for feature in features])
            noise *= np.outer(scales, scales)
        rows = int(self.block.row_mask.sum()) * len(weights) * len(directions(instruments))
        return Gram(data, noise, covariance, rows)
