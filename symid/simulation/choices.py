"""The tolerances and the control of the steps that all integrators share, each with its reason."""

import numpy as np

from symid.operators.rounding import ROUNDING

# Places or times within this share of a cell or a step are the same, as single precision may have held them.
CELL_ROUNDING = 1e-3
# A step below this share of the whole run means a singularity.
SHORTEST_STEP = 1e-13
# Growth by this factor is a blow-up. It leaves room for a pattern that grows from a tiny seed.
BLOW_UP = 1e12
# Steps aim this far below the size at which the error would equal the tolerance.
SAFETY = 0.8
# One step changes by no more than this factor.
LARGEST_CHANGE = 4.0


def step_factor(error: float, power: int) -> float:
    """Return the next step's size over that of the last, whose error was this multiple of the tolerance.

    The error of one step grows as this `power` of its size.
    """
    ideal = SAFETY * max(error, ROUNDING) ** (-1 / power) if np.isfinite(error) else 0.0
    return min(max(ideal, 1 / LARGEST_CHANGE), LARGEST_CHANGE)
