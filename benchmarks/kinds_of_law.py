"""Coupled and complex fields, delays, lattices, kernels, and data as it comes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from public_files import example
from tables import Bench, Row, count, percent, tally

import symid
from symid import systems
from symid.systems import add_noise
from symid.systems.scoring import curve_error, score

Curve = Callable[[np.ndarray], np.ndarray]
Recording = Callable[[xr.Dataset, np.random.Generator], list[xr.Dataset]]


@dataclass(frozen=True)
class Case:
    """`source` is the name of an example, or a generator. Without `curves`, the coefficients are scored.

    `recorded` turns the noisy data into the runs that are fitted; the first of them is validated.
    """

    source: str | Callable[[], xr.Dataset]
    levels: tuple[float, ...]
    target: str
    ansatz: str | None = None
    curves: Mapping[str, Curve] = field(default_factory=dict)
    delay: float | None = None
    periodic: str = ""
    inputs: str = ""
    recorded: Recording = lambda data, random: [data]


@dataclass(frozen=True)
class Result:
    right: bool | None
    errors: dict[str, float]
    status: str
    validation: str


def _diffusivity(u: np.ndarray) -> np.ndarray:
    return 0.1 + 0.2 * u**2 / (1 + u**2)


def _normal_growth(slope: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + slope**2)


def _on_three_grids(data: xr.Dataset, random: np.random.Generator) -> list[xr.Dataset]:
    """Three stretches of the record, which share no sample."""
    cuts = [
        (slice(0, 34), slice(None)),
        (slice(34, 68), slice(None, None, 2)),
        (slice(68, None, 2), slice(60, 240)),
    ]
    return [data.isel(t=frames, x=points) for frames, points in cuts]


def _with_holes(data: xr.Dataset, random: np.random.Generator) -> list[xr.Dataset]:
    holed = data.copy(deep=True)
    holed.u[30:50, 100:130] = holed.u[:, 60:64] = np.nan
    return [holed]


def _with_points_missing(data: xr.Dataset, random: np.random.Generator) -> list[xr.Dataset]:
    return [data.where(random.random(data.u.shape) > 0.05)]


def _uneven(axis: str, data: xr.Dataset, random: np.random.Generator) -> list[xr.Dataset]:
    size = data.sizes[axis]
    return [data.isel({axis: np.sort(random.choice(size, 2 * size // 3, replace=False))})]


TERMS = "right terms"
CASES = {
    "FitzHugh-Nagumo": Case("fitzhugh_nagumo", (0.02,), "3%"),
    "Gray-Scott": Case("gray_scott", (0.02,), "3%"),
    "lambda-omega": Case("lambda_omega", (0.02,), "3%"),
    "a field as input": Case("steady_source", (0.05,), "3%", inputs="S"),
    "nls.mat": Case("nls.mat", (0, 0.2), "0.1% clean, 3% noisy"),
    "complex Ginzburg-Landau": Case("ginzburg_landau", (0, 0.02), TERMS),
    "klein_gordon.mat": Case("klein_gordon.mat", (0,), "0.1%"),
    "damped wave": Case("damped_wave", (0, 0.02), TERMS),
    "porous_fisher.mat": Case("porous_fisher.mat", (0,), TERMS),
    "porous_medium.mat": Case("porous_medium.mat", (0,), TERMS),
    "Cahn-Hilliard": Case("cahn_hilliard", (0, 0.02), TERMS),
    "unknown diffusivity": Case(
        partial(systems.nonlinear_diffusion, _diffusivity), (0.05,), "5%",
        "u_t = diff(D(u)*u_x, x)", {"D": _diffusivity},
    ),
    "Kuramoto-Sivashinsky in `u_x**2`": Case("flame_front", (0, 0.02), TERMS),
    "curve of the slope": Case(
        partial(systems.slope_driven_growth, _normal_growth), (0, 0.02), "",
        "u_t = D*u_xx + g(u_x)", {"g": _normal_growth},
    ),
    "divide.npy": Case("divide.npy", (0, 0.05), "3%", "u_t = c(x)*u_x + D*u_xx", {"c": lambda x: -1 / x}),
    "rate in time": Case(
        "varying_rate", (0.05,), "3%", "u_t = r(t)*u + D*u_xx", {"r": lambda t: 0.2 + 0.8 * np.cos(1.5 * t)}
    ),
    "known source": Case("oscillating_source", (0.05,), "3%", "u_t = a*sin(x)*sin(t) + D*u_xx"),
    "unknown source": Case(
        "oscillating_source", (0.05,), "3%", "u_t = s(x)*sin(t) + D*u_xx", {"s": lambda x: 0.8 * np.sin(x)}
    ),
    "Allen-Cahn on 48^3 points": Case(partial(systems.allen_cahn, dimensions=3), (0, 0.1), TERMS),
    "Mackey-Glass": Case(
        "mackey_glass", (0.01,), "5%, one sample",
        "u_t = b*u + f(u(t - tau))", {"f": lambda u: 0.2 * u / (1 + u**10)}, delay=17,
    ),
    "delayed PDE": Case(
        "delayed_diffusion", (0.01,), "",
        "u_t = D*u_xx + b*u + f(u(t - tau))", {"f": lambda u: 2 * u / (1 + u**10)}, delay=2,
    ),
    "coupled-map lattice": Case(
        "coupled_map_lattice", (0, 0.01), "1%", "u(t + 1) = f(u) + g(u(x - 1)) + g(u(x + 1))",
        {"f": lambda u: 0.7 * 3.95 * u * (1 - u), "g": lambda u: 0.15 * 3.95 * u * (1 - u)}, periodic="x",
    ),
    "nonlocal coupling": Case(
        "nonlocal_coupling", (0, 0.05), "5%", "u_t = f(u) + D*u_xx + convolve(K(x), u)",
        {"K": lambda x: -0.8 * np.exp(-((x - 0.5) ** 2) / 2)}, periodic="x",
    ),
    "burgers.mat on three grids": Case("burgers.mat", (0.05,), "2%", recorded=_on_three_grids),
    "burgers.mat with a hole and a mask": Case("burgers.mat", (0.05,), "2%", recorded=_with_holes),
    "burgers.mat with 5% missing": Case("burgers.mat", (0.05,), "2%", recorded=_with_points_missing),
    "burgers.mat uneven in x": Case("burgers.mat", (0.05,), "2%", recorded=partial(_uneven, "x")),
    "burgers.mat uneven in t": Case("burgers.mat", (0.05,), "2%", recorded=partial(_uneven, "t")),
}  # fmt: skip
DELAY = "delay"


def _trial(folder: Path | None, name: str, level: float, seed: int) -> Result:
    case = CASES[name]
    clean = example(folder, case.source) if isinstance(case.source, str) else case.source()
    runs = case.recorded(add_noise(clean, level, seed=seed), np.random.default_rng([seed, 1]))
    model = symid.discover(runs, case.ansatz, periodic=case.periodic, inputs=case.inputs)
    record = model.to_dict()
    right, errors = None, {curve: curve_error(record, curve, truth) for curve, truth in case.curves.items()}
    if not case.curves:
        scored = score(record, clean.attrs["equation"])
        right, errors = scored.right, {"coefficients": scored.error}
    if case.delay:
        errors[DELAY] = abs(model.parameters.get("tau", 0) - case.delay) / float(clean.t[1] - clean.t[0])
    return Result(right, errors, model.status, symid.Model.from_dict(record).validate(runs[0]).status)


def _error_text(name: str, error: float) -> str:
    return f"{name} {error:.2g} samples" if name == DELAY else f"{name} {percent(error)}"


def laws(bench: Bench) -> Iterator[Row]:
    """Each kind of law at its generator's full size. An empty ansatz is the built-in one."""
    cases = [(name, level) for name, case in CASES.items() for level in case.levels]
    for (name, level), results in bench.trials(partial(_trial, bench.data), cases, level=1):
        case = CASES[name]
        medians = {key: np.median([trial.errors[key] for trial in results]) for key in results[0].errors}
        yield {
            "law": name,
            "ansatz": f"`{case.ansatz}`" if case.ansatz else "",
            "noise": percent(level),
            "draws": str(len(results)),
            "right terms": "" if case.curves else count([trial.right for trial in results]),
            "median error": ", ".join(_error_text(*pair) for pair in medians.items()),
            "target": case.target,
            "status": tally(trial.status for trial in results),
            "validation": tally(trial.validation for trial in results),
        }
