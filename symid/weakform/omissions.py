"""The columns of omitted variables, made directly on the grid of windows.

Patterns are cosines over a tile. A hidden field is the measured one after a first-order lag.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np
import sympy
from scipy.linalg import solve_banded

from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.omissions import Cause, OmittedVariables, law_columns
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature, lower
from symid.symbolic.library import Part
from symid.weakform.block import Block
from symid.weakform.propagation import NoisyBlock

# Half waves over a tile. A test of few columns is the sharper, so slow and fast patterns are tested apart.
SLOW_IN_TIME, FAST_IN_TIME = range(1, 4), range(1, 9)
SLOW_IN_SPACE, FAST_IN_SPACE = range(1, 9), range(9, 33)
# Relaxation rates of a hidden field, in inverse lengths of the record. Each also finds one three times off.
RELAXATIONS = (3.0, 10.0)
# Of so many parameters, the drift is tested. Any further ones are the rough directions of a curve.
DRIFTING = 8


def _cosines(shape: tuple[int, ...], axes: Sequence[int], half_waves: Sequence[int]) -> np.ndarray:
    """(columns, *shape), each along one axis. Those that the rows cannot hold are zero."""
    places, waves = np.indices(shape) + 0.5, np.zeros((len(axes), len(half_waves), *shape))
    for own, axis in zip(waves, axes, strict=True):
        for wave, count in zip(own, half_waves, strict=True):
            wave += np.cos(np.pi * count * places[axis] / shape[axis]) * (count < shape[axis])
    return waves.reshape(-1, *shape)


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, None] * second[None]).reshape(-1, *first.shape[1:])


def _lagged(field: np.ndarray, relaxation: float) -> np.ndarray:
    """Solves h_t = u - relaxation * h from h = 0, by the trapezoid rule, up to a factor."""
    steps = field.shape[1]
    bands = np.repeat([[1.0], [-np.exp(-relaxation / steps)]], steps, axis=1)
    return solve_banded((1, 0), bands, field.reshape(steps, -1)).reshape(field.shape) - field / 2


def _alternatives(field: np.ndarray, terms: np.ndarray) -> Iterator[tuple[Cause, np.ndarray]]:
    """From the windowed field (1, *rows) and the law's terms (n, *rows)."""
    shape = field.shape[1:]
    space, trend, slow = range(1, len(shape)), _cosines(shape, [0], [1]), _cosines(shape, [0], SLOW_IN_TIME)
    for relaxation in RELAXATIONS:
        yield Cause.HIDDEN_FIELD, _lagged(field, relaxation)
    yield Cause.HIDDEN_FIELD, _products(terms, trend)
    yield Cause.FLICKER, field * _cosines(shape, [0], FAST_IN_TIME)
    yield Cause.SOURCE, slow
    if space:
        yield Cause.SOURCE, _cosines(shape, space, SLOW_IN_SPACE)
        yield Cause.SOURCE, _products(slow, _cosines(shape, space, SLOW_IN_SPACE[:: len(space)]))
        yield Cause.PROBES, _cosines(shape, space, FAST_IN_SPACE[:: len(space)])
        yield Cause.PROBES, _products(terms, _cosines(shape, space, SLOW_IN_SPACE[:2]))


def _windowed(block: Block, field: str, centre: float) -> np.ndarray:
    none = (0,) * len(block.shape)
    factors = FieldDerivative.of(field, none), sympy.S.One
    features = [Feature(lower((Part(field, none, factor),))) for factor in factors]
    return (block.columns(features, {field: 1.0})[0] @ [1, -centre]).reshape(1, *block.row_mask.shape)


def _of_block(
    noisy: NoisyBlock, features: Sequence[Feature], weights: Mapping[str, float], estimate: Estimate
) -> OmittedVariables:
    block, directions, centres = noisy.block, law_columns(estimate), estimate.dictionary.centres
    laws = (block.columns(features, weights) @ directions).transpose(0, 2, 1)
    laws = laws.reshape(*laws.shape[:2], *block.row_mask.shape)
    columns, alternatives = [laws], []
    for equation, (field, law) in enumerate(zip(weights, laws, strict=True)):
        terms = law[1 : 1 + min(estimate.support.size, DRIFTING)]
        for cause, found in _alternatives(_windowed(block, field, centres.get(field, 0.0)), terms):
            own = np.concatenate([found, 1j * found]) if np.iscomplexobj(laws) else found
            columns.append(np.zeros((len(laws), *own.shape), laws.dtype))
            columns[-1][equation] = own * block.row_mask
            alternatives.append((cause, len(own)))
    gram = noisy.gram_against(np.concatenate(columns, axis=1), features, weights, estimate.coefficients)
    noise = np.pad(directions.T @ gram.noise @ directions, (0, len(gram.data) - laws.shape[1]))
    return OmittedVariables(Gram(gram.data, noise, gram.covariance, gram.rows), alternatives)


def omitted_variables(
    blocks: Sequence[NoisyBlock],
    features: Sequence[Feature],
    weights: Mapping[str, float],
    estimate: Estimate,
) -> OmittedVariables:
    """`features` are those of the estimate's moments. The noise of a lagged field is small, and left out."""
    parts = [_of_block(block, features, weights, estimate) for block in blocks]
    return OmittedVariables(reduce(add, (part.gram for part in parts)), parts[0].alternatives)
