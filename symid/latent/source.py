"""What a latent field gives the inference: a dictionary, moments, and the coverage of the data.

Once the field is eliminated, the columns are whitened: each has the unit of the noise. The noise itself sits
in the left side's column alone, so the inference's GMM comes down to least squares.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import sympy

from symid.inference.alternatives import with_alternatives
from symid.inference.artefacts import Column, blur_columns
from symid.inference.choices import DEVIATIONS_FOR_95, FEW_PROBES, LEVEL_UNCERTAINTY
from symid.inference.dictionary import Dictionary, Knots
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import Coverage, Discretisation, Moments
from symid.inference.omissions import Cause, OmittedVariables, law_columns
from symid.inference.prior import Prior, Support
from symid.inference.visited import level_of, marginals_of, states_of
from symid.latent.equations import Equations
from symid.latent.field import Family, LatentField, question_for
from symid.latent.probes import stretch_error
from symid.latent.problem import Component
from symid.latent.run import Linearisation, Question
from symid.operators.splines import LineBasis, SplineBasis
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature
from symid.symbolic.library import Term
from symid.symbolic.numeric import value_of

# For a curve and for each side of a surface. Sparse samples seldom show more detail.
INTERVALS = (10, 4)
# Knots reach this share of its range beyond an argument's first reconstruction, which smoothing has
# flattened.
KNOT_MARGIN = 0.03
# Eliminating the field cancels most digits of the Gram. This share of each diagonal entry counts as noise.
CANCELLATION = 1e-9
# Of Gauss-Newton, for a rival that starts from the best law's field.
RIVAL_STEPS = 8
# Coordinates that are multiples of their least gap to within this share lie on a grid.
ON_GRID = 1e-3


def family_of(dictionary: Dictionary, prior: Prior, support: Support) -> Family:
    roughness = [prior.curves[key].roughness[:count] for key, count in support.curves.items()]
    groups = [np.zeros(len(support.atoms)), *roughness]
    return Family(dictionary.features, prior.fixed, prior.directions(support), groups)


def _pixel(points: np.ndarray) -> float:
    """The step of even points, and 0 for others, which are no pixels or exposures."""
    gaps = np.diff(np.unique(points))
    return float(gaps.min()) if np.ptp(gaps) < ON_GRID * gaps.min() else 0.0


def _with_alternatives(
    features: Sequence[Feature],
    directions: np.ndarray,
    centres: Mapping[str, float],
    parameters: int,
    equations: Equations,
) -> tuple[np.ndarray, list[tuple[Cause, int]]]:
    """`with_alternatives`, for rows as `Equations.columns` has them."""
    count, shape = len(equations.fields), (len(equations.state) - 1, *equations.grid.inner.shape)
    laws = equations.columns(features, directions).transpose(1, 3, 0, 2)[:count]
    places = {field: equations.components.index(Component(field)) for field in equations.fields}
    fields = [
        equations.state[1:, place, equations.inner].reshape(shape) - centres.get(field, 0.0)
        for field, place in places.items()
    ]
    found, causes = with_alternatives(laws.reshape(*laws.shape[:2], *shape), fields, parameters)
    found = found.reshape(*found.shape[:2], shape[0], -1).transpose(2, 0, 3, 1)
    return np.pad(found, [(0, 0), (0, equations.count - count), (0, 0), (0, 0)]), causes


def _first_of(function: Callable[[Equations], tuple], equations: Equations) -> np.ndarray:
    return function(equations)[0]


@dataclass(frozen=True, eq=False)
class LatentSource:
    """A latent field as evidence.

    `grid_error` is the misfit that its grid's error makes along a law's terms. Along the `coarse_axes`
    that grid could not be made fine enough, or the samples do not resolve the field.
    """

    field: LatentField
    grid_error: float = 0.0
    coarse_axes: tuple[str, ...] = ()

    @cached_property
    def _equations(self) -> list[Equations]:
        pairs = zip(self.field.runs, self.field.states, strict=True)
        return [Equations(self.field.problem, run.grid, state, run.index) for run, state in pairs]

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """Its values at every node of the domain."""
        parts = []
        for run, equations in zip(self.field.runs, self._equations, strict=True):
            values = value_of(
                expression, {symbol: equations.value(symbol) for symbol in expression.free_symbols}
            )
            parts.append(
                np.broadcast_to(values, equations.state[:, 0].shape)[:, equations.inner[run.domain]].ravel()
            )
        return np.concatenate(parts)

    def values_of(self, name: str) -> np.ndarray:
        """Of a field or a coordinate."""
        scope = self.field.problem.library.scope
        return self.sample(
            FieldDerivative.of(name, (0,) * len(scope.axes)) if name in scope.fields else sympy.Symbol(name)
        )

    def _knots(self, term: Term) -> Knots:
        lines = []
        for place in range(term.arity):
            values = np.concatenate([self.sample(part.arguments[place]) for part in term.parts])
            margin = KNOT_MARGIN * np.ptp(values)
            lines.append(
                LineBasis.even(values.min() - margin, values.max() + margin, INTERVALS[term.arity - 1])
            )
        return Knots(SplineBasis(tuple(lines)), (0.0,) * term.arity)

    def dictionary(self) -> Dictionary:
        problem, scope = self.field.problem, self.field.problem.library.scope
        names = [name for name in (*scope.fields, *scope.axes) if name not in problem.hidden]
        levels = {name: level_of([((values := self.values_of(name)).mean(), values.std())]) for name in names}
        levels = {name: level for name, level in levels.items() if level or name in scope.fields}
        return Dictionary(problem.library, self._knots, lambda term: True, levels)

    def _gram(self, found: Sequence[Linearisation], unit: int) -> Gram:
        quadratic = sum(one.misfit for one in found)
        spare = max(self.field.counts.sum() - sum(one.freedom.sum() for one in found), 1.0)
        noise = np.diag(CANCELLATION * abs(np.diag(quadratic)))
        data = quadratic + noise
        share = np.average(
            np.divide(self.field.weights.noises, self.field.weights.variances), weights=self.field.counts
        )
        # Correlated residuals have told the law's error from the noise, so no allowance is left for chance.
        share /= 1 + 2 * LEVEL_UNCERTAINTY * (self.field.weights.roughness > 1)
        noise[unit, unit] += share * spare + sum(one.roughness for one in found)
        return Gram(data, noise, data, round(spare))

    @cached_property
    def pixels(self) -> list[float]:
        """The step along each axis. It is 0 for samples that are uneven, or too few to be an image's."""
        time, *space = self.field.problem.places(0).T
        return [_pixel(time), *(_pixel(points) * (len(np.unique(points)) > FEW_PROBES) for points in space)]

    def _blur_columns(self, dictionary: Dictionary, pilot: np.ndarray) -> list[Column]:
        declared = self.field.problem.instrument.deviations(dictionary.library.scope.array_axes)
        return blur_columns(dictionary, pilot, self.pixels, declared)

    def moments(self, dictionary: Dictionary, pilot: np.ndarray) -> Moments:
        """About the field and the law `pilot`."""
        blurs = self._blur_columns(dictionary, pilot)
        features = dictionary.features + [feature for feature, _ in blurs]
        padded, unit = np.append(pilot, np.zeros(len(blurs))), dictionary.lhs[0]
        found = self.field.linearised(question_for(features, padded, np.eye(len(padded)), unit))
        gram = self._gram(found, unit)
        errors = Discretisation(certain=self.grid_error, artefacts=tuple(one for _, one in blurs))
        return Moments(
            dictionary,
            gram,
            gram.rows,
            pilot,
            is_weighed=True,
            discretisation=errors,
            ridge=self._stretch(dictionary, pilot),
        )

    def _stretch(self, dictionary: Dictionary, pilot: np.ndarray) -> tuple[np.ndarray, ...]:
        """How the law changes at the end of the interval for the scale of space, if that is in doubt."""
        if not (error := stretch_error(self.field.runs[0].groups, self.field.weights.flaws)):
            return ()
        orders = [
            max(
                (
                    sum(o.order for o in p.operators[1:])
                    + sum(sum(d.orders[1:]) for d in p.integrand.derivatives)
                    for p in f.pieces
                ),
                default=0,
            )
            for f in dictionary.features
        ]
        return (
            DEVIATIONS_FOR_95 * error * np.repeat(orders, [f.width for f in dictionary.features]) * pilot,
        )

    def weighed_for(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        """The moments about a field of its own, for each of these supports."""
        dictionary, every = estimate.dictionary, []
        for support in supports:
            family = family_of(dictionary, estimate.prior, support)
            try:
                own = self.field.assimilated(family, estimate.moments.pilot, RIVAL_STEPS)
                every.append(replace(self, field=own.field).moments(dictionary, own.coefficients))
            except np.linalg.LinAlgError:
                every.append(estimate.moments)
        return every

    def omitted_variables(self, estimate: Estimate) -> OmittedVariables:
        """What a source, a hidden field or a flaw of the probes would add to a law."""
        dictionary, pilot, directions = estimate.dictionary, estimate.moments.pilot, law_columns(estimate)
        features = dictionary.features + [feature for feature, _ in self._blur_columns(dictionary, pilot)]
        columns = partial(_with_alternatives, features, directions, dictionary.centres, estimate.support.size)
        found = self.field.linearised(Question(dictionary.features, pilot, partial(_first_of, columns)))
        return OmittedVariables(self._gram(found, 0), columns(self._equations[0])[1])

    def coverage(self, dictionary: Dictionary) -> Coverage:
        values = {name: self.values_of(name) for name in dictionary.library.scope.fields}
        return Coverage(
            {name: own.mean() for name, own in values.items()},
            {name: float(own.std()) for name, own in values.items()},
            (),
            0.0,
            tuple(self.field.steps),
            max(float(np.ptp(run.grid.edges)) for run in self.field.runs),
            states_of(dictionary.library, self.sample),
            self.coarse_axes,
            marginals_of(dictionary, self.sample),
        )
