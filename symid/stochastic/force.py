"""The random force, and the measurement noise, that a law's residual holds.

A mode that relaxes by x in a frame leaves the trapezoid rule a residual whose spectrum in time is known for each
of the two. Their amounts are fitted band by band, and the force's then as a function of the wavenumber.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from symid.inference.choices import CLEAR_EFFECT, DEVIATIONS_FOR_95
from symid.inference.dictionary import Dictionary
from symid.stochastic.modes import Bands, Periodogram
from symid.stochastic.rows import CONTINUUM, LATTICE, TRAPEZOID, Rows, are_rates, at_accuracy, features_of_law
from symid.stochastic.source import Increments

# So many values give the strength within half a per cent.
MOST_VALUES = 600_000
# In a mode that relaxes by more than this in a frame, force and noise look alike. Beyond the second number, in
# the modes that carry a law, its rates are no longer resolved.
FASTEST_MODE, UNRESOLVED = 1.5, 1.3
# The spectrum of a band is taken to be known no better than this, nor the strength better than the second share.
BAND_ERROR, STRENGTH_ERROR = 0.03, 0.01
# A force must stand out by so many deviations. Its residual may stray from the spectrum of a force and noise by
# this much in the logarithm, beyond chance. The error of a wrong law is far redder.
CLEAR_FORCE, WHITE_ENOUGH = 8.0, 0.3
# Its amplitude is measured at so many levels of the field, and counts as even within this share.
LEVELS, EVEN_AMPLITUDE = 12, 0.05


@dataclass(frozen=True)
class Force:
    """The law gains `strength` times a white noise in space and time or, if `is_conserved`, its divergence.

    Attributes:
        error: The standard error of the strength.
        length: That of a covariance exp(-r**2 / (2 * length**2)), or 0 if none shows.
        levels, amplitudes, half_widths: The strength against the field's value, with its 95% band.
        noise: The standard deviation of the measurement noise.
        colour: How far the residual's spectrum in time is from that of a force and noise.
        relaxation: In one frame, of the modes that carry the law.
    """

    strength: float
    error: float
    is_conserved: bool
    length: float
    levels: np.ndarray
    amplitudes: np.ndarray
    half_widths: np.ndarray
    noise: float
    colour: float
    relaxation: float

    @property
    def is_clear(self) -> bool:
        return self.strength > CLEAR_FORCE * self.error / 2

    @property
    def is_white(self) -> bool:
        return self.colour < WHITE_ENOUGH

    @property
    def is_additive(self) -> bool:
        excess = abs(self.amplitudes - self.strength) - self.half_widths
        return bool(np.sqrt(np.mean(np.maximum(excess, 0) ** 2)) < EVEN_AMPLITUDE * self.strength)


def _relaxations(values: np.ndarray, drift: np.ndarray, bands: Bands) -> np.ndarray:
    """For each band, the rate at which the law's drift answers the field's fastest fluctuations."""
    rough, answer = np.diff(values, 3, axis=0), np.diff(drift, 3, axis=0)
    products, squares = bands.means(np.array([(rough * answer).sum(axis=0), (rough**2).sum(axis=0)]))
    return -products / np.where(squares > 0, squares, 1)


def _spectra(relaxations: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """(2, bands, frequencies): of the residual times the step, for a unit kick and a unit noise in each frame."""
    x, cosine = np.clip(relaxations, 1e-6, 2 * FASTEST_MODE)[:, None], np.cos(frequencies)
    noise = 2 - 2 * cosine + x**2 * (1 + cosine) / 2
    return np.array([noise * -np.expm1(-2 * x) / (2 * x) / (1 + np.exp(-2 * x) - 2 * np.exp(-x) * cosine), noise])


def _shape(squares: np.ndarray, power: np.ndarray, errors: np.ndarray, is_conserved: bool) -> tuple[float, ...]:
    """Of power = size * (k**2 or 1) * exp(-(k * length)**2 / 2): the misfit, the size, its error, the length."""
    plain = squares if is_conserved else np.ones(len(squares))
    lengths = np.append(0, np.geomspace(0.2, 200, 150)) / np.sqrt(squares.max() or np.inf)
    shapes = plain * np.exp(-np.outer(lengths**2, squares) / 2)
    model, sizes = np.maximum(power, errors), np.zeros(len(lengths))
    for _ in range(2):
        # A band's own error follows its value, which would favour those that are low by chance.
        variances = errors**2 * np.clip(model / np.maximum(power, errors), 0.5, 2) ** 2 + (BAND_ERROR * model) ** 2
        information = np.maximum((shapes**2 / variances).sum(axis=1), np.finfo(float).tiny)
        sizes = shapes @ (power / variances) / information
        misfits = ((power - sizes[:, None] * shapes) ** 2 / variances).sum(axis=1)
        best = int(np.argmin(misfits - CLEAR_EFFECT**2 * (lengths == 0)))
        model = sizes[best] * shapes[best]
    near = misfits < misfits.min() + 1 if best else [0]
    birge_ratio = max(misfits[best] / max(len(power) - 2, 1), 1)
    error = np.sqrt(birge_ratio * (1 / information[best] + np.ptp(sizes[near]) ** 2 / 4))
    return misfits[best], max(sizes[best], 0), error, lengths[best]


def _amplitudes(residual: np.ndarray, levels: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, ...]:
    """By level, the root of the residual's variance without the noise over its mean, and the error of that."""
    products = (residual[:-1] * (residual[:-1] + 2 * residual[1:]))[known[1:] & known[:-1]]
    levels = levels[: len(residual) - 1][known[1:] & known[:-1]]
    # Half of the bins are even, for a field that is mostly at one level.
    low, high = np.quantile(levels, [0.01, 0.99])
    ranks = np.argsort(np.argsort(levels)) / len(levels) + np.clip((levels - low) / (high - low or 1), 0, 1)
    bins = np.unique(np.minimum(ranks * LEVELS // 2, LEVELS - 1), return_inverse=True)[1]
    counts, scale = np.bincount(bins), abs(products.mean()) or 1.0
    at, means, squares = (np.bincount(bins, own) / counts for own in (levels, products / scale, (products / scale) ** 2))
    means, errors = np.maximum(means, 0), np.sqrt(squares / counts)
    return at, np.sqrt(means), np.sqrt(means + errors) - np.sqrt(means)


def _force(rows: Rows, name: str, residual: np.ndarray, drift: np.ndarray, is_lattice: bool) -> Force:
    """`residual` is (increments, points), and `drift` (frames, points)."""
    bands, known, step = rows.bands, rows.known(TRAPEZOID), float(np.diff(rows.times).mean())
    steps = [axis.step for axis in rows.design.axes[1:]]
    values, guesses = (own.block.fields[name][own.block.interior].reshape(drift.shape) for own in (rows, rows.earlier))
    relaxations = step * _relaxations(rows.spectra(values), rows.spectra(drift), bands)
    periodogram = Periodogram.of(rows.spectra(residual) * step / np.sqrt(known.mean()), bands)
    (kicks, noises), (errors, noise_errors), model = periodogram.fitted(_spectra(relaxations, periodogram.frequencies))
    slow = relaxations <= max(FASTEST_MODE, np.quantile(relaxations, 0.2))
    waves = [2 * np.sin(k * h / 2) / h if is_lattice else k for k, h in zip(bands.wavenumbers, steps, strict=True)]
    squares = bands.means(Bands(waves).squares)
    # The ends of an axis let a conserved quantity in and out of the longest waves, so these are left out.
    used = slow & (squares >= squares[slow][len(squares[slow]) // 3])
    plain = _shape(squares[used], kicks[used], errors[used], False)
    conserved = _shape(squares[used], kicks[used], errors[used], True) if steps else plain
    is_conserved = conserved[0] < plain[0]
    _, size, error, length = conserved if is_conserved else _shape(squares[slow], kicks[slow], errors[slow], False)
    strength, upper = np.sqrt(np.array([size, size + error]) * prod(steps) / step)
    misses = np.log(np.maximum(periodogram.power, model / 100) / model) ** 2 - 2 / periodogram.counts
    trust = np.minimum(periodogram.counts, 2 / BAND_ERROR)[slow]
    levels, shares, doubts = _amplitudes(residual, guesses, known)
    carried = bands.counts * bands.means(np.mean(rows.spectra(guesses - guesses.mean()) ** 2, axis=0))
    carried *= relaxations**2 / model.mean(axis=1)
    return Force(
        float(strength),
        float(np.hypot(upper - strength, STRENGTH_ERROR * strength)),
        bool(is_conserved),
        float(length),
        levels,
        strength * shares,
        strength * DEVIATIONS_FOR_95 * doubts,
        float(np.sqrt(max(np.average(noises[slow], weights=noise_errors[slow] ** -2), 0))),
        float(np.sqrt(max(np.average(misses[slow], weights=trust), 0))),
        float(carried @ relaxations / carried.sum()) if carried.any() else np.inf,
    )


def forces_of(source: Increments, dictionary: Dictionary, law: np.ndarray, errors: np.ndarray) -> Iterator[Force]:
    """For each equation of a law, whose `errors` of discretisation are as `Increments.learned` gives them."""
    tile, design = source.assembler.runs[0].recording.pilot_tiles[0], source.assembler.designs[0]
    frames = slice(max(MOST_VALUES // prod(map(len, tile.domain.points[1:])), source.FEWEST_FRAMES))
    whole = {name: frames if name == tile.domain.names[0] else slice(None) for name in tile.domain.names}
    tile = replace(tile, domain=tile.domain.cut(whole), fields={n: own[frames] for n, own in tile.fields.items()})
    points = replace(design, axes=tuple(replace(axis, width=0.0, stride=1) for axis in design.axes))
    is_lattice = errors[0] < 0.5
    rows = Rows(tile, at_accuracy(points, LATTICE if is_lattice else CONTINUUM))
    (features, coefficients), units = features_of_law(dictionary.features, law), source.weights(dictionary.library)
    plain = dict.fromkeys(units, 1.0)
    drifts = -np.einsum("ectp,c->etp", rows.frames(features, plain), coefficients * ~are_rates(features))
    residuals = np.einsum("ectp,c->etp", rows.increments(features, plain, TRAPEZOID), coefficients)
    subgrid = errors[2] * source.subgrid_rates(dictionary, law)
    for name, residual, drift, mean in zip(units, residuals, drifts, subgrid, strict=True):
        known = rows.known(TRAPEZOID)
        whole_residual = residual + known * (errors[1] * np.diff(drift, axis=0) / 2 + mean / units[name])
        yield _force(rows, name, whole_residual, drift, is_lattice)
