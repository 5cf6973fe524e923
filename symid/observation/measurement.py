"""The model of a measurement: what stands between the true fields and their samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod
from operator import mul
from typing import Self

import numpy as np

from symid.errors import InputError
from symid.instrument.instrument import Instrument
from symid.observation.choices import NO_NOISE, NOTABLE_NOISE
from symid.observation.noise import Noise, estimate_noise
from symid.observation.patterns import Patterns
from symid.observation.samples import Domain, Tile


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nanmean(values) if np.isnan(mean := values.mean()) else mean


@dataclass(frozen=True)
class Measurement:
    """For each field, its noise, and the mean and standard deviation of its samples."""

    noise: Mapping[str, Noise]
    means: Mapping[str, complex]
    spreads: Mapping[str, float]
    complex_fields: frozenset[str] = frozenset()

    @classmethod
    def of(cls, tile: Tile) -> Self:
        """Estimate it from the samples. Signal at the grid scale counts as noise, so that is a bound."""
        for name, values in tile.fields.items():
            if np.isnan(values).all():
                raise InputError(f"The field {name} holds nothing but NaN.")
        domain = tile.domain
        uneven = [
            None if step or len(points) < 2 else points
            for points, step in zip(domain.points, domain.steps, strict=True)
        ]
        return cls(
            {name: estimate_noise(values, uneven) for name, values in tile.fields.items()},
            {name: complex(_mean(values)) for name, values in tile.fields.items()},
            {name: float(np.nanstd(values)) for name, values in tile.fields.items()},
            frozenset(name for name, values in tile.fields.items() if np.iscomplexobj(values)),
        )

    def is_noisy(self, field: str, share: float = NOTABLE_NOISE) -> bool:
        """Whether the noise exceeds this share of the field's spread."""
        return self.noise[field].std > share * self.spreads[field]

    def level(self, field: str) -> float:
        """The root mean square of the noise at a point; of a complex field, that of its modulus."""
        return self.noise[field].std * float(np.sqrt(2 if field in self.complex_fields else 1))

    def large_scale_level(self, field: str) -> float:
        """The level of white noise with as much power at large scales. Correlated noise has more there."""
        gain = prod(abs(sum(weights)) for weights in self.noise[field].correlation_filter)
        return self.level(field) * max(gain, 1)

    def pattern_level(self, field: str) -> float:
        """The root mean square of the errors that the detector repeats, but for those of its positions."""
        patterns, sizes = self.noise[field].patterns, (1.0, self.spreads[field] ** 2)
        return float(
            np.sqrt(sum([*map(mul, patterns.of_pixels, sizes), *map(mul, patterns.of_frames, sizes)]))
        )

    def as_declared(self, instrument: Instrument, domain: Domain) -> Self:
        """The model with the declared errors: of the probes' places, a constant noise, and that of counts."""
        noise = dict(self.noise)
        for name, estimate in self.noise.items() if (error := instrument.size("position_error")) else ():
            pixels = (*(*estimate.patterns.of_pixels, 0.0, 0.0)[:2], (error / domain.spacing(1)) ** 2)
            noise[name] = replace(estimate, patterns=estimate.patterns._replace(of_pixels=pixels))
        floor, count = instrument.size("noise") ** 2, instrument.size("count")
        for name, estimate in noise.items() if floor or count else ():
            variance = floor + count * (mean := abs(self.means[name]))
            growth = (1.0, count / variance) if count else (1.0,)
            noise[name] = Noise(
                variance,
                ((1.0,),) * len(estimate.correlation_filter),
                (growth,),
                centre=mean,
                patterns=estimate.patterns,
            )
        return replace(self, noise=noise)

    def whitened(self, factor: float, keeps_patterns: bool = False) -> Self:
        """The model with uniform white noise of `factor` times the variance."""
        noise = {
            name: Noise(
                estimate.variance * factor,
                ((1.0,),) * len(estimate.correlation_filter),
                patterns=estimate.patterns if factor and keeps_patterns else Patterns(),
            )
            for name, estimate in self.noise.items()
        }
        return replace(self, noise=noise)

    def without_noise_in(self, names: Iterable[str]) -> Self:
        silent = self.whitened(0).noise
        return replace(self, noise={**self.noise, **{name: silent[name] for name in names}})

    def without_rounding_noise(self) -> Self:
        is_exact = all(noise.std < NO_NOISE * self.spreads[name] for name, noise in self.noise.items())
        return self.whitened(0) if is_exact else self
