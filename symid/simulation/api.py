"""The entry point: equations and frames in, frames at any times out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import sympy
import xarray as xr
from numpy.typing import ArrayLike

from symid.errors import InputError
from symid.observation.gaps import holes_at, inpaint
from symid.observation.observations import names_in
from symid.observation.periodicity import wrap
from symid.operators.rounding import ROUNDING
from symid.simulation.axes import (
    as_mapping,
    check_names,
    declared_conditions,
    describe_boundaries,
    guessed_conditions,
    make_axes,
)
from symid.simulation.choices import CELL_ROUNDING
from symid.simulation.forcing import Forcing, integrate_with_force
from symid.simulation.frames import as_frames, read_values, select_fields
from symid.simulation.history import HOLDS, VALUE_FRAMES, FrameHistory, Hold
from symid.simulation.integrate import Trajectory, integrate
from symid.simulation.notes import assumption_notes, range_notes
from symid.simulation.problem import InitialValueProblem, derivative_name
from symid.simulation.system import EvolutionSystem

# Below this, rounding error rules the step-size control; above it, the control is no longer valid.
_TOLERANCES = (1e-12, 1e-2)

Frames = xr.Dataset | xr.DataArray


def simulate(
    equations: sympy.Eq | Sequence[sympy.Eq],
    initial: Frames,
    t: ArrayLike,
    *,
    periodic: Iterable[str] = (),
    wraps: Iterable[str] = (),
    accuracy: Mapping[str, int | None] | None = None,
    boundary: object = None,
    inputs: Frames | None = None,
    hold: Hold = "smooth",
    ranges: Mapping[str, tuple[float, float]] | None = None,
    tolerance: float = 1e-6,
    forces: Mapping[str, Forcing] | None = None,
    seed: int | np.random.Generator | None = 0,
) -> xr.Dataset:
    """Integrate equations from a state, on that state's grid.

    Args:
        equations: canonical sympy with numerical coefficients, for u_t, u_tt or u(t + 1). Beside a
            constraint such as u_x + v_y = 0, a field with no equation whose gradient acts is the pressure.
        initial: one frame or several. The run starts from the last one that is not after the first
            output time; a frame without a time is at 0. The others give the history for a delay, the
            velocity for u_tt (unless there is a variable u_t) and boundary layers.
        t: ascending output times.
        periodic: axes that wrap around.
        wraps: axes along which the record behind the equations was periodic. Such an axis is periodic
            here too if it has no condition and the frames join smoothly at its ends.
        accuracy: for an axis, the accuracy of the central stencil to use instead of the continuum.
        boundary: a condition for each axis, as in {"x": "neumann", "y": ("dirichlet=1", "data")};
            see `Wall`. It overrides `periodic`. An axis without one is periodic if a pattern is seen to
            cross its ends, takes its edges from `initial` if that spans the run, and otherwise has
            no-flux walls.
        inputs: fields that have no equation, if they are not in `initial`. One that the law lacks is refused.
        hold: how the inputs run between their frames: "smooth", "linear", or as the "previous" or "next" one.
        ranges: for a field, the values that the fit's data supported. Leaving them gets a note.
        tolerance: the relative error of one time step.
        forces, seed: the random force on each field that has one, and the seed of its noise.

    Returns:
        The fields, with dimensions (t, *space), and the attributes `status` ("completed" or
        "diverged"), `reason`, `method`, `boundary` and `notes`. A run that diverged has only the
        frames before that.
    """
    system, times = EvolutionSystem(equations), checked_times(t)
    if not _TOLERANCES[0] <= tolerance <= _TOLERANCES[1]:
        raise InputError(f"The tolerance must lie between {_TOLERANCES[0]:g} and {_TOLERANCES[1]:g}.")
    check_names("hold=", [hold], HOLDS, "holds")
    wraps = _axis_names("wraps=", wraps, system)
    ranges, forces = _checked_ranges(ranges, system), _checked_forces(forces, system)
    given = as_frames(initial, system, system.fields[0])
    rates = [
        name for name in map(derivative_name, system.variables) if name not in system.fields and name in given
    ]
    frames = select_fields(given, system, [*system.fields, *rates])
    start = _start_time(frames["t"].values, times[0])
    declared = declared_conditions(
        system.space, system.fields, _axis_names("periodic=", periodic, system), boundary
    )
    open_axes = [axis for axis in system.space if axis not in declared]
    guessed, notes = guessed_conditions(frames[list(system.fields)], open_axes, times[-1], wraps)
    conditions = declared | guessed
    grid = wrap(frames, [axis for axis, condition in conditions.items() if condition == "periodic"])
    axes = make_axes(grid, system, conditions, accuracy)
    has_edges = any(axis.follows_data for axis in axes)
    histories, holes = _state_histories(system, grid, start, times[-1], has_edges)
    sources = given if inputs is None else as_frames(inputs, system, (*system.inputs, "input")[0])
    if inputs is not None:
        check_names("inputs=", map(str, sources.data_vars), (*system.fields, *system.inputs), "fields")
    for name, history in _input_histories(system, sources, grid, start, times[-1]).items():
        histories[name] = replace(history, hold=hold)
    problem = InitialValueProblem(system, axes, histories, start, holes)
    random = np.random.default_rng(seed)
    trajectory = (
        integrate_with_force(problem, times, forces, random)
        if forces
        else integrate(problem, times, tolerance)
    )
    notes += assumption_notes(problem, times[-1]) + range_notes(system, trajectory.frames, times, ranges)
    return _as_dataset(trajectory, problem, frames, times, notes)


def _axis_names(option: str, names: Iterable[str], system: EvolutionSystem) -> tuple[str, ...]:
    if not isinstance(names, Iterable):
        raise InputError(f'{option} must name axes, as in "x,y", not {names!r}.')
    check_names(option, names := names_in(names), system.space, "space axes")
    return names


def _checked_ranges(given: object, system: EvolutionSystem) -> Mapping[str, tuple[float, float]]:
    ranges = as_mapping("ranges=", given, '{"u": (0, 1)}')
    check_names("ranges=", ranges, (*system.fields, *system.inputs), "fields")
    for field, ends in ranges.items():
        is_pair = isinstance(ends, Collection) and [isinstance(end, Real) for end in ends] == [True, True]
        if not is_pair or ranges[field][0] > ranges[field][1]:
            raise InputError(f"The range of {field} must be two numbers (low, high), not {ends!r}.")
    return ranges


def _checked_forces(given: object, system: EvolutionSystem) -> Mapping[str, Forcing]:
    forces = as_mapping("forces=", given, '{"u": Forcing(...)}')
    check_names("forces=", forces, system.fields, "fields with an equation")
    if not all(isinstance(force, Forcing) for force in forces.values()):
        raise InputError("Each random force in forces= must be a Forcing.")
    return forces


def checked_times(t: ArrayLike) -> np.ndarray:
    try:
        times = np.atleast_1d(np.asarray(t, dtype=float))
    except (TypeError, ValueError):
        raise InputError("The output times t must be numbers.") from None
    if times.ndim != 1 or not times.size or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise InputError("The output times t must be a list of finite numbers in ascending order.")
    return times


def _start_time(recorded: np.ndarray, first_output: float) -> float:
    """Return the time of the last frame that is not after the first output."""
    slack = ROUNDING * abs(first_output)
    earlier = recorded[recorded <= first_output + slack]
    if not len(earlier):
        raise InputError(
            f"The first output time, {first_output:g}, is before the initial frame at t = {recorded[0]:g}."
        )
    return float(min(earlier[-1], first_output))


def _frames_between(frames: xr.Dataset, first: float, last: float) -> xr.Dataset:
    low, high = np.searchsorted(frames["t"].values, [first, last])
    return frames.isel(t=slice(max(low - VALUE_FRAMES, 0), high + VALUE_FRAMES + 1))


def _state_histories(
    system: EvolutionSystem, frames: xr.Dataset, start: float, end: float, has_edges: bool
) -> tuple[dict[str, FrameHistory], np.ndarray]:
    """Return the frames of the state that the run will read, and the mask of its holes."""
    first = start - max(system.lags, default=0.0)
    near = _frames_between(frames, first, start)
    index = int(np.searchsorted(near["t"].values, start))
    missing = [np.isnan(read_values(near[field])) for field in system.fields]
    holes = np.asarray(holes_at(np.any(missing, axis=0), index))
    return _histories(_frames_between(frames, first, end) if has_edges or holes.any() else near), holes


def _input_histories(
    system: EvolutionSystem, sources: xr.Dataset, grid: xr.Dataset, start: float, end: float
) -> dict[str, FrameHistory]:
    """Return the frames of the fields that have no equation, interpolated onto the grid."""
    if not system.inputs:
        return {}
    if absent := [name for name in system.inputs if name not in sources.data_vars]:
        raise InputError(f"The field {absent[0]} has no equation, so pass its values as inputs=.")
    sources = sources.assign_coords({axis: grid[axis] for axis in system.space if axis not in sources.dims})
    sources = select_fields(sources, system, system.inputs)
    sources = _frames_between(sources, start - max(system.lags, default=0.0), end)
    for axis in system.space:
        points, given = grid[axis].values, sources[axis].values
        slack = CELL_ROUNDING * np.diff(points).min()
        if points[0] < given[0] - slack or points[-1] > given[-1] + slack:
            raise InputError(f"The inputs do not cover the initial frame along {axis}.")
        if len(given) != len(points) or np.abs(given - points).max() > slack:
            sources = sources.interp({axis: np.clip(points, given[0], given[-1])})
    return _histories(sources)


def _histories(frames: xr.Dataset) -> dict[str, FrameHistory]:
    times = frames["t"].values
    return {str(name): FrameHistory(times, inpaint(read_values(field))) for name, field in frames.items()}


def _as_dataset(
    trajectory: Trajectory,
    problem: InitialValueProblem,
    frames: xr.Dataset,
    times: np.ndarray,
    notes: list[str],
) -> xr.Dataset:
    system, values = problem.system, trajectory.frames
    for index, axis in enumerate(system.space, start=2):
        if values.shape[index] < frames.sizes[axis]:  # put back a periodic end point that was given twice
            values = values.take(range(frames.sizes[axis]), axis=index, mode="wrap")
    return xr.Dataset(
        {field: (("t", *system.space), values[:, row]) for row, field in enumerate(system.fields)},
        coords={
            "t": ("t", times[: len(values)], frames["t"].attrs),
            **{axis: frames[axis] for axis in system.space},
        },
        attrs={
            "status": "diverged" if trajectory.failure else "completed",
            "reason": trajectory.failure or f"reached t = {times[-1]:g}",
            "method": trajectory.method,
            "boundary": describe_boundaries(problem.axes),
            "notes": "\n".join(notes),
        },
    )
