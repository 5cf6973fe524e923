"""Nuisance columns for the errors that a solver leaves in simulated data.

Data from a finite-difference solver obeys its stencils, not the continuum equation. The difference is a
real signal, and would be taken for small extra terms. Each column here is such a difference for the
pilot law, so a coefficient of 1 says that the data carries exactly that error.
"""

from collections.abc import Sequence
from math import factorial
from typing import NamedTuple

import numpy as np

from symid.inference.choices import (
    EULER_SHARE,
    NUISANCE_SCALES,
    SOLVER,
    STRONG_EVIDENCE,
    TRUNCATION_SHARE,
    TRUNCATION_SPREAD,
)
from symid.inference.dictionary import Dictionary
from symid.inference.moments import Discretisation, Moments
from symid.inference.nuisance import NuisanceBlock
from symid.symbolic.flux_form import Feature, Piece
from symid.weakform.design import Design, has_few_frames

# Of the central stencils that solvers use.
COMMON_ACCURACIES = (2, 4)
# The error of the time stencil itself is estimated from one frequency, so it may be this many times larger.
TIME_ERROR_MARGIN = 3.0


class Truncation(NamedTuple):
    """The error of stencils of `accuracy` along `axis`. Accuracy 1 is Euler's rule with one step a frame."""

    feature: Feature
    axis: int
    accuracy: int


def _changed(piece: Piece, axis: int, **changes: int) -> Piece:
    operators = list(piece.operators)
    operators[axis] = operators[axis]._replace(**changes)  # type: ignore[arg-type]
    return piece._replace(operators=tuple(operators))


def _difference(pieces: list[Piece], axis: int, accuracy: int) -> Feature:
    coarse = [_changed(piece, axis, accuracy=accuracy) for piece in pieces]
    return Feature((*coarse, *(piece._replace(weight=-piece.weight) for piece in pieces)))


def truncations(dictionary: Dictionary, pilot: np.ndarray, designs: Sequence[Design]) -> list[Truncation]:
    """List the pilot's truncation errors: its law under a coarse stencil, less that under the design's.

    Second-order errors come term by term, as solvers differ in how they write each. Others come whole.
    """
    terms = dictionary.weighted_pieces(pilot)
    errors = []
    for axis in range(len(designs[0].axes)):
        accuracy = min(design.axes[axis].accuracy for design in designs)
        derived = [moved for pieces in terms if (moved := [p for p in pieces if p.operators[axis].order])]
        if accuracy > 2:
            errors += [Truncation(_difference(pieces, axis, 2), axis, 2) for pieces in derived]
        if accuracy > 4 and derived:
            errors.append(
                Truncation(_difference([p for pieces in derived for p in pieces], axis, 4), axis, 4)
            )
    half_step = designs[0].axes[0].step / 2
    for piece in (dictionary.pieces_of(column)[0] for column in dictionary.lhs):
        if piece.operators[0].order == 1:
            errors.append(
                Truncation(Feature((_changed(piece, 0, order=2)._replace(weight=half_step + 0j),)), 0, 1)
            )
    return errors


def _time_error(moments: Moments, euler: np.ndarray, accuracy: int) -> float:
    """The squared error of the time stencil, which matters where few frames keep its accuracy low."""
    if moments.signal <= 0:
        return 0.0
    # Euler's error is (frequency * step / 2) times the left side.
    phase = 2 * np.sqrt(min(moments.lack_of_fit(euler) / moments.signal, 1))
    share = phase**accuracy * factorial(accuracy // 2) ** 2 / factorial(accuracy + 1)
    return float((TIME_ERROR_MARGIN * share) ** 2 * moments.signal)


def discretisation_of(
    moments: Moments, designs: Sequence[Design], is_decided: bool
) -> tuple[Discretisation, NuisanceBlock]:
    """Measure the errors of discretisation, and give the prior of their columns.

    The first nuisance columns of the moments must be their pilot's `truncations`.
    `is_decided` says that the stencils were given, or errors in the data.
    """
    gram, errors = moments.gram, truncations(moments.dictionary, moments.pilot, designs)
    columns, spreads = np.eye(len(gram.data)), []
    unresolved, second_order, euler = [0.0] * len(designs[0].axes), 0.0, np.zeros(len(columns))
    for column, error in enumerate(errors, moments.dictionary.size):
        spreads.append(TRUNCATION_SPREAD)
        if error.accuracy == 4:
            # How far fourth-order stencils differ from the best ones is the grid's own error.
            unresolved[error.axis] += moments.lack_of_fit(columns[column])
        elif error.accuracy == 2:
            second_order += gram.data[column, column] - gram.noise[column, column]
        elif (size := gram.data[column, column]) > 0:
            euler += columns[column]
            spreads[-1] = min(1.0, EULER_SHARE * np.sqrt(gram.residual(moments.lhs) / size))
    numbered = enumerate(errors, moments.dictionary.size)
    plain_stencils = tuple(column for column, error in numbered if error.accuracy == 2)
    resampling = sum(error for error, axis in zip(unresolved, designs[0].axes, strict=True) if not axis.even)
    sizes = Discretisation(
        certain=_time_error(moments, euler, min(design.axes[0].accuracy for design in designs)),
        by_axis=tuple(unresolved),
        # Terms that cancel each other have huge errors, which must not excuse everything.
        tolerated=TRUNCATION_SHARE**2 * min(max(second_order, 0), moments.signal) + resampling,
        undecided=() if is_decided or not has_few_frames(designs) else plain_stencils,
    )
    features = tuple(error.feature for error in errors)
    return sizes, NuisanceBlock(
        SOLVER, features, tuple(spreads), choices=NUISANCE_SCALES, cost=STRONG_EVIDENCE
    )
