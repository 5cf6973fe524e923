"""Plain terms that an experiment's laws lack, their score tests, and the choice among terms."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy
from scipy.special import chdtri

from symid.experiment.fitting import under_setup
from symid.experiment.least_squares import SMOOTHING_RANGE, Iterate, covariance_of
from symid.experiment.refinement import ExperimentFit, finish
from symid.experiment.scales import Scales
from symid.experiment.setup import Setup
from symid.experiment.starts import LINEAR_SHARE
from symid.experiment.unknowns import Constant, Unknowns
from symid.inference.choices import RESOLUTION, STRONG_EVIDENCE, TEST_LEVEL
from symid.prediction.choices import NEEDED_GAIN
from symid.prediction.dynamics import Diverged
from symid.symbolic.printing import to_text
from symid.symbolic.reductions import Reduction
from symid.symbolic.vector_calculus import components, div, grad

# A term whose effect the law's own unknowns imitate to within this share cannot be tested.
IMITATED = 1e-5


class Term(NamedTuple):
    """An `expression` for the right side of a field's law, with the usual `letter` of its coefficient."""

    field: str
    expression: sympy.Expr
    letter: str


def plain_terms(point: Iterate) -> Iterator[Term]:
    """Those of transport and reaction that leave the order of each law as it is."""
    balances = point.shooting.balances
    setup, scope = balances.setup, balances.setup.scope
    for name, orders in balances.orders.items():
        if (scope.space and not any(orders[1:])) or setup.laws[name].has(Reduction):
            continue
        field = scope.field(name)
        yield from (Term(name, field, "k"), Term(name, sympy.S.One, "s"), Term(name, field**2, "b"))
        yield from (
            Term(name, scope.field(other), "a")
            for other in scope.fields
            if other in {*setup.laws, *balances.input_axes} - {name}
        )
        for axis in (axis for axis, order in zip(scope.space, orders[1:], strict=True) if order > 1):
            slope = scope.derivative(field, {axis: 1})
            yield from (Term(name, slope, "v"), Term(name, field * slope, "w"))
        if scope.space and min(orders[1:]) > 1:
            yield Term(name, components(div(field * grad(field)), scope).item(), "E")


def with_terms(setup: Setup, terms: list[Term]) -> tuple[Setup, list[str]]:
    """The laws with these terms, and the new name of each one's coefficient."""
    laws, names = dict(setup.laws), list[str]()
    for term in terms:
        names.append(setup.scope.unused(term.letter, {*setup.constants, *setup.curves, *names}))
        law = laws[term.field]
        laws[term.field] = sympy.Eq(
            law.lhs, law.rhs + sympy.Symbol(names[-1]) * term.expression, evaluate=False
        )
    return replace(setup, laws=laws), names


def _extended(point: Iterate, terms: list[Term]) -> Iterate:
    """The same prediction, with a coefficient of zero for each of these terms as the last unknowns."""
    setup, names = with_terms(point.shooting.balances.setup, terms)
    sizes = Scales(replace(point.shooting.balances, setup=setup), point.shooting.windows).sizes()
    added = [(Constant(name, LINEAR_SHARE * sizes[name]), 0.0) for name in names]
    return under_setup(point, setup, Unknowns.of([*point.unknowns.pairs, *added]))


class ScoreTests:
    """What each absent term would gain, by one Gauss-Newton step from the fit (C. R. Rao's score test)."""

    def __init__(self, point: Iterate) -> None:
        self.point, self.terms = point, list(plain_terms(point))
        try:
            # A term that only lets a curve be smoother is no evidence against the law.
            loosely = point.with_fields(smoothing=[SMOOTHING_RANGE[0]] * len(point.smoothing))
            self.extended = _extended(loosely, self.terms)
        except Diverged:
            self.extended, self.terms = point, []

    @cached_property
    def gains(self) -> dict[Term, float]:
        """The fall of the chi-square with each term, from the largest down."""
        count, information = len(self.point.unknowns.z), self.extended.information
        cross, gradient = information[count:, :count], self.extended.gradient
        imitations = cross @ covariance_of(information[:count, :count])
        own = np.diag(information)[count:]
        left = own - np.sum(imitations * cross, axis=1)
        gains = (gradient[count:] - imitations @ gradient[:count]) ** 2 / np.where(
            left > IMITATED * own, left, np.inf
        )
        return dict(sorted(zip(self.terms, gains.tolist(), strict=True), key=lambda pair: -pair[1]))

    @property
    def helpful(self) -> list[Term]:
        """Those that chance does not explain. Beside a rough law they must remove much of its error."""
        layout = self.point.shooting.layout
        resolved = np.sum((RESOLUTION * layout.spreads[layout.variables] * self.point.weights) ** 2)
        least = chdtri(1, TEST_LEVEL / max(len(self.terms), 1)) + resolved
        if not self.point.noise.is_white:
            least = max(least, NEEDED_GAIN / (1 + NEEDED_GAIN) * self.point.chi_square)
        return [term for term, gain in self.gains.items() if gain > least]

    def substitutes(self, name: str) -> list[Term]:
        """The terms that would predict about as well in the place of the one with this coefficient."""
        unknowns, substitutes = self.point.unknowns, []
        count, place = len(unknowns.z), unknowns.places[name]
        information, distance = (
            self.extended.information,
            unknowns.values[name] / unknowns.slopes[name],
        )
        for column, term in enumerate(self.terms, count):
            kept = [*range(count), column]
            own, other = information[place, place], information[column, column]
            if information[place, column] ** 2 > (1 - IMITATED) * own * other:
                continue  # the same term
            covariance = covariance_of(information[np.ix_(kept, kept)])
            moved = distance + (covariance @ self.extended.gradient[kept])[place]
            substitutes += [term] * bool(
                moved**2 / covariance[place, place] - self.gains[term] < STRONG_EVIDENCE
            )
        return substitutes


def optional_constants(point: Iterate) -> list[str]:
    """The coefficients of terms without which the laws keep their fields and orders."""
    balances, optional = point.shooting.balances, []
    setup = balances.setup
    others = replace(setup, laws={}).expressions
    for name in setup.constants:
        symbol = sympy.Symbol(name)
        summands = [
            s for law in setup.laws.values() for s in sympy.Add.make_args(law.rhs - law.lhs) if s.has(symbol)
        ]
        low, high = setup.limits.get(name, (0, 0))
        if (
            not others.has(symbol)
            and low <= 0 <= high
            and not any((s / symbol).has(symbol) for s in summands)
        ):
            without = replace(balances, setup=setup.with_values({symbol: sympy.S.Zero}))
            with suppress(ValueError):
                optional += [name] * (
                    without.orders == balances.orders and without.setup.curves == setup.curves
                )
    return optional


def _without_weakest(
    fit: ExperimentFit, least_gain: float, is_declared: bool
) -> tuple[ExperimentFit, str] | None:
    """The fit without the term that gains least, if that is under `least_gain`, and that term."""
    point, setup, gains = fit.point, fit.setup, {}
    unknowns, information = point.unknowns, point.information
    variances = np.diag(covariance_of(information))
    for name in optional_constants(point):
        place = unknowns.places[name]
        # A declared coefficient that the others can make up for is not shown to be small.
        if not is_declared or IMITATED * variances[place] * information[place, place] < 1:
            gains[name] = (unknowns.values[name] / unknowns.slopes[name]) ** 2 / variances[place]
    for name in sorted((name for name in gains if gains[name] < least_gain), key=gains.__getitem__):
        simpler = setup.with_values({sympy.Symbol(name): sympy.S.Zero})
        kept = [(b, z) for b, z in unknowns.pairs if b.name not in {*setup.constants} - {*simpler.constants}]
        with suppress(Diverged):
            refit = finish(under_setup(point, simpler, Unknowns.of(kept)))
            if point.weights**2 @ (refit.point.residuals**2 - point.residuals**2) < 2 * least_gain:
                whole, rest = (sum(law.rhs - law.lhs for law in s.laws.values()) for s in (setup, simpler))
                return refit, to_text(whole - rest, setup.scope)
    return None


def select_terms(fit: ExperimentFit, is_declared: bool, log: list[str]) -> tuple[ExperimentFit, list[str]]:
    """Add the plain terms that a law without an ansatz needs, and drop those that any law does not.

    Return the fit and the dropped terms. A declared term is dropped only from a law that leaves just noise.
    """
    dropped = []
    for _ in () if is_declared else plain_terms(fit.point):
        if not (helpful := ScoreTests(fit.point).helpful):
            break
        with suppress(Diverged):
            wider = finish(_extended(fit.point, helpful[:1]))
            if wider.point.misfit < fit.point.misfit:
                fit = wider
                log.append(
                    f"Added {to_text(helpful[0].expression, fit.setup.scope)}, which a score test asked for."
                )
                continue
        break
    while fit.point.is_converged and (fit.point.noise.is_white or not is_declared):
        rough_gain = NEEDED_GAIN * fit.point.chi_square * (not fit.point.noise.is_white)
        least = max(STRONG_EVIDENCE * (1 if is_declared else 1.5), rough_gain)
        if not (simpler := _without_weakest(fit, least, is_declared)):
            break
        fit = simpler[0]
        dropped.append(simpler[1])
        log.append(f"Dropped {simpler[1]}, as the prediction does not need it.")
    return fit, dropped
