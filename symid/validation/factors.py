"""The test of a law whose states were fitted: a free factor on each term must come out near 1.

Fitted states can hide much of a wrong coefficient from the error of a prediction, but not from this test.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from symid.inference.verdict import Check
from symid.operators.covariance import inverse_of
from symid.validation.choices import FACTOR_LEVEL, PACE_ERROR, TESTED_FACTOR
from symid.validation.result import FACTORS, POWER, SKILL, Errors


@dataclass(frozen=True)
class FactorTest:
    """The fitted factors of the `terms` are 1 + `shifts`.

    Their covariance is `of_samples` by the noise of the record, and `of_law` by the law's own intervals.
    """

    terms: Sequence[str]
    shifts: np.ndarray
    of_samples: np.ndarray
    of_law: np.ndarray

    @cached_property
    def _covariance(self) -> np.ndarray:
        return self.of_samples + self.of_law + PACE_ERROR**2 * np.eye(len(self.terms))

    @property
    def _critical_value(self) -> float:
        return chdtri(max(len(self.terms), 1), FACTOR_LEVEL)

    @property
    def is_suspect(self) -> bool:
        """Whether Wald's statistic rejects that all factors are 1."""
        return bool(self.shifts @ inverse_of(self._covariance) @ self.shifts > self._critical_value)

    @property
    def untested(self) -> list[str]:
        """The terms that could be half as large, and not show it."""
        return [t for t, v in zip(self.terms, np.diag(self._covariance), strict=True) if v > TESTED_FACTOR**2]

    def agreement(self, likelihood_ratio: Callable[[], float]) -> Check:
        """It fails if the misfit that the factors remove, which is asked for only then, rejects them too.

        Along a curved ridge Wald's statistic misleads, and where the law's own errors are large the other.
        """
        if not (self.is_suspect and likelihood_ratio() > self._critical_value):
            return FACTORS.result("")
        deviations = np.sqrt(np.diag(self._covariance))
        worst = int(np.argmax(abs(self.shifts) / deviations))
        size = f"{1 + self.shifts[worst]:.3g} ± {deviations[worst]:.2g}"
        return FACTORS.result(f"the samples ask for {size} times the term {self.terms[worst]}.")

    @property
    def power(self) -> Check:
        """It fails if the samples settle no single factor, nor one on all terms, which sets the pace."""
        precisions = [inverse_of(self.of_samples).sum(), *1 / np.diag(self.of_samples)]
        is_weak = len(self.terms) and max(precisions) < TESTED_FACTOR**-2
        return POWER.result(
            is_weak and "there is too little to test the equation: any term could be twice as large."
        )


def skill_check(errors: Errors) -> Check:
    """Samples that hardly change are a weak test, and no evidence against the law."""
    return SKILL._replace(status="inconclusive").result(
        not errors.error < errors.persistence and "the prediction is no better than forecasting no change."
    )
