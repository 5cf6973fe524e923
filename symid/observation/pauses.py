"""A pause in time, or an empty stretch between clusters of points, cuts a record into separate pieces."""

from itertools import pairwise, product

import numpy as np
from scipy.ndimage import maximum_filter

from symid.inference.choices import FEW
from symid.observation.choices import FEWEST_FRAMES, KNOWN_SHARE
from symid.observation.gaps import MAX_GAP
from symid.observation.samples import Domain, Region

# A pause is this many times longer than any of so many steps on each side, so no cubic would bridge it. Among
# points that are scattered at random, about one step in a thousand is.
PAUSE_RATIO, NEIGHBOURS = MAX_GAP + 1.5, 4


def pauses(points: np.ndarray) -> np.ndarray:
    """The places of the points that follow a pause. Steps that lengthen gradually are no pause."""
    if len(steps := np.diff(points)) <= NEIGHBOURS:
        return np.zeros(0, dtype=int)
    around = maximum_filter(steps, footprint=np.arange(-NEIGHBOURS, NEIGHBOURS + 1) != 0, mode="constant")
    return np.flatnonzero(steps > PAUSE_RATIO * around) + 1


def _stretches(points: np.ndarray, least: int) -> list[slice]:
    whole, edges = [slice(0, len(points))], [0, *pauses(points).tolist(), len(points)]
    kept = [slice(start, stop) for start, stop in pairwise(edges) if stop - start >= least]
    return kept if sum(cut.stop - cut.start for cut in kept) >= KNOWN_SHARE * len(points) else whole


def pieces_of(domain: Domain) -> list[Region]:
    """The regions between the pauses. Each names only the axes that are cut."""
    by_axis = {}
    for name, points, step, wraps in zip(
        domain.names, domain.points, domain.steps, domain.periodic, strict=True
    ):
        if step is None and not wraps:
            stretches = _stretches(points, FEWEST_FRAMES if name == domain.names[0] else FEW)
            if stretches != [slice(0, len(points))]:
                by_axis[name] = stretches
    return [dict(zip(by_axis, cuts, strict=True)) for cuts in product(*by_axis.values())]
