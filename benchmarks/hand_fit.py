"""symid beside the fit that a scientist writes by hand: simulate the textbook law, and call `least_squares`.

Both are told the law and see the same samples. Each then forecasts samples that neither has seen, from the
first frame and the outer probes. symid's constants also go into the hand fit's simulation. The generated
records obey a law that differs from the told one by 5 to 20%.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from measuring import timed
from public_files import path_of
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from scipy.signal import lsim
from tables import Bench, Row, count

import symid

# Of each kind, probes and assays.
GENERATED = 100
# The hand fit's grid between the outer probes has so many cells.
CELLS = 48
HELD_SHARE = 0.25
# symid's error may be this many times the hand fit's.
ALLOWED = 1.05

# By name, the term that each constant multiplies in a law of transport.
TRANSPORT = {"D": "D*u_xx", "v": "-v*u_x", "k": "-k*u"}
FISHER = "u_t = D*u_xx + r*u*(1 - u/K)"


class Contest(NamedTuple):
    """Runs to fit, and `errors(constants, held)` of simulating the fitted or the held-out samples.

    `start` is the hand fit's first guess of each constant. `forecast_errors` are those of a model of symid.
    """

    runs: Sequence[xr.Dataset]
    ansatz: str
    start: dict[str, float]
    errors: Callable[[dict[str, float], bool], np.ndarray]
    forecast_errors: Callable[[symid.Model], np.ndarray]


class Outcome(NamedTuple):
    """Ratios to the hand fit: the held-out errors of symid's forecast and of its constants, and time."""

    forecast_error: float
    constants_error: float
    time: float


def between_probes(data: xr.Dataset, D: float, v: float = 0.0, k: float = 0.0) -> np.ndarray:
    """The errors at the inner probes of a simulation whose walls follow the outer ones."""
    u, x = data.u.values, np.linspace(*data.x.values[[0, -1]], CELLS + 1)
    h, rows = x[1] - x[0], np.arange(CELLS - 1)
    rates = np.zeros((CELLS - 1, CELLS + 1))
    for shift, weight in enumerate([D / h**2 + v / (2 * h), -2 * D / h**2 - k, D / h**2 - v / (2 * h)]):
        rates[rows, rows + shift] = weight
    sampler = np.array([np.interp(data.x[1:-1], x, unit) for unit in np.eye(CELLS + 1)]).T
    system = rates[:, 1:-1], rates[:, [0, -1]], sampler[:, 1:-1], sampler[:, [0, -1]]
    times = np.linspace(0, np.ptp(data.t.values), len(u))
    simulated = lsim(system, u[:, [0, -1]], times, np.interp(x[1:-1], data.x, u[0]))[1]
    return simulated.reshape(len(u), -1) - u[:, 1:-1]


def from_first_frame(data: xr.Dataset, is_inner: bool, D: float, r: float, K: float) -> np.ndarray:
    """The errors of Fisher's law from the first frame, between closed walls, at the inner places or all."""
    u, t, h = data.u.values, data.t.values, float(data.x[1] - data.x[0])

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        return D * np.diff(np.r_[u[0], u, u[-1]], 2) / h**2 + r * u * (1 - u / K)

    simulated = solve_ivp(rate, t[[0, -1]], u[0], t_eval=t, rtol=1e-6, atol=1e-9 * u.max()).y.T
    return (simulated - u)[1:, 1:-1] if is_inner else (simulated - u)[1:]


def forecast_errors(model: symid.Model, data: xr.Dataset, first: int) -> np.ndarray:
    """At the inner places from this frame on, whose samples the simulation does not see."""
    check = model.validate(data, span=data.t.values[[first, -1]].tolist())
    return (check.simulated.u.reindex_like(data, method="nearest") - data.u).values[first:, 1:-1]


def probe_contest(data: xr.Dataset, start: dict[str, float]) -> Contest:
    """The last quarter of the record is held out."""
    cut = round((1 - HELD_SHARE) * data.sizes["t"])
    fitted = data.isel(t=slice(cut))

    def errors(constants: dict[str, float], held: bool) -> np.ndarray:
        return between_probes(data, **constants)[cut:] if held else between_probes(fitted, **constants)

    ansatz = "u_t = " + " + ".join(TRANSPORT[name] for name in start)
    return Contest([fitted], ansatz, start, errors, lambda model: forecast_errors(model, data, cut))


def assay_contest(
    fitted: Sequence[xr.Dataset], others: Sequence[xr.Dataset], start: dict[str, float]
) -> Contest:
    def errors(constants: dict[str, float], held: bool) -> np.ndarray:
        return np.array([from_first_frame(run, held, **constants) for run in (others if held else fitted)])

    return Contest(
        fitted, FISHER, start, errors, lambda m: np.array([forecast_errors(m, run, 1) for run in others])
    )


def generated_probes(seed: int) -> Contest:
    """Probes in a medium that has layers, a diffusivity that follows the field, or a second store."""
    random = np.random.default_rng([seed, 1])
    wrong, flaw = random.uniform(0.05, 0.2) * random.choice([-1, 1]), seed % 3
    truth = {"D": 1.0, **[{}, {"v": random.uniform(1, 6)}, {"k": random.uniform(0.5, 3)}][seed // 3 % 3]}
    paces, phases = 40 * random.uniform(0.03, 1, (2, 5)) ** 2, random.uniform(0, 7, (2, 5))
    x, sizes = np.linspace(0, 1, 81), np.array([[1.0], [random.uniform(0, 0.6)]]) / np.sqrt(5)
    layers = np.tanh(8 * (x[1:] - random.uniform(0.3, 0.7)))

    def rate(t: float, state: np.ndarray) -> np.ndarray:
        low, high = (sizes * np.sin(paces * t + phases)).sum(axis=1)
        u, held = np.r_[low, state[::2], high], state[1::2]
        flux = (1 + wrong * [layers, u[1:] + u[:-1], 0][flaw]) * np.diff(u) / x[1]
        exchange = 5 * (u[1:-1] - held)
        change = (np.diff(flux) - truth.get("v", 0) * (u[2:] - u[:-2]) / 2) / x[1] - truth.get("k", 0) * u[
            1:-1
        ]
        return np.column_stack([change - 2 * abs(wrong) * (flaw == 2) * exchange, exchange]).ravel()

    t = 1 + 0.015 * np.arange(round(200 * 10 ** random.random()))
    inner = (
        solve_ivp(rate, (0, t[-1]), np.zeros(158), "LSODA", t, lband=2, uband=2, rtol=1e-6, atol=1e-8)
        .y[::2]
        .T
    )
    places = np.unique(np.linspace(2, 76, random.integers(4, 13)).round().astype(int))
    values = inner[:, places] + inner.std() * 0.003 * 10 ** random.random() * random.normal(
        size=(len(t), len(places))
    )
    values += 0.02 * inner.std() * random.normal(size=len(places)) * (random.random() < 0.3)
    data = xr.Dataset({"u": (("t", "x"), values)}, {"t": t, "x": x[1:-1][places]})
    return probe_contest(data, {name: value * 2 ** random.uniform(-1, 1) for name, value in truth.items()})


def generated_assay(seed: int) -> Contest:
    """Counts of cells that close a gap. They move faster when crowded, lag in growth, or need neighbours."""
    random = np.random.default_rng([seed, 2])
    wrong, flaw, columns = random.uniform(0.05, 0.2), seed % 3, int(random.integers(24, 50))
    truth = {"D": random.uniform(2e-3, 8e-3), "r": random.uniform(1.5, 3.5), "K": 60 * 10 ** random.random()}
    x, t = (np.arange(4 * columns) + 0.5) / (4 * columns), np.linspace(0, 1, random.integers(4, 8))

    def rate(t: float, u: np.ndarray) -> np.ndarray:
        flux = truth["D"] * (1 + 3 * wrong * (flaw == 0) * (u[1:] + u[:-1] - 1)) * np.diff(u) / (2 * x[0])
        growth = truth["r"] * u * (1 - u) * (1 + 3 * wrong * [0, 2 * t - 1, 2 * u - 1][flaw])
        return np.diff(np.r_[0, flux, 0]) / (2 * x[0]) + growth

    def dish() -> xr.Dataset:
        edge = abs(x - random.uniform(0.45, 0.55)) - random.uniform(0.12, 0.2)
        start = random.uniform(0.15, 0.25) * (1 + np.tanh(edge / 0.02))
        dense = solve_ivp(rate, (0, 1), start, "LSODA", t, lband=1, uband=1, rtol=1e-6, atol=1e-9).y.T
        counts = random.poisson(truth["K"] * dense.reshape(len(t), -1, 4).mean(axis=2).clip(0))
        return xr.Dataset({"u": (("t", "x"), 1.0 * counts)}, {"t": t, "x": x.reshape(-1, 4).mean(axis=1)})

    fitted, others = ([dish() for _ in range(count)] for count in (random.integers(1, 4), 3))
    return assay_contest(
        fitted, others, {name: value * 2 ** random.uniform(-1, 1) for name, value in truth.items()}
    )


def _renamed(data: xr.Dataset) -> xr.Dataset:
    ((name, field),) = data.items()
    return data.rename({name: "u", field.dims[1]: "x"})


def _soil(folder: Path | None) -> Contest:
    data = _renamed(symid.load(path_of(folder, "soil.csv")))
    even = data.interp(t=np.arange(data.t[0], data.t[-1], 3600)).interpolate_na("t")
    return probe_contest(even.coarsen(t=6, boundary="trim").mean(), {"D": 5e-3})


def _streambed(folder: Path | None) -> Contest:
    values = pd.read_csv(path_of(folder, "streambed.csv"), skiprows=1).iloc[8:1434, 2:6].to_numpy(float)
    axes = {"t": np.arange(len(values)) / 4, "x": [10.0, 20.0, 30.0, 40.0]}
    return probe_contest(xr.Dataset({"u": (("t", "x"), values)}, axes), {"D": 15.0})


def _cable(folder: Path | None) -> Contest:
    files = {node: path_of(folder, f"cable/data_V{node}.csv") for node in range(2, 14)}
    data = symid.load_probes(files).isel(t=slice(580, 3000))
    return probe_contest(data.rename({next(iter(data)): "u"}), {"D": 3.0, "k": 0.05})


def _scratch(folder: Path | None) -> Contest:
    """Two dishes are fitted, and the third is held out."""
    path = path_of(folder, "scratch/CellDensity_14.csv")
    dishes = [symid.load(path, field=f"u=Dens{number}") for number in (1, 2, 3)]
    dishes = [dish.rename({dish.u.dims[1]: "x"}) for dish in dishes]
    return assay_contest(dishes[:2], dishes[2:], {"D": 300.0, "r": 0.03, "K": 2e-3})


MEASURED = {"soil": _soil, "streambed": _streambed, "cable": _cable, "scratch assay": _scratch}


def hand_fit(contest: Contest) -> dict[str, float]:
    def constants(logarithms: np.ndarray) -> dict[str, float]:
        return {
            name: value * factor
            for (name, value), factor in zip(contest.start.items(), np.exp(logarithms), strict=True)
        }

    scale = contest.runs[0].u.values.std()
    fit = least_squares(
        lambda at: contest.errors(constants(at), False).ravel() / scale, np.zeros(len(contest.start))
    )
    return constants(fit.x)


def play(make: Callable[..., Contest], *arguments: object) -> Outcome:
    contest = make(*arguments)
    hand_seconds, by_hand = timed(hand_fit, contest)
    seconds, model = timed(symid.discover, list(contest.runs), contest.ansatz)
    found = {name: model.parameters.get(name, 0.0) for name in by_hand}
    ours = contest.forecast_errors(model), contest.errors(found, True)
    theirs = np.linalg.norm(contest.errors(by_hand, True))
    return Outcome(*(float(np.linalg.norm(errors) / theirs) for errors in ours), seconds / hand_seconds)


def _row(name: str, outcomes: Sequence[Outcome]) -> Row:
    *errors, times = np.transpose(outcomes)
    row = {"records": name}
    for simulation, ratios in zip(("forecast", "constants"), errors, strict=True):
        row[f"median error ratio, {simulation}"] = f"{np.median(ratios):.3f}"
        row[f"at most {ALLOWED}, {simulation}"] = count(list(ratios <= ALLOWED))
    return row | {"time ratio, median": f"{np.median(times):.1f}", "at most 5": count(list(times <= 5))}


def against_hand_fit(bench: Bench) -> Iterator[Row]:
    """Targets: at most 1.05 times its error in 90%, less in the median, and at most 5 times its time."""
    seeds = range(GENERATED * bench.rounds[0], GENERATED * (bench.rounds[0] + 1))
    jobs = {
        name: [bench.pool.submit(play, make, bench.data)] for name, make in MEASURED.items() if bench.data
    }
    kinds = {"generated probes": generated_probes, "generated assays": generated_assay}
    jobs |= {name: [bench.pool.submit(play, make, seed) for seed in seeds] for name, make in kinds.items()}
    outcomes = {name: [job.result() for job in some] for name, some in jobs.items()}
    outcomes["all generated"] = [outcome for name in kinds for outcome in outcomes[name]]
    return (_row(name, some) for name, some in outcomes.items())
