"""Moments of increments, whose instruments are the terms as earlier frames predict them.

A window that is symmetric in time holds the force that moved the field within it, so the weak form sees no
relaxation in a stationary record. These instruments are independent of that force, and of the noise.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from symid.evidence.source import Findings
from symid.inference.admissibility import is_product_of_slopes
from symid.inference.choices import SIGNIFICANT, STRONG_EVIDENCE
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import Moments
from symid.inference.posterior import Posterior
from symid.inference.verdict import Check
from symid.observation.choices import LARGE_SAMPLE
from symid.observation.observations import Observations
from symid.observation.run import Run
from symid.operators.orthogonal import orthonormaliser
from symid.stochastic.rows import (
    CONTINUUM,
    LATTICE,
    NODES,
    Rows,
    are_rates,
    at_accuracy,
    design_of,
    features_of_law,
)
from symid.stochastic.sheet import Sheet, sheets_of
from symid.stochastic.tracers import tracer_rows
from symid.symbolic.flux_form import Feature
from symid.symbolic.library import Library
from symid.weakform.assembler import Assembler
from symid.weakform.design import Design, Requirements, requirements_of
from symid.weakform.iterated_gmm import GriddedEvidence
from symid.weakform.knots import KnotPlacer

# A force leaves a curve far less detail than noise does.
SPLINE_INTERVALS = 8
# Combinations of instruments with less than this share of the largest variance are rounding error.
RANK_TOLERANCE = 1e-8
# Three errors of discretisation, each as a share of the way: from a lattice's stencils to fine ones, from an
# integral over the frame to its first value, and from fine stencils to exact derivatives. Each row has a
# prior weight, their means, and their deviations. The last two can imitate the others, and no measurement has
# them, so they need clear evidence.
SOLVERS = (
    (0.35, (0.0, 0.0, 0.0), (0.02, 0.025, 0.02)),  # a lattice, with many steps in a frame
    (0.35, (1.0, 0.0, 1.0), (0.02, 0.02, 0.5)),  # the continuum
    (0.002, (0.0, 1.0, 0.0), (0.02, 0.02, 0.02)),  # a lattice, with one step of Euler's
    (0.002, (0.5, 0.1, 0.3), (0.5, 0.3, 0.5)),  # anything between, as a thinned record is
)


@dataclass(frozen=True)
class GridErrors:
    """A Gaussian belief about the three errors of SOLVERS, and the mean of squared slopes below the grid."""

    mean: np.ndarray
    covariance: np.ndarray


class _Hypothesis(NamedTuple):
    """A kind of solver, with its log likelihood, and the errors and the coefficients that follow from it."""

    score: float
    errors: GridErrors
    law: np.ndarray


def _updated_hypothesis(
    prior: GridErrors, law: np.ndarray, directions: np.ndarray, moments: tuple[np.ndarray, np.ndarray]
) -> _Hypothesis:
    """What the whitened moments of the columns and errors say of a prior, given a law's free directions."""
    matrix, errors = moments
    solver = np.linalg.pinv(terms := matrix @ directions)
    residual, projected = (part - terms @ (solver @ part) for part in (matrix @ law, errors))
    left, spread = residual + projected @ prior.mean, projected @ prior.covariance
    inverse = np.linalg.inv(np.eye(len(left)) + spread @ projected.T)
    mean = prior.mean - spread.T @ inverse @ left
    return _Hypothesis(
        (np.linalg.slogdet(inverse)[1] - left @ inverse @ left) / 2,
        GridErrors(mean, prior.covariance - spread.T @ inverse @ spread),
        law - directions @ solver @ (matrix @ law + errors @ mean),
    )


def _priors(accuracy: int | None) -> list[tuple[float, GridErrors]]:
    """The weight and the errors of each kind of solver that may have stencils of this declared accuracy."""
    return [
        (weight, GridErrors(np.array([*means, 0]), np.diag(np.square([*spreads, 1]))))
        for weight, means, spreads in SOLVERS
        if accuracy is None or means[0] == (accuracy > LATTICE)
    ]


@dataclass(frozen=True, eq=False)
class IncrementEvidence(GriddedEvidence):
    """The pilot tiles as increments between frames.

    Attributes:
        accuracy: That of the stencils in space, if it was declared.
        delay: Further frames between the instruments and the increment, for noise that outlasts a frame.
        discretisation: What is known of it. None leaves it open, as it is while terms are chosen.
        diffusivities: Of single particles, by space axis, each with its standard error.
        errors: The likeliest size of each error of discretisation, once that is known.
        is_lasting: Whether the noise outlasts even the longest delay.
        assessment: The checks and findings of the force, once the law is final.
    """

    accuracy: int | None = None
    delay: int = 0
    discretisation: GridErrors | None = None
    diffusivities: Sequence[tuple[float, float]] = ()
    errors: np.ndarray = field(default_factory=lambda: np.zeros(0))
    is_lasting: bool = False
    assessment: tuple[Sequence[Check], Findings] | None = None
    sheets: dict[Library, list[Sheet]] = field(default_factory=dict)

    @staticmethod
    def of(
        observations: Observations, libraries: Sequence[Library], accuracy: int | None
    ) -> "IncrementEvidence":
        tiles = [tile for run in observations.pilot_runs for tile in run.recording.pilot_tiles]
        points, particles = sum(prod(map(len, tile.domain.points)) for tile in tiles), observations.particles
        # Windows thin the rows. The modes that they drop are mostly too fast to tell anything.
        stride = ceil((points / LARGE_SAMPLE) ** (1 / max(len(observations.scope.space), 1)))

        def design(run: Run, requirements: Requirements) -> Design:
            return design_of(
                run.first_tile.domain, run.measurement.noise, requirements, stride, bool(particles)
            )

        assembler = Assembler(observations, requirements_of(libraries, True, None), design)
        return IncrementEvidence(
            assembler, accuracy=accuracy, diffusivities=particles.diffusivities if particles else ()
        )

    def dictionary(self, library: Library) -> Dictionary:
        knots = KnotPlacer(self.assembler, library, SPLINE_INTERVALS)
        levels = {} if self.assembler.observations.particles else self.levels(library)
        return Dictionary(library, knots, lambda term: True, levels)

    @property
    def _grid_errors(self) -> GridErrors:
        """What has been learned of the errors of discretisation, or else their widest prior."""
        return self.discretisation or _priors(self.accuracy)[-1][1]

    def blur_features(self, dictionary: Dictionary, law: np.ndarray) -> list[Feature]:
        """The columns that the declared effects of the instrument add to a law, with coefficients of 1."""
        pieces = [piece for term in dictionary.weighted_pieces(law) for piece in term]
        effects = [effect for effect in self.assembler.observations.instrument.effects if effect.declared]
        blocks = (effect.nuisance(pieces, self.sampling) for effect in effects)
        return [feature for block in blocks if block and block.mean for feature in block.features]

    @cached_property
    def _tiles(self) -> list[tuple[Rows, Rows]]:
        """Each tile's rows under a lattice's stencils and the continuum's. Particles know no lattice."""
        rough = CONTINUUM if self.assembler.observations.particles else LATTICE
        runs = zip(self.assembler.runs, self.assembler.designs, strict=True)
        return [
            (Rows(tile, at_accuracy(design, rough)), Rows(tile, at_accuracy(design, CONTINUUM)))
            for run, design in runs
            for tile in run.recording.pilot_tiles
        ]

    def changed(self, **changes: object) -> "IncrementEvidence":
        """A copy with these changes, which shares the cached rows."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        vars(other)["_tiles"] = self._tiles
        return other

    def _sheets(self, dictionary: Dictionary) -> list[Sheet]:
        """The sheets of a library. Only the last library's are kept, as they are large."""
        if dictionary.library not in self.sheets:
            self.sheets.clear()
            weights = self.assembler.weights(dictionary.library)
            self.sheets[dictionary.library] = [
                sheet for rows, _ in self._tiles for sheet in sheets_of(rows, dictionary.features, weights)
            ]
        return self.sheets[dictionary.library]

    def subgrid_rates(self, dictionary: Dictionary, law: np.ndarray) -> np.ndarray:
        """(equations,): the mean rate that a law's products of slopes give, in the units of its rows."""
        features, coefficients = features_of_law(dictionary.features, law)
        rough = [any(is_product_of_slopes(p.integrand.factor) for p in f.pieces) for f in features]
        of_slopes = coefficients * np.repeat(rough, [feature.width for feature in features])
        frames = self._tiles[0][0].frames(features, self.assembler.weights(dictionary.library))
        return frames.mean(axis=(2, 3)) @ of_slopes

    def _errors(self, dictionary: Dictionary, law: np.ndarray) -> list[np.ndarray]:
        """For each sheet, what the grid and any blur add to the residual: (errors, increments, modes)."""
        weights, by_sheet = self.assembler.weights(dictionary.library), list[np.ndarray]()
        features, coefficients = features_of_law(dictionary.features, law)
        drift, subgrid = coefficients * ~are_rates(features), self.subgrid_rates(dictionary, law)
        blur = self.blur_features(dictionary, law)
        for lattice, continuum in self._tiles:
            rough, smooth = (rows.increments(features, weights) for rows in (lattice, continuum))
            first = lattice.frames(features, weights)[:, :, : 1 - NODES]
            stencils = np.einsum("ectp,c->etp", smooth - rough, coefficients)
            firsts, means = (np.einsum("ectp,c->etp", columns, drift) for columns in (first, rough))
            known: Iterable[np.ndarray] = (
                continuum.increments(blur, weights).transpose(1, 0, 2, 3) if blur else []
            )
            errors = np.stack([stencils, firsts, means, 0 * means + subgrid[:, None, None], *known], axis=1)
            for modes in lattice.spectra((errors * lattice.known(NODES)).astype(np.float32)):
                factors = self._sheets(dictionary)[len(by_sheet)].factors
                modes[0] *= factors
                modes[1] -= factors * modes[2]
                modes[2] = modes[0] * lattice.beyond_stencils
                by_sheet.append(modes)
        return by_sheet

    def _whitened(self, dictionary: Dictionary, law: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Moments of unit covariance: those of the columns, and those of the errors."""
        sheets, shares = self._sheets(dictionary), self._grid_errors.mean
        sums = [
            sheet.sums(law, errors, np.append(shares, np.ones(len(errors) - len(shares))), self.delay)
            for sheet, errors in zip(sheets, self._errors(dictionary, law), strict=True)
        ]
        columns, errors, covariance = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
        errors, blur = errors[:, : len(shares)], errors[:, len(shares) :].sum(axis=1)
        columns[:, dictionary.lhs] += blur[:, None] / len(dictionary.lhs)
        whitener = orthonormaliser(covariance, RANK_TOLERANCE).T
        tracers = tracer_rows(dictionary, law, self.diffusivities, self._tiles[0][0])
        errors = np.pad(whitener @ errors, ((0, len(tracers)), (0, 0)))
        return np.vstack([whitener @ columns, tracers]), errors

    def moments(self, dictionary: Dictionary, pilot: np.ndarray | None = None) -> Moments:
        law = dictionary.fixed if pilot is None else pilot
        (matrix, errors), known = self._whitened(dictionary, law), self._grid_errors
        lhs = np.eye(dictionary.size)[dictionary.lhs].mean(axis=0)
        matrix = matrix + np.outer(errors @ known.mean, lhs)
        data = matrix.T @ np.linalg.solve(np.eye(len(matrix)) + errors @ known.covariance @ errors.T, matrix)
        # A true law leaves one unit for each moment. That is all its noise, and none lies in its terms.
        rows = sum(sheet.columns[0].size for sheet in self._sheets(dictionary))
        gram = Gram(data, len(matrix) * np.outer(lhs, lhs), data, rows)
        is_weighed = pilot is not None
        return Moments(dictionary, gram, len(matrix), law, is_weighed, is_projected=True)

    def with_learned_errors(self, estimate: Estimate) -> "IncrementEvidence":
        """Update the errors of discretisation by the law's residual, as a Bayesian average over SOLVERS.

        Each is scored under its own weights, as some errors shrink the residual without explaining it.
        """
        weights, priors = zip(*_priors(self.accuracy), strict=True)
        dictionary, directions = estimate.dictionary, estimate.prior.directions(estimate.support)
        moments = self._whitened(dictionary, estimate.coefficients)
        hypotheses = [
            _updated_hypothesis(prior, estimate.coefficients, directions, moments) for prior in priors
        ]
        scores = np.log(weights) + [hypothesis.score for hypothesis in hypotheses]
        for place in np.flatnonzero(scores > scores.max() - SIGNIFICANT**2):
            _, errors, law = hypotheses[place]
            moments = self.changed(discretisation=errors)._whitened(dictionary, law)
            hypotheses[place] = _updated_hypothesis(priors[place], law, directions, moments)
            scores[place] = np.log(weights[place]) + hypotheses[place].score
        # Even a small share of the widest prior would let the estimates run along its ridge.
        scores[scores < scores.max() - STRONG_EVIDENCE / 2] = -np.inf
        scores[-1] = scores[-1] if scores[-1] == scores.max() else -np.inf
        means = [hypothesis.errors.mean for hypothesis in hypotheses]
        squares = [h.errors.covariance + np.outer(h.errors.mean, h.errors.mean) for h in hypotheses]
        mean, square = (np.average(moment, 0, softmax(scores)) for moment in (means, squares))
        # The last error has a plain prior, which the moments integrate out by themselves.
        covariance = np.diag([0.0, 0.0, 0.0, 1.0])
        covariance[:-1, :-1] = (square - np.outer(mean, mean))[:-1, :-1]
        return self.changed(discretisation=GridErrors(mean * [1, 1, 1, 0], covariance), errors=mean)

    @property
    def is_lattice(self) -> bool:
        return bool(self.errors[0] < 0.5) and not self.assembler.observations.particles

    def checks(self, diagnostics: Diagnostics) -> Iterator[Check]:
        return iter(self.assessment[0] if self.assessment else ())

    def findings(self, posterior: Posterior) -> Findings:
        return self.assessment[1] if self.assessment else self.grid_findings()
