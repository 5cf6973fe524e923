"""Laws with a random force, and laws from tracks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from measuring import timed
from tables import Bench, Row, count, percent, share, tally

import symid
from symid import systems
from symid.systems.scoring import Score, curve_error, score

FIELDS: dict[str, Callable[..., xr.Dataset]] = {
    "Edwards-Wilkinson": systems.interface,
    "Kardar-Parisi-Zhang": partial(systems.interface, nonlinearity=0.5),
    "Allen-Cahn": systems.fluctuating_phases,
    "Cahn-Hilliard, conserved": partial(systems.fluctuating_phases, is_conserved=True, interval=0.05),
}
KERNEL = "u_t = D*u_xx + diff(u*convolve(K(x), u), x)"
PARTICLES, ATTRACTION = 8000, 10.0
PROBLEMS_IN_A_ROUND = 50


@dataclass(frozen=True)
class Result:
    score: Score
    status: str
    force_error: float
    validation: str
    seconds: float

    @property
    def is_false(self) -> bool:
        return self.status == "identified" and not (self.score.right and max(self.score.distances) <= 2)


def _result(clean: xr.Dataset, level: float, seed: int, validates: bool = True) -> Result:
    seconds, model = timed(symid.discover, data := systems.add_noise(clean, level, seed=seed))
    forces = [
        equation.random_force.strength if equation.random_force else 0.0
        for equation in model.record.equations
    ]
    error = float(np.max(abs(np.array(forces) / clean.force - 1)))
    check = model.validate(data).status if validates and all(forces) else "not run"
    return Result(score(model.to_dict(), clean.equation), model.status, error, check, seconds)


def _trial(name: str, level: float, is_thinned: bool, seed: int) -> Result:
    if name not in FIELDS:
        return _result(systems.fluctuating_gray_scott(seed=seed), level, seed)
    if is_thinned:
        clean = FIELDS[name](points=512, frames=2000, seed=seed)
        return _result(clean.isel(x=slice(None, None, 2), t=slice(None, None, 2)), level, seed, False)
    return _result(FIELDS[name](seed=seed), level, seed)


def _row(results: list[Result]) -> Row:
    return {
        "right terms": count([trial.score.right for trial in results]),
        "median error": percent(np.median([trial.score.error for trial in results])),
        "of the force": percent(np.median([trial.force_error for trial in results])),
        "status": tally(trial.status for trial in results),
        "falsely identified": str(sum(trial.is_false for trial in results)),
        "validation": tally(trial.validation for trial in results),
        "seconds": f"{np.median([trial.seconds for trial in results]):.1f}",
    }


def forces(bench: Bench) -> Iterator[Row]:
    """No options. A thinned record has every other point and frame of one that is twice as large."""
    cases = [(name, level, False) for name in FIELDS for level in (0, 0.1)]
    cases += [("Gray-Scott", 0.05, False), *((name, 0, True) for name in FIELDS)]
    for (name, level, is_thinned), results in bench.trials(_trial, cases):
        yield {"law": name + ", thinned" * is_thinned, "noise": percent(level), **_row(results)}


def generated_field(name: str, seed: int) -> tuple[xr.Dataset, float]:
    """One of the `FIELDS` with a random coefficient and force, and a level of noise for it."""
    random = np.random.default_rng([seed, 16])
    stiffness, force = random.uniform(0.6, 1.4, 2)
    options = {"force": 0.4 * force, "stiffness" if "Cahn" in name else "diffusivity": stiffness}
    return FIELDS[name](**options, seed=seed), random.choice([0, 0.03, 0.1])


def _generated(seed: int) -> tuple[str, Result]:
    name = list(FIELDS)[seed % len(FIELDS)]
    return name, _result(*generated_field(name, seed), seed, False)


def force_trust(bench: Bench) -> Iterator[Row]:
    """The four laws with random coefficients and forces, at 0, 3% or 10% noise."""
    seeds = range(PROBLEMS_IN_A_ROUND * bench.rounds.start, PROBLEMS_IN_A_ROUND * bench.rounds.stop)
    every = list(bench.pool.map(_generated, seeds))
    for law in (*FIELDS, "all"):
        results = [trial for name, trial in every if law in (name, "all")]
        yield {
            "law": law,
            "right terms": count([trial.score.right for trial in results]),
            "intervals that hold the truth": share([c for trial in results for c in trial.score.covered]),
            "status": tally(trial.status for trial in results),
            "falsely identified": str(sum(trial.is_false for trial in results)),
        }


DRIFT = "u_t = -0.5*u_x + u_xx"
TRACKS = {
    "drift and diffusion": ({}, DRIFT),
    "the same, positions alone": ({}, DRIFT),
    "the same, located within half a step": ({"localisation": 0.2}, DRIFT),
    "the same, dividing": ({"growth": 0.1, "particles": 5000}, f"{DRIFT} + 0.1*u"),
    "the same, in a plane": ({"dimensions": 2}, f"{DRIFT} + u_yy"),
    "attraction, with its ansatz": ({"attraction": ATTRACTION, "speed": 0}, ""),
}


def tracked_table(name: str, seed: int) -> tuple[pd.DataFrame, str | None]:
    """The table of one of the `TRACKS`, and its ansatz if it has one."""
    options, law = TRACKS[name]
    table = systems.tracks(**options, seed=seed)
    return table.drop(columns="id") if "alone" in name else table, None if law else KERNEL


def tracks_score(name: str, model: symid.Model) -> tuple[Score, float]:
    """The score of a model of one of the `TRACKS`, and the error of its kernel."""
    if law := TRACKS[name][1]:
        return score(model.to_dict(), law), np.nan
    if "D" not in model.parameters or not model.record.equations[0].curves:
        return Score(False, np.inf, []), np.inf
    (low, high), error = model.intervals["D"], abs(model.parameters["D"] - 1)
    kernel = curve_error(model.to_dict(), "K", lambda s: ATTRACTION / PARTICLES * s * np.exp(-(s**2) / 2))
    return Score(kernel < 1, error, [2 * error / (high - low)]), kernel


def _tracked(name: str, seed: int) -> tuple[Score, float, str]:
    model = symid.discover(*tracked_table(name, seed))
    return *tracks_score(name, model), model.status


def tracks(bench: Bench) -> Iterator[Row]:
    """About 8,000 particles over 100 frames, with no options."""
    for (name,), results in bench.trials(_tracked, [(name,) for name in TRACKS]):
        scores, kernels, statuses = zip(*results, strict=True)
        yield {
            "tracks": name,
            "right terms": count([scored.right for scored in scores]),
            "median error": percent(np.median([scored.error for scored in scores])),
            "of the kernel": "" if np.isnan(kernels[0]) else percent(np.median(kernels)),
            "intervals that hold the truth": count([c for scored in scores for c in scored.covered]),
            "status": tally(statuses),
        }
