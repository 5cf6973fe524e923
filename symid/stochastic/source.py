"""What increments give the inference: moments whose instruments are the terms as earlier frames predict them.

A window that is symmetric in time holds the force that moved the field within it, so the weak form sees no
relaxation in a stationary record. These instruments are independent of that force, and of the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, prod

import numpy as np
from scipy.special import softmax

from symid.inference.admissibility import is_product_of_slopes
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import Moments
from symid.inference.prior import Support
from symid.observation.experiment import Experiment, Run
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
from symid.stochastic.tracers import tracer_rows
from symid.stochastic.weighting import Scatter
from symid.symbolic.library import Library
from symid.weakform.assembler import Assembler
from symid.weakform.design import Design, Requirements, requirements_of
from symid.weakform.knots import KnotPlacer
from symid.weakform.source import WeakForm

# Windows thin the rows to about so many. The modes that they drop are mostly too fast to tell anything.
MOST_ROWS = 270_000
# With fewer frames, no spectrum in time tells a force from the error of a law. Particles are known to have
# one.
FEWEST_FRAMES, FEWEST_OF_PARTICLES = 40, 12
# A force leaves a curve far less detail than noise does.
SPLINE_INTERVALS = 8
# Combinations of instruments with less than this share of the largest variance are rounding error.
RANK_TOLERANCE = 1e-10
# Three errors of discretisation, each as a share of the way: from a lattice's stencils to fine ones, from an
# integral over the frame to its first value, and from fine stencils to exact derivatives. Each row has a
# prior weight, their means, and their deviations.
SOLVERS = (
    (0.35, (0.0, 0.0, 0.0), (0.02, 0.04, 0.02)),  # a lattice, with many steps in a frame
    (0.35, (1.0, 0.0, 1.0), (0.02, 0.02, 0.5)),  # the continuum
    (0.1, (0.0, 1.0, 0.0), (0.02, 0.02, 0.02)),  # a lattice, with one step of Euler's
    (0.2, (0.5, 0.1, 0.3), (0.5, 0.3, 0.5)),  # anything between, as a thinned record is
)


@dataclass(frozen=True)
class GridErrors:
    """What is believed of those three errors, and of a fourth: the mean of squared slopes below the grid."""

    mean: np.ndarray
    covariance: np.ndarray


def _priors() -> list[tuple[float, GridErrors]]:
    return [(w, GridErrors(np.array([*m, 0]), np.diag(np.square([*s, 1])))) for w, m, s in SOLVERS]


@dataclass
class _Sheet:
    """One equation on one tile: the modes of its columns and of its instruments."""

    rows: Rows
    columns: np.ndarray
    instruments: np.ndarray
    weighed: dict[int, tuple[Scatter, np.ndarray, np.ndarray]] = field(default_factory=dict)

    def _tests(self, scatter: Scatter, delay: int) -> np.ndarray:
        return self.instruments[:, : self.instruments.shape[1] - delay] * scatter.weights

    def sums(
        self, law: np.ndarray, errors: np.ndarray, shares: np.ndarray, delay: int
    ) -> tuple[np.ndarray, ...]:
        """The moments of the columns and of the `errors`, and their covariance under this law."""
        # Before any term is known, the weights need only be rough.
        residual = np.tensordot(law, self.columns, 1) + np.tensordot(shares, errors, 1)
        scatter, count = (
            Scatter.of(residual, self.rows.bands, self.rows.shape, np.count_nonzero(law) == 1),
            len(self.instruments),
        )
        if delay not in self.weighed or not scatter.is_like(self.weighed[delay][0]):
            tests = self._tests(scatter, delay)
            products = tests.reshape(count, -1) @ self.columns[:, delay:].reshape(len(law), -1).T
            self.weighed[delay] = scatter, products, scatter.covariance(tests)
        scatter, products, covariance = self.weighed[delay]
        later = np.pad(errors[:, delay:] * scatter.weights, ((0, 0), (0, delay), (0, 0)))
        return products, self.instruments.reshape(count, -1) @ later.reshape(len(errors), -1).T, covariance


def _whitener(covariance: np.ndarray) -> np.ndarray:
    scales = np.sqrt(np.diag(covariance))
    scales = np.where(scales > 0, scales, np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    kept = variances > RANK_TOLERANCE * variances.max()
    return (axes[:, kept] / np.sqrt(variances[kept])).T / scales


@dataclass(frozen=True, eq=False)
class Increments(WeakForm):
    """The pilot tiles of an experiment, as increments.

    Attributes:
        delay: Further frames between the instruments and the increment, for noise that outlasts a frame.
        discretisation: What is known of it. None leaves it open, as it is while terms are chosen.
        diffusivities: Of single particles, by space axis, each with its standard error.
        unresolved: The axes whose samples were found too far apart for the law.
        errors: The likeliest size of each error of discretisation, once the law is final.
    """

    delay: int = 0
    discretisation: GridErrors | None = None
    diffusivities: Sequence[tuple[float, float]] = ()
    unresolved: tuple[str, ...] = ()
    errors: np.ndarray | None = None
    sheets: dict[Library, list[_Sheet]] = field(default_factory=dict)

    @staticmethod
    def of_frames(experiment: Experiment, libraries: Sequence[Library]) -> "Increments":
        tiles = [tile for run in experiment.pilot_runs for tile in run.recording.pilot_tiles]
        points, dimensions = sum(prod(map(len, t.domain.points)) for t in tiles), len(experiment.scope.space)
        stride = ceil((points / MOST_ROWS) ** (1 / max(dimensions, 1)))

        def design(run: Run, asked: Requirements) -> Design:
            domain = run.recording.pilot_tiles[0].domain
            return design_of(domain, run.measurement.noise, asked, stride, bool(experiment.particles))

        return Increments(Assembler(experiment, requirements_of(libraries, True, None), design))

    def dictionary(self, library: Library) -> Dictionary:
        knots = KnotPlacer(self.assembler, library, SPLINE_INTERVALS)
        levels = {} if self.assembler.experiment.particles else self._levels(library)
        return Dictionary(library, knots, lambda term: True, levels)

    @cached_property
    def _tiles(self) -> list[tuple[Rows, Rows]]:
        """Each under the stencils of a lattice, and under those of the continuum.

        Particles know no lattice.
        """
        rough = CONTINUUM if self.assembler.experiment.particles else LATTICE
        runs = zip(self.assembler.runs, self.assembler.designs, strict=True)
        return [
            (Rows(tile, at_accuracy(design, rough)), Rows(tile, at_accuracy(design, CONTINUUM)))
            for run, design in runs
            for tile in run.recording.pilot_tiles
        ]

    def changed(self, **changes: object) -> "Increments":
        """With the work that was done so far."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        vars(other)["_tiles"] = self._tiles
        return other

    def _sheets(self, dictionary: Dictionary) -> list[_Sheet]:
        """Those of one library at a time, as they are large."""
        if dictionary.library not in self.sheets:
            self.sheets.clear()
            weights, found = self.assembler.weights(dictionary.library), []
            for rows, _ in self._tiles:
                columns = rows.spectra(rows.increments(dictionary.features, weights))
                rows.block.release()
                instruments = rows.spectra(rows.instruments(dictionary.features, weights))
                found += [_Sheet(rows, *pair) for pair in zip(columns, instruments, strict=True)]
            self.sheets[dictionary.library] = found
        return self.sheets[dictionary.library]

    def subgrid_rates(self, dictionary: Dictionary, law: np.ndarray) -> np.ndarray:
        """(equations,): the mean rate that a law's products of slopes give, in the units of its rows."""
        features, coefficients = features_of_law(dictionary.features, law)
        rough = [any(is_product_of_slopes(p.integrand.factor) for p in f.pieces) for f in features]
        own = coefficients * np.repeat(rough, [feature.width for feature in features])
        frames = self._tiles[0][0].frames(features, self.assembler.weights(dictionary.library))
        return frames.mean(axis=(2, 3)) @ own

    def _errors(self, dictionary: Dictionary, law: np.ndarray) -> list[np.ndarray]:
        """For each sheet, the modes (4, increments, modes) of what each error adds to the residual."""
        weights, found = self.assembler.weights(dictionary.library), list[np.ndarray]()
        features, coefficients = features_of_law(dictionary.features, law)
        drift, subgrid = coefficients * ~are_rates(features), self.subgrid_rates(dictionary, law)
        for lattice, continuum in self._tiles:
            rough, smooth = (rows.increments(features, weights) for rows in (lattice, continuum))
            first = lattice.frames(features, weights)[:, :, : 1 - NODES]
            stencils = np.einsum("ectp,c->etp", smooth - rough, coefficients)
            steps = np.einsum("ectp,c->etp", first - rough, drift)
            errors = np.stack([stencils, steps, 0 * steps + subgrid[:, None, None]], axis=1)
            modes = lattice.spectra(errors * lattice.known(NODES))
            found += list(np.insert(modes, 2, modes[:, 0] * lattice.beyond_stencils, axis=1))
        return found

    def _whitened(self, dictionary: Dictionary, law: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Moments of unit covariance: those of the columns, and those of the errors."""
        sheets, shares = self._sheets(dictionary), (self.discretisation or _priors()[-1][1]).mean
        sums = [
            sheet.sums(law, errors, shares, self.delay)
            for sheet, errors in zip(sheets, self._errors(dictionary, law), strict=True)
        ]
        columns, errors, covariance = (np.sum(own, axis=0) for own in zip(*sums, strict=True))
        whitener = _whitener(covariance)
        tracers = tracer_rows(dictionary, law, self.diffusivities, self._tiles[0][0])
        return np.vstack([whitener @ columns, tracers]), np.pad(
            whitener @ errors, ((0, len(tracers)), (0, 0))
        )

    def moments(self, dictionary: Dictionary, pilot: np.ndarray | None = None) -> Moments:
        law = dictionary.fixed if pilot is None else pilot
        (matrix, errors), known = self._whitened(dictionary, law), self.discretisation or _priors()[-1][1]
        lhs = np.eye(dictionary.size)[dictionary.lhs].mean(axis=0)
        matrix = matrix + np.outer(errors @ known.mean, lhs)
        data = matrix.T @ np.linalg.solve(np.eye(len(matrix)) + errors @ known.covariance @ errors.T, matrix)
        # A true law leaves one unit for each moment. That is all its noise, and none lies in its terms.
        rows = sum(sheet.columns[0].size for sheet in self._sheets(dictionary))
        gram = Gram(data, len(matrix) * np.outer(lhs, lhs), data, rows)
        is_weighed = pilot is not None
        return Moments(dictionary, gram, len(matrix), law, is_weighed, is_projected=True)

    def learned(self, estimate: Estimate) -> tuple["Increments", np.ndarray]:
        """With what the law's residual says of the discretisation, and the likeliest size of each error."""
        matrix, errors = self._whitened(estimate.dictionary, estimate.coefficients)
        terms = np.linalg.qr(matrix @ estimate.prior.directions(estimate.support))[0]
        residual, errors = (own - terms @ (terms.T @ own) for own in (matrix @ estimate.coefficients, errors))
        scores, means, squares = [], [], []
        for weight, prior in _priors():
            left, spread = residual + errors @ prior.mean, errors @ prior.covariance
            inverse = np.linalg.inv(np.eye(len(left)) + spread @ errors.T)
            scores.append(np.log(weight) + (np.linalg.slogdet(inverse)[1] - left @ inverse @ left) / 2)
            means.append(mean := prior.mean - spread.T @ inverse @ left)
            squares.append(prior.covariance - spread.T @ inverse @ spread + np.outer(mean, mean))
        mean, square = (np.average(own, 0, softmax(scores)) for own in (means, squares))
        # The last error has a plain prior, which the moments integrate out by themselves.
        covariance = np.diag([0.0, 0.0, 0.0, 1.0])
        covariance[:-1, :-1] = (square - np.outer(mean, mean))[:-1, :-1]
        return self.changed(discretisation=GridErrors(mean * [1, 1, 1, 0], covariance)), mean

    def is_lattice(self, errors: np.ndarray) -> bool:
        return bool(errors[0] < 0.5) and not self.assembler.experiment.particles

    def omitted_variables(self, estimate: Estimate) -> None:
        """Their trace cannot be told from the force's."""

    def weighed_for(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        return [self.moments(estimate.dictionary, estimate.pilot_for(support)) for support in supports]

    def _coarse_axes(self, moments: Moments) -> tuple[str, ...]:
        return self.unresolved
