"""The random force, and the measurement noise, that a law's residual holds.

A mode that relaxes by x in a frame leaves the trapezoid rule a residual whose spectrum in time is known for
each of the two. Their amounts are fitted band by band, and the force's then as a function of the wavenumber.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from symid.inference.choices import DEVIATIONS_FOR_95, FEW, LEVEL_UNCERTAINTY, SIGNIFICANT
from symid.inference.dictionary import Dictionary
from symid.observation.choices import LARGE_SAMPLE, LONG_RECORD
from symid.observation.modes import Bands, Periodogram
from symid.observation.samples import Tile
from symid.stochastic.evidence import IncrementEvidence
from symid.stochastic.rows import CONTINUUM, LATTICE, TRAPEZOID, Rows, are_rates, at_accuracy, features_of_law

# In a mode that relaxes by more than this in a frame, force and noise look alike, and rates are unresolved.
UNRESOLVED = 1.3
# Stencils follow a continuum in the modes where they miss less than this part of what they gain on a
# lattice's.
RESOLVED_MODE = 0.25
# The power of a band is known no better than this share, and so its root, the strength, no better than half.
BAND_ERROR = 0.03
# The residual may stray from the spectrum of a force and noise by this much in the logarithm, beyond chance.
# The error of a wrong law is far redder.
WHITE_ENOUGH = 0.3
# In modes that relax within a few frames, noise can pass for a force of up to so many deviations.
CERTAIN_FORCE = 25.0
# The residual must be white in this share of the modes that show more than noise. Chance gives 2 / count, and
# a margin.
WHITE_SHARE, CHANCE_COLOUR = 0.6, 4.0
# In cells: a shorter correlation length cannot be told from the stencils, nor a longer one from a source.
LENGTHS = (0.5, 100.0)


@dataclass(frozen=True)
class Force:
    """The law gains `strength` times a white noise in space and time or, if `is_conserved`, its divergence.

    Attributes:
        error: The standard error of the strength.
        length: That of a covariance exp(-r**2 / (2 * length**2)), or 0 if none shows.
        levels, amplitudes, half_widths: The strength against the field's value, with its 95% band.
        noise: The standard deviation of the measurement noise.
        is_white: Whether the residual's spectrum in time is that of a force and noise.
        relaxation: In one frame, of the modes that carry the law.
        unconserved: The strength of a plain force beside a conserved one, as where particles divide.
        offset: The mean rate that slopes finer than the grid add to a law with a product of slopes.
    """

    strength: float
    error: float
    is_conserved: bool
    length: float
    levels: np.ndarray
    amplitudes: np.ndarray
    half_widths: np.ndarray
    noise: float
    is_white: bool
    relaxation: float
    unconserved: float
    offset: float = 0.0

    @property
    def is_clear(self) -> bool:
        return self.strength > SIGNIFICANT * self.error

    @property
    def is_certain(self) -> bool:
        return self.strength > CERTAIN_FORCE * self.error

    @property
    def is_additive(self) -> bool:
        """Whether the force's variance is the same at all levels of the field, within LEVEL_UNCERTAINTY."""
        excess = abs(self.amplitudes - self.strength) - self.half_widths
        return bool(np.sqrt(np.mean(np.maximum(excess, 0) ** 2)) < LEVEL_UNCERTAINTY * self.strength / 2)


def _relaxations(values: np.ndarray, drift: np.ndarray, bands: Bands) -> np.ndarray:
    """For each band, the rate at which the law's drift answers the field's fastest fluctuations."""
    differences, response = np.diff(values, 3, axis=0), np.diff(drift, 3, axis=0)
    products, squares = bands.means(
        np.array([(differences * response).sum(axis=0), (differences**2).sum(axis=0)])
    )
    return -products / np.where(squares > 0, squares, 1)


def _spectra(relaxations: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The spectra in time (2, bands, frequencies) of the residual * step, for a unit force and noise.

    With the relaxation x, the trapezoid rule has the squared gain g = 2 - 2 cos w + x**2 (1 + cos w) / 2.
    Noise gives g, and a force g times the spectrum of a sampled Ornstein-Uhlenbeck process.
    """
    x, cosine = np.clip(relaxations, 1e-6, 2 * UNRESOLVED)[:, None], np.cos(frequencies)
    noise = 2 - 2 * cosine + x**2 * (1 + cosine) / 2
    return np.array(
        [noise * -np.expm1(-2 * x) / (2 * x) / (1 + np.exp(-2 * x) - 2 * np.exp(-x) * cosine), noise]
    )


def _fit_spatial_spectrum(
    squares: np.ndarray, plain: np.ndarray, power: np.ndarray, errors: np.ndarray, cell: float
) -> tuple[float, ...]:
    """Fit power = size * plain * exp(-(k * length)**2 / 2) to bands with these `squares` of k.

    Returns the misfit, the size, its standard error, and the length, which is 0 unless it is significant.
    """
    lengths = cell * np.append(0, np.geomspace(*LENGTHS, 150))
    shapes = plain * np.exp(-np.outer(lengths**2, squares) / 2)
    model, sizes = np.maximum(power, errors), np.zeros(len(lengths))
    for _ in range(2):
        # A band's own error follows its value, which would favour those that are low by chance.
        variances = (
            errors**2 * np.clip(model / np.maximum(power, errors), 0.5, 2) ** 2 + (BAND_ERROR * model) ** 2
        )
        information = np.maximum((shapes**2 / variances).sum(axis=1), np.finfo(float).tiny)
        sizes = shapes @ (power / variances) / information
        misfits = ((power - sizes[:, None] * shapes) ** 2 / variances).sum(axis=1)
        best = int(np.argmin(misfits - SIGNIFICANT**2 * (lengths == 0)))
        model = sizes[best] * shapes[best]
    near = misfits < misfits.min() + 1 if best else [0]
    birge_ratio = max(misfits[best] / max(len(power) - 2, 1), 1)
    error = np.sqrt(birge_ratio * (1 / information[best] + np.ptp(sizes[near]) ** 2 / 4))
    return misfits[best], max(sizes[best], 0), error, lengths[best]


def _amplitudes(residual: np.ndarray, levels: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean level in each of FEW bins, the force's amplitude there over its mean, and the error of
    that.

    The mean of r[t] * (r[t] + 2 r[t+1]) is the force's variance, as differenced noise cancels in it.
    """
    products = (residual[:-1] * (residual[:-1] + 2 * residual[1:]))[known[1:] & known[:-1]]
    levels = levels[: len(residual) - 1][known[1:] & known[:-1]]
    # Half of the bins are even, for a field that is mostly at one level.
    low, high = np.quantile(levels, [0.001, 0.999])
    ranks = np.argsort(np.argsort(levels)) / len(levels) + np.clip((levels - low) / (high - low or 1), 0, 1)
    bins = np.unique(np.minimum(ranks * FEW // 2, FEW - 1), return_inverse=True)[1]
    counts, scale = np.bincount(bins), abs(products.mean()) or 1.0
    at, means, squares = (
        np.bincount(bins, weights) / counts for weights in (levels, products / scale, (products / scale) ** 2)
    )
    means, errors = np.maximum(means, 0), np.sqrt(squares / counts)
    return at, np.sqrt(means), np.sqrt(means + errors) - np.sqrt(means)


def _variance_on_faces(residual: np.ndarray) -> float:
    """The variance of (increments, *space) on the faces of the grid, over its mean one."""
    faces = [np.mean(residual.take([0, -1], axis) ** 2) for axis in range(1, residual.ndim)]
    return float(np.mean(faces) / np.mean(residual**2)) if faces and residual.any() else 0.0


def _cut(tile: Tile, frames: slice) -> Tile:
    region = dict.fromkeys(tile.domain.names, slice(None)) | {tile.domain.names[0]: frames}
    return replace(
        tile, domain=tile.domain.cut(region), fields={n: values[frames] for n, values in tile.fields.items()}
    )


def _propagated_noise(rows: Rows, drift_of: Callable[[Rows], np.ndarray]) -> np.ndarray:
    """The variance (equations, bands) that the noise of all fields gives the drift, found by adding more."""
    tile = _cut(rows.tile, slice(None, None, max(len(rows.times) // LONG_RECORD, 1)))
    random, noise = np.random.default_rng(0), rows.design.noise
    noisier = {
        n: values + noise[n].std * random.standard_normal(values.shape) for n, values in tile.fields.items()
    }
    design = replace(rows.design, axes=(replace(rows.design.axes[0], margins=(0, 0)), *rows.design.axes[1:]))
    change = drift_of(Rows(replace(tile, fields=noisier), design)) - drift_of(Rows(tile, design))
    return rows.bands.means(np.mean(rows.spectra(change) ** 2, axis=1))


def _fit_force(
    rows: Rows,
    name: str,
    residual: np.ndarray,
    drift: np.ndarray,
    drift_noise: np.ndarray,
    is_lattice: bool,
    blur: Sequence[float],
) -> Force:
    """Fit the force of one equation to its `residual` (increments, points).

    The law's `drift` is (frames, points). `drift_noise` is the variance that noise gives it in each band, and
    `blur` the declared one along each axis.
    """
    bands, known, step = rows.bands, rows.known(TRAPEZOID), rows.step
    steps = [axis.step for axis in rows.design.axes[1:]]
    values, predicted = (
        source.block.fields[name][source.inside].reshape(drift.shape) for source in (rows, rows.earlier)
    )
    relaxations = step * _relaxations(rows.spectra(values), rows.spectra(drift), bands)
    periodogram = Periodogram.of(rows.spectra(residual) * step / np.sqrt(known.mean()), bands)
    (force_power, noise_power), (errors, noise_errors), model = periodogram.fitted(
        _spectra(relaxations, periodogram.frequencies)
    )
    slow = relaxations <= max(UNRESOLVED, np.quantile(relaxations, 0.2))
    if not is_lattice:
        slow &= bands.means(rows.beyond_stencils) < RESOLVED_MODE
    excess_log_misfit = (
        np.log(np.maximum(periodogram.power, model / 100) / model) ** 2 - CHANCE_COLOUR / periodogram.counts
    )
    is_white = (
        np.average(excess_log_misfit, axis=1, weights=np.minimum(periodogram.counts, 2 / BAND_ERROR))
        < WHITE_ENOUGH**2
    )
    # The error of a law lies in its long waves, and a force in any.
    band_weights = bands.counts * slow * (~is_white | (force_power > SIGNIFICANT * errors))
    slow = slow & is_white if (slow & is_white).any() else slow
    waves = [
        2 * np.sin(k * h / 2) / h if is_lattice else k for k, h in zip(bands.wavenumbers, steps, strict=True)
    ]
    squares = bands.means(Bands(waves).squares)
    # The flux through the two ends of an axis reaches every cosine alike.
    leak = sum(4 / (size * h**2) for size, h in zip(rows.shape, steps, strict=True))
    leak *= _variance_on_faces(residual.reshape(-1, *rows.shape))
    force_power -= np.maximum(step**2 * drift_noise - relaxations**2 * rows.design.noise[name].variance, 0)

    transfer = bands.means(
        np.exp(-Bands([k * s for k, s in zip(bands.wavenumbers, blur, strict=True)]).squares)
    )

    def fitted(shape: np.ndarray) -> tuple[float, ...]:
        return _fit_spatial_spectrum(
            squares[slow], (shape * transfer)[slow], force_power[slow], errors[slow], min(steps, default=0.0)
        )

    mixtures = [0.0, *np.geomspace(squares[1], np.median(squares), FEW)] if len(squares) > 1 else []
    fits = [fitted(squares + leak + mixture) for mixture in mixtures] + [fitted(1 + 0 * squares)]
    best = np.argmin(
        [fit[0] + SIGNIFICANT**2 * (0 < place < len(mixtures)) for place, fit in enumerate(fits)]
    )
    is_conserved, (_, size, error, length) = best < len(mixtures), fits[best]
    mixture = mixtures[best] if is_conserved else 0.0
    strength, upper = np.sqrt(np.array([size, size + error]) * prod(steps) / step)
    levels, shares, share_errors = _amplitudes(
        residual, predicted.clip(0) if values.min() >= 0 else predicted, known
    )
    information = bands.counts * bands.means(np.mean(rows.spectra(predicted - predicted.mean()) ** 2, axis=0))
    information *= relaxations**2 / model.mean(axis=1)
    return Force(
        float(strength),
        float(np.hypot(upper - strength, BAND_ERROR * strength / 2)),
        bool(is_conserved),
        float(length),
        levels,
        strength * shares,
        strength * DEVIATIONS_FOR_95 * share_errors,
        float(np.sqrt(max(np.average(noise_power[slow], weights=noise_errors[slow] ** -2), 0))),
        bool(band_weights @ is_white >= WHITE_SHARE * band_weights.sum()),
        float(information @ relaxations / information.sum()) if information.any() else np.inf,
        float(strength * np.sqrt(mixture)),
    )


def forces_of(evidence: IncrementEvidence, dictionary: Dictionary, law: np.ndarray) -> dict[str, Force]:
    """The force on each field of a law, from evidence that has learned its errors of discretisation."""
    errors, forces = evidence.errors, {}
    tile, design = evidence.assembler.runs[0].first_tile, evidence.assembler.designs[0]
    tile = _cut(tile, slice(max(LARGE_SAMPLE // prod(map(len, tile.domain.points[1:])), LONG_RECORD)))
    points = replace(design, axes=tuple(replace(axis, width=0.0, stride=1) for axis in design.axes))
    is_lattice = evidence.is_lattice
    rows = Rows(tile, at_accuracy(points, LATTICE if is_lattice else CONTINUUM))
    features, coefficients = features_of_law(dictionary.features, law)
    units = evidence.assembler.weights(dictionary.library)
    plain = dict.fromkeys(units, 1.0)

    def drift_of(source: Rows) -> np.ndarray:
        return -np.einsum("ectp,c->etp", source.frames(features, plain), coefficients * ~are_rates(features))

    residuals = np.einsum("ectp,c->etp", rows.increments(features, plain, TRAPEZOID), coefficients)
    offsets = -errors[-1] * evidence.subgrid_rates(dictionary, law) / list(units.values())
    # The noise of a count is the force's own doing.
    drift_noise = _propagated_noise(rows, drift_of) * (not evidence.assembler.observations.particles)
    blur = evidence.assembler.observations.instrument.deviations(tile.domain.names)[1:]
    for name, residual, drift, offset, noise in zip(
        units, residuals, drift_of(rows), offsets, drift_noise, strict=True
    ):
        residual += rows.known(TRAPEZOID) * (errors[1] * np.diff(drift, axis=0) / 2 - offset)
        forces[name] = replace(
            _fit_force(rows, name, residual, drift, noise, is_lattice, blur), offset=float(offset)
        )
    return forces
