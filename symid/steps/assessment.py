"""A law that was fitted to steps: its numbers, its checks, and the terms that it lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import sympy
from scipy.special import chdtrc

from symid.inference.choices import LARGEST_ARTEFACT
from symid.inference.verdict import Check
from symid.prediction.assessment import CONVERGED, MISSING, SETTLED
from symid.prediction.regression import loose_constants
from symid.steps.laws import LawFit
from symid.steps.likelihood import VELOCITY
from symid.steps.motion import PER_AXIS
from symid.steps.tracking import STEP_TEST_LEVEL, Tracked
from symid.symbolic.parametric import ParametricLaw

QUANTITIES = ("diffusivity", "drift", "stiffness")


def quantity_names(axes: Sequence[str]) -> list[str]:
    """Of the values of a `Motion`."""
    return [*(f"{quantity} along {axis}" for axis in axes for quantity in QUANTITIES), "rate of growth"]


@dataclass(frozen=True, eq=False)
class StepAssessment:
    """`questions` are the checks that do not depend on the law's own fit."""

    tracked: Tracked
    fit: LawFit
    questions: Sequence[Check]
    is_declared: bool

    # The motion is linear in a built-in law, so there is no ridge. Rivals are named by a check.
    signed: ClassVar[tuple] = ()
    equally_good: ClassVar[tuple] = ()
    rivals: ClassVar[tuple] = ()
    missing: ClassVar[tuple] = ()
    bounds: ClassVar[Mapping] = {}

    @property
    def law(self) -> ParametricLaw:
        return self.fit.law

    @property
    def values(self) -> dict[sympy.Symbol, float]:
        return dict(zip(self.fit.unknowns, self.fit.constants.tolist(), strict=True))

    @property
    def covariance(self) -> np.ndarray:
        return self.fit.covariance

    @property
    def local_covariance(self) -> np.ndarray:
        return self.fit.covariance

    @property
    def correlation(self) -> float:
        """Between each detection and its prediction from the earlier ones."""
        steps, errors = self.tracked.steps, self.tracked.fit.innovations[:, 0]
        return float(
            np.sqrt(max(1 - np.mean(errors**2) / (steps.starts + steps.shifts).var(axis=1).mean(), 0))
        )

    @property
    def unexplained(self) -> float:
        """The largest effect that a failed check shows, as a share of a step."""
        effects = (check.effect or 0.0 for check in self.questions if check.has_failed)
        return min(max(effects, default=0.0), 2 * LARGEST_ARTEFACT)

    def _check_motion(self) -> Check:
        fit, scope = self.fit, self.law.scope
        freedom = len(fit.values) - self.tracked.is_series - np.linalg.matrix_rank(fit.scaled_directions)
        chance = float(chdtrc(freedom, fit.misfit)) if freedom > 0 else float(fit.misfit < 1)
        gaps = abs(fit.values - fit.motion.values) / np.sqrt(np.diag(fit.motion.covariance))
        name = quantity_names(scope.space or scope.fields)[int(np.argmax(gaps))]
        is_off = self.is_declared and chance < STEP_TEST_LEVEL
        return MISSING.result(is_off and f"The steps have another {name} than this law can give.", chance)

    @cached_property
    def checks(self) -> list[Check]:
        fit, names = self.fit, [constant.name for constant in self.law.constants]
        # The size of a velocity or a centre depends on the origin, and may rightly be near zero.
        is_placing = np.zeros(len(fit.values), bool)
        is_placing[VELOCITY::PER_AXIS] = True
        matters = fit.directions[~is_placing].any(axis=0) | (
            np.linalg.matrix_rank(fit.scaled_directions) < len(fit.unknowns)
        )
        loose = [
            names[p] for p in loose_constants(fit.constants, fit.covariance) if p < len(names) and matters[p]
        ]
        return [
            *self.questions,
            CONVERGED.result(self.tracked.fit.gain > 1 and "The fit of the steps did not converge."),
            self._check_motion(),
            SETTLED.result(
                loose and f"The steps do not settle {', '.join(loose)}. Fix a constant, or record more."
            ),
        ]
