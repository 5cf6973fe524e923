"""The even clock behind time stamps that were rounded, or of which some were dropped."""

import numpy as np

# Under a random force, a time that is off by this share of a step changes no estimate by a percent.
ROUGH_CLOCK = 0.2


def ticks(times: np.ndarray, tolerance: float) -> tuple[float, np.ndarray] | None:
    """The period of the clock, and the number of periods in each step between ascending times.

    None if some time is further from its tick than this share of a period.
    """
    elapsed, steps = times - times[0], np.diff(times)
    # The mean of the usual steps is free of their rounding, which a long pause would multiply.
    usual = steps[abs(steps / np.quantile(steps, 0.5, method="lower") - 1) < 0.4].mean()
    counts = np.maximum(np.round(steps / usual), 1)
    period = float(elapsed[-1] / counts.sum())
    return (
        (period, counts) if abs(period * counts.cumsum() - elapsed[1:]).max() < tolerance * period else None
    )


def on_clock(times: np.ndarray) -> np.ndarray:
    """Ascending times, moved to their ticks if they all lie near an even clock."""
    if len(times) < 3 or not (clock := ticks(times, ROUGH_CLOCK)):
        return times
    return times[0] + clock[0] * np.cumsum(np.r_[0, clock[1]])
