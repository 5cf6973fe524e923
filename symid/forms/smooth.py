"""The smooth shapes. In each, `m` is the algebra (numpy or sympy) and `u` the argument."""

from typing import Any

from symid.forms import parameters as p
from symid.forms.family import (
    COMMON,
    ORDER_SURCHARGE,
    RARE,
    UNCOMMON,
    Family,
    background_surcharges,
    shape,
    with_background,
)

# A parabola that stays above this share of its peak on a grid of 100 points has no zero between them.
QUADRATIC_CLEARANCE = 1e-4
WHOLE_HILL_EXPONENTS = (3, 4)  # 1 and 2 are among the rational shapes; higher ones are rarely known exactly
LOWEST_HILL_EXPONENT = 0.3  # a gentler switch is a logarithm over any range of data
HIGHEST_HILL_EXPONENT = 30.0  # a switch as sharp as the grid can show
HIGHEST_POWER = 12.0  # beyond it a power is a spike at the end of the range
LOWEST_POWER = 0.1  # nearer zero a power is a logarithm, or a step at the origin

_HILL = (p.scale("K"), p.exponent("n", LOWEST_HILL_EXPONENT, HIGHEST_HILL_EXPONENT, 11))


def _over(denominator: Any, *numerators: Any) -> list[Any]:
    return [numerator / denominator for numerator in numerators]


def _hill_terms(m: Any, u: Any, magnitude: Any, half: Any, n: Any) -> list[Any]:
    """Return the rising, the falling and the humped Hill function."""
    ratio = (magnitude / half) ** n
    return _over(m.nonzero(1 + ratio), ratio, 1, u)


def _whole_hill(n: int) -> Family:
    return shape(
        f"Hill of order {n}",
        lambda m, u, b: _over(m.nonzero(1 + b * u**n), u**n, 1, u),
        p.inverse_scale("b", n),
        surcharge=UNCOMMON,
    )


def _rational() -> Family:
    """Build the family of quadratics over a quadratic. The background covers higher numerators."""
    terms = with_background(
        lambda m, u, b, k: _over(m.nonzero(1 + b * u + k * u**2, QUADRATIC_CLEARANCE), u, 1, u**2)
    )
    surcharges = background_surcharges([(0,), (1,), (2,), (0, 1), (0, 2)], 3, RARE)
    return Family("rational", terms, (p.signed_factor("b", 1, 20), p.signed_factor("k", 2, 24)), surcharges)


ANYWHERE = (
    shape("saturating", lambda m, u, b: _over(b + u, u, 1, u**2), p.shift("b"), surcharge=COMMON),
    shape(
        "diverging",
        lambda m, u, b: _over(b - u, u, 1, u**2),
        p.shift("b", pole_above=True),
        surcharge=UNCOMMON,
    ),
    shape(
        "saturating square",
        lambda m, u, b: _over(m.nonzero(1 + b * u**2, QUADRATIC_CLEARANCE), u, u**2, 1, u**3),
        p.signed_factor("b", 2),
        surcharge=COMMON,
    ),
    shape("reciprocal", lambda m, u: _over(m.nonzero(u), 1, 1 / u), surcharge=COMMON),
    _rational(),
    *map(_whole_hill, WHOLE_HILL_EXPONENTS),
    shape(
        "exponential",
        lambda m, u, b: [(e := m.exp(b * u)), e - 1, u * e],
        p.growth_rate("b"),
        surcharge=COMMON,
    ),
    shape("sine", lambda m, u, b: [m.sin(b * u), m.cos(b * u)], p.frequency("b"), surcharge=COMMON),
    shape(
        "sine with phase",
        lambda m, u, b, phi: [m.sin(b * u + phi)],
        p.frequency("b"),
        p.phase("phi"),
        surcharge=COMMON,
    ),
    shape("tanh", lambda m, u, b: [m.tanh(b * u)], p.inverse_scale("b"), surcharge=COMMON),
    shape("arctangent", lambda m, u, b: [m.atan(b * u)], p.inverse_scale("b"), surcharge=RARE),
    shape("hyperbolic", lambda m, u, b: [m.sinh(b * u), m.cosh(b * u)], p.inverse_scale("b"), surcharge=RARE),
    shape(
        "root of a square",
        lambda m, u, b: [(r := m.sqrt(1 + b * u**2)), u / r, 1 / r],
        p.inverse_scale("b", 2),
        surcharge=RARE,
    ),
    shape(
        "shifted tanh",
        lambda m, u, b, k: [m.tanh(b * (u - k))],
        p.steepness("b"),
        p.centre("k"),
        surcharge=UNCOMMON,
    ),
    shape(
        "logistic",
        lambda m, u, b, k: [1 / (1 + m.exp(-b * (u - k))), 1 / (1 + m.exp(b * (u - k)))],
        p.steepness("b"),
        p.centre("k"),
        surcharge=UNCOMMON + ORDER_SURCHARGE,
    ),
    shape(
        "Gaussian",
        lambda m, u, b: [(e := m.exp(-b * u**2)), u * e],
        p.inverse_scale("b", 2),
        surcharge=UNCOMMON,
    ),
    shape(
        "shifted Gaussian",
        lambda m, u, w, k: [m.exp(-((u - k) ** 2) / (2 * w**2))],
        p.width("w"),
        p.centre("k"),
        surcharge=UNCOMMON,
    ),
    shape("logarithm of a sum", lambda m, u, b: [m.log(1 + b * u)], p.signed_factor("b"), surcharge=UNCOMMON),
    shape("shifted logarithm", lambda m, u, b: [m.log(b + u)], p.shift("b"), surcharge=RARE),
)

POSITIVE_ONLY = (
    shape("logarithm", lambda m, u: [m.log(u), u * m.log(u)], surcharge=COMMON),
    shape("square root", lambda m, u: [m.sqrt(u), u * m.sqrt(u), 1 / m.sqrt(u)], surcharge=UNCOMMON),
    shape(
        "power", lambda m, u, n: [u**n], p.exponent("n", -HIGHEST_POWER, HIGHEST_POWER, 40), surcharge=COMMON
    ),
    shape("Arrhenius", lambda m, u, b: [m.exp(-b / m.nonzero(u))], p.scale("b"), surcharge=UNCOMMON),
    shape("Hill", lambda m, u, K, n: _hill_terms(m, u, u, K, n), *_HILL, surcharge=UNCOMMON),
    shape("Hill about 1", lambda m, u, n: _hill_terms(m, u, u, 1, n), _HILL[1], surcharge=RARE),
)

# Noise takes a field that is never negative a little below zero, where a fractional power needs Abs.
WITH_NEGATIVES = (
    shape(
        "power",
        lambda m, u, n: [(power := m.abs(u) ** n), u * power],
        p.exponent("n", LOWEST_POWER, HIGHEST_POWER),
        surcharge=UNCOMMON,
    ),
    shape("Hill", lambda m, u, K, n: _hill_terms(m, u, m.abs(u), K, n), *_HILL, surcharge=UNCOMMON),
    shape("Hill about 1", lambda m, u, n: _hill_terms(m, u, m.abs(u), 1, n), _HILL[1], surcharge=RARE),
)


def smooth_families(span: p.ArgumentRange) -> tuple[Family, ...]:
    """Return the smooth families that are real over this range."""
    return ANYWHERE + (POSITIVE_ONLY if span.low >= 0 else WITH_NEGATIVES)
