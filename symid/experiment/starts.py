"""Starting values for an experiment's constants, from a search among those that its scales suggest."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from symid.experiment.balance import gauge_symbols
from symid.experiment.choices import IMPROVED_STARTS, PILOT_TOLERANCE, STARTS
from symid.experiment.least_squares import Iterate, converge
from symid.experiment.scales import Scales
from symid.experiment.shooting import Shooting
from symid.experiment.unknowns import Block, Constant, UnknownCurve, Unknowns
from symid.prediction.dynamics import Diverged
from symid.symbolic.field_derivatives import derivatives_in

# A constant moves linearly within this share of its size from zero, so that it can change its sign.
LINEAR_SHARE = 0.1
# A pattern may be this many times shorter than the record, in space and in time.
FINEST_PATTERN = 40.0
# The search takes at most so many steps in time, and so many of Gauss and Newton from each start.
PILOT_TIME_STEPS, PILOT_STEPS = 400, 25
# The search ends where a step would lower the chi-square by less than this share of the samples' number.
PILOT_GAIN = 0.01
# Starts whose misfits agree within this share have found the same optimum.
SAME_MISFIT = 0.05


def unknowns_at(scales: Scales, sizes: Mapping[str, float], values: Mapping[str, float]) -> Unknowns:
    """The constants at these values, and each curve as the constant or the line that has its size."""
    balances, setup, pairs = scales.balances, scales.balances.setup, list[tuple[Block, np.ndarray | float]]()
    for name in setup.constants:
        low, high = scales.locations.get(name, (0.0, 0.0))
        scale = (high - low) / 4 or LINEAR_SHARE * sizes[name]
        constant = Constant(name, scale, (low + high) / 2, setup.limits.get(name, (-np.inf, np.inf)))
        pairs.append((constant, constant.coordinate(values[name])))
    for name, call in setup.curves.items():
        if variable := balances.responses.get(name):
            size = sizes[derivatives_in(balances.flat(call))[0].field]
            offset, gain = (
                Constant(symbol.name, scale)
                for symbol, scale in zip(gauge_symbols(name), (1, 1 / size), strict=True)
            )
            sign = np.sign(values[name])
            pairs += [(offset, offset.coordinate(float(sign < 0))), (gain, gain.coordinate(sign / size))]
            pairs.append((UnknownCurve(name, "monotone", 1.0, ends=scales.spans[variable]), 0.0))
        else:
            pairs.append((UnknownCurve(name, balances.shape_of(name), sizes[name]), 0.0))
    return Unknowns.of(pairs)


def _candidates(scales: Scales) -> Iterator[tuple[Unknowns, dict[str, float], int]]:
    """Yield unknowns with the sizes of the fields and their count of negative constants.

    Each balances the terms at one length and one time. Every other one has signs at random.
    """
    setup, random = scales.balances.setup, np.random.default_rng(0)
    names = [*setup.constants, *setup.curves]
    for number in range(STARTS if names else 1):
        length, time, offset = random.random(3) if number else (0.3, 0.2, 0)
        sizes = scales.sizes(FINEST_PATTERN**-length, FINEST_PATTERN**-time, offset)
        is_negative = (random.random(len(names)) < 0.4) & (number % 2 == 1)
        factors = np.exp(random.normal(0, 0.5, len(names)) * bool(number)) * (1 - 2 * is_negative)
        values = {name: factor * sizes[name] for name, factor in zip(names, factors, strict=True)}
        values |= {
            name: random.uniform(*span) if number else np.mean(span)
            for name, span in sorted(scales.locations.items())
        }
        for name, (low, high) in setup.limits.items():
            if not low < values.get(name, np.nan) < high and name in values:
                bounded = np.isfinite(high - low)
                values[name] = (
                    random.uniform(low, high)
                    if bounded
                    else low + abs(values[name])
                    if low > -np.inf
                    else high - abs(values[name])
                )
        yield unknowns_at(scales, sizes, values), sizes, int(is_negative.sum())


def _promise(shooting: Shooting, predicted: np.ndarray) -> float:
    """The geometric mean of the misfit as it is, and after the best gain and offset of each variable."""
    layout = shooting.layout
    data, model = (v - layout.means(v)[layout.variables] for v in (layout.values, predicted))
    explained = layout.means(data * model) ** 2 / (layout.means(model**2) + 1e-300) / layout.spreads**2
    plain = layout.means((layout.values - predicted) ** 2) / layout.spreads**2
    return float(np.sqrt(np.mean(plain.clip(0, 10) * (1.001 - explained))))


def pilot_of(scales: Scales, unknowns: Unknowns) -> Shooting:
    """A coarse simulation of the windows."""
    return Shooting(
        scales.balances, scales.windows, scales.sizes(), unknowns, PILOT_TOLERANCE, 0.7, PILOT_TIME_STEPS
    )


def search(scales: Scales) -> Iterate:
    """The best coarse fit from several starts. It stops at one that leaves only noise, or that two reach."""
    ranked, failure, shooting = [], Diverged(), None
    for unknowns, _, negatives in _candidates(scales):
        shooting = shooting or pilot_of(scales, unknowns)
        try:
            # Of starts that are as good, the one with the plainest signs goes first.
            ranked.append((_promise(shooting, shooting.predict(unknowns)) * 1.01**negatives, unknowns))
        except Diverged as error:
            failure = error
    fits: list[Iterate] = []
    for _, unknowns in sorted(ranked, key=lambda pair: pair[0])[:IMPROVED_STARTS]:
        assert shooting is not None
        with suppress(Diverged):
            fits.append(
                converge(
                    Iterate.at(shooting, unknowns),
                    PILOT_STEPS,
                    PILOT_GAIN * min(len(shooting.layout.values), 300),
                )
            )
        least = min((fit.misfit for fit in fits), default=np.inf)
        agreeing = sum(fit.misfit < (1 + SAME_MISFIT) * least for fit in fits)
        if fits and (fits[-1].noise.is_white and fits[-1].misfit < 0.5 or agreeing > 1 and least < 0.1):
            break
    if not fits:
        raise failure
    return next(fit for fit in fits if fit.misfit < (1 + SAME_MISFIT) * least)
