"""What the samples say before any law: a Gaussian process with a Matérn 5/2 kernel, by maximum likelihood.

Its lengths set the latent grid and the prior, and its nugget bounds the noise. The likelihood is a composite
of small blocks of neighbours, so its cost does not grow with the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from symid.inference.choices import FEW, SIGNIFICANT
from symid.observation.choices import BLOCK_SAMPLES, NOTABLE_NOISE
from symid.observation.points import Samples

# A run is thinned to so many samples, so that a block reaches over more than the nearest neighbours.
MOST_SAMPLES = 4000
# The search starts with each length at this share of its axis, and the noise at this share of the spread.
FIRST_SHARE = 0.2
# In shares of each axis. Beyond the longest, a field is as good as linear along it.
LENGTH_RANGE = (2e-3, 3.0)
# In shares of the samples' spread. Below the least noise, the errors of any grid would pass for signal.
NOISE_RANGE, AMPLITUDE_RANGE = (NOTABLE_NOISE, 1.2), (0.1, 3.0)
# A change of the log likelihood by this share moves no length by a tenth.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Process:
    """A fitted process: `spread` is the field's standard deviation, and `amplitude` that of the process.

    `lengths` has time first. `noise` is the likeliest standard deviation of the noise, and `most_noise` the
    largest plausible one. Along the `unresolved` axes, neighbouring samples hardly resemble each other.
    """

    mean: float
    spread: float
    amplitude: float
    lengths: tuple[float, ...]
    noise: float
    most_noise: float
    unresolved: tuple[int, ...]


def matern(squared_distances: np.ndarray) -> np.ndarray:
    """The Matérn 5/2 correlation (1 + s + s**2/3) exp(-s), with s = sqrt(5) times the distance in lengths."""
    reach = np.sqrt(5 * squared_distances)
    return (1 + reach + reach**2 / 3) * np.exp(-reach)


def _split_into_blocks(samples: Samples) -> Iterator[Samples]:
    """Blocks of neighbours, cut at the median of the axis along which they reach furthest."""
    if len(samples.values) <= BLOCK_SAMPLES:
        yield samples
        return
    order = np.argsort(samples.places[:, np.ptp(samples.places, axis=0).argmax()], kind="stable")
    for half in np.array_split(order, 2):
        yield from _split_into_blocks(samples.where(half))


def _likelihood(
    logs: np.ndarray, blocks: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[float, np.ndarray, np.ndarray]:
    """The deviance y' K^-1 y + ln det K summed over blocks, its gradient, and the average information.

    `logs` are those of the squared lengths, the variance and the nugget. A block has its squared gaps (axes,
    n, n) and its values. See Gilmour, Thompson and Cullis, Biometrics 51, 1440 (1995).
    """
    *squares, variance, nugget = np.exp(logs)
    total, gradient, information = 0.0, np.zeros(len(logs)), np.zeros((len(logs),) * 2)
    for gaps, values in blocks:
        scaled = gaps / np.reshape(squares, (-1, 1, 1))
        reach = np.sqrt(5 * scaled.sum(axis=0))
        decay, unit = variance * np.exp(-reach), np.eye(len(values))
        slopes = [*(5 / 6 * (1 + reach) * decay * scaled), (1 + reach + reach**2 / 3) * decay, nugget * unit]
        factor = lapack.dpotrf(slopes[-2] + slopes[-1], lower=True, clean=True)[0]
        inverse = lapack.dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        weights = inverse @ values
        moved = np.array([slope @ weights for slope in slopes])
        total += values @ weights + 2 * np.log(np.diag(factor)).sum()
        gradient += [np.vdot(inverse, slope) for slope in slopes] - moved @ weights
        information += moved @ inverse @ moved.T / 2
    return total, gradient, information


def _residual_noise(logs: np.ndarray, blocks: list[tuple[np.ndarray, np.ndarray]]) -> tuple[float, float]:
    """The noise's variance if all that the smoother leaves is noise, and the relative error of that estimate.

    It errs upward. The likeliest one errs downward on a field that is smoother than the process.
    """
    *squares, variance, nugget = np.exp(logs)
    sums = np.zeros(3)
    for gaps, values in blocks:
        kernel = variance * matern(np.tensordot(1 / np.array(squares), gaps, 1))
        inverse = np.linalg.inv(kernel + nugget * np.eye(len(values)))
        sums += [np.sum(part**2) for part in (inverse @ values, inverse, inverse @ inverse)]
    return sums[0] / sums[1], np.sqrt(2 * sums[2]) / sums[1]


def _gaps(runs: Sequence[Samples]) -> np.ndarray:
    """Along each axis, the lower quartile of the distances between places, in the run with the closest."""
    steps = [[np.diff(np.unique(points)) for points in run.places.T] for run in runs]
    return np.min([[np.quantile(gaps, 0.25) if gaps.size else 0.0 for gaps in run] for run in steps], axis=0)


def process_of(runs: Sequence[Samples]) -> Process:
    """Fit one process to all runs of a variable."""
    values = np.concatenate([run.values for run in runs])
    mean, spread = float(values.mean()), float(values.std()) or abs(float(values.mean())) or 1.0
    spans = np.max([np.ptp(run.places, axis=0) for run in runs], axis=0)
    spans, random, blocks = np.where(spans > 0, spans, 1.0), np.random.default_rng(0), list[Samples]()
    for run in runs[:FEW]:
        thinned = run.where(np.sort(random.permutation(len(run.values))[:MOST_SAMPLES]))
        blocks += _split_into_blocks(Samples(thinned.places / spans, (thinned.values - mean) / spread))
    # The liveliest blocks have the finest features.
    blocks = sorted(blocks, key=lambda block: -block.values.std())[:FEW]
    pairs = [((b.places.T[:, None] - b.places.T[:, :, None]) ** 2, b.values) for b in blocks]
    # No samples can show a length under their gap. Of the fields that they allow, the smoothest is meant.
    shortest = np.clip(_gaps(runs[:FEW]) / spans, *LENGTH_RANGE)
    start = 2 * np.log([*np.maximum(FIRST_SHARE, shortest), 1.0, FIRST_SHARE])
    bounds = 2 * np.log([*((least, LENGTH_RANGE[1]) for least in shortest), AMPLITUDE_RANGE, NOISE_RANGE])
    count = sum(len(block.values) for block in blocks)

    def per_sample(logs: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient, _ = _likelihood(logs, pairs)
        return total / count, gradient / count

    logs = minimize(
        per_sample, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": TOLERANCE}
    ).x
    information = _likelihood(logs, pairs)[2]
    # A unit of information on each of the others keeps one that is at a bound from voiding the inverse.
    error = np.sqrt(
        np.linalg.pinv(information + np.diag(np.arange(len(logs)) < len(logs) - 1), rcond=0)[-1, -1]
    )
    *lengths, amplitude, noise = np.exp(logs / 2).tolist()
    estimates = (noise**2, error), _residual_noise(logs, pairs)
    most = min(np.sqrt(max(size * (1 + SIGNIFICANT * share) for size, share in estimates)), NOISE_RANGE[1])
    return Process(
        mean,
        spread * float(np.sqrt(max(1 - noise**2, AMPLITUDE_RANGE[0] ** 2))),
        spread * amplitude,
        tuple((spans * lengths).tolist()),
        spread * noise,
        spread * float(most),
        tuple(np.flatnonzero(np.isclose(lengths, shortest)).tolist()),
    )
