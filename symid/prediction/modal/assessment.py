"""What speaks for and against a law that was fitted on cells: its checks and its intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import sympy
from scipy.interpolate import NdBSpline, make_interp_spline
from scipy.special import stdtrit
from sympy.core.function import AppliedUndef

from symid.inference.choices import (
    DEVIATIONS_FOR_95,
    DISCRETISATION_SHARE,
    LAWLESS_SHARE,
    LEAST_DEVIATION,
    SIGNIFICANT,
)
from symid.inference.verdict import Check
from symid.observation.gaps import nearest_known
from symid.operators.covariance import inverse_of
from symid.prediction.assessment import CONVERGED, EXPLAINS, MISSING, SETTLED, WHITE
from symid.prediction.choices import STRETCHES
from symid.prediction.modal.binning import Movie
from symid.prediction.modal.choices import NOISE_DRAWS, NOISE_UNCERTAINTY, TEST_DRAWS
from symid.prediction.modal.fitting import CellFit, error_variance, source_posterior
from symid.prediction.modal.profiles import Nodes
from symid.prediction.modal.splitting import Part
from symid.prediction.regression import Regression, loose_constants
from symid.prediction.selection import Term
from symid.prediction.uncertainty import jackknife, widest
from symid.printable import percent
from symid.symbolic.curves import spline_function
from symid.symbolic.field_derivatives import FieldDerivative, summands, to_fields, unit_orders
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.printing import to_text


class FittedFunction(NamedTuple):
    """An unknown function, with its `values` and their standard `deviations` at its nodes."""

    nodes: Nodes
    values: np.ndarray
    deviations: np.ndarray
    is_sharp: bool

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """With the axes of the nodes. Points outside the outline get the nearest value."""
        is_node = self.nodes.is_node
        grid = np.zeros(is_node.shape)
        grid[is_node] = values
        return grid[nearest_known(~is_node)]

    def spline(self, values: np.ndarray, degree: int = 1) -> NdBSpline:
        """Through values at the nodes, in the order of the function's arguments. It is level beyond them."""
        grid, knots = np.pad(self.on_grid(values), degree, mode="edge"), list[np.ndarray]()
        for axis, points in enumerate(self.nodes.places):
            along = make_interp_spline(
                np.pad(points, degree, "reflect", reflect_type="odd"), grid, degree, axis=axis
            )
            grid, knots = np.moveaxis(along.c, 0, axis), [*knots, along.t]
        order = list(map(self.nodes.axes.index, self.nodes.split.functions[self.nodes.name]))
        return NdBSpline(tuple(knots[axis] for axis in order), grid.transpose(order).copy(), degree)

    @property
    def curve(self) -> NdBSpline:
        """A cubic would ring at a jump, and could take a diffusivity below zero."""
        is_linear = self.is_sharp or self.nodes.split.is_diffusivity(self.nodes.name)
        return self.spline(self.values, 1 if is_linear else 3)


def _shared_power(residuals: Sequence[np.ndarray]) -> np.ndarray:
    """The part of a misfit that successive frames share, and the part of its one strongest pattern."""
    flat = [r.reshape(len(r), -1) for r in residuals]
    return np.sum([[np.vdot(r[1:], r[:-1]), np.linalg.eigvalsh(r @ r.T)[-1]] for r in flat], axis=0)


def _error_of_fluxes(fit: CellFit, diffusivities: np.ndarray) -> np.ndarray:
    """At each node, the error of a diffusivity from differences of second order.

    Those carry its departure from the median. They miss (kh)²/12 of a wave and of its own bends, and the
    mean over a cell misses as much again.
    """
    movie, differences = fit.movies[0], fit.nodes.differences
    squares, changes = movie.mesh.spectrum[0], np.diff(movie.denoised.amplitudes[0][:, 0], axis=0) ** 2
    wave = np.average(squares, weights=changes.sum(axis=0) + 1e-300) * max(movie.mesh.steps) ** 2
    departures = abs(diffusivities - np.median(diffusivities))
    return (wave * departures + abs(differences.T @ differences @ diffusivities)) / 6


def plain_terms(fit: CellFit) -> list[Term]:
    """In the first variable: a decay, a constant, drifts, an anisotropy, and the simplest nonlinear terms."""
    split = fit.split
    name, units = split.law.variables[0], unit_orders(len(split.law.scope.array_axes))[1:]
    u = FieldDerivative.of(name, (0,) * (1 + len(units)))
    slopes = [u.derived(unit) for unit in units]
    bends = [slope.derived(unit) for slope, unit in zip(slopes, units, strict=True)]
    squares, field = sum(slope**2 for slope in slopes), split.fields[int(np.argmax(split.diffusing))]
    linear = [u, sympy.S.One, *slopes, *bends[1:]]
    flux = squares + u * sum(bends)
    nonlinear = [u**2, u**3, squares, flux, *(u * slope for slope in slopes)]
    return [Term(field, term, 1 + (term == flux), term in linear) for term in (*linear, *nonlinear)]


@dataclass(frozen=True, eq=False)
class CellAssessment:
    """A finished fit. A `coarser` one of the same law shows the error of the cells.

    `gain_errors` is the covariance that the fitted gains of its frames add to the free constants.
    """

    fit: CellFit
    is_declared: bool
    coarser: CellFit | None = None
    gain_errors: np.ndarray | float = 0.0

    # A fit on cells follows no ridge, and makes no list of rivals or bounds.
    signed: ClassVar[tuple] = ()
    equally_good: ClassVar[tuple] = ()
    rivals: ClassVar[tuple] = ()
    bounds: ClassVar[Mapping] = {}

    @cached_property
    def structured(self) -> float:
        """The part of the misfit that has more structure than the noise gives it, or else zero."""
        draws = np.array(list(map(_shared_power, self.fit.noise_draws)))
        excess = _shared_power(self.fit.residuals) - draws.mean(axis=0)
        chance = SIGNIFICANT * (draws.std(axis=0, ddof=1) + NOISE_UNCERTAINTY * abs(draws.mean(axis=0)))
        return float(
            np.max(excess, where=excess > chance + DISCRETISATION_SHARE**2 * self.fit.signal, initial=0)
        )

    @property
    def is_white(self) -> bool:
        return not self.structured

    @property
    def unexplained(self) -> float:
        """The root-mean-square share of the change that is neither predicted nor noise."""
        return float(np.sqrt(self.structured / max(self.fit.signal - self.fit.count, self.structured, 1)))

    @property
    def correlation(self) -> float:
        return float(np.sqrt(max(1 - self.fit.misfit / self.fit.signal, 0)))

    @cached_property
    def _centred(self) -> list[Movie]:
        """The predictions less their means, whose powers would all look like a constant."""
        guides = (response.guide for response in self.fit.responses)
        return [m.with_values(m.values - m.values.mean(axis=(0, 2), keepdims=True)) for m in guides]

    def _column(self, term: Term) -> list[np.ndarray]:
        """For each movie, what a term adds to the projected prediction."""
        columns = []
        for response, predicted in zip(self.fit.responses, self._centred, strict=True):
            parts = [Part(term.field, sympy.S.One, summand) for summand in summands(term.expression)]
            series = np.sum([response.amplitudes(part, predicted) for part in parts], axis=0)
            forced = response.respond(
                np.zeros((1, response.size, 1)), response.at_ends(parts[0], series[:, None])
            )
            columns.append(response.projected(forced)[:, 0])
        return columns

    @cached_property
    def helpful(self) -> list[Term]:
        """The plain terms for which a score test asks, those that gain most first."""
        fit, gains = self.fit, {}
        inverse, is_map = inverse_of(fit.gram), fit.split.is_diffusivity(fit.split.profile)
        for term in plain_terms(fit):
            column = self._column(term)
            imitation = inverse @ fit.score(column)
            own = [c - np.tensordot(j, imitation, (1, 0)) for c, j in zip(column, fit.jacobians, strict=True)]
            weighted = fit.weighted([series[:, None] for series in own])
            norm, score, *chance = (
                float(sum(map(np.vdot, weighted, r))) for r in (own, fit.residuals, *fit.noise_draws)
            )
            if fit.posterior and norm > 0:
                # A profile would follow the term, and take up this much of it.
                shared = fit.columns.products(own[0][:, None])[:, 0]
                kept = max(1 - shared @ fit.posterior.covariance @ shared / error_variance(fit) / norm, 0)
                norm, chance = kept * norm, [np.sqrt(kept) * draw for draw in chance]
            # The stencils leave this much of a column that the law has already.
            if norm > 1e-4 * sum(map(np.vdot, column, column)):
                variance = max(float(np.mean(np.square(chance))), norm * error_variance(fit) * self.is_white)
                # The errors of cells lie where the field is steep, which a nonlinear term picks out.
                # Those of a map lie everywhere.
                floor = DISCRETISATION_SHARE**2 * fit.signal * (not term.is_linear or is_map)
                if score**2 > SIGNIFICANT**2 * variance and fit.is_worthwhile(score**2 / norm - floor):
                    gains[term] = score**2 / norm
        return sorted(gains, key=gains.__getitem__, reverse=True)

    @property
    def missing(self) -> list[Term]:
        """The most helpful term, in the fields of the law's equations."""
        scope = self.fit.split.law.scope
        is_sum = self.fit.split.law.variables[0] not in scope.fields
        return [t._replace(expression=to_fields(t.expression, scope)) for t in self.helpful[: not is_sum]]

    @property
    def is_exact(self) -> bool:
        return self.is_white and not self.helpful

    @cached_property
    def scatters(self) -> dict[str, np.ndarray]:
        """For a rough law, the covariances by leaving out stretches of time, tiles and runs."""
        fit, rows, labels = self.fit, [], []
        if self.is_exact or not len(fit.free):
            return {}
        for movie, residuals, jacobian in zip(fit.movies, fit.residuals, fit.jacobians, strict=True):
            on_cells = np.concatenate([residuals[:, None], -jacobian], axis=1) @ movie.mesh.spectrum[1].T
            rows.append(np.moveaxis(on_cells, 1, -1).reshape(-1, 1 + len(fit.free)))
            # Groups hold equal shares of the information, which may all lie in one corner.
            information = np.sum(on_cells[:, 1:] ** 2 / np.diag(fit.gram)[:, None, None], axis=(1, 2))
            count, tiles = round(STRETCHES ** (1 / len(movie.mesh.places))), 0
            for index in movie.mesh.indices:
                tiles = (
                    count * tiles + _equal_groups(np.bincount(index, information.sum(axis=0)), count)[index]
                )
            stretches = _equal_groups(information.sum(axis=1), STRETCHES)[:, None, None]
            keys = np.broadcast_arrays(movie.run, stretches, tiles + 0 * residuals.astype(int))
            labels.append(np.stack(keys, axis=-1).reshape(-1, 3))
        regression = Regression(np.vstack(rows), np.vstack(labels), (1 + fit.free).tolist(), [], [], 0.0)
        groups = {
            "stretches of time": regression.stretch_grams,
            "places": regression.grams_by(regression.labels[:, 2]),
            "runs": regression.grams_by(regression.labels[:, 0]),
        }
        found = {
            name: jackknife(regression, grams, regression.constants, 0.0) for name, grams in groups.items()
        }
        return {name: covariance for name, covariance in found.items() if covariance is not None}

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the free constants: from draws of the noise, any profile, the scatters and the cells."""
        fit, inverse = self.fit, inverse_of(self.fit.gram)
        draws = [
            *map(fit.score, fit.noise_draws),
            *(fit.score(fit.noise_residuals(n)) for n in range(TEST_DRAWS, NOISE_DRAWS)),
        ]
        shifts = (
            np.reshape(draws, (NOISE_DRAWS, -1)) @ inverse * stdtrit(NOISE_DRAWS, 0.975) / DEVIATIONS_FOR_95
        )
        total = widest([shifts.T @ shifts / NOISE_DRAWS, inverse, *self.scatters.values()]) + self.gain_errors
        if fit.posterior:
            slopes = fit.columns.products(fit.jacobians[0]) @ inverse
            total = total + slopes.T @ fit.posterior.covariance @ slopes
        if self.coarser and len(self.coarser.free) == len(fit.free):
            ratio = max(np.divide(self.coarser.movies[0].scale, fit.movies[0].scale)[1:])
            # Richardson's estimate for the second order, which the walls and the steps have.
            shift = (fit.values - self.coarser.values)[fit.free] / max(ratio**2 - 1, 1)
            total = total + np.outer(shift, shift)
        # The walls are straight between frames, which misses the kink where a source switches.
        least = max(LEAST_DEVIATION, DISCRETISATION_SHARE / 4 * fit.split.is_modulated)
        # A constant that no longer moves the prediction, as a capacity that ran to infinity, is unknown.
        shares = np.where(np.diag(fit.gram) > 0, least, 1.0)
        return total + np.diag((shares * fit.values[fit.free]) ** 2)

    @property
    def local_covariance(self) -> np.ndarray:
        return self.covariance

    @property
    def values(self) -> dict[sympy.Symbol, float]:
        return dict(list(self.fit.named.items())[: len(self.fit.free)])

    @cached_property
    def functions(self) -> dict[str, FittedFunction]:
        """A function of time that multiplies the source has 1 as its largest value."""
        fit, split, functions = self.fit, self.fit.split, {}
        gauge = fit.profile[np.argmax(abs(fit.profile))] if split.is_modulated else 1.0
        if fit.posterior:
            values, deviations = fit.nodes.values(fit.profile), fit.posterior.deviations
            if split.is_diffusivity(split.profile):
                deviations = np.hypot(deviations * values, _error_of_fluxes(fit, values))
            deviations = deviations / abs(gauge)
            functions[split.profile] = FittedFunction(
                fit.nodes, values / gauge, deviations, fit.posterior.is_sharp
            )
        if split.source:
            nodes, posterior, slopes = source_posterior(fit)
            variances = posterior.deviations**2 + np.sum(slopes @ self.covariance * slopes, axis=1)
            sizes = gauge * posterior.mean, abs(gauge) * np.sqrt(variances)
            functions[split.source] = FittedFunction(nodes, *sizes, posterior.is_sharp)
        return functions

    @cached_property
    def law(self) -> ParametricLaw:
        """With each unknown function as its spline."""
        splines = {name: spline_function(name, function.curve) for name, function in self.functions.items()}
        equations = [
            e.xreplace({c: splines[c.name](*c.args) for c in e.atoms(AppliedUndef) if c.name in splines})
            for e in self.fit.split.law.equations
        ]
        return replace(self.fit.split.law, equations=tuple(equations))

    @property
    def has_signal(self) -> bool:
        """Whether the law explains far more of the change than its free amplitudes would by chance."""
        fits = filter(None, (self.fit, self.coarser))
        return any(f.signal - f.misfit > f.amplitudes + SIGNIFICANT * np.sqrt(2 * f.amplitudes) for f in fits)

    @cached_property
    def checks(self) -> list[Check]:
        fit, share, scope = self.fit, self.unexplained, self.fit.split.law.scope
        terms = [
            to_text(to_fields(t.expression, scope), scope.with_fields(fit.movies[0].names))
            for t in self.helpful
        ]
        advice = "".join(f"This term outside the law would help: {term}." for term in terms[:1])
        places = loose_constants(fit.values[fit.free], self.covariance)
        loose = ", ".join(fit.split.constants[p].name for p in places if p < len(fit.split.law.constants))
        return [
            EXPLAINS.result(
                (share > LAWLESS_SHARE or not self.has_signal)
                and f"The best prediction leaves {percent(share or 1)} of the change unexplained.",
                effect=share,
            ),
            WHITE.result(
                not self.is_white
                and f"The prediction misses {percent(share)} of the change, beyond the noise. The cause "
                f"may be another field, a source, an uneven medium, or uneven light. {advice}".strip(),
                effect=share,
            ),
            CONVERGED.result(not fit.is_converged and "The fit by prediction did not converge."),
            MISSING.result(advice),
            SETTLED.result(
                loose
                and f"The data does not settle {loose}: very different values predict as well. Fix a "
                "constant, or record for longer."
            ),
        ]


def _equal_groups(weights: np.ndarray, count: int) -> np.ndarray:
    """For each of a row of weights, its number among so many successive groups of about equal totals."""
    return np.minimum(count * (np.cumsum(weights) - weights / 2) / weights.sum(), count - 1).astype(int)
