"""The mesh of one window, from the places of its samples, walls and jumps."""

from math import prod

import numpy as np
import sympy

from symid.experiment.balance import Balances
from symid.experiment.choices import CELLS, FAR, GRADING, MOST_UNKNOWNS
from symid.experiment.formula import Parameters
from symid.experiment.jumps import SCANNED_POINTS, switches, zeros_of
from symid.experiment.mesh import Basis, graded_breaks
from symid.experiment.windows import Window
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.reductions import at

# On the coarsest mesh, each cell is larger than its neighbour by this share, times the number of axes.
GROWTH = 0.35
# On the coarsest mesh, a well's radius is this share of the nearest sample's.
WELL_RADIUS = 1e-4


def is_closed(balances: Balances, axis: str, side: int) -> bool:
    """Whether a wall only sets derivatives to zero, so that it makes no boundary layer."""
    walls = [
        wall for (_, a, end), some in balances.walls.items() if (a, end) == (axis, side) for wall in some
    ]
    slopes = [wall.source.as_coeff_Mul()[1] for wall in walls]
    return all(isinstance(slope, FieldDerivative) and any(slope.orders) for slope in slopes)


def landmarks(balances: Balances, window: Window, axis: str) -> np.ndarray:
    """The places along an axis at which something is measured, or at which a wall acts."""
    setup = balances.setup
    sampled = window.places[:, setup.scope.array_axes.index(axis)]
    probed = [
        float(v)
        for node in balances.expressions.atoms(at)
        for a, v in node.place.items()
        if a.name == axis and v.is_number
    ]
    walls = [end for side, end in enumerate(setup.domain[axis]) if not is_closed(balances, axis, side)]
    marks = np.r_[sampled, probed, walls]
    return np.unique(marks[np.isfinite(marks)])


def jumps_along(balances: Balances, axis: str, marks: np.ndarray, parameters: Parameters) -> np.ndarray:
    """The places at which the law, the initial state or a sensor's region jumps, as far as they are known."""
    ends, symbol = balances.setup.domain[axis], sympy.Symbol(axis)
    known = {*balances.setup.scope.coordinates, *parameters.constants}
    levels = [level for level in switches(balances.expressions, symbol) if level.free_symbols <= known]
    if np.isfinite(ends).all():
        # A point source may lie on a wall.
        scanned = np.mean(ends) + np.ptp(ends) * np.linspace(-0.500001, 0.500001, SCANNED_POINTS)
    else:
        scanned = np.sinh(np.linspace(-20, 20, SCANNED_POINTS - 1)) * (abs(marks).max(initial=0) or 1) / FAR
    zeros = zeros_of(levels, symbol, scanned, parameters.base)[:, 0]
    return zeros[np.isclose(zeros, zeros.clip(*ends), atol=1e-12 * np.diff(scanned).min())].clip(*ends)


def core_of(marks: np.ndarray, ends: tuple[float, float]) -> tuple[float, float]:
    """The span of some places or, if they are one, of the finite walls too."""
    if len(set(marks)) < 2:
        marks = np.r_[marks, [end for end in ends if np.isfinite(end)]]
    if len(set(marks)) < 2:
        centre = marks[0] if len(marks) else 0.0
        marks = np.clip(centre + (abs(centre) or 1.0) * np.array([-1, 1]), *ends)
    return float(marks.min()), float(marks.max())


def _knot_features(balances: Balances, axis: str, parameters: Parameters) -> list[tuple[float, float]]:
    """The middle and the width of each knot interval of the splines that vary along an axis."""
    tables = [
        (t.name, n)
        for t in balances.tables
        for n, a in enumerate(t.arguments)
        if a.free_symbols == {sympy.Symbol(axis)}
    ]
    breaks = [np.unique(parameters.splines[name].t[place]) for name, place in set(tables)]
    return [pair for some in breaks for pair in zip((some[1:] + some[:-1]) / 2, np.diff(some), strict=True)]


def bases_of(balances: Balances, window: Window, parameters: Parameters, refinement: float) -> list[Basis]:
    """A basis for each axis. A `refinement` of 2 halves the cells, as far as the limit of unknowns allows."""
    setup, layouts = balances.setup, []
    scope, count = setup.scope, len(setup.scope.space)
    for index, axis in enumerate(scope.space, 1):
        (low, high), marks = setup.domain[axis], landmarks(balances, window, axis)
        jumps = jumps_along(balances, axis, marks, parameters)
        core = core_of(np.r_[marks, jumps], (low, high))
        size, is_radius = (core[1] - core[0]) / CELLS[count], axis == scope.geometry.curved_axis(scope.space)
        walls = [end for side, end in enumerate((low, high)) if not is_closed(balances, axis, side)]
        features = [(place, size / GRADING[count]) for place in (*walls, *jumps) if np.isfinite(place)]
        if is_radius and low in walls and np.isfinite(low):
            # Around a well, the field varies as the logarithm or a low power of the radius.
            low = low or np.min(marks[marks > 0], initial=core[1]) * WELL_RADIUS / refinement**8
            features.append((low, GROWTH * low))
        reach = FAR ** (1 / count) * refinement**2 * (core[1] - core[0])
        ends = max(low, core[0] - reach), min(high, core[1] + reach)
        degree = 3 if max(orders[index] for orders in balances.orders.values()) <= 2 else 5
        power = {"polar": 1, "spherical": 2}.get(scope.geometry.kind, 0) * is_radius
        features += _knot_features(balances, axis, parameters)
        layouts.append(
            (ends, core, size, np.reshape(features, (-1, 2)), (degree, axis in setup.periodic, power))
        )
    while True:
        bases = [
            Basis(
                graded_breaks(
                    *ends,
                    core,
                    size / refinement,
                    GROWTH * count / refinement,
                    features / [1, refinement],
                    kind[0],
                ),
                *kind,
            )
            for ends, core, size, features, kind in layouts
        ]
        excess = len(balances.fields) * prod(basis.size for basis in bases) / MOST_UNKNOWNS[count]
        if excess <= 1 or all(len(basis.breaks) <= basis.degree + 1 for basis in bases):
            return bases
        refinement /= max(excess ** (1 / count), 1.05)
