"""The forward model: from constants and curves, through a simulation, to the samples of one window."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import sympy

from symid.errors import InputError
from symid.experiment.balance import Balances, size_symbol
from symid.experiment.choices import SUBCELLS
from symid.experiment.forcing import Forcing
from symid.experiment.formula import Parameters, formula_of
from symid.experiment.galerkin import Galerkin, Space, along_axes
from symid.experiment.mesh import Basis
from symid.experiment.radau import DAMPED_STEPS, RULE, Radau, Step
from symid.experiment.sensors import Probe
from symid.experiment.windows import Window
from symid.observation.points import Samples
from symid.prediction.dynamics import Diverged
from symid.symbolic.parametric import slope_of

# The values, in units of a field's size, among which the inverse of a sensor is first looked up.
_TRIED_LEVELS = np.sinh(np.linspace(4, -4, 161))


def _inverse(
    sensor: sympy.Expr, level: sympy.Symbol, readings: np.ndarray, known: Mapping, splines: Mapping
) -> np.ndarray:
    """The field at which a sensor gives these readings, or comes nearest to them."""
    if sensor == level:
        return readings
    formula, size = formula_of((sensor, slope_of(sensor, level))), known[size_symbol(level.field)]
    somewhere = {symbol: np.ravel(values)[:1] for symbol, values in known.items()}
    table = formula(somewhere | {level: size * _TRIED_LEVELS[:, None]}, splines)[0][:, 0]
    misses = np.nan_to_num(abs(readings[..., :1] - table), nan=np.inf)
    field, reach = size * _TRIED_LEVELS[misses.argmin(axis=-1), None], size
    for _ in range(DAMPED_STEPS):
        value, slope = formula({**known, level: field}, splines)
        step = np.nan_to_num((readings - value) / slope).clip(-reach, reach)
        field, reach = field + step, 0.7 * reach
        if abs(step).max() < 1e-12 * size:
            break
    return field


class Simulator:
    """Simulates one window on one mesh. `failure` and the `step_count` are of its last run."""

    def __init__(self, balances: Balances, window: Window, bases: Sequence[Basis]) -> None:
        self.balances, self.window, self.space = balances, window, Space(balances, bases)
        self.system, self.failure, self.step_count = Galerkin(self.space), "", 0

    @cached_property
    def _projection(self) -> tuple[dict, list[np.ndarray]]:
        bases = self.space.bases
        subcells = SUBCELLS[len(bases)] if self.balances.initial else 1
        points = np.ix_(*(basis.quadrature(subcells)[0] for basis in bases))
        return self.space.coordinates(points, subcells), [basis.projector(subcells) for basis in bases]

    def _first_state(self, parameters: Parameters) -> np.ndarray:
        """The projection of the initial fields. An algebraic one gets a guess."""
        balances, space = self.balances, self.space
        state = np.zeros((space.size, 1, parameters.members))
        for name, rows in space.slices.items():
            variable = balances.setup.sensor_of(name) or ""
            if name in balances.initial or name in balances.first_frames:
                state[rows] = self._projected(name, variable, parameters).reshape(-1, *state.shape[1:])
            elif variable in self.window.samples and balances.sensors[variable] == balances.level(name):
                state[rows] = self.window.samples[variable].values.mean()
            else:
                state[rows] = parameters.constants[size_symbol(name)]
        return state

    def _projected(self, name: str, variable: str, parameters: Parameters) -> np.ndarray:
        """The coefficients of a field's declared state, or of the one that gives the first frame."""
        balances, space, (coordinates, projectors) = self.balances, self.space, self._projection
        known = {**parameters.constants, space.time: np.array([[self.window.start]]), **coordinates}
        expression = space.smoothed(balances.initial.get(name, balances.first_frames.get(name)), True)
        values = formula_of((expression,))(known, parameters.splines)[0]
        values = np.broadcast_to(values, (*(p.shape[1] for p in projectors), 1, parameters.members))
        if variable and name not in balances.initial:
            sensor = space.smoothed(balances.sensors[variable])
            values = _inverse(sensor, balances.level(name), values, known, parameters.splines)
        coefficients = np.array(along_axes(projectors, values))
        for side, content in balances.reservoirs(name):
            coefficients[-side] = formula_of((content,))(known, parameters.splines)[0]
        return coefficients

    def steps(self, parameters: Parameters, tolerance: float, most_steps: int) -> Iterator[Step]:
        """Raises `Diverged` if the simulation fails. A steady state is one step that spans all times."""
        system, start, end = self.system, self.window.start, self.window.end
        sizes = [parameters.constants[size_symbol(name)][0] for name in self.space.slices]
        # Neither a far cell nor a tiny one at a wall should rule the steps.
        volumes = np.minimum(system.volumes, np.median(system.volumes))
        # The error of a velocity counts only as far as it moves its field.
        is_field = [name in self.balances.orders for name in self.space.slices]
        scales, weights = np.repeat(sizes, len(volumes)), np.kron(is_field, volumes)
        radau = Radau(system, parameters, scales, weights, tolerance)
        state = self._first_state(parameters)
        if self.balances.is_steady or end == start:
            if end > start and self.balances.dynamics.has(self.space.time):
                raise InputError("A steady law cannot follow what changes in time. Give each time as a run.")
            times = np.linspace(start, end + (end == start), 4)[:, None]
            yield Step(times, radau.consistent(state, times[0]).repeat(4, axis=1))
            return
        schedule = self._forcing.schedule(start, end, parameters)
        yield from radau.steps(state, schedule.switches, schedule.longest, schedule.allowance(most_steps))

    @cached_property
    def _forcing(self) -> Forcing:
        return Forcing(self.balances)

    def reader(self, expression: sympy.Expr, samples: Samples) -> tuple[Probe, np.ndarray, np.ndarray]:
        """A probe at the distinct places of some samples, and the place and time of each sample."""
        places = np.nan_to_num(samples.places[:, 1:], nan=np.inf)
        _, firsts, numbers = np.unique(
            np.c_[places, np.zeros(len(places))], axis=0, return_index=True, return_inverse=True
        )
        return (
            Probe(self.space, samples.places[firsts, 1:], [expression]),
            numbers.ravel(),
            samples.places[:, 0],
        )

    @cached_property
    def readers(self) -> list[tuple[Probe, np.ndarray, np.ndarray]]:
        return [self.reader(self.balances.sensors[name], some) for name, some in self.window.samples.items()]

    def read(
        self,
        readers: Sequence[tuple[Probe, np.ndarray, np.ndarray]],
        parameters: Parameters,
        tolerance: float,
        most_steps: int,
    ) -> list[np.ndarray]:
        """What each reader sees, of shape (samples, members). It is NaN from where a simulation diverged.

        Within a step, a reading is the cubic through those at its nodes.
        """
        readings = [np.full((len(times), parameters.members), np.nan) for *_, times in readers]
        done, self.failure, self.step_count = [0] * len(readers), "", 0
        try:
            with np.errstate(all="ignore"):
                for step in self.steps(parameters, tolerance, most_steps):
                    begin, finish = step.times[[0, -1]]
                    self.step_count += 1
                    for number, (probe, places, times) in enumerate(readers):
                        reach = (
                            finish[0]
                            + 1e-12 * (finish[0] - self.window.start)
                            + 8 * np.spacing(abs(finish[0]))
                        )
                        rows = slice(done[number], np.searchsorted(times, reach, "right"))
                        if rows.stop > rows.start:
                            known = {**parameters.constants, self.space.time: step.times}
                            (nodes,) = probe(step.states, known, parameters.splines)
                            clock = slice(None if np.ptp(step.times, axis=1).any() else 1)
                            weights = RULE.interpolation(
                                (times[rows, None] - begin[clock]) / (finish - begin)[clock]
                            )
                            readings[number][rows] = np.einsum("skm,smk->sm", nodes[places[rows]], weights)
                            done[number] = rows.stop
        except Diverged as failure:
            self.failure = str(failure)
        return readings

    def predict(self, parameters: Parameters, tolerance: float, most_steps: int) -> np.ndarray:
        """The samples of the window, as (samples, members). Raises `Diverged` unless they are finite."""
        predicted = np.concatenate(self.read(self.readers, parameters, tolerance, most_steps))
        if not np.isfinite(predicted).all():
            raise Diverged(self.failure or "What the sensor reads is not finite.")
        return predicted
