"""Values at times other than the present: recorded frames, and the simulation's own past."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import factorial
from typing import Literal, get_args

import numpy as np

from symid.operators.rounding import ROUNDING

# How an input runs between its samples: in straight lines, along a smooth curve, or at the value of the
# sample before or after.
Hold = Literal["linear", "smooth", "previous", "next"]
HOLDS: tuple[Hold, ...] = get_args(Hold)
# Frames in the polynomial that gives a value. A derivative takes one more, and so is of fourth order too.
VALUE_FRAMES = 4


@dataclass
class FrameHistory:
    """Frames `values[k]` at ascending `times[k]`, read at any time. Outside them the nearest one holds.

    A `crude` history interpolates with one frame fewer, and so differs by about what the frames leave open.
    Values are clipped to the `bounds`, if there are any. Derivatives use frames `stride` apart.
    `is_solenoidal` marks a component of a vector whose divergence has been removed. Unless its `hold` is
    smooth, a value runs straight from frame to frame, or is that of the previous or the next frame.
    """

    times: np.ndarray
    values: np.ndarray
    crude: bool = False
    bounds: tuple[float, float] | None = None
    stride: int = 1
    is_solenoidal: bool = False
    hold: Hold = "smooth"

    def __post_init__(self) -> None:
        self._times: list[float] = self.times.tolist()

    def at(self, time: float, rate: int = 0) -> np.ndarray:
        """Return the value at a time by cubic interpolation, or its `rate`-th time derivative."""
        time = min(max(time, self._times[0]), self._times[-1])
        if not rate and self.hold == "previous":
            return self.values[bisect_right(self._times, time) - 1]
        if not rate and self.hold == "next":
            return self.values[bisect_left(self._times, time)]
        wanted = VALUE_FRAMES + bool(rate) - self.crude
        wanted = 2 if not rate and self.hold == "linear" else wanted
        count, stride = min(wanted, len(self._times)), 1
        if rate:
            stride = max(min(self.stride, len(self._times) // wanted), 1)
        first = bisect_right(self._times, time) - 1 - (count - 1) // 2 * stride
        first = min(max(first, 0), len(self._times) - 1 - (count - 1) * stride)
        chosen = slice(first, first + count * stride, stride)
        nodes, frames = self._times[chosen], self.values[chosen]
        weights = _derivative_weights(nodes, time, rate) if rate else _lagrange_weights(nodes, time)
        values = np.dot(weights, frames.reshape(count, -1)).reshape(frames.shape[1:])
        return values if rate or self.bounds is None else values.clip(*self.bounds)

    def covers(self, first: float, last: float) -> bool:
        slack = ROUNDING * (self._times[-1] - self._times[0])
        return self._times[0] - slack <= first and last <= self._times[-1] + slack

    def select(self, mask: np.ndarray) -> "FrameHistory":
        """Return the history of the grid points in `mask`."""
        return replace(self, values=self.values[:, mask])


def _lagrange_weights(nodes: list[float], time: float) -> list[float]:
    # Plain floats: this runs at every evaluation, where numpy's overhead would dominate.
    weights = []
    for node in nodes:
        weight = 1.0
        for other in nodes:
            if other != node:
                weight *= (time - other) / (node - other)
        weights.append(weight)
    return weights


def _derivative_weights(nodes: list[float], time: float, rate: int) -> list[float]:
    if rate >= len(nodes):
        return [0.0] * len(nodes)
    unit = nodes[-1] - nodes[0]
    powers = np.vander((np.array(nodes) - time) / unit, increasing=True)
    return (np.linalg.inv(powers)[rate] * factorial(rate) / unit**rate).tolist()


class StepHistory:
    """The steps taken during the last `memory` units of time, each as a function from time to state."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._ends: list[float] = []
        self._steps: list[Callable[[float], np.ndarray]] = []

    def __bool__(self) -> bool:
        return bool(self._steps)

    def append(self, end: float, step: Callable[[float], np.ndarray]) -> None:
        # The steps that the newest one read are kept, as its Jacobian may be asked for again.
        forgotten = bisect_left(self._ends, self._ends[-1] - self._memory) if self._ends else 0
        del self._ends[:forgotten], self._steps[:forgotten]
        self._ends.append(end)
        self._steps.append(step)

    def at(self, time: float) -> np.ndarray:
        return self._steps[min(bisect_left(self._ends, time), len(self._ends) - 1)](time)
