"""The Gram of omitted variables, whose columns are made directly on the grid of windows."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np

from symid.inference.alternatives import with_alternatives
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.omissions import OmittedVariables, law_columns
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature, lower
from symid.symbolic.library import Part
from symid.symbolic.solenoidal import tested_features
from symid.weakform.block import Block
from symid.weakform.lattice import MAX_LATTICE_POINTS, Lattice
from symid.weakform.propagation import NoisyBlock


def _windowed(block: Block, weights: Mapping[str, float], dictionary: Dictionary) -> np.ndarray:
    """(equations, *rows): each field less its centre, as its own equation would have it."""
    none, library = (0,) * len(block.shape), dictionary.library
    levels = {
        name: FieldDerivative.of(name, none) - dictionary.centres.get(name, 0) for name in library.fields
    }
    feature = Feature(lower(tuple(Part(name, none, level) for name, level in levels.items())))
    columns = block.columns(tested_features([feature], library.scope), dict.fromkeys(weights, 1.0))
    return columns.reshape(-1, *block.row_mask.shape)


def _of_block(
    block: Block, features: Sequence[Feature], weights: Mapping[str, float], estimate: Estimate
) -> OmittedVariables:
    directions = law_columns(estimate)
    laws = block.on_rows(block.columns(features, weights) @ directions)
    fields = list(_windowed(block, weights, estimate.dictionary))
    columns, alternatives = with_alternatives(laws, fields, estimate.support.size)
    # A smooth column takes in noise mostly at the ends of the axes, which a thin lattice would miss.
    fine = NoisyBlock(block, Lattice(block, min(MAX_LATTICE_POINTS)))
    by_feature = np.split(directions, np.cumsum([feature.width for feature in features]))
    used = [f if rows.any() else f._replace(pieces=()) for f, rows in zip(features, by_feature, strict=False)]
    gram = fine.gram_against(columns * block.row_mask, used, weights, estimate.coefficients)
    noise = np.pad(directions.T @ gram.noise @ directions, (0, len(gram.data) - laws.shape[1]))
    return OmittedVariables(Gram(gram.data, noise, gram.covariance, gram.rows), alternatives)


def omitted_variables(
    blocks: Sequence[Block],
    features: Sequence[Feature],
    weights: Mapping[str, float],
    estimate: Estimate,
) -> OmittedVariables:
    """`features` are those of the estimate's moments. The noise of a lagged field is small, and left out."""
    parts = [_of_block(block, features, weights, estimate) for block in blocks]
    return OmittedVariables(reduce(add, (part.gram for part in parts)), parts[0].alternatives)
