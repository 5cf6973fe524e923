"""Missing values: where they are, and two ways to fill them.

`fill_gaps` bridges only short gaps, exactly for a cubic on any points. Larger holes stay NaN, and the fit
leaves out every window that touches one. `inpaint` fills everything, as a transform or a stencil needs.
"""

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from symid.observation.choices import NO_NOISE

# A cubic through two good points on each side bridges this many about as well as they were measured.
MAX_GAP = 3
# Inpainting: small gaps converge within a few tens of iterations; the inside of a wide hole is never used.
_ITERATIONS = 60
# A missing region is a hole if it holds a cube of this many points a side, in time and space.
HOLE_WIDTH = 5
# No axis counts more than this many times another, which keeps the equations well conditioned.
_WEIGHT_RANGE = 100.0
# A uniform frame is blank if the nearest pattern lies this many times as far off as it moves in a frame.
_BLANK_JUMP = 2.0


def blank_frames(values: np.ndarray) -> np.ndarray:
    """For values (t, *space), whether each frame holds one number throughout, and so breaks the record.

    A uniform state that the neighbouring frames grow out of, or pass through, is not blank.
    """
    frames = values.reshape(len(values), -1)
    ranges = np.fmax.reduce(frames, axis=1) - np.fmin.reduce(frames, axis=1)
    patterned, blank = np.flatnonzero(np.abs(ranges) > 0), np.zeros(len(frames), dtype=bool)
    for index in np.flatnonzero(ranges == 0) if len(patterned) > 1 else ():
        place = int(np.searchsorted(patterned, index))
        nearest, second = sorted(patterned[max(place - 2, 0) : place + 2], key=lambda i: abs(i - index))[:2]
        squares = np.abs(frames[[index, second]] - frames[nearest]) ** 2
        jump, step = squares[:, np.isfinite(squares).all(axis=0)].sum(axis=1)
        blank[index] = jump > _BLANK_JUMP**2 * step
    return blank


def occupied(values: np.ndarray) -> list[np.ndarray]:
    """For each axis, the share of known values at each of its points."""
    known = ~np.isnan(values)
    if known.all():
        return [np.ones(size) for size in values.shape]
    return [known.mean(axis=tuple(set(range(known.ndim)) - {axis})) for axis in range(known.ndim)]


def _fill_along(values: np.ndarray, points: np.ndarray, axis: int) -> np.ndarray:
    """Fill each short gap along an axis by Lagrange's cubic through the four nearest known points."""
    lines = np.moveaxis(values, axis, -1).copy()
    size, missing = lines.shape[-1], np.isnan(lines)
    index = np.arange(size, dtype=np.int32)
    before = np.maximum.accumulate(np.where(missing, -1, index), axis=-1)
    after = np.minimum.accumulate(np.where(missing, size, index)[..., ::-1], axis=-1)[..., ::-1]
    *line, at = np.nonzero(missing)
    left, right = before[missing], after[missing]
    far_left = np.where(left > 0, before[(*line, np.maximum(left - 1, 0))], -1)
    far_right = np.where(right < size - 1, after[(*line, np.minimum(right + 1, size - 1))], size)
    # Beside an end there is one good point on that side, or none: take the missing nodes from the other side.
    nodes = np.stack([far_left, left, right, far_right])
    for _ in range(2):
        next_right = after[(*line, np.clip(nodes[3] + 1, 0, size - 1))]
        next_left = before[(*line, np.clip(nodes[0] - 1, 0, size - 1))]
        nodes = np.where(nodes[0] < 0, np.vstack([nodes[1:], next_right]), nodes)
        nodes = np.where((nodes[3] >= size) & (nodes[0] >= 0), np.vstack([next_left, nodes[:3]]), nodes)
    reach = np.where((left < 0) | (right >= size), 1, MAX_GAP)
    usable = (
        (right - left <= reach + 1)
        & (nodes[0] >= 0)
        & (nodes[3] < size)
        & (np.diff(nodes, axis=0) > 0).all(0)
    )
    usable &= nodes[3] - nodes[0] <= 3 * MAX_GAP
    nodes, at, line = nodes[:, usable], at[usable], [part[usable] for part in line]
    estimate = np.zeros(len(at), dtype=lines.dtype)
    for node in range(4):
        others = points[np.delete(nodes, node, axis=0)]
        estimate += (
            np.prod((points[at] - others) / (points[nodes[node]] - others), axis=0)
            * lines[(*line, nodes[node])]
        )
    lines[(*line, at)] = estimate
    return np.moveaxis(lines, -1, axis)


def fill_gaps(values: np.ndarray, coordinates: list[np.ndarray]) -> np.ndarray:
    """Interpolate across short runs of NaN, along the smoothest axis first."""
    if not np.isnan(values).any():
        return values

    def roughness(axis: int) -> float:
        bends = np.abs(np.diff(values, 2, axis=axis))
        return float(np.nansum(bends) / max(np.isfinite(bends).sum(), 1))

    for axis in sorted((a for a in range(values.ndim) if values.shape[a] > 4), key=roughness):
        values = _fill_along(values, coordinates[axis], axis)
    return np.ascontiguousarray(values)


def nearest_known(missing: np.ndarray) -> tuple[np.ndarray, ...]:
    """The index that takes each point of an array to the nearest one that is not missing."""
    return tuple(ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True))


def inpaint(values: np.ndarray) -> np.ndarray:
    """`values` with each NaN replaced so that the second differences along all axes are least.

    Along one axis that is cubic interpolation. An axis counts more the smoother the data are along it.
    """
    missing = np.isnan(values)
    if not missing.any() or missing.all():
        return values
    weights = _axis_weights(values)
    filled = values[nearest_known(missing)]
    work = np.zeros_like(values)

    def bending_of_gaps(gaps: np.ndarray) -> np.ndarray:
        work[missing] = gaps
        return _bending(work, weights)[missing]

    operator = LinearOperator((missing.sum(),) * 2, bending_of_gaps, dtype=values.dtype)
    if weights:
        filled[missing] -= cg(
            operator, _bending(filled, weights)[missing], rtol=NO_NOISE, maxiter=_ITERATIONS
        )[0]
    return filled


def holes_at(missing: np.ndarray, frame: int) -> np.ndarray:
    """The points of one frame that lie in a missing region too wide and too lasting to bridge."""
    if not missing[frame].any():
        return missing[frame]
    first = max(frame - HOLE_WIDTH + 1, 0)
    near = missing[first : frame + HOLE_WIDTH]
    cube = np.ones([min(HOLE_WIDTH, size) for size in near.shape], dtype=bool)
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
