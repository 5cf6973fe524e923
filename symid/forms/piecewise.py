"""Kinks, and continuous piecewise polynomials with fitted breakpoints.

Each piece is a sum of powers of the distance from a breakpoint, held constant beyond the piece's ends. Any
choice of these terms is continuous, and leaving out the first power makes the joint smooth.
"""

from typing import Any

from symid.forms import parameters as p
from symid.forms.family import (
    COMMON,
    RARE,
    UNCOMMON,
    Family,
    background_surcharges,
    shape,
    subsets,
    with_background,
)

DEGREE = 3  # of a piece; with more, a few pieces are just another spline
MOST_TERMS = 6  # a longer formula tells a reader no more than the plotted curve
PAIR_SCAN = 17  # positions for each of two breakpoints; the pairs grow as its square
# Pieces can mimic any smooth curve, so each joint costs more than the parameter that places it.
JOINT_SURCHARGE = 1.0


def _powers(distance: Any, degree: int = DEGREE) -> list[Any]:
    powers = [distance]
    while len(powers) < degree:
        powers.append(powers[-1] * distance)
    return powers


def _piece_indices(index: int, degree: int = DEGREE) -> tuple[int, ...]:
    return tuple(range(index * degree, (index + 1) * degree))


def _two_pieces() -> Family:
    def terms(m: Any, u: Any, k: Any) -> list[Any]:
        return [*_powers(m.clip(u, k, None) - k), *_powers(m.clip(u, None, k) - k)]

    right, left = subsets(_piece_indices(0))[1:], subsets(_piece_indices(1))[1:]
    constant = 2 * DEGREE
    surcharges = background_surcharges(right + left, constant, JOINT_SURCHARGE) | {
        a + b + offset: JOINT_SURCHARGE for a in right for b in left for offset in subsets([constant])
    }
    supported = {support: cost for support, cost in surcharges.items() if len(support) <= MOST_TERMS}
    return Family("two pieces", with_background(terms), (p.breakpoint_at("k"),), supported, breakpoints=1)


_TWO_BREAKPOINTS = (p.breakpoint_at("k1", PAIR_SCAN), p.next_breakpoint("k2", PAIR_SCAN))


def _three_pieces(name: str, degree: int, surcharge: float) -> Family:
    def terms(m: Any, u: Any, k1: Any, k2: Any) -> list[Any]:
        distances = (m.clip(u, None, k1) - k1, m.clip(u, k1, k2) - k1, m.clip(u, k2, None) - k2)
        return [*(power for distance in distances for power in _powers(distance, degree)), u**0]

    # Only the middle piece may skip powers; sparse outer pieces too would quadruple the search.
    left, right = ([_piece_indices(index, degree)[:kept] for kept in range(degree + 1)] for index in (0, 2))
    supports = [
        a + b + c + offset
        for a in left
        for b in subsets(_piece_indices(1, degree))
        for c in right
        for offset in subsets([3 * degree])
        if b or (a and c)  # otherwise one of the breakpoints does nothing
    ]
    # Straight pieces have a search of their own, or curved ones would outshine them in the scan.
    wanted = [s for s in supports if len(s) <= MOST_TERMS and (degree == 1 or any(j % degree for j in s))]
    return Family(name, terms, _TWO_BREAKPOINTS, dict.fromkeys(wanted, surcharge), breakpoints=2)


def _ramps() -> Family:
    """Build the family of straight or cubic ramps between two levels.

    Three free pieces hold these too, but a joint where the slope vanishes could not be located there: moving
    it changes nothing to first order.
    """

    def terms(m: Any, u: Any, k1: Any, k2: Any) -> list[Any]:
        rising, falling = (m.clip(u, k1, k2) - k1) / (k2 - k1), (k2 - m.clip(u, k1, k2)) / (k2 - k1)
        return [rising, falling, *(s**2 * (3 - 2 * s) for s in (rising, falling))]

    surcharges = background_surcharges([(index,) for index in range(4)], 4, JOINT_SURCHARGE + UNCOMMON)
    return Family("ramp", with_background(terms), _TWO_BREAKPOINTS, surcharges, breakpoints=2)


ANYWHERE = (
    shape(
        "kink",
        lambda m, u, k: [m.abs(u - k), m.max(u - k, 0), m.max(k - u, 0), m.min(u, k), m.max(u, k)],
        p.breakpoint_at("k"),
        surcharge=UNCOMMON,
    ),
    _two_pieces(),
    _ramps(),
    _three_pieces("broken line", 1, JOINT_SURCHARGE + RARE),
    _three_pieces("three pieces", DEGREE, 2 * JOINT_SURCHARGE),
)

ACROSS_ZERO = (
    shape("kink at zero", lambda m, u: [m.abs(u), m.max(u, 0), m.min(u, 0), u * m.abs(u)], surcharge=COMMON),
    shape(
        "limiter",
        lambda m, u, k: [(held := m.max(-k, m.min(u, k))), u - held],
        p.threshold("k"),
        surcharge=RARE,
    ),
)


def piecewise_families(span: p.ArgumentRange) -> tuple[Family, ...]:
    """Return the families with joints that can show over this range."""
    margin = p.EDGE * span.width
    return ANYWHERE + (ACROSS_ZERO if span.low + margin < 0 < span.high - margin else ())
