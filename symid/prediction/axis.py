"""One space axis of a record: where it was sampled, its walls, and the functions that resolve it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from symid.inference.choices import FEW
from symid.prediction.basis import DEGREE, Basis, BSplineBasis, FourierBasis
from symid.prediction.choices import BASIS_SIZES, SPARE_FUNCTIONS
from symid.simulation.boundaries import Sides


@dataclass(frozen=True, eq=False)
class SpaceAxis:
    """The `places` of the samples along one axis. A time series has a periodic axis with one place.

    Attributes:
        walls: By field, the conditions that were declared.
        blur: The standard deviation of the patch over which a sample averages.
        steady_orders: For each end, the orders of the derivatives that are taken to be zero there.
            The field itself may be anything that is constant in time.
    """

    places: np.ndarray
    is_periodic: bool
    walls: Mapping[str, Sides] = field(default_factory=dict)
    blur: float = 0.0
    steady_orders: tuple[tuple[int, ...], ...] = ((), ())

    @cached_property
    def is_inner(self) -> np.ndarray:
        """For each place, whether its samples are predicted. An outer one tells what an unknown wall does."""
        inner = np.ones(len(self.places), bool)
        for end in () if self.is_periodic else (0, -1):
            inner[end] = bool(self.walls) and all(sides[end].kind != "data" for sides in self.walls.values())
        return inner

    @property
    def drives_wall(self) -> np.ndarray:
        """For each place, whether a wall that moves in an unknown way follows its samples."""
        drives = ~self.is_inner
        drives[[0, -1]] &= [not orders for orders in self.steady_orders]
        return drives

    def within(self, places: slice) -> "SpaceAxis":
        """These places alone, between walls that are unknown."""
        return replace(self, places=self.places[places], is_periodic=False, walls={})

    @property
    def ample_size(self) -> int:
        """So many functions hold any detail that a linear law could show at these places."""
        return len(self.places) + min(len(self.places), BASIS_SIZES[1][0]) + DEGREE

    def basis(self, size: int) -> Basis:
        places = self.places
        if self.is_periodic:
            step = np.ptp(places) / (len(places) - 1) if len(places) > 1 else 1.0
            return FourierBasis(places[0], step * len(places), size)
        offsets = [wall.offset or 0.0 for wall in next(iter(self.walls.values()), ())] or [0.0, 0.0]
        low, high = places[[0, -1]] + offsets * (places[[0, -1]] - places[[1, -2]])
        return BSplineBasis(places, (low, high), size)

    def projection_error(self, profiles: np.ndarray, size: int) -> np.ndarray:
        """For each variable, the rms that so many functions miss of profiles (variables, count, places)."""
        spanned = np.linalg.qr(self.basis(size).at(self.places))[0]
        return np.sqrt(np.mean((profiles - profiles @ spanned @ spanned.T) ** 2, axis=(1, 2)))

    def size_for(self, profiles: np.ndarray, allowed: np.ndarray, smallest: int, largest: int) -> int | None:
        """Somewhat more functions than hold these profiles within the `allowed` error of each variable.

        None if that takes more than the `largest` number.
        """
        if len(self.places) == 1:
            return 1
        size = smallest
        while size < len(self.places):
            if np.all(self.projection_error(profiles, size) <= allowed):
                return min(round(SPARE_FUNCTIONS * size), largest)
            if size == largest:
                return None
            size = min(size * 6 // 5, largest)
        # The samples do not resolve the field, which may have any detail between them.
        return int(np.clip(self.ample_size, smallest, largest))

    def sampler(self, basis: Basis) -> np.ndarray:
        """(places, size): what each place's sample shows of each function, by Gauss-Hermite quadrature."""
        if not self.blur:
            return basis.at(self.places)
        shifts, weights = np.polynomial.hermite_e.hermegauss(FEW)
        points = self.places + self.blur * shifts[:, None]
        if not self.is_periodic:
            points = 2 * points.clip(*basis.ends) - points
        return np.tensordot(weights / weights.sum(), list(map(basis.at, points)), 1)
