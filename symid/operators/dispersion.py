"""Von Neumann analysis: the dispersion relation of an equation with frozen coefficients.

A plane wave w exp(s t + i k.x) solves the linearised equation if

    sum over terms of slope * s**n * (i k)**orders @ w = 0.

The initial-value problem is well posed only if Re s is bounded above over all k, which is Petrovsky's
condition. See Gustafsson, Kreiss and Oliger, Time Dependent Problems and Difference Methods (1995).
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from symid.operators.orthogonal import RANK_TOLERANCE

# In radians per cell: so short that only the highest derivatives matter.
SHORT_WAVES = (1e2, 1e4)
# Growth counts as unbounded if the shorter of two waves grows this many times faster.
_FASTER = 2.0

Slopes = Mapping[tuple[int, ...], np.ndarray]


def dispersion_roots(slopes: Slopes, steps: Sequence[float], wavenumber: float) -> np.ndarray:
    """Return the complex rates s of plane waves, of shape (states, directions, roots).

    Args:
        slopes: by the orders of a derivative, time first, its coefficient at each state in an equation
            whose terms add up to zero. For one field the shape is (states,), the order in time is at most
            2, and mixed terms such as u_xxt are allowed. For a system dw/dt = S(k) w the shape is
            (states, fields, fields), and only the terms of S are given.
        steps: the grid's spacing along each space axis.
        wavenumber: in radians per cell. Each component of a wave vector is 0 or plus or minus this.

    Where one field's equation has no time derivative left, its rates are not finite.
    """
    waves = 1j * wavenumber * np.array(list(product((-1, 0, 1), repeat=len(steps)))) / steps
    states, *matrix_shape = next(iter(slopes.values())).shape
    symbols = np.zeros((3, states, len(waves), *matrix_shape), complex)
    for (time_order, *orders), slope in slopes.items():
        symbols[time_order] += np.einsum("s...,d->sd...", slope, np.prod(waves**orders, axis=1))
    constant, linear, quadratic = symbols
    if matrix_shape:
        return np.linalg.eigvals(np.nan_to_num(constant, posinf=0.0, neginf=0.0))
    with np.errstate(all="ignore"):
        root = np.sqrt(linear**2 - 4 * quadratic * constant)
        rates = np.where(quadratic != 0, ([root, -root] - linear) / (2 * quadratic), -constant / linear)
    return np.moveaxis(rates, 0, -1)


def grows_without_bound(
    slopes: Slopes,
    steps: Sequence[float],
    wavenumbers: tuple[float, float] = SHORT_WAVES,
    harmless_rate: float = 0.0,
) -> np.ndarray:
    """Return for each state whether ever shorter waves grow ever faster, so that the equation is ill-posed.

    That is so if, in some direction, a wave of the first of the `wavenumbers` grows faster than
    `harmless_rate`, and one of the second more than twice as fast again. `slopes` and `steps` are as for
    `dispersion_roots`.
    """
    rates = np.array([dispersion_roots(slopes, steps, wavenumber) for wavenumber in wavenumbers])
    short, shorter = np.where(rates.real > RANK_TOLERANCE * abs(rates), rates.real, 0).max(axis=-1)
    return ((short > harmless_rate) & (shorter > _FASTER * short)).any(axis=1)
