"""The residual of a law in a record, and its Helmholtz decomposition, for a pressure or a steady force."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import cg

from symid.observation.denoising import denoise
from symid.observation.gaps import inpaint
from symid.observation.periodicity import wrap
from symid.observation.samples import cleaned
from symid.simulation.axes import make_axes
from symid.simulation.differences import FiniteDifferences
from symid.simulation.frames import read_values, select_fields
from symid.simulation.history import FrameHistory
from symid.simulation.problem import InitialValueProblem
from symid.simulation.system import EvolutionSystem

# Of the potential's normal equations: far below the error of any measured acceleration.
_TOLERANCE = 1e-6


def equation_residual(
    equations: Sequence[sympy.Eq], record: xr.Dataset, noise: Mapping[str, float], wraps: Sequence[str]
) -> xr.Dataset:
    """Return each field's right side minus its rate, from denoised frames; NaN near edges and holes."""
    system = EvolutionSystem(equations)
    frames = wrap(select_fields(record, system, [*system.fields, *system.inputs]), wraps)
    axes = make_axes(frames, system, {a: "periodic" if a in wraps else "data" for a in system.space}, None)
    times, histories, holes = frames["t"].values, {}, np.zeros([len(axis.points) for axis in axes], bool)
    for name, field in frames.items():
        values = cleaned(read_values(field))[0]
        holes |= np.isnan(values).mean(axis=0) > 0.5
        smooth = denoise(inpaint(values), noise.get(str(name), 0.0), [axis.periodic for axis in axes])
        histories[str(name)] = FrameHistory(times, smooth)
    ode = FiniteDifferences(InitialValueProblem(system, axes, histories, float(times[0]), holes))
    residuals = np.full((len(times), *ode.free.shape), np.nan)
    for frame, time in zip(residuals, times.tolist(), strict=True):
        state, rate = (
            np.array([histories[f].at(time, n + more) for f, n in system.variables]) for more in (0, 1)
        )
        frame[ode.free] = ode.rate(time, state[ode.free]) - rate[ode.free]
    rows = {field: row for row, (field, _) in enumerate(system.variables)}
    return xr.Dataset(
        {name: (("t", *system.space), residuals[:, row]) for name, row in rows.items()}, frames.coords
    )


def _neighbour_pairs(known: np.ndarray, axis: int, wraps: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices, among the known points, of each two that are neighbours along an axis."""
    numbers = np.where(known, np.cumsum(known).reshape(known.shape) - 1, -1)
    following = np.roll(numbers, -1, axis)
    if not wraps:
        np.moveaxis(following, axis, 0)[-1] = -1
    both = known & (following >= 0)
    return numbers[both], following[both]


def potential(slopes: Sequence[xr.DataArray], wraps: Sequence[str]) -> xr.DataArray:
    """Return the field of mean zero whose gradient fits `slopes` by least squares. Space axes come last."""
    space = slopes[0].dims[-len(slopes) :]
    shape = slopes[0].shape[-len(slopes) :]
    frames = np.stack([slope.values.reshape(-1, *shape) for slope in slopes], axis=1)
    known, differences, means = ~np.isnan(frames).any(axis=(0, 1)), [], []
    for index, axis in enumerate(space):
        low, high = _neighbour_pairs(known, index, axis in wraps)
        places = slopes[0][axis].values[np.nonzero(known)[index]]
        steps = np.where((gaps := places[high] - places[low]) > 0, gaps, np.median(gaps))
        ends = [sparse.eye_array(known.sum(), format="csr")[end] for end in (low, high)]
        differences.append(sparse.diags_array(1 / steps) @ (ends[1] - ends[0]))
        means.append((ends[0] + ends[1]) / 2)
    gradient, averaged = sparse.vstack(differences, format="csr"), sparse.block_diag(means, format="csr")
    normal, potentials, last = gradient.T @ gradient, np.full((len(frames), *shape), np.nan), None
    for frame, values in zip(frames, potentials, strict=True):
        last = cg(normal, gradient.T @ (averaged @ frame[:, known].ravel()), last, rtol=_TOLERANCE)[0]
        values[known] = last - last.mean()
    return slopes[0].copy(data=potentials.reshape(slopes[0].shape))


def without_gradient(vector: Sequence[xr.DataArray], wraps: Sequence[str]) -> list[xr.DataArray]:
    """Return the solenoidal part of a vector, by subtracting the gradient of its `potential`."""
    field = potential(vector, wraps)
    filled = field.copy(data=inpaint(field.values[None])[0])

    def slope(axis: str) -> xr.DataArray:
        if axis not in wraps:
            return field.differentiate(axis).fillna(filled.differentiate(axis))
        step = filled[axis].diff(axis).mean().item()
        return (filled.roll({axis: -1}) - filled.roll({axis: 1})) / (2 * step)

    return [component - slope(str(axis)) for component, axis in zip(vector, field.dims, strict=True)]
