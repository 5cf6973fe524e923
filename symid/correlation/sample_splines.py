"""Cubic splines of one variable, on knots that follow a sample of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from symid.operators.orthogonal import RANK_TOLERANCE, orthonormaliser
from symid.operators.rounding import ROUNDING
from symid.operators.splines import DEGREE, LineBasis

# Knots are chosen among this many order statistics, many times the number of knots.
PROBES = 257
# A tail of fewer rows cannot support a shape of its own. It is at most TAIL_SHARE of a small sample.
TAIL_ROWS, TAIL_SHARE = 10, 0.05
# A tail is far if it is this many times as wide as all the rest.
FAR = 2.0
# No stretch between probes draws knots more than this many times the median one, however wide it is.
MAX_PULL = 10.0


def _trimmed_range(ordered: np.ndarray) -> tuple[float, float]:
    """Return the range of a sorted sample, without any far tail of a few rows."""
    tail = min(TAIL_ROWS, int(np.ceil(TAIL_SHARE * len(ordered))))
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        return ordered[0], ordered[-1]
    return (
        low if low - ordered[0] > FAR * (high - low) else ordered[0],
        high if ordered[-1] - high > FAR * (high - low) else ordered[-1],
    )


def _place_knots(ordered: np.ndarray, intervals: int) -> np.ndarray:
    """Place knots at data values, half of them spread like the density and half like its square root.

    Quantiles alone leave one cubic for a whole tail. The root gives a power-law tail geometric knots.
    """
    if np.count_nonzero(rises := ordered[1:] > ordered[:-1]) <= intervals:
        return np.append(ordered[0], ordered[1:][rises])
    reach = np.log(len(ordered))
    rows = (expit(np.linspace(-reach, reach, PROBES)) * len(ordered)).astype(int)
    probes = np.unique(np.append(ordered[rows], ordered[[0, -1]]))
    counts = np.diff(np.searchsorted(ordered, probes, "left") + np.searchsorted(ordered, probes, "right"))
    pull = np.sqrt(counts * (np.diff(probes) / np.ptp(probes)))
    pull = np.minimum(pull, MAX_PULL * np.median(pull))
    # A value that many rows share must not use up the knots.
    counts = np.minimum(counts, len(ordered) / intervals)
    mass = np.append(0, np.cumsum(counts / counts.sum() + pull / pull.sum()))
    nearest = np.abs(mass - np.linspace(0, mass[-1], intervals + 1)[:, None]).argmin(axis=1)
    return np.unique(np.append(probes[nearest], probes[[0, -1]]))


class Places(NamedTuple):
    """For each of some points, its interval between the breaks, and its place within it from 0 to 1."""

    interval: np.ndarray
    within: np.ndarray

    def cut(self, points: slice) -> "Places":
        return Places(self.interval[points], self.within[points])


@dataclass(frozen=True)
class SampleSplines:
    """B-splines of x/unit. Like `LineBasis`, they stay constant beyond their first and last break."""

    line: LineBasis
    unit: float

    @classmethod
    def of(cls, sample: np.ndarray, intervals: int) -> Self:
        ordered = np.sort(sample)
        # Dividing by a power of two is exact, and keeps any units from overflow.
        unit = float(np.ldexp(1.0, np.frexp(max(-ordered[0], ordered[-1]))[1] - 1))
        ordered /= unit
        breaks = _place_knots(ordered.clip(*_trimmed_range(ordered)), intervals)
        if len(breaks) == 1:
            return cls(LineBasis((breaks[0], breaks[0] + 1)), unit)
        apart = np.append(True, np.diff(breaks) > ROUNDING * np.ptp(breaks))
        return cls(LineBasis((*breaks[apart][:-1].tolist(), float(breaks[-1]))), unit)

    @cached_property
    def _centred(self) -> LineBasis:
        """The basis mapped to [0, 1], where an offset in the data costs no digits."""
        breaks = np.array(self.line.breaks)
        return LineBasis(tuple((breaks - breaks[0]) / np.ptp(breaks)))

    @cached_property
    def _cubics(self) -> np.ndarray:
        """Coefficients (power, spline, interval) of the four splines that are non-zero in each interval."""
        breaks, nodes = np.array(self._centred.breaks), np.linspace(0, 1, DEGREE + 1)
        values = self._centred(breaks[:-1, None] + np.diff(breaks)[:, None] * nodes)
        active = np.stack([block[:, first : first + DEGREE + 1] for first, block in enumerate(values)])
        return np.ascontiguousarray(np.linalg.solve(np.vander(nodes), active).transpose(1, 2, 0))

    def locate(self, at: np.ndarray) -> Places:
        """Find the interval of each point of a vector, and its place within that."""
        breaks, within = np.array(self.line.breaks), at / self.unit
        within.clip(breaks[0], breaks[-1], out=within)
        # For so few knots, counting is several times faster than bisection.
        interval = (within >= breaks[1:-1, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        index = interval.astype(np.intp)
        within -= breaks.take(index)
        within /= np.diff(breaks).take(index)
        return Places(interval, within)

    def fill(self, places: Places, design: np.ndarray) -> None:
        """Write the splines at these places into a contiguous array (size, points)."""
        interval, rise = places.interval.astype(np.intp), places.within
        cells, flat = interval * len(rise), design.reshape(-1)
        cells += np.arange(len(rise))
        flat.fill(0)
        # The outer two splines are pure cubes and the four add up to 1, which saves most of the look-ups.
        fall = 1 - rise
        first = self._cubics[-1, 0].take(interval) * fall * fall * fall
        second = _horner(self._cubics[:, 1], interval, rise)
        last = self._cubics[0, -1].take(interval) * rise * rise * rise
        for offset, values in enumerate((first, second, 1 - first - second - last, last)):
            flat[offset * len(rise) :][cells] = values

    def combine(self, coefficients: np.ndarray, places: Places) -> np.ndarray:
        """Evaluate the spline with these coefficients at these places."""
        active = np.lib.stride_tricks.sliding_window_view(coefficients, DEGREE + 1)
        cubics = np.einsum("psi,is->pi", self._cubics, active)
        return _horner(cubics, places.interval.astype(np.intp), places.within)

    def modes(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a Demmler-Reinsch basis (size, count) of mean 0 and variance 1, and each mode's roughness.

        `moments` is the mean of B(x) B(x)' over the sample. The first mode is the rising line, of
        roughness 0; the others are ever rougher, from 1 up. A constant sample has no modes.
        """
        whitener = orthonormaliser(moments)
        if whitener.shape[1] == 1:
            return whitener[:, :0], np.zeros(0)
        root = whitener.T @ moments
        line = np.convolve(self._centred.knots[1:-1], np.ones(DEGREE) / DEGREE, "valid")
        # In these coordinates, the roughness of a spline is the sum of its squared coefficients.
        smooth, bends = np.column_stack([np.ones_like(line), line]), np.linalg.pinv(_second_differences(line))
        frame, triangle = np.linalg.qr(root @ smooth, mode="complete")
        smooth = smooth @ np.linalg.inv(triangle[:2]) * np.sign(triangle[1, 1])
        bends -= smooth @ (np.sign(triangle[1, 1]) * frame[:, :2].T @ root @ bends)
        _, sizes, shapes = np.linalg.svd(frame[:, 2:].T @ root @ bends, full_matrices=False)
        kept = sizes**2 > RANK_TOLERANCE * sizes.max(initial=0) ** 2
        modes = np.column_stack([smooth[:, 1], bends @ shapes[kept].T / sizes[kept]])
        return modes, np.append(0, (sizes.max(initial=0) / sizes[kept]) ** 2)


def _horner(cubics: np.ndarray, interval: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Evaluate a piecewise polynomial from its coefficients (power, interval), the highest power first."""
    values = cubics[0].take(interval)
    for lower in cubics[1:]:
        values *= place
        values += lower.take(interval)
    return values


def _second_differences(centres: np.ndarray) -> np.ndarray:
    """Return the second differences (size - 2, size) on uneven centres, which vanish for a line.

    Each change of slope is scaled by the local spacing, so sparse tails are as supple as the crowded middle.
    """
    gaps = np.diff(centres)
    slopes = np.diff(np.eye(len(centres)), axis=0) / gaps[:, None]
    return np.diff(slopes, axis=0) * np.sqrt(gaps[1:] * gaps[:-1])[:, None]
