"""Constants under their own names, and the choice between two hypotheses."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy.integrate import solve_ivp
from tables import Bench, Row, count, percent

import symid
from symid import systems

HYPOTHESES = {
    "Fisher": "u_t = D*u_xx + r*u*(1 - u/K)",
    "porous": "u_t = D*diff(u/K*u_x, x) + r*u*(1 - u/K)",
}
TRUTH = {"D": 0.2, "r": 0.8, "K": 2.0, "2*sqrt(D*r)": 0.8}
DRAWS_IN_A_ROUND = 25


def colony(law: str, frames: int = 61, stride: int = 2) -> xr.Dataset:
    """Two colonies in mm and s, from a fourth-order solver on a finer grid than is recorded."""
    x, t = np.arange(400) / 20, np.linspace(0, 6, frames)
    start = 0.06 + 1.8 * np.exp(-((x - 6) ** 2)) + 0.6 * np.exp(-((x - 14) ** 2) / 0.6)

    def rate(_: float, u: np.ndarray) -> np.ndarray:
        flux = u if law == "Fisher" else u**2 / 4
        bend = sum(weight * np.roll(flux, move) for move, weight in enumerate([-1, 16, -30, 16, -1], -2))
        return 0.2 * bend / (12 * x[1] ** 2) + 0.8 * u * (1 - u / 2)

    u = solve_ivp(rate, (0, 6), start, t_eval=t, rtol=1e-7, atol=1e-9).y.T
    axes = {"t": ("t", t, {"units": "s"}), "x": ("x", x, {"units": "mm"})}
    return xr.Dataset({"u": (("t", "x"), u, {"units": "mM"})}, axes).isel(x=slice(None, None, stride))


def _derived(seed: int) -> list[tuple[float, bool, str]]:
    model = symid.discover(systems.add_noise(colony("Fisher"), 0.05, seed=seed), HYPOTHESES["Fisher"])
    pairs = zip(map(model.derive, TRUTH), TRUTH.values(), strict=True)
    return [(abs(n.value / true - 1), n.interval[0] <= true <= n.interval[1], n.units) for n, true in pairs]


def constants(bench: Bench) -> Iterator[Row]:
    """Fisher's equation at 5% noise."""
    seeds = range(DRAWS_IN_A_ROUND * bench.rounds.start, DRAWS_IN_A_ROUND * bench.rounds.stop)
    for name, results in zip(TRUTH, zip(*bench.pool.map(_derived, seeds), strict=True), strict=True):
        errors, covered, units = zip(*results, strict=True)
        yield {
            "number": name,
            "unit": units[0],
            "median error": percent(np.median(errors)),
            "intervals that hold the truth": count(covered),
        }


def _compared(law: str, frames: int, level: float, seed: int) -> tuple[bool, bool, bool]:
    clean = colony(law, frames, 2 if frames > 5 else 12)
    ranking = symid.compare(systems.add_noise(clean, level, seed=seed), HYPOTHESES)
    return ranking.models[0].name == law, ranking.winner == law, ranking.winner not in (law, None)


def hypotheses(bench: Bench) -> Iterator[Row]:
    """Fisher's equation against its porous form, on 200 points by 61 frames or 34 by 5."""
    cases = [(law, *sampling) for sampling in ((61, 0.05), (5, 0.3), (5, 0.5)) for law in HYPOTHESES]
    for (law, frames, level), results in bench.trials(_compared, cases):
        first, won, lost = map(count, zip(*results, strict=True))
        yield {
            "true law": law,
            "frames": str(frames),
            "noise": percent(level),
            "ranked first": first,
            "called the winner": won,
            "the other called the winner": lost,
        }
