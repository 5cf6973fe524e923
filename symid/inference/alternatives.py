"""The columns that an omitted variable would add, on any grid of rows with time first.

Patterns are cosines over the grid. A hidden field is the measured one after a first-order lag.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import solve_banded

from symid.inference.choices import MANY_PARAMETERS
from symid.inference.omissions import Cause

# Half waves over the grid. A test of few columns is the sharper, so slow and fast patterns are tested apart.
SLOW_WAVES, MEDIUM_WAVES, FAST_WAVES = range(1, 4), range(1, 9), range(9, 33)
# Relaxation rates of a hidden field, in inverse lengths of the record. Each also finds one three times off.
RELAXATIONS = (3.0, 10.0)


def _cosines(shape: tuple[int, ...], axes: Sequence[int], half_waves: Sequence[int]) -> np.ndarray:
    """Cosines of shape (columns, *shape), each along one axis. Those that the rows cannot hold are zero."""
    places = np.indices(shape) + 0.5
    waves = [np.cos(np.pi * n * places[a] / shape[a]) * (n < shape[a]) for a in axes for n in half_waves]
    return np.array(waves)


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, None] * second[None]).reshape(-1, *first.shape[1:])


def _lagged(field: np.ndarray, relaxation: float) -> np.ndarray:
    """Two solutions for a lagging field, up to factors: the forced one, and the decay of its first state.

    The first solves h_t = u - relaxation * h from h = 0, by the trapezoid rule. A record seldom starts when
    the field does, and its first rows lie later still, so by then h is some multiple of u.
    """
    steps = field.shape[1]
    bands = np.repeat([[1.0], [-np.exp(-relaxation / steps)]], steps, axis=1)
    forced = solve_banded((1, 0), bands, field.reshape(steps, -1)).reshape(field.shape) - field / 2
    free = np.multiply.outer(np.exp(-relaxation * np.arange(steps) / steps), field[0, 0])
    return np.concatenate([forced, free[None]])


def _of_equation(field: np.ndarray, terms: np.ndarray) -> Iterator[tuple[Cause, np.ndarray]]:
    """Yield each alternative's cause and columns, from a field (1, *rows) and its terms (n, *rows)."""
    shape = field.shape[1:]
    space, trend, slow = range(1, len(shape)), _cosines(shape, [0], [1]), _cosines(shape, [0], SLOW_WAVES)
    for relaxation in RELAXATIONS:
        yield Cause.HIDDEN_FIELD, _lagged(field, relaxation)
    yield Cause.HIDDEN_FIELD, _products(terms, trend)
    yield Cause.FLICKER, field * _cosines(shape, [0], MEDIUM_WAVES)
    yield Cause.SOURCE, slow
    if space:
        yield Cause.SOURCE, _cosines(shape, space, MEDIUM_WAVES)
        yield Cause.SOURCE, _products(slow, _cosines(shape, space, MEDIUM_WAVES[:: len(space)]))
        yield Cause.PROBES, _cosines(shape, space, FAST_WAVES[:: len(space)])
        yield Cause.PROBES, _products(terms, _cosines(shape, space, MEDIUM_WAVES[:2]))


def with_alternatives(
    laws: np.ndarray, fields: Sequence[np.ndarray], parameters: int
) -> tuple[np.ndarray, list[tuple[Cause, int]]]:
    """Append the columns of each alternative to those of a law, and list the cause and the width of each.

    `laws` (equations, n, *rows) are the `law_columns` of a law with so many `parameters`, and `fields`
    (*rows) are those of its equations. Only the first few parameters are tested for drift: any further ones
    are the rough directions of a curve.
    """
    columns, alternatives = [laws], []
    for equation, (field, law) in enumerate(zip(fields, laws, strict=True)):
        for cause, patterns in _of_equation(field[None], law[1 : 1 + min(parameters, MANY_PARAMETERS)]):
            added = np.concatenate([patterns, 1j * patterns]) if np.iscomplexobj(laws) else patterns
            columns.append(np.zeros((len(laws), *added.shape), laws.dtype))
            columns[-1][equation] = added
            alternatives.append((cause, len(added)))
    return np.concatenate(columns, axis=1), alternatives
