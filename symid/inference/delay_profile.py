"""An unknown delay enters the columns themselves, so it is found by profiling the fit against it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from symid.inference.choices import CONVERGED, DEVIATIONS_FOR_95, EQUAL_FIT, SHORTLIST, STRONG_EVIDENCE
from symid.inference.estimate import Estimate
from symid.inference.moments import Moments
from symid.inference.posterior import OtherDelay


@dataclass(frozen=True)
class DelayProfile:
    """`misfit` is the residual over what the noise would leave, at each of `delays`."""

    name: str
    delay: float
    half_width: float
    delays: np.ndarray
    misfit: np.ndarray
    rivals: tuple[OtherDelay, ...]


def _residual_over_noise(by_library: Sequence[Moments]) -> float:
    """The product over libraries of the least-squares residual over what the noise should leave.

    A tiny delay turns a term into the left side itself. It cancels the noise too, so this ratio stays large.
    """
    ratios = []
    for moments in (Estimate.first(moments).moments for moments in by_library):
        noise = min(moments.gram.noise_residual(moments.pilot), moments.gram.noise_residual(moments.lhs))
        ratios.append(moments.gram.residual(moments.pilot) / (noise or 1.0))
    return float(np.prod(np.maximum(ratios, np.finfo(float).tiny)))


def profile_delay(
    name: str, moments_at: Callable[[float], Sequence[Moments]], delays: np.ndarray, frame: float
) -> DelayProfile:
    """Scan evenly spaced `delays`, and refine the deepest dips. Of equally good ones, the shortest is taken.

    `moments_at` gives the unweighed moments of each library at a delay, and `frame` is the time step.
    """

    def misfit(delay: float) -> float:
        return _residual_over_noise(moments_at(delay))

    misfits, spacing = np.array([misfit(delay) for delay in delays]), delays[1] - delays[0]
    is_dip = (misfits <= np.append(misfits[1:], np.inf)) & (misfits <= np.append(np.inf, misfits[:-1]))
    dips, minima = np.flatnonzero(is_dip), []
    # A dip is ranked by the bottom of the parabola through it and its neighbours.
    before, after = (np.pad(misfits, 1, mode="reflect")[dips + side] for side in (0, 2))
    bends = np.maximum(before + after - 2 * misfits[dips], np.finfo(float).tiny)
    for dip in dips[np.argsort(misfits[dips] - (after - before) ** 2 / (8 * bends))][:SHORTLIST]:
        bounds = (max(delays[dip] - spacing, frame), min(delays[dip] + spacing, delays[-1]))
        minima.append(minimize_scalar(misfit, bounds=bounds, options={"xatol": CONVERGED * frame}))

    def handicap(residual: float) -> float:
        return float(STRONG_EVIDENCE * np.log(residual / min(m.fun for m in minima)) / np.log(EQUAL_FIT))

    best, *rivals = sorted((m for m in minima if handicap(m.fun) <= STRONG_EVIDENCE), key=lambda m: m.x)
    sides = [min(max(best.x + side * frame / 2, frame / 2), delays[-1]) for side in (-1, 1)]
    rows = moments_at(best.x)[0].effective_rows
    curvature = rows * (sum(map(misfit, sides)) / best.fun - 2) / (frame / 2) ** 2
    half_width = DEVIATIONS_FOR_95 * np.sqrt(2 / curvature) if curvature > 0 else delays[-1]
    tried = np.array([*delays, *(m.x for m in minima)])
    return DelayProfile(
        name,
        float(best.x),
        max(float(half_width), CONVERGED * frame),
        np.sort(tried),
        np.array([*misfits, *(m.fun for m in minima)])[np.argsort(tried)],
        tuple(OtherDelay(max(handicap(m.fun) - handicap(best.fun), 0), name, float(m.x)) for m in rivals),
    )
