"""The outcome of the inference: the best law, and one list of the laws that the data leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from symid.inference.choices import SOLVER
from symid.inference.diagnostics import Diagnostics
from symid.inference.estimate import Estimate
from symid.inference.formulas import RankedForm
from symid.inference.law import Law
from symid.inference.omissions import Cause
from symid.inference.prior import Support
from symid.inference.shapes import Formula, shapes_of
from symid.inference.verdict import Check


@dataclass(frozen=True)
class Rival:
    """A law that differs from the best one. Its odds against that are exp(-handicap / 2)."""

    handicap: float


@dataclass(frozen=True)
class OtherTerms(Rival):
    support: Support


@dataclass(frozen=True)
class OtherForm(Rival):
    """Another closed form for the curve that is this term of the dictionary."""

    term: int
    form: RankedForm


@dataclass(frozen=True)
class OtherDelay(Rival):
    name: str
    delay: float


@dataclass(frozen=True)
class Posterior:
    """The best law for the equations of one library, with all that speaks for or against it.

    Attributes:
        forms: The ranked closed forms of each curve, by its term.
        source_checks: Those that only the source of evidence can make.
        omissions: The p-value of each cause that the law may omit. None if those tests could not be run.
    """

    law: Law
    diagnostics: Diagnostics
    rivals: Sequence[Rival] = ()
    forms: Mapping[int, list[RankedForm]] = field(default_factory=dict)
    source_checks: Sequence[Check] = ()
    omissions: Mapping[Cause, float] | None = None

    @property
    def estimate(self) -> Estimate:
        return self.diagnostics.estimate

    def rivals_in(self, field: str) -> list[Rival]:
        """The rivals that change the equation of this field."""
        dictionary = self.estimate.dictionary

        def concerns(rival: Rival) -> bool:
            if isinstance(rival, OtherForm):
                return field in dictionary.terms[rival.term].fields
            return not isinstance(rival, OtherDelay) or rival.name in self.law.delays_in(field)

        return list(filter(concerns, self.rivals))

    def probabilities(self, field: str) -> list[float]:
        """Of the best law and then of each of its rivals, given that one of them is true."""
        return softmax(-np.array([0.0, *(rival.handicap for rival in self.rivals_in(field))]) / 2).tolist()

    def law_of(self, rival: OtherTerms) -> Law:
        """The rival with its coefficients and their covariance. Curves keep the best law's formulas."""
        estimate = self.estimate
        formulas = {shape.term: shape for shape in self.law.shapes if isinstance(shape, Formula)}
        shapes = [formulas.get(shape.term, shape) for shape in shapes_of(estimate, rival.support)]
        return Law(estimate, shapes, estimate.moments.whitened(estimate.lack_of_fit, scales={SOLVER: 0}))
