"""The Baer-Eiswirth medium on 160 x 160 cells, as one spiral and in defect chaos."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy
import xarray as xr
from tables import Bench, Row, percent, tally

import symid
from symid.systems import add_noise, baer_eiswirth, inhibitor_production
from symid.systems.scoring import curve_error

ANSATZ = "u_t = D*laplacian(u) + h(u, v); v_t = f(u) + b*v"
A, B = 0.84, 0.07
STATES = {"spiral": 0.05, "defect chaos": 0.09}
# Every so many points along each axis are enough to compare surfaces and to time waves.
THINNING = 5
# Fine enough that sampling moves the breakpoint by a twentieth of its tolerance.
CURVE_POINTS = 1001


@dataclass(frozen=True)
class Result:
    curve: float
    form: str
    breakpoint: float
    surface: float
    periods: tuple[float, float]
    status: str
    validation: str


def _local_laws(model: symid.Model) -> list:
    """Each right side without its derivatives, as a function of arrays u and v."""
    fields = [model.scope.field(name) for name in "uv"]
    sides = [equation.rhs for equation in model.equations]
    return [sympy.lambdify(fields, s.xreplace(dict.fromkeys(s.atoms(sympy.Derivative), 0))) for s in sides]


def _period(movie: xr.Dataset) -> float:
    """The median time between two rises of u through one half. NaN if no point sees two."""
    periods = []
    for series in movie.u.values[:, ::THINNING, ::THINNING].reshape(movie.sizes["t"], -1).T:
        (rises,) = np.nonzero((series[:-1] < 0.5) & (series[1:] >= 0.5))
        frames = rises + (0.5 - series[rises]) / (series[rises + 1] - series[rises])
        periods.extend(np.diff(np.interp(frames, range(len(series)), movie.t)))
    return float(np.median(periods)) if periods else np.nan


def _trial(state: str, level: float, seed: int) -> Result:
    clean = baer_eiswirth(eps=STATES[state], a=A, b=B)
    data = add_noise(clean, level, seed=seed)
    model = symid.discover(data, ANSATZ)
    record, (activator, inhibitor) = model.to_dict(), _local_laws(model)
    u, v = (clean[name].values[::THINNING, ::THINNING, ::THINNING] for name in "uv")
    surface = -u * (u - 1) * (u - (v + B) / A) / STATES[state]
    at = np.linspace(0, 1, CURVE_POINTS)
    simulated = model.simulate(clean.isel(t=0), t=clean.t, boundary="neumann")
    return Result(
        curve_error(record, "f", inhibitor_production),
        next((curve["kind"] for curve in record["equations"][1]["curves"]), "dropped"),
        float(at[np.argmax(np.diff(inhibitor(at, 0 * at), 2)) + 1]),
        float(np.linalg.norm(activator(u, v) - surface) / np.linalg.norm(surface)),
        (_period(clean), _period(simulated)),
        model.status,
        model.validate(data).status,
    )


def spiral(bench: Bench) -> Iterator[Row]:
    """Medians. Targets: f within 1% (5% under noise), its sharpest bend within 0.02 of 1/3, the rest 2%."""
    for (state, level), results in bench.trials(_trial, product(STATES, (0.0, 0.05)), level=1):
        observed, simulated = np.median([trial.periods for trial in results], axis=0)
        yield {
            "state": state,
            "noise": percent(level),
            "draws": str(len(results)),
            "curve error of f": percent(np.median([trial.curve for trial in results])),
            "form of f": tally(trial.form for trial in results),
            "its sharpest bend": f"{np.median([trial.breakpoint for trial in results]):.3f}",
            "error of h(u, v) on the data": percent(np.median([trial.surface for trial in results])),
            "period": f"{observed:.3f}",
            "re-simulated": f"{simulated:.3f} ({percent(abs(simulated / observed - 1))})",
            "status": tally(trial.status for trial in results),
            "validation": tally(trial.validation for trial in results),
        }
