"""What speaks for and against a fitted experiment: its covariance, its loose constants and its checks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from scipy.special import stdtrit

from symid.experiment.combinations import settled_combinations
from symid.experiment.least_squares import Iterate, covariance_of, has_signal, unexplained_share
from symid.experiment.refinement import ExperimentFit
from symid.experiment.scales import Scales
from symid.experiment.terms import ScoreTests, Term, optional_constants
from symid.experiment.unknowns import UnknownCurve
from symid.inference.choices import DEVIATIONS_FOR_95, LAWLESS_SHARE, LEAST_DEVIATION, ROWS_PER_PARAMETER
from symid.inference.verdict import Check
from symid.prediction.assessment import (
    CONVERGED,
    MISSING,
    RIVALS,
    SETTLED,
    WHITE,
    check_explains,
    check_rivals,
    check_samples,
)
from symid.prediction.regression import gram_of, loose_constants
from symid.prediction.uncertainty import FEWEST_GROUPS, jackknife_covariance, widest
from symid.printable import percent
from symid.symbolic.printing import to_text


def _jackknife(point: Iterate, groups: np.ndarray) -> np.ndarray | None:
    """The covariance of z by leaving out each group of samples, widened to Student's interval."""
    if len(numbers := np.unique(groups)) < FEWEST_GROUPS:
        return None
    information, shifts = point.information, []
    for is_left_out in groups == numbers[:, None]:
        rest = information - gram_of(point.jacobian[is_left_out], point.weights[is_left_out])
        shifts.append(covariance_of(rest) @ point.score(point.residuals * is_left_out))
    return jackknife_covariance(np.array(shifts))


@dataclass(frozen=True, eq=False)
class ExperimentAssessment:
    """A finished fit. Only a law that was searched for has rivals."""

    fit: ExperimentFit
    is_declared: bool

    @property
    def point(self) -> Iterate:
        return self.fit.point

    @cached_property
    def freedom(self) -> float:
        """The effective number of unknowns."""
        return float(np.sum(self.point.covariance * self.point.gram))

    @cached_property
    def scatters(self) -> dict[str, np.ndarray]:
        """For a rough law, the covariance of z between each kind of groups of the samples."""
        groups = {} if self.point.noise.is_white else self.point.shooting.layout.groups
        scatters = {name: _jackknife(self.point, numbers) for name, numbers in groups.items()}
        return {name: scatter for name, scatter in scatters.items() if scatter is not None}

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of z: from the noise, or the widest scatter, and from the simulation's own error."""
        point, count = self.point, len(self.point.predicted)
        spare = max(count - self.freedom, 1)
        factor = count / spare * (stdtrit(spare, 0.975) / DEVIATIONS_FOR_95) ** 2
        local = covariance_of(point.information / factor)
        floors = np.zeros(len(local))
        floors[list(point.unknowns.places.values())] = LEAST_DEVIATION**2
        return (
            widest([local, *self.scatters.values()])
            + np.diag(floors)
            + np.outer(self.fit.shift, self.fit.shift)
        )

    def covariance_among(self, names: list[str]) -> np.ndarray:
        """Of these constants."""
        slopes = self.point.unknowns.slopes_of(names)
        return slopes @ self.covariance @ slopes.T

    @cached_property
    def loose(self) -> list[str]:
        """The constants that are not known within half their size, or for a place half of its range."""
        names, shooting = self.fit.setup.constants, self.point.shooting
        spans = Scales(shooting.balances, shooting.windows).locations
        sizes = [
            np.ptp(spans[name]) if name in spans else abs(self.point.unknowns.values[name]) for name in names
        ]
        return [names[place] for place in loose_constants(np.array(sizes), self.covariance_among(names))]

    @cached_property
    def combinations(self) -> list[sympy.Expr]:
        """Of the loose constants, that the data does settle."""
        values = {name: value for name in self.loose if (value := self.point.unknowns.values[name])}
        left = frozenset(
            symbol.name for law in self.fit.setup.laws.values() for symbol in law.lhs.free_symbols
        )
        return (
            settled_combinations(values, self.covariance_among(list(values)), left) if len(values) > 1 else []
        )

    @cached_property
    def scaling(self) -> list[str]:
        """The loose constants that only the scale of a curve can make up for. The bands hold them fixed."""
        curves = [p for block, p in self.point.unknowns if isinstance(block, UnknownCurve) and not block.ends]
        deviations = np.sqrt(np.diag(self.covariance))
        correlations = abs(self.covariance / np.outer(deviations, deviations))
        places = self.point.unknowns.places
        return [
            name for name in self.loose if any(correlations[places[name], p].max() > 0.99 for p in curves)
        ]

    @cached_property
    def curve_covariance(self) -> np.ndarray:
        """Of z, given the constants that only set the scale of a curve."""
        held = [self.point.unknowns.places[name] for name in self.scaling[:1]]
        cross = self.covariance[:, held]
        return self.covariance - cross @ np.linalg.solve(cross[held], cross.T)

    @cached_property
    def tests(self) -> ScoreTests:
        return ScoreTests(self.point)

    @cached_property
    def rivals(self) -> list[tuple[str, Term]]:
        """Each coefficient whose term another could replace, with that one."""
        names = [] if self.is_declared else optional_constants(self.point)
        return [(name, term) for name in names for term in self.tests.substitutes(name)]

    @property
    def _unsettled(self) -> str:
        combined = sorted({symbol.name for formula in self.combinations for symbol in formula.free_symbols})
        alone = [name for name in self.loose if name not in {*combined, *self.scaling}]
        formulas = ", ".join(to_text(formula, self.fit.setup.scope) for formula in self.combinations)
        sentences = []
        if combined:
            sentences.append(f"The data cannot separate {', '.join(combined)}, but gives {formulas}.")
        if self.scaling:
            sentences.append(
                f"The data cannot separate {', '.join(self.scaling)} from the scale of a curve, whose band "
                "is for the printed value."
            )
        if alone:
            sentences.append(f"The data does not settle {', '.join(alone)}: very different values fit too.")
        return " ".join([*sentences, "Fix a constant, or measure more."]) if sentences else ""

    @cached_property
    def checks(self) -> list[Check]:
        point, share, count = self.point, unexplained_share(self.point), len(self.point.predicted)
        is_lawless = share > LAWLESS_SHARE or not has_signal(point)
        terms = (
            []
            if is_lawless
            else [to_text(term.expression, self.fit.setup.scope) for term in self.tests.helpful[:1]]
        )
        advice = "".join(f" This term outside the ansatz would help: {term}." for term in terms)
        return [
            check_explains(is_lawless, share),
            WHITE.result(
                not point.noise.is_white
                and f"The prediction misses {percent(share)} of the change, beyond the noise. The cause "
                f"may lie in the law, the walls, the initial state or the sensors.{advice}",
                effect=share,
            ),
            CONVERGED.result(not point.is_converged and "The fit of the experiment did not converge."),
            MISSING.result(advice.strip()),
            SETTLED.result(self._unsettled),
            RIVALS.not_run("It applies only to the built-in ansatz.")
            if self.is_declared
            else check_rivals(len(self.rivals), "More probes"),
            check_samples(count, 2 * (self.freedom + 1) + ROWS_PER_PARAMETER),
        ]
