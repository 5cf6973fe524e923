"""The true fields as estimated from noisy frames, and a second estimate that shows the first one's error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symid.observation.denoising import denoise
from symid.observation.gaps import fill_gaps, inpaint
from symid.simulation.axes import SpaceAxis
from symid.simulation.history import FrameHistory
from symid.simulation.system import EvolutionSystem
from symid.validation.choices import EXTREME_NOISE, OVERSHOOT

# Levels near each end of a field's range at which the equations are evaluated.
_LEVELS = 1025
# A bound cuts no more than this share off a field's range, however strong the noise.
_DEEPEST_CUT = 0.25
# The filter's memory is measured on this many values, to within about a tenth.
_MEMORY_VALUES, _LAGS_PER_DOUBLING = 500_000, 8
# Five frames this close together differentiate the fastest wave that the filter passes to within 0.2%.
_STRIDES_PER_MEMORY = 4
# The filter's error stays within about this share of the noise's deviation.
_FILTER_ERROR = 0.5


@dataclass
class StateEstimate:
    """Denoised `fields` of shape (frames, *grid), without NaN. `noise` is the level that was filtered."""

    times: np.ndarray
    axes: Sequence[SpaceAxis]
    fields: dict[str, np.ndarray]
    noise: dict[str, float]

    @classmethod
    def of(
        cls,
        times: np.ndarray,
        axes: Sequence[SpaceAxis],
        samples: Mapping[str, np.ndarray],
        noise: Mapping[str, float],
    ) -> "StateEstimate":
        fields, filtered = {}, {}
        for name, values in samples.items():
            whole = inpaint(values)
            fields[name] = denoise(whole, noise.get(name, 0.0), [axis.periodic for axis in axes])
            filtered[name] = 0.0 if fields[name] is whole else noise[name]
        return cls(times, axes, fields, filtered)

    def resampled(self, samples: Mapping[str, np.ndarray], random: np.random.Generator) -> "StateEstimate":
        """Add fresh noise and remove it again: a parametric bootstrap of the filter's error.

        Short gaps in the `samples` are bridged in another way, which shows the error of interpolation.
        """
        fields, coordinates = {}, [self.times, *(axis.points for axis in self.axes)]
        for name, values in self.fields.items():
            if (missing := np.isnan(samples[name])).any():
                bridged = fill_gaps(np.where(missing, np.nan, values), coordinates)
                values = np.where(np.isnan(bridged), values, bridged)
            if noise := self.noise[name]:
                extra = random.standard_normal(values.shape, dtype=np.float32)
                if np.iscomplexobj(values):
                    extra = (extra + 1j * random.standard_normal(values.shape, dtype=np.float32)) / np.sqrt(2)
                values = denoise(values + noise * extra, noise, [axis.periodic for axis in self.axes])
            fields[name] = values
        return StateEstimate(self.times, self.axes, fields, self.noise)

    def memory(self, resampled: "StateEstimate") -> int:
        """The frames after which the filter's error has lost half of its correlation; 1 without a filter."""
        longest = 1
        for name in (name for name, noise in self.noise.items() if noise):
            first, second = (state.fields[name].reshape(len(self.times), -1) for state in (self, resampled))
            skip = 1 + first.size // _MEMORY_VALUES
            error, lag = first[:, ::skip] - second[:, ::skip], 1
            half = np.vdot(error, error).real / 2
            while lag < len(error) and np.vdot(error[lag:], error[:-lag]).real > half:
                lag += 1 + lag // _LAGS_PER_DOUBLING
            longest = max(longest, lag)
        return longest

    def histories(self, system: EvolutionSystem, memory: int, crude: bool = False) -> dict[str, FrameHistory]:
        """The fields as these equations start from them.

        Closer frames than a fraction of the filter's `memory` would add only noise to a velocity.
        """
        stride = max(memory // _STRIDES_PER_MEMORY, 1)
        histories = {}
        for name, values in self.fields.items():
            bounds = self.bounds(system, name)
            for bound in bounds if bounds and crude and not system.map_step else ():
                # What the filter leaves beside a bound may seed a growth, or may not be there at all.
                values = np.where(abs(values - bound) < _FILTER_ERROR * self.noise[name], bound, values)
            histories[name] = FrameHistory(self.times, values, crude, bounds, stride)
        return histories

    def bounded(self, system: EvolutionSystem, field: str) -> np.ndarray:
        """All frames of a field, within the `bounds`."""
        bounds = self.bounds(system, field)
        return self.fields[field].clip(*bounds) if bounds else self.fields[field]

    def bounds(self, system: EvolutionSystem, field: str) -> tuple[float, float] | None:
        """The range from which the equations do not escape, if what is left of the noise may overshoot it.

        Logistic growth, for one, blows up from the least negative value. So a level near an end of the
        field's range is a bound if the rate beyond it points outward, or is undefined. A map's frames are
        too rough to filter, and are bounded by the range that they would have without noise.
        """
        is_complex = system.is_complex or any(map(np.iscomplexobj, self.fields.values()))
        if field not in system.fields or not self.noise[field] or is_complex:
            return None
        low, high = (self.fields[field][place] for place in self._extremes[field])
        if system.map_step:
            margin = EXTREME_NOISE * self.noise[field]
            return (low + margin, high - margin) if high - low > 2 * margin else None
        reach = min(OVERSHOOT * self.noise[field], _DEEPEST_CUT * (high - low))
        lowest, highest = self._extremes[field]
        ends = self._barrier(system, field, lowest, reach), self._barrier(system, field, highest, -reach)
        return ends if np.isfinite(ends).any() else None

    @cached_property
    def _extremes(self) -> dict[str, list[tuple]]:
        """Where each field is lowest and highest."""
        return {
            name: [np.unravel_index(index, values.shape) for index in (values.argmin(), values.argmax())]
            for name, values in self.fields.items()
        }

    def _barrier(self, system: EvolutionSystem, field: str, place: tuple, inward: float) -> float:
        levels = {name: np.full(_LEVELS, values[place]) for name, values in self.fields.items()}
        levels[field] += np.linspace(-inward, inward, _LEVELS)
        position = [axis.points[index] for axis, index in zip(self.axes, place[1:], strict=True)]
        rate = system.uniform_rate(field, levels, position, self.times[place[0]])
        is_safe = rate * inward >= 0
        is_barrier = not is_safe[0] and is_safe.any()
        return float(levels[field][is_safe.argmax()]) if is_barrier else float(np.copysign(np.inf, -inward))
