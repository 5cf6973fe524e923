"""A law: a shape for each kept term, with the mean and covariance of all their parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from scipy.special import chdtrc

from symid.inference.choices import DEVIATIONS_FOR_95, LEAST_DEVIATION, NEGLIGIBLE_SHARE
from symid.inference.constants import NamedConstants, named_constants
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import WhitenedMoments
from symid.inference.penalised import Gaussian, penalised_fit
from symid.inference.projection import project_out
from symid.inference.shapes import Formula, Polynomial, Shape
from symid.inference.ties import parts_of_tie
from symid.operators.orthogonal import SPANNED
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.library import Part

# A change of the law is noticed when it is this many deviations, and no negligible share of the left side.
NOTICED_DEVIATIONS = 10.0


@dataclass(frozen=True)
class Law:
    """The shapes, fitted jointly to `whitened`, which by default is the estimate's misfit for estimation."""

    estimate: Estimate
    shapes: Sequence[Shape]
    whitened: WhitenedMoments | None = None

    @property
    def dictionary(self) -> Dictionary:
        return self.estimate.dictionary

    @cached_property
    def _base(self) -> np.ndarray:
        return self.estimate.moments.padded(
            self.dictionary.fixed + sum(shape.offset for shape in self.shapes)
        )

    @cached_property
    def _shape_directions(self) -> np.ndarray:
        none = np.zeros((self.dictionary.size, 0))
        return self.estimate.moments.padded(np.hstack([none, *(shape.directions for shape in self.shapes)]))

    @cached_property
    def origins(self) -> list[str]:
        """The fields and coordinates whose origin is a parameter of this law."""
        atoms = [atom for shape in self.shapes if isinstance(shape, Polynomial) for atom in shape.atoms]
        origins = self.estimate.prior.origins
        return [name for name in self.dictionary.names_moving(atoms) if name in origins] if origins else []

    def _fitted(
        self, directions: np.ndarray, shift: np.ndarray | float = 0.0, matrix: np.ndarray | None = None
    ) -> Gaussian:
        roughness, matrix = [s.roughness for s in self.shapes], self._matrix if matrix is None else matrix
        roughness.append(np.zeros(directions.shape[1] - self._shape_directions.shape[1]))
        return penalised_fit(matrix @ directions, matrix @ (self._base + shift), roughness)

    @cached_property
    def _directions(self) -> np.ndarray:
        """(P, parameters): the shapes' directions, and then the slope of the law by each origin."""
        if not self.origins:
            return self._shape_directions
        theta, origins = self._fitted(self._shape_directions).mean, self.estimate.prior.origins
        slopes = [
            -sum(
                self.dictionary.atoms_about(origins, shape.atoms, name) @ theta[self.place(shape)]
                for shape in self.shapes
                if isinstance(shape, Polynomial)
            )
            for name in self.origins
        ]
        return np.hstack([self._shape_directions, self.estimate.moments.padded(np.transpose(slopes))])

    @cached_property
    def _steps(self) -> Gaussian:
        return self._fitted(self._directions)

    @property
    def coefficients(self) -> np.ndarray:
        """The fitted coefficients of the columns."""
        return self._base + self._directions @ self._steps.mean

    @property
    def _matrix(self) -> np.ndarray:
        return (self.whitened or self.estimate.for_estimation).matrix

    @cached_property
    def meanings(self) -> dict[int, sympy.Expr]:
        """By its place, what a parameter stands for in the constants of the ansatz."""
        meanings, formulas = {}, self.dictionary.library.constants.formulas
        for shape in self.shapes:
            term, start = self.dictionary.terms[shape.term], self.place(shape).start
            if term.constant is not None:
                meanings[start] = term.constant
            elif isinstance(shape, Formula) and term.name in formulas:
                meanings |= dict(
                    enumerate((formulas[term.name].meanings[p] for p in shape.parameters), start)
                )
        return meanings

    @cached_property
    def named(self) -> NamedConstants:
        return named_constants(self._free_parameters, self.meanings, self.dictionary.library.constants.limits)

    @property
    def conflict_chance(self) -> float:
        """The p-value of what the shared constants and the limits add to the misfit."""
        return float(chdtrc(max(self.named.freedom, 1), self.named.conflict))

    @property
    def unfitted_formulas(self) -> list[str]:
        """The curves that stand for a formula of the ansatz whose constants the data does not settle."""
        names = [self.dictionary.terms[s.term].name for s in self.shapes if not isinstance(s, Formula)]
        return [name for name in names if name in self.dictionary.library.constants.formulas]

    @property
    def parameters(self) -> Gaussian:
        """The parameters of all shapes, one after the other, and then the `origins`."""
        return self.named.parameters

    @cached_property
    def _free_parameters(self) -> Gaussian:
        starts = [self.estimate.prior.origins[name] for name in self.origins]
        mean, covariance = self._steps.mean, self._birge_ratio * self._allowing_for_blur.covariance
        if undecided := self.estimate.moments.discretisation.undecided:
            # The answer for a solver's output lies one deviation from that for a measurement.
            solver = np.isin(np.arange(len(self._base)), undecided).astype(float)
            difference = self._fitted(self._directions, solver).mean - mean
            covariance += np.outer(difference, difference)
        for change in map(self.estimate.moments.padded, self.estimate.moments.ridge):
            difference = np.linalg.lstsq(self._directions, change)[0] / DEVIATIONS_FOR_95
            covariance += np.outer(difference, difference)
        for place, half_width in self._covering_ties():
            covariance[place, place] = max(covariance[place, place], (half_width / DEVIATIONS_FOR_95) ** 2)
        # The least error is one of the pace, which leaves terms that nearly cancel in balance.
        pace = np.zeros(len(mean))
        for cut in (self.place(shape) for shape in self.shapes if isinstance(shape, Polynomial)):
            pace[cut] = LEAST_DEVIATION * mean[cut]
        covariance += np.outer(pace, pace)
        offsets = np.pad(starts, (len(mean) - len(starts), 0))
        return Gaussian(mean + offsets, covariance, self._steps.freedom)

    @property
    def _allowing_for_blur(self) -> Gaussian:
        """The fit with every block of variances admitted: a blur too slight to show still shifts the law."""
        estimate = self.estimate
        scales = estimate.nuisance_scales if not self.whitened else {}
        unseen = {b.name: 1.0 for b in estimate.moments.nuisance if b.is_positive and scales.get(b.name) == 0}
        if not unseen:
            return self._steps
        return self._fitted(self._directions, matrix=estimate.estimation_under({**scales, **unseen}).matrix)

    @property
    def _birge_ratio(self) -> float:
        """The reduced chi-square, if it exceeds 1. It multiplies the covariance of the parameters."""
        freedom = len(self._matrix) - self._steps.freedom
        return max(float(np.sum((self._matrix @ self.coefficients) ** 2)) / max(freedom, 1), 1)

    @cached_property
    def ties(self) -> dict[Polynomial, dict[int, float]]:
        """The constants that are shared by several summands, each with the atoms of those."""
        constants = [s for s in self.shapes if isinstance(s, Polynomial) and s.exponents == ((),)]
        return {
            shape: parts for shape in constants if (parts := parts_of_tie(self.dictionary, shape.atoms[0]))
        }

    def _covering_ties(self) -> Iterator[tuple[int, float]]:
        """For each tie, its place, and the half-width that holds the interval of each summand on its own."""
        for shape, parts in self.ties.items():
            place = self.place(shape).start
            apart = self.estimate.prior.atoms[:, list(parts)] * list(parts.values())
            directions = np.hstack([self._directions, self.estimate.moments.padded(apart)])
            directions[:, place] = 0
            untied = self._fitted(directions)
            reach = abs(untied.mean - self._steps.mean[place]) + untied.half_widths
            yield place, float(reach[-len(parts) :].max())

    @cached_property
    def doubtful_terms(self) -> list[int]:
        """The terms with a coefficient whose interval holds zero."""
        is_clear = abs(self.parameters.mean) > self.parameters.half_widths
        return [
            s.term for s in self.shapes if isinstance(s, Polynomial) and not is_clear[self.place(s)].all()
        ]

    def nuisance_sizes(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each nuisance block that the fit admits, its coefficients and their standard errors."""
        whitened, moments = self.whitened or self.estimate.for_estimation, self.estimate.moments
        sizes, slopes = whitened.completed(self.coefficients), whitened.nuisance @ self._directions
        variances = whitened.doubts + np.sum(slopes @ self._steps.covariance * slopes, axis=1)
        errors = np.sqrt(self._birge_ratio * variances)
        columns = {block.name: moments.columns_of(block) for block in moments.nuisance}
        return {
            name: (sizes[cut], errors[cut]) for name, cut in columns.items() if whitened.doubts[cut].any()
        }

    def bounds(self, atoms: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """If each were added alone: the most that its coefficient could be in size, and its share then.

        Both are infinite for an atom that the law's own terms can imitate.
        """
        moments = self.estimate.moments
        directions = moments.padded(self.estimate.prior.atoms[:, atoms])
        whole = self._matrix @ directions
        rest = project_out(self._matrix @ self._directions, whole)
        information = np.sum(rest**2, axis=0)
        is_told = information > SPANNED * np.sum(whole**2, axis=0)
        with np.errstate(all="ignore"):
            bounds = (
                abs(self._matrix @ self._base @ rest) / information + DEVIATIONS_FOR_95 / information**0.5
            )
            shares = bounds * np.sqrt(moments.gram.sizes(directions) / moments.gram.residual(moments.lhs))
        return np.where(is_told, bounds, np.inf), np.where(is_told, shares, np.inf)

    @cached_property
    def slack(self) -> np.ndarray:
        """How far each parameter may move, with the others fixed, before the law is noticeably another."""
        sizes = np.linalg.norm(self._matrix @ self._directions, axis=0)
        left = float(np.linalg.norm(self._matrix @ self.estimate.moments.lhs))
        return max(NOTICED_DEVIATIONS, NEGLIGIBLE_SHARE * left) / np.where(sizes > 0, sizes, 1.0)

    def place(self, shape: Shape) -> slice:
        """Where a shape's parameters stand among all."""
        start = sum(other.directions.shape[1] for other in self.shapes[: self.shapes.index(shape)])
        return slice(start, start + shape.directions.shape[1])

    def theta(self, shape: Shape) -> np.ndarray:
        return self.parameters.mean[self.place(shape)]

    def share(self, shape: Shape) -> float:
        """The root mean square of a term over that of the left side."""
        moments = self.estimate.moments
        size = moments.gram.residual(moments.padded(shape.offset + shape.directions @ self.theta(shape)))
        return float(np.sqrt(size / (moments.gram.residual(moments.lhs) or np.inf)))

    def band(self, shape: Shape, arguments: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """An unknown's values, and the half-width of their pointwise 95% band."""
        jacobian, place = shape.jacobian(arguments), self.place(shape)
        variance = np.sum((jacobian @ self.parameters.covariance[place, place]) * jacobian, axis=1)
        half_width = DEVIATIONS_FOR_95 * np.sqrt(np.maximum(variance, 0))
        return shape.values(arguments, self.theta(shape)), half_width

    def shapes_in(self, field: str) -> list[Shape]:
        return [shape for shape in self.shapes if field in self.dictionary.terms[shape.term].fields]

    def transformation_of(self, lhs: FieldDerivative) -> Shape | None:
        """What a declared Phi0 adds to this left side, if it is not the identity."""
        terms = self.dictionary.terms
        return next((shape for shape in self.shapes_in(lhs.field) if terms[shape.term].transforms_lhs), None)

    def right_side(self, field: str) -> list[tuple[Part, Shape | None]]:
        """The parts of one equation, each with the shape of its unknown, or None if it is known."""
        parts: list[tuple[Part, Shape | None]] = [(part, None) for part in self.dictionary.library.known]
        for shape in self.shapes:
            term = self.dictionary.terms[shape.term]
            parts += [] if term.transforms_lhs else [(part, shape) for part in term.parts]
        return [(part, shape) for part, shape in parts if part.field == field]

    def delays_in(self, field: str) -> set[str]:
        """The names of the unknown delays that one equation has."""
        lags = dict(self.dictionary.library.lags)
        used = [d for part, _ in self.right_side(field) for d in derivatives_in(part.factor, *part.arguments)]
        return {
            symbol.name for d in used if -d.shifts[0] in lags for symbol in lags[-d.shifts[0]].free_symbols
        }

    @cached_property
    def psi(self) -> float:
        """The correlation between the two sides, over the rows."""
        moments, constants = self.estimate.moments, self.dictionary.constants
        left, gram = moments.lhs.copy(), moments.gram.data
        for shape in self.shapes:
            if self.dictionary.terms[shape.term].transforms_lhs:
                left += moments.padded(shape.directions @ self.theta(shape))
        sides = np.column_stack([left, left - self.coefficients])
        means = gram[constants] @ sides
        counts = np.diag(gram)[constants, None]  # zero where a pressure takes up any constant
        products = sides.T @ gram @ sides - means.T @ (means / np.where(counts > 0, counts, 1))
        spreads = np.sqrt(np.maximum(np.diag(products), 0))
        return float(np.clip(products[0, 1] / spreads.prod(), 0, 1)) if spreads.all() else 0.0
