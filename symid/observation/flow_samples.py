"""Scattered samples of a flow, put on a grid by a Gaussian process whose every draw is free of divergence.

A latent field cannot hold a pressure, so the weak form is fitted to this field instead. The kernel is a sum
of squared exponentials whose lengths halve, as the eddies of a flow come in many sizes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil, prod

import numpy as np
import xarray as xr
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial import KDTree

from symid.data.scattered import axes_of
from symid.errors import InputError
from symid.inference.choices import FEW
from symid.observation.choices import BLOCK_SAMPLES, EDGE_SHARE, FEWEST_CELLS, LARGE_SAMPLE
from symid.observation.divergence import MOST_POINTS
from symid.observation.observations import Observations
from symid.observation.points import SampledRun
from symid.symbolic.scope import Vector

# Three octaves span the eddies that a few thousand samples resolve.
OCTAVES = 3
# The kernel is fitted on so many blocks of neighbours, which gives its lengths within about a tenth.
CLUSTERS = 5
# Values that are solved for at once, which takes 200 MB.
SLAB_VALUES = 5000
# A slab of time keeps its middle part, and lends this share at each end to its neighbours.
SLAB_MARGIN = 0.2
# The limits of: the longest length and time, as shares of the record; the variance of each octave over that
# of the one before; and the noise's variance over the first octave's.
LOWEST, HIGHEST = (0.01, 0.005, 1e-4, 1e-7), (2.0, 10.0, 1.0, 10.0)
# The process errs most at its finest scales, where no noise warns of it. Windows are so many times as wide.
GRIDDED_STRETCH = 2.0
GRIDDED_NOTE = (
    "The scattered samples were first put on a grid by a Gaussian process. Its errors count as a lack of "
    "fit, and widen the intervals."
)


def _sum_bells(gaps: list[np.ndarray], weights: np.ndarray, *axes: int) -> np.ndarray:
    """On a grid, the sum over n samples of weight * exp(-r**2/2) * the gaps along these space `axes`.

    The gaps along each axis have the shape (points, n).
    """
    times, *middle, last = (np.exp(-(gap**2) / 2) * gap ** axes.count(a - 1) for a, gap in enumerate(gaps))
    across = reduce(lambda outer, factor: (outer[:, None] * factor).reshape(-1, len(weights)), middle)
    return np.array([across @ (last * row).T for row in times * weights]).reshape([len(gap) for gap in gaps])


@dataclass(frozen=True)
class _Kernel:
    """The covariance of the components of a solenoidal vector, or of one scalar.

    Places are (n, axes), time first. Each octave halves `length` and `time`, and has `decay` times the
    variance of the one before. The first has unit amplitude, and the noise has the variance `nugget`.
    """

    length: float
    time: float
    decay: float
    nugget: float

    def _octaves(self, dimensions: int) -> Iterator[tuple[float, np.ndarray]]:
        for octave in range(OCTAVES):
            yield self.decay**octave, np.array([self.time, *[self.length] * dimensions]) / 2**octave

    def matrix(self, places: np.ndarray, components: int) -> np.ndarray:
        """The lower blocks of the covariance, of the shape (components * n, components * n).

        With r in lengths, an octave gives exp(-r**2/2) * (r_i r_j + (d - 1 - r**2) delta_ij), which is grad
        grad' - laplacian applied to the exponential. A scalar has the exponential alone.
        """
        count = len(places)
        blocks = np.zeros((components, count, components, count))
        for weight, scales in self._octaves(places.shape[1] - 1):
            lag, *gaps = (np.subtract.outer(along, along) for along in (places / scales).T)
            squared = sum(gap**2 for gap in gaps)
            bell = weight * np.exp(-(squared + lag**2) / 2)
            trace = bell * (components - 1 - squared) if components > 1 else bell
            for row, column in zip(*np.tril_indices(components), strict=True):
                blocks[row, :, column] += bell * gaps[row] * gaps[column] if components > 1 else 0
                blocks[row, :, column] += trace if row == column else 0
        square = blocks.reshape(components * count, -1)
        square[np.diag_indices(len(square))] += self.nugget
        return square

    def solve(self, places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
        """The weights of `values` (components, n), and the log determinant of their covariance."""
        factor = cho_factor(self.matrix(places, len(values)).T, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, values.ravel(), check_finite=False)
        return weights.reshape(values.shape), 2 * float(np.log(np.diag(factor[0])).sum())

    def leave_one_out(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The leave-one-out residuals, (K^-1 y)_i / (K^-1)_ii.

        See Rasmussen and Williams, Gaussian Processes for Machine Learning (2006), section 5.4.2.
        """
        lower = self.matrix(places, len(values))
        inverse = cho_solve(cho_factor(lower, lower=True), np.eye(len(lower)))
        return (inverse @ values.ravel() / np.diag(inverse)).reshape(values.shape)

    def on_grid(self, places: np.ndarray, weights: np.ndarray, grid: Sequence[np.ndarray]) -> np.ndarray:
        """The posterior mean (components, *grid). Each summand of the kernel is a product over the axes."""
        size, mean = len(weights), np.zeros((len(weights), *map(len, grid)))
        for weight, scales in self._octaves(len(grid) - 1):
            gaps = [np.subtract.outer(*pair) / s for *pair, s in zip(grid, places.T, scales, strict=True)]
            summed = partial(_sum_bells, gaps)
            for row in range(size):
                mean[row] += weight * max(size - 1, 1) * summed(weights[row])
                for other in set(range(size)) - {row}:
                    mixed = summed(weights[other], row, other) - summed(weights[row], other, other)
                    mean[row] += weight * mixed
        return mean


def _fit_kernel(places: np.ndarray, values: np.ndarray) -> tuple[_Kernel, float, float]:
    """Maximise a composite likelihood of blocks of neighbours, with the amplitude profiled out.

    Returns the kernel, its leave-one-out error in the blocks' inner halves, and -2 ln of a value's
    likelihood.
    """
    spans = np.ptp(places, axis=0)
    units = np.array([spans[1:].mean(), spans[0], 1, 1])
    scaled = places / np.array([spans[0], *[units[0]] * (len(spans) - 1)])
    centres = scaled[np.random.default_rng(0).choice(len(places), CLUSTERS, replace=False)]
    clusters = KDTree(scaled).query(centres, BLOCK_SAMPLES)[1]
    count = clusters.size * len(values)

    def cost(logs: np.ndarray) -> float:
        kernel, squares, determinants = _Kernel(*units * np.exp(logs)), 0.0, 0.0
        for cluster in clusters:
            weights, determinant = kernel.solve(places[cluster], values[:, cluster])
            squares, determinants = squares + np.vdot(weights, values[:, cluster]), determinants + determinant
        return np.log(squares / count) + determinants / count

    bounds = np.log([LOWEST, HIGHEST]).T
    best = minimize(
        cost, bounds.mean(axis=1), method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-4, "eps": 1e-4}
    )
    kernel = _Kernel(*units * np.exp(best.x))
    misses = [
        kernel.leave_one_out(places[cluster], values[:, cluster])[:, : len(cluster) // 2]
        for cluster in clusters
    ]
    return kernel, float(np.sqrt(np.mean(np.square(misses)))), best.fun


@dataclass(frozen=True)
class _Group:
    """Fields that share a process: `values` (fields, n) in order of time, times their `signs`."""

    names: tuple[str, ...]
    signs: tuple[int, ...]
    places: np.ndarray
    values: np.ndarray
    kernel: _Kernel
    error: float
    cost: float

    @staticmethod
    def of(run: SampledRun, names: tuple[str, ...], signs: tuple[int, ...] = (1,)) -> "_Group":
        places = run[names[0]].places
        if not all(np.array_equal(places, run[name].places) for name in names):
            raise InputError(f"Each sample of a flow needs all of {', '.join(names)}. Drop the other rows.")
        values = np.array([sign * run[name].values for name, sign in zip(names, signs, strict=True)])
        if len(places) < BLOCK_SAMPLES or values.size > LARGE_SAMPLE:
            raise InputError(
                f"A flow takes from {BLOCK_SAMPLES} to {LARGE_SAMPLE // len(names)} scattered samples in a "
                f"run, not {len(places)}. Put more than that on a grid."
            )
        return _Group(names, signs, places, values, *_fit_kernel(places, (values.T - values.mean(1)).T))

    def on_grid(self, grid: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The mean of each field, from slabs of time that fade into each other so that no seam shows."""
        means, count = self.values.mean(axis=1, keepdims=True), len(self.places)
        size = min(SLAB_VALUES // len(self.names), count)
        starts = np.linspace(0, count - size, ceil((count - size) / (size * (1 - 2 * SLAB_MARGIN))) + 1)
        total, shares = np.zeros((len(means), *map(len, grid))), np.zeros(len(grid[0]))
        along = (slice(None), *[None] * (len(grid) - 1))
        for start in starts.astype(int):
            places, values = self.places[start : start + size], self.values[:, start : start + size]
            phase = (grid[0] - places[0, 0]) / (np.ptp(places[:, 0]) or 1.0)
            ends = np.minimum(phase if start else 1, 1 - phase if start + size < count else 1) + 0 * phase
            share = np.sin(np.pi / 2 * np.clip(ends / (2 * SLAB_MARGIN), 0, 1)) ** 4
            weights, inside = self.kernel.solve(places, values - means)[0], share > 0
            slab = self.kernel.on_grid(places, weights, [grid[0][inside], *grid[1:]])
            total[:, inside] += slab * share[inside][along]
            shares += share
        with np.errstate(invalid="ignore"):
            fields = zip(self.names, self.signs, total / shares[along], means, strict=True)
        return {name: sign * (anomaly + mean) for name, sign, anomaly, mean in fields}


def _groups(run: SampledRun, vectors: Sequence[Vector]) -> Iterator[_Group]:
    """The fields by process. A vector is solenoidal if declared so, or if that makes its samples likelier."""
    for vector in vectors:
        apart = [] if vector.is_solenoidal else [_Group.of(run, (name,)) for name in vector.components]
        flow = _Group.of(run, vector.components, vector.signs)
        yield from apart if apart and np.mean([group.cost for group in apart]) < flow.cost else [flow]
    taken = {name for vector in vectors for name in vector.components}
    yield from (_Group.of(run, (name,)) for name in run if name not in taken)


def _unsampled(group: _Group, grid: Sequence[np.ndarray]) -> np.ndarray:
    """Places far from every sample at any time, as those within an obstacle are."""
    tree, mesh = KDTree(group.places[:, 1:]), np.stack(np.meshgrid(*grid[1:], indexing="ij"), axis=-1)
    gap = (prod(np.ptp(group.places[:, 1:], axis=0)) / len(np.unique(tree.data, axis=0))) ** (1 / tree.m)
    # Random samples leave a hole of twice their mean gap once in 300,000 places.
    return tree.query(mesh)[0] > 2 * gap


def _interpolate(record: xr.Dataset, groups: Sequence[_Group]) -> xr.Dataset:
    axes, first = axes_of(record), groups[0]
    low, high = first.places.min(axis=0), first.places.max(axis=0)
    scales = np.min(
        [[group.kernel.time, *[group.kernel.length] * (len(axes) - 1)] for group in groups], axis=0
    )
    sizes = np.clip(FEW * (high - low) / scales, FEWEST_CELLS, MOST_POINTS[len(axes) - 1])
    margins = EDGE_SHARE * (high - low)
    grid = list(map(np.linspace, low + margins, high - margins, sizes.astype(int)))
    holes = _unsampled(first, grid)
    fields = {
        name: (axes, np.where(holes, np.nan, values), record[name].attrs)
        for group in groups
        for name, values in group.on_grid(grid).items()
    }
    coordinates = {axis: (axis, points, record[axis].attrs) for axis, points in zip(axes, grid, strict=True)}
    scalars = {name: coordinate for name, coordinate in record.coords.items() if not coordinate.ndim}
    return xr.Dataset(fields, coordinates | scalars, record.attrs)


def is_scattered_flow(observations: Observations) -> bool:
    """Whether the samples lie on no grid, and have vectors in a flat plane or space."""
    scope = observations.scope
    is_flow = bool(scope.vectors) and len(scope.space) in MOST_POINTS and not scope.geometry.is_curved
    return is_flow and not observations.is_gridded


def on_grids(observations: Observations) -> tuple[Observations, dict[str, float]]:
    """The mean of the process for each run, and for each field its error in the first."""
    refused: list[str] = [key for key in ("noise", "count") if key in observations.instrument.declared]
    if refused := refused + ["periodic axis"] * bool(observations.periodic):
        raise InputError(
            f"Scattered samples of a flow are put on a grid by a Gaussian process, which takes no "
            f"{refused[0]}. Leave that out."
        )
    groups = [list(_groups(run.recording.points, observations.vectors)) for run in observations.runs]
    runs = Observations.of(list(map(_interpolate, observations.records, groups))).runs
    errors = {name: group.error for group in groups[0] for name in group.names}
    return replace(observations, runs=runs, is_gridded=True, is_interpolated=True), errors
