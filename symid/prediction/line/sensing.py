"""The measurement equation: from the state of a prediction to the weighted samples of each frame."""

import numpy as np
from scipy.linalg import block_diag

from symid.prediction.choices import MOST_PROBES, STRETCHES
from symid.prediction.residuals import Weights, sample_variances
from symid.prediction.segments import Segment


class Sensing:
    """The samples of a segment as rows of unit variance, for each pattern of missing samples.

    A frame with more samples than the basis has functions is reduced to that many rows by a QR
    factorisation, which loses nothing about the state.

    Attributes:
        patterns: For each frame, the number of its pattern.
        reducers: For each pattern, the map (rows, variables * places) from samples to rows.
        designs: For each frame, the map (rows, state) from the state to its rows.
        groups: For each pattern, the group of places to which each row belongs.
    """

    def __init__(self, segment: Segment, samples: np.ndarray, weights: Weights) -> None:
        self.segment = segment
        self.patterns, frames = segment.patterns
        self.reducers, self.groups = [], []
        for frame in frames.tolist():
            factors = sample_variances(segment, weights, slice(frame, frame + 1))[0] ** -0.5
            reducers, groups = zip(
                *map(self._reducer, ~np.isnan(segment.values[frame]), factors), strict=True
            )
            self.reducers.append(block_diag(*reducers))
            self.groups.append(np.concatenate(groups))
        designs = [reducer @ samples for reducer in self.reducers]
        self.designs = [designs[pattern] for pattern in self.patterns.tolist()]

    def _reducer(self, is_known: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        segment, (basis,) = self.segment, self.segment.basis.factors
        # The outer places go first, so that the innovations of the others are errors given the walls.
        places = np.flatnonzero(is_known)[np.argsort(segment.is_inner[is_known], kind="stable")]
        if len(places) > max(basis.size, MOST_PROBES):
            rotation = np.linalg.qr(factors[places, None] * segment.sampler[places])[0].T
            position = np.arange(basis.size) / basis.size * basis.has_walls
        else:
            rotation, position = np.eye(len(places)), places / len(is_known)
        reducer = np.zeros((len(rotation), len(is_known)))
        reducer[:, places] = rotation * factors[places]
        return reducer, (STRETCHES * position).astype(int)
