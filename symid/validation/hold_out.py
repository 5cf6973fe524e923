"""Which samples of a sparse run are held out, to be predicted from the others."""

from typing import NamedTuple

import numpy as np

from symid.errors import InputError
from symid.inference.choices import FEW, ROWS_PER_PARAMETER
from symid.observation.choices import EDGE_SHARE
from symid.observation.points import SampledRun

# Of the samples, probes or frames. More would weaken the fit, and fewer the test.
HELD_SHARE = 0.2
# With fewer frames or probes than this, the rest would not carry a field.
FEWEST_SETS = 4
# Beyond so many probes, a single one tells little.
MOST_HELD_PROBES = 60


class Split(NamedTuple):
    """The samples that are `fitted` and those that are `held` out, which `what` puts in words.

    Forecasting no change keeps the field as it was at the time `since`.
    """

    fitted: SampledRun
    held: SampledRun
    what: str
    since: float


def _split(run: SampledRun, chosen: dict[str, np.ndarray], what: str, since: float) -> Split:
    parts = [{name: run[name].where(mask == side) for name, mask in chosen.items()} for side in (False, True)]
    return Split(parts[0], parts[1], what, float(since))


def _at_edges(positions: np.ndarray) -> np.ndarray:
    """Mark the outermost samples. They stay in, as no law foretells what its unknown walls will do."""
    low, high = positions.min(axis=0, initial=np.inf), positions.max(axis=0, initial=-np.inf)
    return (np.minimum(positions - low, high - positions) <= EDGE_SHARE * (high - low)).any(axis=1)


def _in_span(run: SampledRun, times: np.ndarray, span: tuple[float, float]) -> Split:
    if times[0] >= span[0] or not ((times >= span[0]) & (times <= span[1])).any():
        raise InputError(
            f"The span from {span[0]:g} to {span[1]:g} needs samples in it, and others before it."
        )
    run = {name: samples.where(samples.places[:, 0] <= span[1]) for name, samples in run.items()}
    late = {name: samples.places[:, 0] >= span[0] for name, samples in run.items()}
    inner = {name: late[name] & ~_at_edges(samples.places[:, 1:]) for name, samples in run.items()}
    chosen = inner if any(map(np.any, inner.values())) else late
    return _split(run, chosen, f"the samples from t = {span[0]:.4g} on", times[times < span[0]][-1])


def split_of(run: SampledRun, span: tuple[float, float] | None) -> Split:
    """Hold out the span, or else the last of few frames, inner ones of few probes, or random samples."""
    places = np.concatenate([samples.places for samples in run.values()])
    times, probes = np.unique(places[:, 0]), np.unique(places[:, 1:], axis=0)
    if span or FEWEST_SETS <= len(times) <= FEW and len(probes) > 1:
        return _in_span(run, times, span or (times[-round(HELD_SHARE * len(times))], times[-1]))
    if FEWEST_SETS <= len(probes) <= min(MOST_HELD_PROBES, len(places) / ROWS_PER_PARAMETER):
        count = round(HELD_SHARE * len(probes))
        held = probes[(len(probes) * np.arange(1, count + 1)) // (count + 1)]
        chosen = {name: (run[name].places[:, None, 1:] == held).all(axis=2).any(axis=1) for name in run}
        return _split(run, chosen, f"{count} of the {len(probes)} probes", times[0])
    random = np.random.default_rng(0)
    chosen = {name: random.permutation(n := len(run[name].values)) < HELD_SHARE * n for name in run}
    return _split(run, chosen, "a random fifth of the samples", times[0])
