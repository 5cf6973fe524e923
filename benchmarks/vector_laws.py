"""Flows, conservative laws, radii and controls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from lattice_boltzmann import wake
from measuring import timed
from tables import Bench, Row, count, percent, tally

import symid
from symid import systems
from symid.systems.scoring import score

VELOCITY = {"vectors": {"V": ["u", "v"]}}
FLOW = "V_t = -a*dot(V, grad(V)) + nu*laplacian(V) - grad(p); div(V) = 0"
SAMPLES = 5000


@dataclass(frozen=True)
class Case:
    """With a `viscosity`, the error is that of the viscosity alone."""

    source: Callable[[], xr.Dataset]
    levels: tuple[float, ...]
    options: dict[str, Any] = field(default_factory=dict)
    viscosity: float | None = None
    is_scattered: bool = False


def _cropped(**options: Any) -> xr.Dataset:
    return systems.navier_stokes(points=128, frames=80, **options).isel(x=slice(96), y=slice(96))


@cache
def _wake() -> xr.Dataset:
    laws = [f"{c}_t = -u*{c}_x - v*{c}_y - p_{a} + 0.01*({c}_xx + {c}_yy)" for c, a in ("ux", "vy")]
    return wake().assign_attrs(equation="; ".join(laws))


CASES = {
    "turbulence, cropped": Case(_cropped, (0.1, 0.5)),
    "active turbulence, cropped": Case(
        partial(_cropped, viscosity=-0.1, hyperviscosity=0.005, drag=0.2), (0.02,)
    ),
    "lattice-Boltzmann wake, masked": Case(_wake, (0.05,), viscosity=0.01),
    "flow on 48^3 points": Case(
        partial(systems.navier_stokes, dimensions=3, points=48, modes=3, drag=0, frames=31, duration=2),
        (0.05,),
        viscosity=0.02,
    ),
    "turbulence, 5,000 samples, terms given": Case(
        partial(systems.navier_stokes, drag=0), (0.01,), VELOCITY | {"ansatz": FLOW}, 0.02, True
    ),
    "wake, 5,000 samples, terms given": Case(
        lambda: _wake().sel(x=slice(1, None)), (0.01,), VELOCITY | {"ansatz": FLOW}, 0.01, True
    ),
    "Toner-Tu, vectors declared": Case(systems.toner_tu, (0.05,), VELOCITY),
    "shallow water, vectors declared": Case(systems.shallow_water, (0.05,), VELOCITY),
    "thin film": Case(systems.thin_film, (0.02, 0.1)),
    "Keller-Segel": Case(systems.keller_segel, (0.02, 0.1)),
    "Benjamin-Bona-Mahony": Case(systems.benjamin_bona_mahony, (0.02,)),
    "colony along a radius": Case(systems.radial_colony, (0.02,)),
}


def _trial(name: str, level: float, seed: int) -> tuple[bool, float, str, float]:
    clean = (case := CASES[name]).source()
    data = systems.add_noise(clean, level, seed=seed)
    if case.is_scattered:
        data = data.to_dataframe().dropna().sample(SAMPLES, random_state=seed).reset_index()
    seconds, model = timed(symid.discover, data, **case.options)
    scored = score(model.to_dict(), clean.attrs["equation"])
    terms = {term.term: term.coefficient for term in model.record.equations[0].terms}
    error = abs(terms.get("u_xx", 0) / case.viscosity - 1) if case.viscosity else scored.error
    return scored.right, error, model.status, seconds


def vector_laws(bench: Bench) -> Iterator[Row]:
    """No options unless named. For the wakes, the cube and the samples, the error is the viscosity's."""
    cases = [(name, level) for name, case in CASES.items() for level in case.levels]
    for (name, level), results in bench.trials(_trial, cases):
        right, errors, statuses, seconds = zip(*results, strict=True)
        yield {
            "record": name,
            "noise": percent(level),
            "right terms": count(right),
            "median error": percent(np.median(errors)),
            "status": tally(statuses),
            "seconds": f"{np.median(seconds):.1f}",
        }
