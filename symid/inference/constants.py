"""From the numbers of a law, such as r and r/K, to the constants that the user named, such as r and K.

With numbers m of covariance C that stand for g(constants), the constants minimise (g - m)' C^-1 (g - m)
within their limits. Where there are more numbers than constants, or a limit holds, that moves the law too.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sympy

from symid.inference.choices import FORBIDDING_COST
from symid.inference.penalised import Gaussian
from symid.operators.covariance import whitener_of
from symid.operators.orthogonal import RANK_TOLERANCE, SPANNED
from symid.symbolic.numeric import value_of

Limits = Mapping[str, tuple[float, float]]

# A constant may have any unit, so its first value is sought among these, 2% apart.
MAGNITUDES = np.geomspace(1e-30, 1e30, 7001)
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
    """

    parameters: Gaussian
    values: Mapping[str, float]
    gains: Mapping[str, np.ndarray]
    inseparable: tuple[str, ...] = ()
    at_limits: tuple[str, ...] = ()
    conflict: float = 0.0
    freedom: int = 0


def _first_values(meanings: list[sympy.Expr], numbers: np.ndarray) -> dict[sympy.Symbol, float]:
    """Solve for each constant in turn, from the number with the fewest unknowns. Its others are set to 1."""
    known: dict[sympy.Symbol, float] = {}
    tried = np.concatenate([MAGNITUDES, -MAGNITUDES])
    while pending := [
        (m, number) for m, number in zip(meanings, numbers, strict=True) if m.free_symbols - {*known}
    ]:
        meaning, number = min(pending, key=lambda pair: len(pair[0].free_symbols - known.keys()))
        symbol, *others = sorted(meaning.free_symbols - known.keys(), key=str)
        known |= dict.fromkeys(others, 1.0)
        misses = abs(value_of(meaning, {**known, symbol: tried}) - number)  # type: ignore[dict-item]
        known[symbol] = number if meaning == symbol else tried[np.argmin(np.nan_to_num(misses, nan=np.inf))]
    return known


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

    first = _first_values(expressions, numbers)
    low, high = np.transpose([limits.get(symbol.name, (-np.inf, np.inf)) for symbol in symbols])
    start = np.clip(unbounded := [first[symbol] for symbol in symbols], low, high)
    # A constant beyond a bound is held there, since the quadratic misfit misleads far from its estimate.
    is_held, slack = start != unbounded, INSEPARABLE * abs(start - unbounded)
    is_low, is_high = is_held & (start == low), is_held & (start == high)
    low, high = np.where(is_high, start - slack, low), np.where(is_low, start + slack, high)
    scales = np.where(start != 0, abs(start), [abs(first[symbol]) or 1.0 for symbol in symbols])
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
    )
