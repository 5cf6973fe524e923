"""An experiment without unknowns, simulated at any times and places."""

from collections.abc import Mapping

import numpy as np
import sympy
import xarray as xr

from symid.errors import InputError
from symid.experiment.balance import Balances
from symid.experiment.choices import MOST_VALUES
from symid.experiment.forward import Simulator
from symid.experiment.meshing import bases_of
from symid.experiment.refinement import REFINEMENT
from symid.experiment.setup import Setup
from symid.experiment.shooting import MOST_STEPS, known_parameters
from symid.experiment.windows import Window, input_axes, splines_of_data
from symid.inference.choices import MAX_ROUNDS
from symid.observation.points import Samples
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.reductions import Reduction, at
from symid.symbolic.scope import TIME

# The first simulation has this tolerance. They are refined until they change by less than the second share.
FIRST_TOLERANCE, ACCURACY = 1e-3, 1e-4


def _varies_along(expression: sympy.Basic, axis: sympy.Symbol) -> bool:
    if isinstance(expression, Reduction):
        return isinstance(expression, at) and axis not in expression.place
    if expression.is_Symbol:
        return expression == axis or bool(derivatives_in(expression))
    return any(_varies_along(argument, axis) for argument in expression.args)


def simulate_setup(
    setup: Setup,
    data: xr.Dataset,
    times: np.ndarray,
    places: Mapping[str, np.ndarray],
    controls: Mapping[str, float],
) -> xr.Dataset:
    """The fields and the sensors' readings. `data` has any inputs, first frame, and walls that follow it.

    The attributes `status` and `reason` say whether it diverged. It then has only the frames before that.
    """
    balances, scope = Balances(setup, input_axes(setup, data)), setup.scope
    start = setup.start if setup.initial else float(data[TIME][0]) if balances.first_frames else times[0]
    if times[0] < start:
        raise InputError(f"The simulation starts at t = {start:g}, so it has no output at t = {times[0]:g}.")
    expressions = {name: balances.level(name) for name in setup.laws} | balances.sensors
    grids, samples = {}, {}
    for name, expression in expressions.items():
        grids[name] = {TIME: times} | {
            a: x for a, x in places.items() if _varies_along(expression, sympy.Symbol(a))
        }
        along = [grids[name].get(axis, [np.nan]) for axis in scope.array_axes]
        if np.prod(list(map(len, along))) > MOST_VALUES / len(along):
            raise InputError("The result would not fit in memory. Give fewer times or places.")
        points = np.stack(np.meshgrid(*along, indexing="ij"), axis=-1).reshape(-1, len(along))
        samples[name] = Samples(points, np.ones(len(points)))
    window = Window(0, start, samples, controls, *splines_of_data(balances, data))
    sizes, results = dict.fromkeys(balances.fields, 1.0), list[np.ndarray]()
    for level in range(-1, MAX_ROUNDS):
        # The first pass only finds the size of each field.
        known, factor = known_parameters(balances, window, sizes), REFINEMENT**level
        simulator = Simulator(balances, window, bases_of(balances, window, known, factor))
        readers = [simulator.reader(expressions[name], some) for name, some in samples.items()]
        former, results = (
            results,
            [r[:, 0] for r in simulator.read(readers, known, FIRST_TOLERANCE / factor**4, MOST_STEPS)],
        )
        spreads = [
            np.ptp(r[np.isfinite(r)]) or abs(r[0]) or 1.0 if np.isfinite(r[0]) else 1.0 for r in results
        ]
        sizes |= {
            name: spread for name, spread in zip(expressions, spreads, strict=True) if name in setup.laws
        }
        changes = [
            np.sqrt(np.mean((new - old) ** 2)) / s
            for new, old, s in zip(results, former, spreads, strict=False)
        ]
        if level > 0 and not np.max(changes) > ACCURACY:
            break
    fields = {
        name: xr.DataArray(r.reshape(list(map(len, grids[name].values()))), grids[name])
        for name, r in zip(expressions, results, strict=True)
    }
    result = xr.Dataset(fields)
    if simulator.failure:
        return result.dropna(TIME, how="all").assign_attrs(
            status="diverged", reason=simulator.failure, boundary=""
        )
    return result.assign_attrs(status="completed", reason="It reached the last time.", boundary="")
