"""Terms, coefficients and curves under noise."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import peers
import xarray as xr
from against_peers import PUBLIC_LAWS
from public_files import example
from tables import Bench, Row, count, percent, tally

import symid
from symid import systems
from symid.systems import add_noise
from symid.systems.scoring import Score, curve_error, score

# The largest median error that is aimed at, by file and noise level.
TARGETS = {
    "burgers.mat": {0.2: 0.015, 0.5: 0.03, 1.0: 0.06},
    "kdv.mat": {0.2: 0.005, 0.5: 0.013, 1.0: 0.028},
    "kuramoto_sivishinky.mat": {0.2: 0.005, 0.5: 0.015, 1.0: 0.03},
    **dict.fromkeys(("inviscid_burgers.mat", "kdv_tall.mat", "ks_coarse.mat"), {1.0: None}),
}
PLANE_TARGETS = {"swift_hohenberg": {0.2: 0.02}, "porous_medium.mat": {0.2: 0.05}}
PEER_LEVELS = (0.0, 0.05, 0.2, 0.5, 1.0)

REACTIONS = {
    "2*u/(1 + 4*u**2) - 0.5*u": lambda u: 2 * u / (1 + 4 * u**2) - 0.5 * u,
    "sin(2*u)": lambda u: np.sin(2 * u),
    "u - 2.5*Max(0, u - 0.3)": lambda u: u - 2.5 * np.maximum(u - 0.3, 0),
}

PAPER_NOISE, PAPER_STEP = 0.005, 100
PAPER_ANSATZ = "u_t = f(u) + a*u_xx + b*u_yy + c*u_xxxx + d*u_xxyy + e*u_yyyy"
PAPER_SLOPES = {
    "a": ("u_xx", -2),
    "b": ("u_yy", -2),
    "c": ("u_xxxx", -1),
    "d": ("u_xxyy", -2),
    "e": ("u_yyyy", -1),
}


def _discovered(folder: Path | None, name: str, level: float, kind: str, seed: int) -> tuple[Score, str]:
    clean = example(folder, name)
    model = symid.discover(add_noise(clean, level, kind, seed))
    return score(model.to_dict(), clean.attrs["equation"]), model.status


def _summary(results: list[tuple[Score, str]]) -> Row:
    return {
        "right terms": count([scored.right for scored, _ in results]),
        "median error": percent(np.median([scored.error for scored, _ in results])),
        "status": tally(status for _, status in results),
    }


def _against_targets(bench: Bench, targets: dict[str, dict[float, float | None]]) -> Iterator[Row]:
    cases = [(name, level, "white") for name, levels in targets.items() for level in levels]
    for (name, level, _), results in bench.trials(partial(_discovered, bench.data), cases):
        target = percent(limit) if (limit := targets[name][level]) else ""
        yield {"data": name, "noise": percent(level), **_summary(results), "target error": target}


def public_files(bench: Bench) -> Iterator[Row]:
    """No ansatz and no options. Target: right terms in 19 of 20 draws, and in 16 of 20 at 100% noise."""
    return _against_targets(bench, TARGETS)


def two_dimensions(bench: Bench) -> Iterator[Row]:
    """Two space dimensions, with no ansatz. The Swift-Hohenberg movie has 128 x 128 x 100 points."""
    return _against_targets(bench, PLANE_TARGETS)


def kinds_of_noise(bench: Bench) -> Iterator[Row]:
    """Noise that is not white, at 10%, with no ansatz. Target: right terms."""
    kinds = ("multiplicative", "quantised", "correlated", "outliers")
    cases = product(("burgers.mat", "kuramoto_sivishinky.mat"), [0.1], kinds)
    for (name, _, kind), results in bench.trials(partial(_discovered, bench.data), cases):
        yield {"data": name, "noise": kind, **_summary(results)}


def _both_tools(folder: Path | None, name: str, level: float, seed: int) -> dict[str, tuple[bool, float]]:
    data, truth = add_noise(example(folder, f"{name}.mat"), level, seed=seed), PUBLIC_LAWS[name]
    ours, _ = _discovered(folder, f"{name}.mat", level, "white", seed)
    theirs = peers.pysindy_tuned(
        data, truth, windows=peers.WINDOWS_BY_FILE.get(name, peers.WINDOWS), seed=seed
    )
    return {
        "symid": (ours.right, ours.error),
        "PySINDy": (theirs.keys() == truth.keys(), peers.largest_error(theirs, truth)),
    }


def beside_pysindy(bench: Bench) -> Iterator[Row]:
    """symid with no options, and weak-form PySINDy tuned on the truth for each draw, on the same data."""
    cases = product(PUBLIC_LAWS, PEER_LEVELS)
    for (name, level), results in bench.trials(partial(_both_tools, bench.data), cases, level=1):
        row = {"data": f"{name}.mat", "noise": percent(level)}
        for tool in results[0]:
            right, errors = zip(*(result[tool] for result in results), strict=True)
            row |= {f"{tool}: right terms": count(right), f"{tool}: median error": percent(np.median(errors))}
        yield row


@cache
def _reacting(law: str) -> xr.Dataset:
    return systems.reaction_diffusion(REACTIONS[law])


def _curve(law: str, level: float, seed: int) -> tuple[float, str, str]:
    model = symid.discover(add_noise(_reacting(law), level, seed=seed))
    return curve_error(model.to_dict(), "f", REACTIONS[law]), model.status, model.text()[0]


def curves(bench: Bench) -> Iterator[Row]:
    """u_t = 0.1*u_xx + f(u), no ansatz. Targets: 1% clean (2% for the kink), 5% at 10% noise, 10% at 20%."""
    for (law, level), results in bench.trials(_curve, product(REACTIONS, (0.0, 0.1, 0.2)), level=1):
        errors, statuses, texts = zip(*results, strict=True)
        yield {
            "f(u)": f"`{law}`",
            "noise": percent(level),
            "draws": str(len(results)),
            "median curve error": percent(np.median(errors)),
            "largest": percent(max(errors)),
            "status": tally(statuses),
            "first draw": f"`{texts[0]}`",
        }


def _paper_slopes(seed: int) -> dict[str, list[float]]:
    data = add_noise(systems.paper_swift_hohenberg(step=PAPER_STEP), PAPER_NOISE, seed=seed)
    fit, plain = (
        symid.fit(data, PAPER_ANSATZ, periodic="x,y", pointwise=way, accuracy=2) for way in (False, True)
    )
    parameters = fit.select().closed_form().parameters
    return {
        "`fit`": [fit.transformations[name].slope for name in PAPER_SLOPES],
        "`discover`": [parameters.get(name, 0.0) for name in PAPER_SLOPES],
        "`fit`, pointwise": [plain.transformations[name].slope for name in PAPER_SLOPES],
    }


def paper(bench: Bench) -> Iterator[Row]:
    """The paper's noisy case: mean slope ± deviation (error). Targets: 10% at second order, 3% at fourth."""
    ((_, results),) = bench.trials(_paper_slopes, [()])
    for index, (term, truth) in enumerate(PAPER_SLOPES.values()):
        row = {"term": f"`{term}`", "truth": str(truth), "draws": str(len(results))}
        for method in results[0]:
            slopes = np.array([result[method][index] for result in results])
            row[method] = (
                f"{slopes.mean():.3f} ± {slopes.std():.3f} ({percent(abs(slopes.mean() / truth - 1))})"
            )
        yield row
