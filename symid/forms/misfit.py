"""What the data say about one curve, as a misfit that is quadratic in its values on a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symid.errors import InputError
from symid.forms.family import Family
from symid.forms.parameters import ArgumentRange

# A term is unseen if its image is this small a share of what it would be without cancellation. The matrix
# is the root of a Gram matrix, so it holds only half the digits of a double.
BLINDNESS = 1e-8


@dataclass(frozen=True, eq=False)
class QuadraticMisfit:
    """The misfit J(f) = |matrix @ f(grid) - target|**2, with shapes (m, n), (n,) and (m,)."""

    grid: np.ndarray
    matrix: np.ndarray
    target: np.ndarray

    def __post_init__(self) -> None:
        arrays = (self.grid, self.matrix, self.target)
        if (
            self.grid.ndim != 1
            or self.target.ndim != 1
            or self.matrix.shape != self.target.shape + self.grid.shape
        ):
            shapes = ", ".join(str(array.shape) for array in arrays)
            raise InputError(
                f"The grid, matrix and target must have shapes (n,), (m, n) and (m,), not {shapes}."
            )
        if not all(np.isrealobj(array) and np.isfinite(array).all() for array in arrays):
            raise InputError("The evidence about a curve must be real and finite.")
        if len(self.grid) < 2 or (np.diff(self.grid) <= 0).any():
            raise InputError("The grid of a curve must have at least two points, in ascending order.")

    @cached_property
    def span(self) -> ArgumentRange:
        return ArgumentRange(float(self.grid[0]), float(self.grid[-1]), len(self.target))

    @cached_property
    def _sensitivity(self) -> np.ndarray:
        return np.linalg.norm(self.matrix, axis=0)

    @property
    def sees_offset(self) -> bool:
        return bool(np.linalg.norm(self.matrix.sum(axis=1)) >= BLINDNESS * self._sensitivity.sum())

    def images(self, family: Family, coordinates: np.ndarray) -> np.ndarray:
        """Return matrix @ term for each term, and last the target for them to meet: (points, terms + 1, m).

        The image is zero where the evidence is blind to the term, and NaN where the term is not finite.
        """
        terms = family.evaluate(self.grid, family.values(coordinates, self.span))
        images = np.empty((len(coordinates), len(terms), len(self.target)))
        uncancelled = np.empty(images.shape[:2])
        for index, term in enumerate(terms):
            images[:, index] = term @ self.matrix.T
            uncancelled[:, index] = np.abs(term) @ self._sensitivity
        lengths = np.sqrt(np.einsum("ptm,ptm->pt", images, images))
        images[lengths < BLINDNESS * uncancelled] = 0.0
        images[~np.isfinite(lengths)] = np.nan
        images[:, -1] = self.target - images[:, -1]
        return images
