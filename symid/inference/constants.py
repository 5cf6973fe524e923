"""From the numbers of a law, such as r and r/K, to the constants that the user named, such as r and K.

With numbers m of covariance C that stand for g(constants), the constants minimise (g - m)' C^-1 (g - m)
within their limits. Where there are more numbers than constants, or a limit holds, that moves the law too.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
import sympy

from symid.inference.choices import FORBIDDING_COST
from symid.inference.penalised import Gaussian
from symid.operators.covariance import whitener_of
from symid.operators.orthogonal import RANK_TOLERANCE, SPANNED
from symid.symbolic.numeric import value_of

Limits = Mapping[str, tuple[float, float]]
Values = dict[sympy.Symbol, float]

# A constant may have any unit, so its first value is sought among these, 2% apart.
MAGNITUDES = np.geomspace(1e-30, 1e30, 7001)
# Constants that can trade places, as the roots of a polynomial can, give one law in up to so many ways.
MOST_SOLUTIONS = 6
# A smaller relative singular value is rounding error: its square is below the rank tolerance of a Gram.
INSEPARABLE = np.sqrt(RANK_TOLERANCE)


@dataclass(frozen=True)
class NamedConstants:
    """What the law's parameters say of the constants.

    Attributes:
        values, gains: Of each constant that they determine: its value, and its slope by each parameter.
        inseparable: The constants of which only combinations stand in the law.
        at_limits: Those that the data would take beyond a limit.
        conflict: The misfit that the shared constants and the limits add, with its degrees of `freedom`.
        alternatives: Other values of the constants, within 2%, that give the same law.
    """

    parameters: Gaussian
    values: Mapping[str, float]
    gains: Mapping[str, np.ndarray]
    inseparable: tuple[str, ...] = ()
    at_limits: tuple[str, ...] = ()
    conflict: float = 0.0
    freedom: int = 0
    alternatives: tuple[Mapping[str, float], ...] = ()


def _roots(meaning: sympy.Expr, symbol: sympy.Symbol, number: float) -> list[float]:
    """Each value of its one symbol at which a meaning crosses the number, or else the closest one."""
    tried = np.concatenate([-MAGNITUDES[::-1], MAGNITUDES])
    misses = value_of(meaning, {symbol: tried}) - number  # type: ignore[dict-item]
    sizes, is_above = np.nan_to_num(abs(misses), nan=np.inf), misses.real > 0
    is_least = (sizes[1:-1] < sizes[:-2]) & (sizes[1:-1] <= sizes[2:]) & np.isfinite(sizes[:-2] + sizes[2:])
    crossings = tried[1:-1][is_least & (is_above[:-2] != is_above[2:]) & (tried[:-2] * tried[2:] > 0)]
    return sorted(crossings, key=abs)[:MOST_SOLUTIONS] or [tried[np.argmin(sizes)]]


def _first_values(pairs: Sequence[tuple[sympy.Expr, float]], symbols: Set[sympy.Symbol]) -> Iterator[Values]:
    """Solve pairs of a meaning and its number by elimination, from the one with the fewest unknowns.

    A factor or divisor is written in terms of the other constants. Any other constant is sought on a
    logarithmic grid, with its companions at 1. Each of its roots gives a solution.
    """
    if not (pairs := [(meaning, number) for meaning, number in pairs if meaning.free_symbols]):
        yield dict.fromkeys(symbols, 1.0)
        return
    meaning, number = pair = min(pairs, key=lambda pair: (len(pair[0].free_symbols), pair[0].is_Add))
    symbol, *others = sorted(meaning.free_symbols, key=str)
    factor, power = meaning.as_coeff_exponent(symbol)
    if power in (1, -1) and number and not factor.has(symbol):
        steps = [{symbol: (number / factor) ** power}]
    else:
        ones = dict.fromkeys(others, sympy.S.One)
        steps = [
            {**ones, symbol: sympy.Float(root)} for root in _roots(meaning.xreplace(ones), symbol, number)
        ]
    for step in steps:
        rest = [(other.xreplace(step), value) for other, value in pairs if (other, value) != pair]
        for known in _first_values(rest, symbols - step.keys()):
            yield known | {name: float(value.xreplace(known)) for name, value in step.items()}


def _preferred(solutions: Sequence[np.ndarray], low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
    """Those with the fewest constants beyond a limit, and then below zero, with the largest first."""
    faults = [(np.sum((values < low) | (values > high)), np.sum(values < 0)) for values in solutions]
    best = [values for values, count in zip(solutions, faults, strict=True) if count == min(faults)]
    return sorted(best, key=tuple, reverse=True)


def _separable(slopes: np.ndarray) -> tuple[int, np.ndarray]:
    """The rank and the right singular vectors of slopes (numbers, constants), with rows of unit length."""
    norms = np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), np.finfo(float).tiny)
    _, sizes, axes = np.linalg.svd(slopes / norms)
    return int(np.sum(sizes > INSEPARABLE)), axes


def named_constants(fitted: Gaussian, meanings: Mapping[int, sympy.Expr], limits: Limits) -> NamedConstants:
    """Estimate the named constants by minimum distance, with their slopes for the delta method.

    `meanings` writes some of the `fitted` parameters, by their place, in terms of the constants.
    """
    places, expressions = list(meanings), list(meanings.values())
    numbers, unit = fitted.mean[places], np.eye(len(fitted.mean))
    symbols = sorted(set().union(*(meaning.free_symbols for meaning in expressions)), key=str)
    if sorted(expressions, key=str) == symbols and not limits:
        values = {str(meaning): float(fitted.mean[place]) for place, meaning in meanings.items()}
        return NamedConstants(fitted, values, dict(zip(values, unit[places], strict=True)))
    if not symbols:
        return NamedConstants(fitted, {}, {})
    from scipy.optimize import least_squares  # slow to import, and most laws need none

    low, high = np.transpose([limits.get(symbol.name, (-np.inf, np.inf)) for symbol in symbols])
    pairs = list(zip(expressions, numbers.tolist(), strict=True))
    solutions = [np.array([first[s] for s in symbols]) for first in _first_values(pairs, {*symbols})]
    unbounded, *others = _preferred(solutions, low, high)
    start = np.clip(unbounded, low, high)
    # A constant beyond a bound is held there, since the quadratic misfit misleads far from its estimate.
    is_held, slack = start != unbounded, INSEPARABLE * abs(start - unbounded)
    is_low, is_high = is_held & (start == low), is_held & (start == high)
    low, high = np.where(is_high, start - slack, low), np.where(is_low, start + slack, high)
    scales = np.where(start != 0, abs(start), abs(unbounded) + (unbounded == 0))
    whitener = whitener_of(fitted.covariance[np.ix_(places, places)])

    def misses(scaled: np.ndarray) -> np.ndarray:
        at = dict(zip(symbols, scaled * scales, strict=True))
        return whitener @ (np.array([value_of(meaning, at).real for meaning in expressions]) - numbers)

    if not np.isfinite(misses(start / scales)).all():
        # No real constants give the numbers, as none give a negative K**m.
        return NamedConstants(fitted, {}, {}, conflict=FORBIDDING_COST, freedom=1)
    fit = least_squares(misses, start / scales, "3-point", (low / scales, high / scales), x_scale="jac")
    values = np.select(
        [is_held, fit.active_mask < 0, fit.active_mask > 0], [start, low, high], fit.x * scales
    )
    # A constant that has moved far from its first value may show only on the scale of its last.
    slopes = np.linalg.solve(whitener, fit.jac)
    factors = max(np.ones(len(symbols)), abs(fit.x) + (fit.x == 0), key=lambda f: _separable(slopes * f)[0])
    scales, jacobian, (rank, axes) = scales * factors, fit.jac * factors, _separable(slopes * factors)
    gains = axes[:rank].T @ np.linalg.pinv(jacobian @ axes[:rank].T) @ whitener
    # The other parameters follow these as far as they are correlated with them.
    following = fitted.covariance[:, places] @ whitener.T
    moved = unit + following @ (jacobian @ gains - whitener) @ unit[places]
    is_held |= fit.active_mask != 0
    is_tied = rank < len(places) or is_held.any()
    tied = Gaussian(fitted.mean + following @ fit.fun, moved @ fitted.covariance @ moved.T, fitted.freedom)
    is_known = np.sum(axes[rank:] ** 2, axis=0) < np.sqrt(SPANNED)
    names = np.array([symbol.name for symbol in symbols])
    return NamedConstants(
        tied if is_tied else fitted,
        dict(zip(names[is_known].tolist(), values[is_known].tolist(), strict=True)),
        dict(zip(names[is_known].tolist(), (scales[:, None] * gains @ unit[places])[is_known], strict=True)),
        tuple(names[~is_known].tolist()),
        tuple(names[is_held].tolist()),
        float(fit.fun @ fit.fun),
        len(places) - rank + int(is_held.sum()),
        tuple(
            dict(zip(names.tolist(), other.tolist(), strict=True))
            for other in others
            if not is_tied and is_known.all()
        ),
    )
