"""What a latent field gives the inference: a dictionary, moments, and the coverage of the data.

Once the field is eliminated, the columns are whitened: each has the unit of the noise. The noise itself sits
in the left side's column alone, so the inference's GMM comes down to least squares.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import sympy
import xarray as xr

from symid.data.units import with_units_of
from symid.evidence.source import SAMPLING, Evidence, Findings
from symid.inference.admissibility import space_order
from symid.inference.alternatives import with_alternatives
from symid.inference.choices import (
    ALIKE_NOISE,
    DEVIATIONS_FOR_95,
    DISCREPANCY_FREEDOM,
    FEW,
    NEGLIGIBLE_SHARE,
    STRONG_EVIDENCE,
    UNSEEN_DISCREPANCY,
)
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary, Knots
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import Coverage, Discretisation, Moments
from symid.inference.nuisance import NuisanceBlock
from symid.inference.omissions import Cause, OmittedVariables, law_columns
from symid.inference.posterior import Posterior
from symid.inference.prior import Prior, Support
from symid.inference.verdict import Check, Criterion
from symid.inference.visited import level_of, marginals_of, states_of
from symid.instrument.effect import Sampling
from symid.latent.equations import Equations
from symid.latent.field import WARM_STEPS, Family, LatentField, linearisation_at
from symid.latent.findings import describe_undetermined, report_detector
from symid.latent.inverse_problem import NOISE_TOLERANCE, Component
from symid.latent.probes import stretch_error
from symid.latent.reconstruction import error_factors, reconstruction
from symid.latent.run import GaussNewtonModel, Linearisation
from symid.operators.rounding import ROUNDING
from symid.operators.splines import LineBasis, SplineBasis
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import Feature
from symid.symbolic.library import Term
from symid.symbolic.numeric import value_of

# For a curve and for each side of a surface. Sparse samples seldom show more detail.
INTERVALS = (10, 4)
# Smoothing flattens an argument's first reconstruction, so knots reach this share of its range beyond it.
KNOT_MARGIN = 0.03

CONVERGENCE = Criterion("convergence", "approximate", "Gauss-Newton converged.")
DETERMINED = Criterion("determined", "ambiguous", "No other constants fit as well with other hidden fields.")


def family_of(dictionary: Dictionary, prior: Prior, support: Support) -> Family:
    """The affine family of the laws that have this support."""
    roughness = [prior.curves[key].roughness[:count] for key, count in support.curves.items()]
    groups = [np.zeros(len(support.atoms)), *roughness]
    return Family(dictionary.features, prior.fixed, prior.directions(support), groups)


def _pixel(points: np.ndarray) -> float:
    """The step of even points, and 0 for others, which are no pixels or exposures."""
    gaps = np.diff(np.unique(points))
    return float(gaps.min()) if np.ptp(gaps) < NEGLIGIBLE_SHARE * gaps.min() else 0.0


def _with_alternatives(
    features: Sequence[Feature],
    directions: np.ndarray,
    centres: Mapping[str, float],
    parameters: int,
    equations: Equations,
) -> tuple[np.ndarray, list[tuple[Cause, int]]]:
    """Apply `with_alternatives` to rows that have the layout of `Equations.columns`."""
    count, shape = len(equations.fields), (len(equations.state) - 1, *equations.grid.inner.shape)
    laws = equations.columns(features, directions).transpose(1, 3, 0, 2)[:count]
    places = {field: equations.components.index(Component(field)) for field in equations.fields}
    fields = [
        equations.state[1:, place, equations.inner].reshape(shape) - centres.get(field, 0.0)
        for field, place in places.items()
    ]
    columns, causes = with_alternatives(laws.reshape(*laws.shape[:2], *shape), fields, parameters)
    columns = columns.reshape(*columns.shape[:2], shape[0], -1).transpose(2, 0, 3, 1)
    return np.pad(columns, [(0, 0), (0, equations.count - count), (0, 0), (0, 0)]), causes


def _first_of(function: Callable[[Equations], tuple], equations: Equations) -> np.ndarray:
    return function(equations)[0]


@dataclass(frozen=True, eq=False)
class LatentEvidence(Evidence):
    """A latent field that was assimilated under one law.

    Attributes:
        grid_errors: For each axis, the misfit that the grid's error makes along that law's terms, if known.
        is_determined: Whether the law's constants are as certain as their linearised intervals say.
    """

    field: LatentField
    grid_errors: np.ndarray | None = None
    is_converged: bool = True
    is_determined: bool = True

    @property
    def is_rough(self) -> bool:
        """Whether the residuals are correlated, as those of a law that is only roughly true are."""
        return self.field.weights.variance_inflation > ALIKE_NOISE

    @cached_property
    def _equations(self) -> list[Equations]:
        pairs = zip(self.field.runs, self.field.states, strict=True)
        return [Equations(self.field.problem, run.grid, state, run.index) for run, state in pairs]

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """Evaluate an expression at every node of the domain."""
        parts = []
        for run, equations in zip(self.field.runs, self._equations, strict=True):
            inputs = {symbol: equations.value(symbol) for symbol in expression.free_symbols}
            values = np.broadcast_to(value_of(expression, inputs), equations.state[:, 0].shape)
            parts.append(values[:, equations.inner[run.domain]].ravel())
        return np.concatenate(parts)

    def values_of(self, name: str) -> np.ndarray:
        """Evaluate a field or a coordinate at every node of the domain."""
        scope = self.field.problem.library.scope
        return self.sample(
            FieldDerivative.of(name, (0,) * len(scope.axes)) if name in scope.fields else sympy.Symbol(name)
        )

    def _knots(self, term: Term) -> Knots:
        lines = []
        for place in range(term.arity):
            values = np.concatenate([self.sample(part.arguments[place]) for part in term.parts])
            margin = KNOT_MARGIN * np.ptp(values)
            intervals = INTERVALS[term.arity - 1]
            lines.append(LineBasis.even(values.min() - margin, values.max() + margin, intervals))
        return Knots(SplineBasis(tuple(lines)), (0.0,) * term.arity)

    def dictionary(self) -> Dictionary:
        problem, scope = self.field.problem, self.field.problem.library.scope
        names = [name for name in (*scope.fields, *scope.axes) if name not in problem.hidden]
        levels = {name: level_of([((values := self.values_of(name)).mean(), values.std())]) for name in names}
        levels = {name: level for name, level in levels.items() if level or name in scope.fields}
        return Dictionary(problem.library, self._knots, lambda term: True, levels)

    def _gram(self, models: Sequence[GaussNewtonModel], unit: int) -> Gram:
        """Sum the runs' reduced misfits, with the noise's expected part in the column `unit`."""
        quadratic = sum(model.misfit for model in models)
        spare = max(self.field.counts.sum() - sum(model.freedom.sum() for model in models), 1.0)
        # Eliminating the field cancels most digits, so a share of each diagonal entry counts as noise.
        noise = np.diag(ROUNDING * abs(np.diag(quadratic)))
        data = quadratic + noise
        weights = self.field.weights
        share = np.average(np.divide(weights.noises, weights.variances), weights=self.field.counts)
        # Correlated residuals have told the law's error from the noise, so no allowance is left for chance.
        share /= 1 + NOISE_TOLERANCE * (weights.variance_inflation > 1)
        noise[unit, unit] += share * spare + sum(model.background_cost for model in models)
        return Gram(data, noise, data, round(spare))

    @cached_property
    def sampling(self) -> Sampling:
        """The steps of the first run. Samples that are uneven, or too few for an image, have a step of 0."""
        time, *space = self.field.problem.places(0).T
        steps = [_pixel(time), *(_pixel(points) * (len(np.unique(points)) > FEW) for points in space)]
        return Sampling(self.field.problem.library.scope, steps)

    def _nuisance(self, dictionary: Dictionary, pilot: np.ndarray) -> tuple[NuisanceBlock, ...]:
        """The blocks of the undeclared effects. The declared ones are in the observation operator."""
        law = [piece for term in dictionary.weighted_pieces(pilot) for piece in term]
        effects = self.field.problem.observations.instrument.effects
        blocks = (e.nuisance(law, self.sampling) for e in effects if e.is_routine and not e.declared)
        return tuple(filter(None, blocks))

    def moments(self, dictionary: Dictionary, pilot: np.ndarray) -> Moments:
        """The moments of all columns, linearised about the field and the law `pilot`."""
        nuisance = self._nuisance(dictionary, pilot)
        extra = [feature for block in nuisance for feature in block.features]
        padded, unit = np.append(pilot, np.zeros(len(extra))), dictionary.lhs[0]
        point = linearisation_at(dictionary.features + extra, padded, np.eye(len(padded)), unit)
        gram = self._gram(self.field.linearise(point), unit)
        # An interval's variance then grows by the square of the grid's error.
        error = 0.0 if self.grid_errors is None else float(self.grid_errors.sum())
        errors = Discretisation(certain=error * DISCREPANCY_FREEDOM / (UNSEEN_DISCREPANCY + 1))
        ridge = self._stretch(dictionary, pilot)
        return Moments(
            dictionary, gram, gram.rows, pilot, True, 1.0, errors, nuisance, ridge, is_reduced=True
        )

    def _stretch(self, dictionary: Dictionary, pilot: np.ndarray) -> tuple[np.ndarray, ...]:
        """How the law changes at the end of the interval for the scale of space, if that is in doubt."""
        if not (error := stretch_error(self.field.runs[0].groups, self.field.weights.error_scales)):
            return ()
        features = dictionary.features
        orders = [max(map(space_order, feature.pieces), default=0) for feature in features]
        by_column = np.repeat(orders, [feature.width for feature in features])
        return (DEVIATIONS_FOR_95 * error * by_column * pilot,)

    def reweighted(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        """Assimilate the field under each of these supports, and take the moments about it."""
        dictionary, moments = estimate.dictionary, []
        for support in supports:
            family = family_of(dictionary, estimate.prior, support)
            try:
                fit = self.field.assimilate(family, estimate.moments.pilot, WARM_STEPS)
                moments.append(replace(self, field=fit.field).moments(dictionary, fit.coefficients))
            except np.linalg.LinAlgError:
                moments.append(estimate.moments)
        return moments

    def omitted_variables(self, estimate: Estimate) -> OmittedVariables:
        """What a source, a hidden field or a flaw of the probes would add to a law."""
        dictionary, pilot, directions = estimate.dictionary, estimate.moments.pilot, law_columns(estimate)
        features = dictionary.features + [f for block in estimate.moments.nuisance for f in block.features]
        columns = partial(_with_alternatives, features, directions, dictionary.centres, estimate.support.size)
        models = self.field.linearise(Linearisation(dictionary.features, pilot, partial(_first_of, columns)))
        return OmittedVariables(self._gram(models, 0), columns(self._equations[0])[1])

    def coverage(self, dictionary: Dictionary) -> Coverage:
        values = {name: self.values_of(name) for name in dictionary.library.scope.fields}
        return Coverage(
            {name: field.mean() for name, field in values.items()},
            {name: float(field.std()) for name, field in values.items()},
            (),
            0.0,
            tuple(self.field.steps),
            max(float(np.ptp(run.grid.edges)) for run in self.field.runs),
            states_of(dictionary.library, self.sample),
            marginals_of(dictionary, self.sample),
        )

    def diagnose(self, estimate: Estimate) -> Diagnostics:
        return Diagnostics(estimate, self.coverage(estimate.dictionary), self.is_rough)

    def checks(self, diagnostics: Diagnostics) -> Iterator[Check]:
        problem = self.field.problem
        yield CONVERGENCE.result(
            not self.is_converged
            and self.is_determined
            and "The fit of the latent field did not converge, so its coefficients and intervals may be off. "
            "Declare fewer terms or the walls, or add samples."
        )
        if problem.hidden:
            yield DETERMINED.result(
                not self.is_determined
                and "Other constants fit as well with other hidden fields, so only combinations of them are "
                "known. Measure those fields, fix a constant, or record faster and finer changes."
            )
        coarse = [axis for process in problem.measured.values() for axis in process.unresolved]
        coarse += (
            [] if self.grid_errors is None else np.flatnonzero(self.grid_errors > STRONG_EVIDENCE).tolist()
        )
        axis = coarse and problem.library.scope.array_axes[min(coarse)]
        yield SAMPLING.result(
            axis
            and f"The samples in {axis} are too few or too far apart for the field, which shifts "
            f"coefficients and makes false terms. Sample {axis} more closely, or crop the record to a "
            "few features."
        )

    def findings(self, posterior: Posterior) -> Findings:
        problem = self.field.problem
        values = {name: self.values_of(name) for name in problem.library.scope.fields}
        return Findings(
            dict(zip(problem.sums, np.sqrt(self.field.weights.noises).tolist(), strict=True)),
            {name: [float(field.min()), float(field.max())] for name, field in values.items()},
            sum((run.recording.corrected_points for run in problem.observations.runs), Counter()),
            list(describe_undetermined(posterior.law)) if problem.hidden else [],
            list(report_detector(self.field, posterior.law.estimate.moments)),
            measured={name: dict(weights) for name, weights in problem.sums.items()},
        )

    def reconstructions(self, estimate: Estimate) -> list[xr.Dataset]:
        family = family_of(estimate.dictionary, estimate.prior, estimate.support)
        errors = error_factors(self.field, family, estimate.moments.pilot)
        return [
            with_units_of(reconstruction(self.field, run, errors[run]), record)
            for run, record in enumerate(self.field.problem.observations.records)
        ]
