"""How the time and memory of `discover` grow with the data, and how the time falls with more cores."""

import os
from collections.abc import Iterator
from statistics import median
from unittest.mock import patch

from apart import Outcome, command_apart, discover_apart, require_cores
from measuring import Settings, Unavailable
from movie import LAW, as_zarr, temporary_movie
from peers import judged

from symid.systems import add_noise, navier_stokes

# Points along each space axis, and frames. 405**2 is ten times 128**2.
BASE = (128, 100)
TENFOLD = {"space": (405, 100), "time": (128, 1000)}
# The shorter movie has this share of the frames.
SHORTER = 0.25
# The first call pays for lazy imports and an unread file, which would blur a ratio: the second one counts.
CALLS = 2
# dask tells glibc to return every large array to the system at once, and each new one then costs page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "32000000", "MALLOC_TRIM_THRESHOLD_": "256000000"}


def _describe(points: int, frames: int, outcome: Outcome) -> str:
    return f"{points} x {points} x {frames} ({outcome.record['status']}, {judged(outcome.terms, LAW)})"


def _warm(points: int, frames: int) -> Outcome:
    with temporary_movie(points, frames) as path:
        return discover_apart(path, calls=CALLS)


def growth(settings: Settings) -> Iterator[str]:
    """Ten times the data, in space and in time, on one core. Target: at most 12 times the CPU time."""
    require_cores(1)
    base = _warm(*BASE)
    yield f"{_describe(*BASE, base)}: {base.cpu[-1]:.2f} s"
    for direction, size in TENFOLD.items():
        larger = _warm(*size)
        yield f"{_describe(*size, larger)}: {larger.cpu[-1]:.2f} s"
        yield f"times the time, for ten times the data in {direction}: {larger.cpu[-1] / base.cpu[-1]:.1f}"


def cores(settings: Settings) -> Iterator[str]:
    """Two cores against one, by the wall clock, so it needs a quiet machine. Target: 1.6 times faster."""
    require_cores(2)
    for frames in (round(SHORTER * settings.frames), settings.frames):
        size, ratios = (settings.points, frames), []
        with temporary_movie(*size) as path:
            # In turns, so that a change in the machine's speed meets both alike.
            for _ in range(settings.repeats):
                single, two = (discover_apart(path, cores=count) for count in (1, 2))
                ratios.append(single.wall[0] / two.wall[0])
                times = f"{single.wall[0]:.1f} s on one core, {two.wall[0]:.1f} s on two"
                yield f"{_describe(*size, two)}: {times}"
        yield f"times faster on two cores: {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}"


def memory(settings: Settings) -> Iterator[str]:
    """The command with validation and report, on two cores. Target: under 1024 MiB at any length."""
    require_cores(2)
    for frames in (round(SHORTER * settings.frames), settings.frames):
        with temporary_movie(settings.points, frames) as path:
            for label, source in (("netCDF", path), ("Zarr", as_zarr(path))):
                outcome = command_apart(source, "--report", str(path.with_suffix(".html")), cores=2)
                yield (
                    f"{_describe(settings.points, frames, outcome)} from {label}: "
                    f"{outcome.wall[0]:.0f} s, peak {outcome.peak_mib:.0f} MiB"
                )


def cluster(settings: Settings) -> Iterator[str]:
    """Two dask workers on this machine against two threads, by the wall clock."""
    require_cores(2)
    try:
        from distributed import LocalCluster
    except ImportError:
        raise Unavailable('dask is missing: pip install ".[dask]"') from None
    size = settings.points, round(SHORTER * settings.frames)
    with temporary_movie(*size) as path:
        alone = command_apart(path, "--no-validate", cores=2)
        yield f"{_describe(*size, alone)} on threads: {alone.wall[0]:.1f} s"
        for label, variables in (("as dask starts them", {}), ("keeping freed memory", KEEP_FREED_MEMORY)):
            options = {
                "n_workers": 2,
                "threads_per_worker": 1,
                "host": "127.0.0.1",
                "dashboard_address": None,
            }
            with patch.dict(os.environ, variables), LocalCluster(**options) as workers:
                outcome = command_apart(
                    path, "--no-validate", "--scheduler", workers.scheduler_address, cores=2
                )
            same = "the same" if outcome.terms == alone.terms else "OTHER"
            yield f"workers {label}: {outcome.wall[0]:.1f} s, {same} coefficients"


def flow(settings: Settings) -> Iterator[str]:
    """A flow of 128 x 128 x 100 with no options, on two cores. Target: under 15 s and 1024 MiB."""
    outcome = discover_apart(add_noise(navier_stokes(points=128, frames=100), 0.1), cores=2)
    yield f"{outcome.record['status']}: {outcome.wall[0]:.1f} s, peak {outcome.peak_mib:.0f} MiB"
