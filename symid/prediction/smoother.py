"""What a fit asks of either scheme: the states that best join the samples under a linearised law."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np


class ProbeColumns(NamedTuple):
    """Errors of the probes as columns of a regression.

    Attributes:
        regressors: (kinds, frames, samples), what a unit of each kind of error adds to a sample.
        errors: (columns, kinds, samples), the errors that each column stands for.
    """

    regressors: np.ndarray
    errors: np.ndarray

    def during(self, frames: slice) -> np.ndarray:
        """(frames, columns, samples): what each column adds to these frames."""
        return np.einsum("ces,eks->kcs", self.errors, self.regressors[:, frames])

    def total(self, coefficients: np.ndarray) -> np.ndarray:
        """(frames, samples): what all add together."""
        return np.einsum("es,eks->ks", np.tensordot(coefficients, self.errors, 1), self.regressors)


class Innovations(NamedTuple):
    """Whitened errors of prediction (rows, columns), and each row's run, stretch and group of places."""

    rows: np.ndarray
    labels: np.ndarray


class Smoother(ABC):
    """A law's dynamics on one segment, linearised about its states, with the samples' errors there.

    Attributes:
        states: (frames, size), about which it is linearised.
        responses: (steps, columns, size), the change of the state after each step under each column of
            the forcing.
        log_determinant: Of the covariance of the samples, given the coefficients of all columns.
        work: The multiplications of one pass.
    """

    states: np.ndarray
    responses: np.ndarray
    log_determinant: float
    work: float

    @abstractmethod
    def innovations(self, probes: ProbeColumns | None = None) -> Innovations:
        """With the states eliminated, and columns for the data, the forcing and the probes' errors."""

    @abstractmethod
    def smoothed(self, coefficients: Sequence[float] | np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
        """The most probable states, given the forcing's coefficients and `offsets` (frames, samples)."""

    @abstractmethod
    def of_errors(self, errors: np.ndarray) -> Self:
        """The same for these errors of the samples alone, about states that are otherwise right."""

    @abstractmethod
    def state_errors(self, shifts: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draws (frames, draws, size) from the states' posterior about its mean, by smoothing random data.

        `shifts` (draws, columns) are draws of the forcing's coefficients.
        See J. Durbin and S. J. Koopman, Biometrika 89, 603 (2002).
        """
