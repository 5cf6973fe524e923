"""Whether a linker has confused neighbours, which shows in steps that cross too seldom."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from symid.inference.choices import SIGNIFICANT
from symid.observation.choices import SMALL_SAMPLE
from symid.observation.paths import Steps

# Each step is compared with so many neighbours.
NEIGHBOURS = 4


def lost_to_swaps(steps: Steps) -> float:
    """The share of the mean square step that swapped links have taken, or zero if none show.

    If two particles lie d apart and then d' apart, swapping their links saves -2 d·d' of their squared steps.
    Free particles leave such savings at a known rate, and a linker that takes the shortest links leaves none.
    """
    every = max(len(steps) // SMALL_SAMPLE, 1)
    chosen = np.flatnonzero((steps.spans == 1) & (steps.frames[0] % every == 0))
    if len(chosen) <= NEIGHBOURS:
        return 0.0
    starts, shifts, frames = steps.starts[:, chosen].T, steps.shifts[:, chosen].T, steps.frames[0, chosen]
    spread = np.sqrt(2 * shifts.var(axis=0).mean())
    places = np.column_stack([starts, 2 * SIGNIFICANT * spread * frames])
    distances, others = KDTree(places).query(
        places, NEIGHBOURS + 1, distance_upper_bound=SIGNIFICANT * spread
    )
    firsts, rank = np.nonzero(np.isfinite(distances) & (others > np.arange(len(chosen))[:, None]))
    gaps, changes = (values[others[firsts, rank]] - values[firsts] for values in (starts, shifts))
    left = 2 * np.sum(-gaps * (gaps + changes), axis=1).clip(0)
    z = distances[firsts, rank] / spread
    expected = 2 * spread**2 * np.sum(z * (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)))
    # A saving is about as large as the square of the spread, which gives their sum's scatter.
    is_clear = left.sum() < expected / 2 and expected - left.sum() > SIGNIFICANT * spread * np.sqrt(expected)
    return float((expected - left.sum()) / (shifts.var(axis=0).sum() * len(chosen))) if is_clear else 0.0
