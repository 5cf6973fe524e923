"""The samples of a few variables in time, with what a collocation needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import factorial
from typing import Self

import numpy as np
from pandas import DataFrame
from scipy.interpolate import make_interp_spline
from scipy.ndimage import maximum_filter1d

from symid.inference.choices import FEW
from symid.operators.radau import radau_rule
from symid.operators.spectrum import strongest_frequencies
from symid.series.smoothing import SMOOTHING_WEIGHTS, Smoothed, smoothed
from symid.simulation.history import Hold

STAGE_COUNTS = range(2, 6)
# Up to so many values the most stages cost little, and smoothing may have taken a fast motion for noise.
FEW_VALUES = 1000
# A nonlinear law has harmonics up to about this multiple of the frequency that a record shows.
HARMONICS = 4.0
# A step is to err by less than this share of its change, or else by a small share of the noise.
STEP_ERROR, NOISE_SHARE = 1e-7, 1e-3
# A series may be thinned until it turns by this many radians in a step.
THINNED_TURN = 0.4
# Splines of this degree take the first estimate from the frames to the stages.
SPLINE_DEGREE = 5
# At most so many values serve to choose the terms or to test a law, and to fit its constants.
SELECTED_VALUES, FITTED_VALUES = 6000, 100_000
# So many peaks of a spectrum are tried as the frequency of a drive.
PEAKS = 3


@dataclass(frozen=True, eq=False)
class Series:
    """Runs of one system, one after the other.

    Attributes:
        times, runs: (frames,), the time of each frame and the number of its run.
        measured: (frames, variables), with NaN where a value is unknown.
        inputs: (frames, inputs), which act on the law and have no equation.
        orders: For each variable, the order in time of its equation. Its lower derivatives are further
            states, which follow all the variables.
        is_raw: Whether the first guess is that the samples have next to no noise, however rough they look.
        origin: The time from which a built-in law counts.
        variables, input_names: The names of the columns of `measured` and of `inputs`.
    """

    times: np.ndarray
    runs: np.ndarray
    measured: np.ndarray
    inputs: np.ndarray
    orders: tuple[int, ...]
    hold: Hold = "linear"
    is_raw: bool = False
    origin: float = 0.0
    variables: tuple[str, ...] = ()
    input_names: tuple[str, ...] = ()

    @cached_property
    def states(self) -> list[tuple[int, int]]:
        """The variable and the order of the derivative that each state is."""
        pairs = [(variable, n) for variable, order in enumerate(self.orders) for n in range(order)]
        return sorted(pairs, key=lambda pair: pair[::-1])

    @cached_property
    def driven(self) -> list[int]:
        """For each variable, the state whose rate is the right side of its equation."""
        return [self.states.index((variable, order - 1)) for variable, order in enumerate(self.orders)]

    @cached_property
    def values(self) -> np.ndarray:
        """(frames, states), with NaN for the derivatives."""
        hidden = len(self.states) - len(self.orders)
        return np.pad(self.measured, ((0, 0), (0, hidden)), constant_values=np.nan)

    @cached_property
    def is_linked(self) -> np.ndarray:
        """(steps,): whether both ends of a step lie in one run."""
        return np.diff(self.runs) == 0

    @cached_property
    def steps(self) -> np.ndarray:
        """(steps,): their durations. One between two runs has a typical duration, and counts for nothing."""
        gaps = np.diff(self.times)
        return np.where(self.is_linked, gaps, np.median(gaps[self.is_linked]))

    @cached_property
    def _pieces(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.runs == run) for run in np.unique(self.runs)]

    @property
    def run_count(self) -> int:
        return len(self._pieces)

    def _smoothed(self, columns: np.ndarray) -> list[list[Smoothed]]:
        weights = SMOOTHING_WEIGHTS[:1] if self.is_raw else SMOOTHING_WEIGHTS
        return [
            [smoothed(self.times[run], column[run], weights) for run in self._pieces] for column in columns.T
        ]

    @cached_property
    def _pilots(self) -> list[list[Smoothed]]:
        return self._smoothed(self.measured)

    @staticmethod
    def _joined(pilots: Sequence[Sequence[Smoothed]]) -> np.ndarray:
        return np.column_stack([np.concatenate([run.values for run in runs]) for runs in pilots])

    @cached_property
    def smooth(self) -> np.ndarray:
        """(frames, variables): the values without their noise, as far as smoothness alone tells."""
        return self._joined(self._pilots)

    @cached_property
    def noise(self) -> np.ndarray:
        """(2, variables): the constant and the proportional part of the noise's variance, by smoothing."""
        return np.array([np.mean([run[1:3] for run in runs], axis=0) for runs in self._pilots]).T

    @cached_property
    def spreads(self) -> np.ndarray:
        """(variables,): their standard deviations."""
        return np.nanstd(self.measured, axis=0)

    @cached_property
    def noise_shares(self) -> np.ndarray:
        """(variables,): the noise by smoothing, as a share of the spread."""
        return np.sqrt(self.noise[0] + self.noise[1] * np.mean(self.smooth**2, axis=0)) / self.spreads

    @cached_property
    def turn(self) -> float:
        """By how many radians the fastest variable turns in a step. Fourth powers stress its fast moments."""
        changes = [np.diff(self.smooth[run], axis=0) for run in self._pieces]
        bends = np.vstack([np.diff(change, axis=0) for change in changes])
        return float(np.max(np.linalg.norm(bends, 4, axis=0) / np.linalg.norm(np.vstack(changes), 4, axis=0)))

    @cached_property
    def tableau(self) -> np.ndarray:
        """That of the fewest stages whose error is lost in the noise, by the error constant of Padé's."""
        allowed = STEP_ERROR + NOISE_SHARE * self.noise_shares.min()

        def error(s: int) -> float:
            constant = factorial(s) * factorial(s - 1) / (factorial(2 * s) * factorial(2 * s - 1))
            return constant * (HARMONICS * self.turn) ** (2 * s - 1)

        enough = (s for s in STAGE_COUNTS if error(s) < allowed and self.values.size > FEW_VALUES)
        return radau_rule(next(enough, STAGE_COUNTS[-1])).tableau

    @cached_property
    def stage_times(self) -> np.ndarray:
        """(steps, stages)."""
        return self.times[:-1, None] + self.steps[:, None] * self.tableau.sum(axis=1)

    def _between(self, values: np.ndarray, degree: int, order: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """A derivative of the spline through (frames, k), at the frames and at the stages."""
        at_frames = np.empty_like(values)
        at_stages = np.empty((len(values), len(self.tableau), values.shape[1]))
        for run in self._pieces:
            spline = make_interp_spline(self.times[run], values[run], degree)
            at_frames[run] = spline(self.times[run], order)
            at_stages[run[:-1]] = spline(self.stage_times[run[:-1]], order)
            at_stages[run[-1]] = at_frames[run[-1]]
        return at_frames, at_stages[:-1]

    @cached_property
    def pilot(self) -> tuple[np.ndarray, np.ndarray]:
        """The states (frames, states) and (steps, stages, states) from which every search starts."""
        parts = [self._between(self.smooth[:, [v]], SPLINE_DEGREE, order) for v, order in self.states]
        at_frames, at_stages = zip(*parts, strict=True)
        return np.concatenate(at_frames, axis=-1), np.concatenate(at_stages, axis=-1)

    @cached_property
    def rate_sizes(self) -> np.ndarray:
        """(states,): the root mean square of each state's rate."""
        rates = np.diff(self.pilot[0], axis=0) / self.steps[:, None]
        return np.sqrt(np.mean(rates[self.is_linked] ** 2, axis=0))

    @cached_property
    def roughness(self) -> np.ndarray:
        """(steps,): how far a spline may be off on each step, as a share of a typical step's change."""
        count = len(self.orders)
        errors = self.pilot[1][..., :count] - self._between(self.smooth, SPLINE_DEGREE - 2)[1]
        shares = abs(errors).max(axis=1) / (self.rate_sizes[:count] * self.steps[:, None])
        return self.is_linked * maximum_filter1d(shares.max(axis=1), 3)

    @cached_property
    def known(self) -> np.ndarray:
        """(inputs + 1, steps, stages): the inputs, and last the time since the origin, at the stages."""
        if self.hold in ("previous", "next") or not self.inputs.size:
            held = self.inputs[1:] if self.hold == "next" else self.inputs[:-1]
            inputs = np.repeat(held[:, None], len(self.tableau), axis=1)
        elif self.hold == "smooth":
            inputs = self._between(self._joined(self._smoothed(self.inputs)), SPLINE_DEGREE)[1]
        else:
            inputs = self._between(self.inputs, 1)[1]
        return np.concatenate([np.moveaxis(inputs, -1, 0), self.stage_times[None] - self.origin])

    def arguments(self, stages: np.ndarray) -> np.ndarray:
        """(states + inputs + 1, steps, stages): all on which a law may depend."""
        return np.concatenate([np.moveaxis(stages, -1, 0), self.known])

    def peak_frequencies(self, signals: np.ndarray) -> list[float]:
        """The strongest angular frequencies of each column of (linked steps, k)."""
        middles = (self.times[:-1] + self.steps / 2)[self.is_linked]
        return [w for signal in signals.T for w in strongest_frequencies(middles, signal, PEAKS)]

    @cached_property
    def smooth_rates(self) -> np.ndarray:
        """(linked steps, variables): the difference quotients of the smoothed values."""
        return (np.diff(self.smooth, axis=0) / self.steps[:, None])[self.is_linked]

    def at(self, frames: np.ndarray | slice) -> Self:
        """Some of the frames."""
        parts = {name: getattr(self, name)[frames] for name in ("times", "runs", "measured", "inputs")}
        return replace(self, **parts)

    def bounded(self, most_values: int) -> Self:
        """At most so many values: thinned where frames lie closer than need be, and then the busiest part."""
        if (needed := -(-self.values.size // most_values)) == 1:
            return self
        frames = most_values // len(self.states)
        turn = self.at(slice(FEW * frames)).turn if needed > FEW else self.turn
        stride = 1 if self.inputs.size else int(np.clip(THINNED_TURN / turn, 1, needed))
        part = self.at(slice(None, None, stride))
        variances = DataFrame(part.measured / self.spreads).rolling(frames, min_periods=frames // 2).var()
        activity = (
            np.log(variances + np.finfo(float).eps).sum(axis=1).to_numpy()[min(frames, len(variances)) - 1 :]
        )
        # The start of a run holds its transient, so it is preferred.
        start = int(np.argmax(activity > activity.max() - len(self.orders)))
        part = part.at(slice(start, start + frames))
        return part.at(np.bincount(part.runs)[part.runs] > SPLINE_DEGREE)
