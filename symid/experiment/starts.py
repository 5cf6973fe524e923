"""Starting values for an experiment's constants, from a search among those that its scales suggest."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, islice

import numpy as np

from symid.experiment.balance import gauge_symbols
from symid.experiment.choices import IMPROVED_STARTS, LOOSEST_TOLERANCE, STARTS
from symid.experiment.least_squares import Iterate, converge, has_signal
from symid.experiment.residuals import FEWEST_INDEPENDENT
from symid.experiment.scales import Scales
from symid.experiment.shooting import Shooting
from symid.experiment.unknowns import Block, Constant, UnknownCurve, Unknowns
from symid.inference.choices import MAX_ITERATIONS, MAX_ROUNDS
from symid.prediction.choices import ROUGH_GAIN
from symid.prediction.dynamics import Diverged
from symid.symbolic.field_derivatives import derivatives_in

# A constant moves linearly within this share of its size from zero, so that it can change its sign.
LINEAR_SHARE = 0.1
# A pattern may be this many times shorter than the record, in space and in time.
FINEST_PATTERN = 40.0
# The search takes at most so many steps in time.
PILOT_TIME_STEPS = 400
# Starts whose misfits agree within this share have found the same optimum.
SAME_MISFIT = 0.05
# A fit that leaves less than this share of the variance is hardly a false optimum.
CLOSE_MISFIT = 0.03
# The search's mesh has this share of the fit's cells.
COARSE = 0.7

# The knots of some curves, by name.
Breaks = Mapping[str, tuple[float, ...]]


def unknowns_at(
    scales: Scales, sizes: Mapping[str, float], values: Mapping[str, float], breaks: Breaks | None = None
) -> Unknowns:
    """The constants at these values, and each curve without `breaks` as a constant or a line."""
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
            low, high = scales.locations.get(name, (0.0, 0.0))
            scale = high - low or sizes[name]
            curve = UnknownCurve(name, balances.shape_of(name), scale, (breaks or {}).get(name, ()))
            pairs.append((curve, (low + high) / 2 / scale * (curve.shape == "free")))
    return Unknowns.of(pairs)


def _within(value: float, limits: tuple[float, float], random: np.random.Generator) -> float:
    """The value if it obeys its bounds, and else one that does."""
    low, high = limits
    if low < value < high:
        return value
    if np.isfinite(high - low):
        return random.uniform(low, high)
    return low + abs(value) if np.isfinite(low) else high - abs(value)


def _candidates(scales: Scales, breaks: Breaks) -> Iterator[tuple[Unknowns, int]]:
    """Yield unknowns without end, each with its count of negative constants.

    Each balances the terms at one length and one time. Every other one has signs at random.
    """
    setup, random = scales.balances.setup, np.random.default_rng(0)
    names = [*setup.constants, *setup.curves]
    for number in count() if names else [0]:
        length, time, offset = random.random(3) ** [2, 1, 1] if number else (0.1, 0.2, 0)
        sizes = scales.sizes(FINEST_PATTERN**-length, FINEST_PATTERN**-time, offset)
        is_negative = (random.random(len(names)) < 0.4) & (number % 2 == 1)
        factors = np.exp(random.normal(0, 0.5, len(names)) * bool(number)) * (1 - 2 * is_negative)
        values = {name: factor * sizes[name] for name, factor in zip(names, factors, strict=True)}
        values |= {
            name: random.uniform(*span) if number else np.mean(span)
            for name, span in sorted(scales.locations.items())
        }
        values |= scales.frequencies if number % 4 < 3 else {}
        for name in sorted(setup.limits.keys() & values.keys()):
            values[name] = _within(values[name], setup.limits[name], random)
        yield unknowns_at(scales, sizes, values, breaks), int(is_negative.sum())


def _promise(shooting: Shooting, predicted: np.ndarray) -> float:
    """The geometric mean of the misfit as it is, and after the best gain and offset of each variable."""
    layout = shooting.layout
    data, model = (v - layout.means(v)[layout.variables] for v in (layout.values, predicted))
    explained = layout.means(data * model) ** 2 / (layout.means(model**2) + 1e-300) / layout.spreads**2
    plain = layout.means((layout.values - predicted) ** 2) / layout.spreads**2
    return float(np.sqrt(np.mean(plain.clip(0, 10) * (1.001 - explained))))


def _is_found(fits: list[Iterate]) -> bool:
    """Whether some fit leaves only noise, or two starts have reached the same close one."""
    least = min((fit.misfit for fit in fits), default=np.inf)
    best = [fit for fit in fits if fit.misfit < (1 + SAME_MISFIT) * least]
    return any(fit.noise.is_white and has_signal(fit) for fit in best) or (
        len(best) > 1 and least < CLOSE_MISFIT
    )


def search(scales: Scales, breaks: Breaks, is_brief: bool) -> Iterate:
    """The best coarse fit from a few rounds of starts, or half a round. Raises `Diverged` if none runs."""
    candidates, fits, failure = _candidates(scales, breaks), list[Iterate](), Diverged()
    first = next(_candidates(scales, breaks))[0]
    shooting = Shooting(
        scales.balances, scales.windows, scales.sizes(), first, LOOSEST_TOLERANCE, COARSE, PILOT_TIME_STEPS
    )
    enough = ROUGH_GAIN * min(len(shooting.layout.values), FEWEST_INDEPENDENT)
    # In a plane or in space each start costs far more.
    is_brief |= len(scales.balances.setup.scope.space) > 1
    rounds, starts = (1, STARTS // 2) if is_brief else (MAX_ROUNDS, STARTS)
    for _ in range(rounds):
        ranked = []
        for unknowns, negatives in islice(candidates, starts):
            try:
                # Of starts that are as good, the one with the plainest signs goes first.
                ranked.append((_promise(shooting, shooting.predict(unknowns)) * 1.01**negatives, unknowns))
            except Diverged as error:
                failure = error
        for _, unknowns in sorted(ranked, key=lambda pair: pair[0])[:IMPROVED_STARTS]:
            with suppress(Diverged):
                fits.append(converge(Iterate.at(shooting, unknowns), MAX_ITERATIONS, enough))
            # A steady state is one solve, so every promising start is worth its cost.
            if _is_found(fits) and not scales.balances.is_steady:
                break
        if _is_found(fits):
            break
    if not fits:
        raise failure
    least = min(fit.misfit for fit in fits)
    return next(fit for fit in fits if fit.misfit <= (1 + SAME_MISFIT) * least)
