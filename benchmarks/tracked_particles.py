"""Tracks, trapped beads and fluctuating fields as instruments record them, with random constants and flaws.

They are simulated in small steps or mode by mode, and share no code with symid.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from measuring import timed
from scipy.signal import lfilter
from tables import Bench, Row, count, percent, share

import symid
from symid.systems.scoring import Score, score

Random = np.random.Generator
SUBSTEPS, PROBLEMS_IN_A_ROUND, DRAWS = 10, 300, 50
TRACK_FLAWS = (
    "noise",
    "blur",
    "missed",
    "broken",
    "linker",
    "view",
    "bleaching",
    "stage",
    "dropped",
    "rounded",
)


class Case(NamedTuple):
    data: Any
    truth: str
    flaws: tuple[str, ...]


def _paths(
    random: Random, shape: tuple[int, ...], kick: float, decay: float, first: np.ndarray
) -> np.ndarray:
    """(frames, substeps, *shape) of an Ornstein-Uhlenbeck process, which loses `decay` in a frame."""
    kept = np.exp(-decay / SUBSTEPS)
    kicks = kick / np.sqrt(SUBSTEPS) * np.sqrt(kept) * random.normal(size=(shape[0] * SUBSTEPS, *shape[1:]))
    kicks[0] = first
    return lfilter([1], [1, -kept], kicks, axis=0).reshape(shape[0], SUBSTEPS, *shape[1:])


def _seen(random: Random, paths: np.ndarray, kick: float, flaws: tuple[str, ...]) -> np.ndarray:
    exposed = random.integers(4, SUBSTEPS + 1) if "blur" in flaws else 1
    places = paths[:, :exposed].mean(axis=1)
    return places + kick * random.uniform(0.1, 0.7) * ("noise" in flaws) * random.normal(size=places.shape)


def _clock(random: Random, frames: int, step: float, flaws: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The time stamps, and which frames were kept."""
    times = step * np.arange(frames)
    times = times.round(2 - int(np.floor(np.log10(step)))).astype(np.float32) if "rounded" in flaws else times
    return times, random.random(frames) >= 0.03 * ("dropped" in flaws)


def _some(random: Random, flaws: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(flaw for flaw in flaws if random.random() < 0.35)


def tracks(random: Random, flaws: tuple[str, ...] | None = None, is_free: bool = False) -> Case:
    """Free, drifting or trapped particles, on a line or in a plane."""
    flaws = _some(random, TRACK_FLAWS) if flaws is None else flaws
    axes, frames, number = "xy"[: random.integers(1, 3)], random.integers(40, 200), random.integers(100, 1000)
    step, diffusivity = 10 ** random.uniform(-2, 0), 10 ** random.uniform(-1, 1)
    kick, kind = np.sqrt(2 * diffusivity * step), random.choice(["free", "drift", "trap"][: 3 - is_free])
    decay, speed = random.uniform(0.03, 0.5) * (kind == "trap"), random.uniform(0.1, 0.5) * (kind == "drift")
    width = kick * (3 / np.sqrt(2 * decay) if decay else 100)
    first = random.uniform(-width, width, (number, len(axes))) * random.choice([0.3, 1])
    paths = _paths(random, (frames, number, len(axes)), kick, decay, first)
    paths[..., 0] += (
        speed * kick * np.arange(0, frames, 1 / SUBSTEPS)[: frames * SUBSTEPS].reshape(frames, -1, 1)
    )
    places = _seen(random, paths, kick, flaws)
    if "stage" in flaws and not decay:
        places += 0.3 * kick * random.normal(size=(frames, 1, len(axes))).cumsum(axis=0)
    (times, is_kept), rate = _clock(random, frames, step, flaws), random.uniform(0.3, 1.5) / frames / step
    is_seen = is_kept[:, None] & (
        random.random((frames, number)) > 0.1 * ("missed" in flaws or "broken" in flaws)
    )
    if "bleaching" in flaws:
        is_seen &= step * np.arange(frames)[:, None] < random.exponential(1 / rate, number)
    if "view" in flaws and not decay:
        is_seen &= np.all(abs(places) < 0.8 * abs(first).max(), axis=2)
    particles, rows = np.nonzero(is_seen.T)
    table = pd.DataFrame({"t": times[rows], **dict(zip(axes, places[rows, particles].T, strict=True))})
    is_new = np.diff(particles, prepend=-1) != 0
    is_new |= ("broken" in flaws) & (np.diff(np.cumsum(is_kept)[rows], prepend=0) > 1)
    lengths = np.linalg.norm(table[list(axes)].diff(), axis=1)
    if "linker" in flaws:
        is_new |= lengths > np.quantile(lengths[~is_new], random.uniform(0.88, 0.99))
    terms = [f"{diffusivity}*u_{a}{a}" for a in axes] + [f"-{speed * kick / step}*u_x"] * bool(speed)
    terms += [f"{decay / step}*(u + {a}*u_{a})" for a in axes if decay] + [f"-{rate}*u"] * (
        "bleaching" in flaws
    )
    return Case(table.assign(particle=is_new.cumsum()), f"u_t = {' + '.join(terms)}", flaws)


def bead(random: Random, flaws: tuple[str, ...] | None = None, memory: float = 0, frames: int = 0) -> Case:
    """One series in a trap, which relaxes in `memory` frames."""
    flaws = _some(random, ("noise", "blur", "dropped", "rounded")) if flaws is None else flaws
    frames, step = frames or random.integers(20_000, 60_000), 10 ** random.uniform(-4, -1)
    decay, kick = 1 / (memory or 10 ** random.uniform(0.3, 2)), 10 ** random.uniform(-2, 1)
    values = _seen(
        random,
        _paths(random, (frames,), kick, decay, kick * random.normal() / np.sqrt(2 * decay)),
        kick,
        flaws,
    )
    times, is_kept = _clock(random, frames, step, flaws)
    return Case(pd.DataFrame({"t": times, "u": values})[is_kept], f"u_t = -{decay / step}*u", flaws)


def field(random: Random) -> Case:
    """A damped field on a lattice or in the continuum, exact in time."""
    flaws, frames, step = _some(random, ("noise", "dropped", "rounded")), 600, random.uniform(0.03, 0.15)
    (diffusivity, damping), x = random.uniform([0.6, 0.3], [1.4, 0.8]), np.arange(256) / 2
    k = 2 * np.pi * np.fft.rfftfreq(len(x), x[1])
    rates = damping + diffusivity * random.choice([k**2, (2 - 2 * np.cos(k * x[1])) / x[1] ** 2])
    modes, kept = np.fft.rfft(random.normal(size=(frames, len(x)))) / np.sqrt(rates), np.exp(-rates * step)
    for frame in range(1, frames):
        modes[frame] = kept * modes[frame - 1] + np.sqrt(1 - kept**2) * modes[frame]
    values = np.fft.irfft(modes)
    values += random.uniform(0.05, 0.2) * ("noise" in flaws) * values.std() * random.normal(size=values.shape)
    times, is_kept = _clock(random, frames, step, flaws)
    data = xr.Dataset({"u": (("t", "x"), values)}, {"t": times, "x": x}).isel(t=is_kept)
    return Case(data, f"u_t = {diffusivity}*u_xx - {damping}*u", flaws)


KINDS = {"tracks": tracks, "one trapped bead": bead, "damped field": field}


def generated(seed: int) -> tuple[str, Case]:
    """Three in five are tracks."""
    kind = list(KINDS)[max(seed % 5 - 2, 0)]
    return kind, KINDS[kind](np.random.default_rng([seed, 27]))


def _outcome(seed: int) -> tuple[str, Score, str, float]:
    kind, case = generated(seed)
    seconds, model = timed(symid.discover, case.data)
    return kind, score(model.to_dict(), case.truth), model.status, seconds


def tracking_trust(bench: Bench) -> Iterator[Row]:
    """With no options. Targets: 92% to 98% of intervals hold, and at most 1% are falsely identified."""
    seeds = range(PROBLEMS_IN_A_ROUND * bench.rounds[0], PROBLEMS_IN_A_ROUND * (bench.rounds[0] + 1))
    every = list(bench.pool.map(_outcome, seeds))
    for kind in (*KINDS, "all"):
        _, scores, statuses, seconds = zip(
            *(outcome for outcome in every if kind in (outcome[0], "all")), strict=True
        )
        identified = [s for s, status in zip(scores, statuses, strict=True) if status == "identified"]
        yield {
            "record": kind,
            "right terms": count([scored.right for scored in scores]),
            "intervals that hold the truth": share([holds for scored in scores for holds in scored.covered]),
            "identified": str(len(identified)),
            "falsely": str(sum(not (s.right and max(s.distances) <= 2) for s in identified)),
            "seconds, median and longest": f"{np.median(seconds):.1f}, {max(seconds):.1f}",
        }


def _stiffness(memory: int, seed: int) -> tuple[float, bool]:
    case = bead(np.random.default_rng([seed, memory]), ("blur", "noise"), memory, 50_000)
    model = symid.discover(case.data)
    return model.parameters["k"] / -float(case.truth[6:-2]), model.status == "identified"


def traps(bench: Bench) -> Iterator[Row]:
    """50,000 frames with blur and noise. The limit is that of Cramér and Rao for exact positions."""
    seeds = range(DRAWS * bench.rounds[0], DRAWS * (bench.rounds[0] + 1))
    for memory in (2, 20, 200):
        ratios, identified = zip(*bench.pool.map(_stiffness, [memory] * DRAWS, seeds), strict=True)
        yield {
            "frames to relax": str(memory),
            "identified": count(identified),
            "bias of the stiffness": f"{np.mean(ratios) - 1:+.1%}",
            "its scatter": percent(np.std(ratios, ddof=1)),
            "limit": percent(memory * np.sqrt(np.expm1(2 / memory) / 50_000)),
        }


def _errors_beside_trackpy(flaws: tuple[str, ...], seed: int) -> tuple[float, float]:
    """The peer takes off the drift, and fits a line to the mean square displacement over four lags."""
    import trackpy

    case = tracks(np.random.default_rng([seed, 28]), flaws, is_free=True)
    step, axes = float(np.diff(np.unique(case.data.t)).min()), [a for a in "xy" if a in case.data]
    table = case.data.assign(frame=(case.data.t / step).round().astype(int))
    table = trackpy.subtract_drift(table, trackpy.compute_drift(table, pos_columns=axes)).reset_index(
        drop=True
    )
    squares = trackpy.emsd(table, 1, 1 / step, max_lagtime=4, pos_columns=axes)
    theirs, truth = (
        np.polyfit(squares.index, squares, 1)[0] / 2 / len(axes),
        float(case.truth[6:].split("*")[0]),
    )
    return float(np.mean(symid.discover(case.data).intervals["u_xx"])) / truth - 1, theirs / truth - 1


def beside_trackpy(bench: Bench) -> Iterator[Row]:
    """The root mean square error of D. Target: at most that of trackpy."""
    seeds = range(DRAWS * bench.rounds[0], DRAWS * (bench.rounds[0] + 1))
    for flaws in [(), ("noise", "blur"), ("noise", "blur", "missed", "view"), ("blur", "linker")]:
        errors = np.array(list(bench.pool.map(_errors_beside_trackpy, [flaws] * DRAWS, seeds)))
        ours, theirs = map(percent, np.sqrt(np.mean(errors**2, axis=0)))
        yield {"flaws": ", ".join(flaws) or "none", "symid": ours, "trackpy": theirs}
