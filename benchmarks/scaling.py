"""How the time and memory of `discover` grow with the data, and how the time falls with more cores."""

from collections.abc import Iterator

from apart import Outcome, discover_apart, require_cores
from measuring import Settings
from movie import LAW, temporary_movie
from peers import judged

# Points along each space axis, and frames. 405**2 is ten times 128**2.
BASE = (128, 100)
TENFOLD = {"space": (405, 100), "time": (128, 1000)}
# The shorter movie has this share of the frames. It also serves to compare one core with two.
SHORTER = 0.25
# The first call pays for lazy imports and an unread file, which would blur a ratio: the second one counts.
CALLS = 2


def _describe(points: int, frames: int, outcome: Outcome) -> str:
    return f"{points} x {points} x {frames} ({outcome.status}, {judged(outcome.terms, LAW)})"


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
    size = settings.points, round(SHORTER * settings.frames)
    with temporary_movie(*size) as path:
        one, two = (discover_apart(path, cores=count) for count in (1, 2))
    for label, outcome in (("one core", one), ("two cores", two)):
        yield f"{_describe(*size, outcome)}, {label}: {outcome.wall[0]:.2f} s, CPU {outcome.cpu[0]:.2f} s"
    yield f"times faster on two cores: {one.wall[0] / two.wall[0]:.2f}"


def memory(settings: Settings) -> Iterator[str]:
    """discover and validate from a netCDF file, on two cores. Target: under 1024 MiB at any length."""
    require_cores(2)
    peaks = []
    for frames in (round(SHORTER * settings.frames), settings.frames):
        with temporary_movie(settings.points, frames) as path:
            outcome, megabytes = discover_apart(path, cores=2, validate=True), path.stat().st_size / 1e6
        peaks.append(outcome.peak_mib)
        yield f"{_describe(settings.points, frames, outcome)}, {megabytes:.0f} MB"
        yield f"  discover {outcome.wall[0]:.1f} s, with a peak of {outcome.discovery_peak_mib:.0f} MiB"
        yield f"  validate {outcome.validation_wall:.1f} s: {outcome.validation}"
        yield f"  peak of both: {outcome.peak_mib:.0f} MiB"
    yield f"times the memory, for {1 / SHORTER:g} times the frames: {peaks[1] / peaks[0]:.2f}"
