"""Which fields are the components of a flow: those whose slopes cancel, beyond what noise leaves."""

from collections.abc import Sequence
from itertools import permutations, product

import numpy as np
from scipy.ndimage import correlate1d, gaussian_filter

from symid.inference.choices import FEW, MAX_NOISE_SHARE
from symid.observation.samples import Tile
from symid.operators.stencils import central_weights
from symid.symbolic.scope import Vector

# Under this share of its summands, a divergence counts as none. PIV of a thin layer leaves about a tenth.
SOLENOIDAL = 0.15
# Smoothing commutes with the divergence. This many cells take out most noise and all of a stencil's error.
SMOOTHING, ACCURACY = 1.5, 4
# By dimension, so many points along each axis resolve the eddies of a flow.
MOST_POINTS = {2: 128, 3: 40}
# Two fields that correlate this well are no components of a flow.
ALIKE = 0.99


class Slopes:
    """The products of all first derivatives in space of some real fields.

    Each is taken between successive frames, whose noise is independent and so drops out.
    """

    def __init__(self, tile: Tile, fields: Sequence[str]) -> None:
        self.fields, self.size = list(fields), len(tile.domain.names) - 1
        frames, *sizes = (len(points) for points in tile.domain.points)
        starts = np.unique(np.linspace(0, frames - 2, FEW).astype(int))
        middle = [slice(low := max(n - MOST_POINTS[self.size], 0) // 2, n - low) for n in sizes]
        values = np.array([tile.fields[name][:, *middle][[starts, starts + 1]] for name in fields])
        space, reach = range(3, values.ndim), min(3, (min(sizes) - 1 - ACCURACY) // 2)
        smooth = gaussian_filter(
            values, SMOOTHING, mode="constant", cval=np.nan, radius=max(reach, 0), axes=space
        )
        slopes = []
        for axis, points, cut in zip(space, tile.domain.points[1:], middle, strict=True):
            steps = np.gradient(points[cut]).reshape(-1, *(1,) * (values.ndim - 1 - axis))
            slopes.append(
                correlate1d(smooth, central_weights(1, ACCURACY), axis, mode="constant", cval=np.nan) / steps
            )
        columns = np.array([*slopes, smooth]).reshape((self.size + 1) * len(fields), 2, -1)
        columns = columns[..., ~np.isnan(columns).any(axis=(0, 1))]
        columns[-len(fields) :] -= columns[-len(fields) :].sum(axis=(1, 2), keepdims=True) / max(
            columns[0].size, 1
        )
        lagged = columns[:, 0] @ columns[:, 1].T
        self._products, self._squares = (lagged + lagged.T) / 2, np.sum(columns**2, axis=(1, 2)) / 2

    def divergence(self, vector: Vector) -> float:
        """The root mean square of a vector's divergence, over that of its summands.

        It is NaN if those do not stand out of the noise, as in a plain shear.
        """
        fields = [self.fields.index(name) for name in vector.components]
        places = [axis * len(self.fields) + field for axis, field in enumerate(fields)]
        products, signs = self._products[np.ix_(places, places)], np.array(vector.signs)
        if not np.trace(products) > (1 - MAX_NOISE_SHARE) * self._squares[places].sum():
            return np.nan
        return float(np.sqrt(max(signs @ products @ signs, 0) / np.trace(products)))

    def _are_alike(self, components: Sequence[str]) -> bool:
        """Whether two of the fields are proportional, as two species in a front whose slopes may cancel."""
        places = [self.size * len(self.fields) + self.fields.index(name) for name in components]
        products = self._products[np.ix_(places, places)]
        return bool((np.triu(products, 1) ** 2 >= ALIKE**2 * np.outer(*[np.diag(products)] * 2)).any())

    def solenoidal(self, name: str, components: Sequence[str] | None = None) -> Vector | None:
        """The choice of fields and signs with the least divergence, if that is next to none."""
        orders = [tuple(components)] if components else permutations(self.fields, self.size)
        signs = [(1, *rest) for rest in product((1, -1), repeat=self.size - 1)]
        vectors = [Vector(name, *pair) for pair in product(orders, signs) if not self._are_alike(pair[0])]
        return min(
            (vector for vector in vectors if self.divergence(vector) < SOLENOIDAL),
            key=self.divergence,
            default=None,
        )
