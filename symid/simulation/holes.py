"""Fill the NaN of a stack of frames, and tell gaps that can be bridged from real holes."""

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

# Small gaps converge within a few tens of iterations; the inside of a wide hole is never used.
_ITERATIONS, _TOLERANCE = 60, 1e-7
# A missing region is a hole if it holds a cube of this many points a side, in time and space.
_HOLE_WIDTH = 5
# No axis counts more than this many times another, which keeps the equations well conditioned.
_WEIGHT_RANGE = 100.0


def fill(values: np.ndarray) -> np.ndarray:
    """`values` with each NaN replaced so that the second differences along all axes are least.

    Along one axis that is cubic interpolation. An axis counts more the smoother the data are along it.
    """
    missing = np.isnan(values)
    if not missing.any() or missing.all():
        return values
    weights = _axis_weights(values)
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    filled = values[tuple(nearest)]
    work = np.zeros_like(values)

    def bending_of_gaps(gaps: np.ndarray) -> np.ndarray:
        work[missing] = gaps
        return _bending(work, weights)[missing]

    operator = LinearOperator((missing.sum(),) * 2, bending_of_gaps, dtype=values.dtype)
    if weights:
        filled[missing] -= cg(
            operator, _bending(filled, weights)[missing], rtol=_TOLERANCE, maxiter=_ITERATIONS
        )[0]
    return filled


def holes_at(missing: np.ndarray, frame: int) -> np.ndarray:
    """The points of one frame that lie in a missing region too wide and too lasting to bridge."""
    if not missing[frame].any():
        return missing[frame]
    first = max(frame - _HOLE_WIDTH + 1, 0)
    near = missing[first : frame + _HOLE_WIDTH]
    cube = np.ones([min(_HOLE_WIDTH, size) for size in near.shape], dtype=bool)
    return ndimage.binary_opening(near, cube)[frame - first]


def _axis_weights(values: np.ndarray) -> dict[int, float]:
    roughness = {}
    for axis in range(values.ndim):
        squares = np.abs(np.diff(values, 2, axis=axis)) ** 2
        if np.isfinite(squares).any():
            roughness[axis] = float(np.nanmean(squares))
    largest = max(roughness.values(), default=0.0) or 1.0
    return {axis: largest / max(rough, largest / _WEIGHT_RANGE) for axis, rough in roughness.items()}


def _bending(values: np.ndarray, weights: dict[int, float]) -> np.ndarray:
    """Gradient of half the weighted sum of squared second differences."""
    total = np.zeros_like(values)
    for axis, weight in weights.items():
        second = weight * np.diff(np.moveaxis(values, axis, 0), 2, axis=0)
        along = np.moveaxis(total, axis, 0)
        along[:-2] += second
        along[1:-1] -= 2 * second
        along[2:] += second
    return total
