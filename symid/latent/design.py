"""How fine the latent grid is: from the samples' spectrum at first, and finer while the answer moves."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from symid.inference.admissibility import space_order
from symid.inference.choices import FEW
from symid.latent.grid import DEGREE, Grid, Line
from symid.latent.inverse_problem import InverseProblem, TooLargeError
from symid.latent.kriging import Process
from symid.symbolic.flux_form import lower

# What the grid cannot hold stays under this share of the noise that is left in the smoothed field.
GRID_ERROR = 0.05
# In lengths of the process. The finest step is where a smooth field has long left the Matérn spectrum.
STEP_RANGE = (0.08, 0.3)
# An element's cubic is as accurate as so many even steps.
STEPS_PER_ELEMENT = 3.5
# Each refinement divides a step by this, and so the error by about five.
REFINEMENT = 1.4
FEWEST_ELEMENTS = 3
# Of `work_of`. This takes about 2 s for each step.
MAX_WORK = 1e9
# The same with their square, which takes about a gigabyte.
MAX_STORAGE = 3e6
# The most for what a fit can do without: a step on a finer grid, or one step for each proposal of a round.
SPARE_WORK = 0.15 * MAX_WORK
# Rather than be refused, a grid may have as few steps as this between two probes.
STEPS_PER_GAP = 3.0


# Times, and how far a field has come by each, from 0 to 1.
Pace = tuple[np.ndarray, np.ndarray]


def pace_of(grid: Grid, state: np.ndarray, spreads: np.ndarray) -> Pace:
    """Integrate the root of the field's acceleration, which is the inverse of the time in which it turns."""
    rates = grid.rate(state[..., grid.inner.ravel()]) / spreads[:, None]
    turns = np.sqrt(np.mean(np.diff(rates, axis=0) ** 2, axis=(1, 2))) / np.diff(grid.times[1:])
    progress = np.cumsum(np.sqrt(np.append(turns[0], turns)) * np.diff(grid.times))
    if not progress[-1] > 0:
        return grid.times, np.linspace(0, 1, len(grid.times))
    return grid.times, np.append(0, progress / progress[-1])


def _matern_cutoff(share: float) -> float:
    """The wavenumber beyond which a Matérn 5/2 process of unit length has this small share of its variance.

    With a = sqrt(5), its spectrum is 16/3 a**5 / (a**2 + k**2)**3, so the tail holds 16 (a/k)**5 / (15 pi).
    """
    return np.sqrt(5) * (16 / (15 * np.pi * share)) ** (1 / 5)


def _steps_for(process: Process, count: float, spans: np.ndarray) -> np.ndarray:
    """The steps whose Nyquist wavenumber leaves out only a small part of the noise after smoothing."""
    lengths = np.array(process.lengths)
    # So many samples lie within half a length of a point, and are averaged there.
    neighbours = max(count * np.prod(np.minimum(lengths / 2 / spans, 1)), 1.0)
    allowed = (GRID_ERROR * process.noise / process.amplitude) ** 2 / neighbours
    return lengths * np.clip(np.pi / _matern_cutoff(allowed), *STEP_RANGE)


def choose_steps(problem: InverseProblem) -> np.ndarray:
    """Choose the step along each axis, time first. Raises a `TooLargeError` if no grid is affordable."""
    places = [problem.places(run) for run in range(len(problem.runs))]
    spans = np.mean([np.ptp(points, axis=0) for points in places], axis=0)
    counts = {name: np.mean([len(run[name].values) for run in problem.runs]) for name in problem.sums}
    steps = np.min(
        [_steps_for(problem.measured[name], float(count), spans) for name, count in counts.items()], axis=0
    )
    # Before it is refused, a grid may be two refinements coarser than the spectrum asks.
    coarser = [REFINEMENT * steps, REFINEMENT**2 * steps]
    if len(spans) > 1:
        # A few probes tell the field's lengths poorly, and show nothing that is far finer than their gap.
        probes = np.mean([len(np.unique(points[:, 1:], axis=0)) for points in places])
        gap = (np.prod(spans[1:]) / probes) ** (1 / len(spans[1:]))
        coarser.append(np.maximum(coarser[-1], (np.arange(len(spans)) > 0) * gap / STEPS_PER_GAP))
    # A second opinion must be quick, so it is sought only where even a finer grid would be spare work.
    finer, budget = (REFINEMENT, SPARE_WORK) if problem.is_quick else (1, MAX_WORK)
    for tried in [steps] if problem.is_quick else [steps, *coarser]:
        if is_affordable(problem, grids := make_grids(problem, tried / finer), budget):
            return tried
    sizes = " by ".join(map(str, (*grids[0].shape, len(grids[0].times))))
    raise TooLargeError(
        f"A latent field for this record would need {sizes} nodes for each of {len(problem.components)} "
        f"fields and {len(grids)} runs, which is beyond its limit. Crop the record to a few features across, "
        "or use fewer runs. Data that is fine enough to differentiate needs no latent field."
    )


def work_of(problem: InverseProblem, grids: Sequence[Grid], power: int = 3) -> float:
    """The elements of all runs times a power of the unknowns at one time: 3 for the time of a step."""
    return sum(grid.elements * float(grid.size * len(problem.components)) ** power for grid in grids)


def is_affordable(problem: InverseProblem, grids: Sequence[Grid], budget: float) -> bool:
    return work_of(problem, grids) <= budget and work_of(problem, grids, 2) <= MAX_STORAGE


def _edges(times: np.ndarray, step: float, pace: Pace | None) -> np.ndarray:
    """Place the elements' ends evenly in a blend of time and of the field's pace.

    Until that is known, the count of frames stands in, as people record more often where more happens.
    """
    count = max(ceil((times[-1] - times[0]) / (STEPS_PER_ELEMENT * step)), FEWEST_ELEMENTS)
    if len(times) <= FEW:
        parts = ceil(count / (len(times) - 1))
        return np.interp(np.arange((len(times) - 1) * parts + 1) / parts, np.arange(len(times)), times)
    times, progress = pace or (times, np.linspace(0, 1, len(times)))
    blend = (times - times[0]) / (times[-1] - times[0]) + progress
    return np.interp(np.linspace(0, 2, count + 1), blend, times)


def _line(points: np.ndarray, step: float, ghosts: int, periodic: bool) -> Line:
    high = points[-1] + periodic * np.median(np.diff(points))
    cells = max(ceil((high - points[0]) / step), DEGREE + 1 - 2 * ghosts * (not periodic))
    return Line(float(points[0]), float(high), cells | periodic, ghosts, periodic)


def make_grids(problem: InverseProblem, steps: np.ndarray, paces: Sequence[Pace] = ()) -> list[Grid]:
    """Make a grid for each run, which spans its samples and any declared walls."""
    library = problem.library
    parts = [part for term in library.terms if not term.instrument_only for part in term.parts]
    pieces = [piece for part in (*parts, *library.known) for piece in lower((part,))]
    # A law needs one condition at each wall for every two derivatives.
    ghosts, grids = max(ceil(max(map(space_order, pieces), default=0) / 2), 1), []
    for run, walls in enumerate(problem.walls):
        times, *space = problem.places(run).T
        lines = []
        for axis, name in enumerate(library.scope.space):
            points = np.unique([*space[axis], *(wall.position for wall in walls if wall.axis == axis)])
            lines.append(_line(points, steps[1 + axis], ghosts, name in problem.observations.periodic))
        grids.append(Grid(_edges(np.unique(times), steps[0], paces[run] if paces else None), lines))
    return grids
