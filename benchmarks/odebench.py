"""The 63 systems of ODEBench (d'Ascoli et al., ICLR 2024), as MDBench sets them (arXiv 2509.20529).

`odebench_systems.csv` states each system's rates, in u, v, w and z, and its two starts. A law is
fitted to the run from the first, and judged by its rates along the run from the second.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy
import xarray as xr
from measuring import timed
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import symid

TIMES = np.linspace(0, 10, 150)
# By the proportional noise, the share by which the rates of a right law may be off.
TOLERANCES = {0.0: 0.01, 0.1: 0.21}
# A law has the true terms if its constants can bring it this close, and none of them then vanishes.
EXACT, VANISHED = 1e-7, 1e-3

with (Path(__file__).parent / "odebench_systems.csv").open() as table:
    SYSTEMS = {int(row["number"]): row for row in csv.DictReader(table)}


class Outcome(NamedTuple):
    """`is_false` says that the status is `identified` with wrong terms, or with a constant far off."""

    is_right: bool
    status: str
    is_false: bool
    seconds: float
    law: str


def _has_true_terms(model: symid.Model, rates, true: np.ndarray) -> bool:
    """Whether some constants make the law exact, and those lie within two half-widths of the fitted ones."""
    fitted = np.array(list(model.symbols.values()))
    exact = least_squares(
        lambda c: np.nan_to_num(rates(c) - true).ravel(), fitted, x_scale=abs(fitted), gtol=None
    )
    if np.linalg.norm(exact.fun) > EXACT * np.linalg.norm(true) or np.any(abs(exact.x / fitted) < VANISHED):
        return False
    names = {symbol.symbol: symbol.name for equation in model.record.equations for symbol in equation.symbols}
    errors = np.sqrt(np.diag(model.record.covariance.of([names[symbol.name] for symbol in model.symbols])))
    return bool(np.all(abs(exact.x - fitted) <= 2 * 1.96 * errors))


def outcome(number: int, noise: float, seed: int) -> Outcome:
    system = SYSTEMS[number]
    rights = sympy.sympify(system["rates"].split(";"))
    names = "uvwz"[: len(rights)]
    field = sympy.lambdify(sympy.symbols(list(names)), rights)
    first, second = (
        solve_ivp(
            lambda _, y: field(*y),
            TIMES[[0, -1]],
            np.array(system[start].split(), float),
            "LSODA",
            TIMES,
            rtol=1e-5,
            atol=1e-7,
            first_step=1e-6,
        ).y
        for start in ("first start", "second start")
    )
    noisy = first * (1 + noise * np.random.default_rng([seed, number]).standard_normal(first.shape))
    data = xr.Dataset({name: ("t", values) for name, values in zip(names, noisy, strict=True)}, {"t": TIMES})
    seconds, model = timed(symid.discover, data)
    time, text = sympy.Symbol("t"), "; ".join(model.text())
    fields = [sympy.Function(name)(time) for name in names]
    laws = {equation.lhs: equation.rhs for equation in model.symbolic}
    if model.record.splines or laws.keys() != {u.diff(time) for u in fields}:
        return Outcome(False, model.status, model.status == "identified", seconds, text)
    law = sympy.lambdify([fields, time, list(model.symbols)], [laws[u.diff(time)] for u in fields])
    states, times = np.hstack([first, second]), np.tile(TIMES, 2)

    def rates(constants: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array(np.broadcast_arrays(times, *law(states, times, constants))[1:])

    true = np.array(np.broadcast_arrays(times, *field(*states))[1:])
    error, size = (
        np.linalg.norm(a[:, len(TIMES) :]) for a in (rates(list(model.symbols.values())) - true, true)
    )
    is_false = model.status == "identified" and not _has_true_terms(model, rates, true)
    return Outcome(bool(error < TOLERANCES[noise] * size), model.status, is_false, seconds, text)
