"""First values for the constants of a law, from the residual of its equation on the denoised frames."""

from collections.abc import Sequence

import numpy as np
import sympy

from symid.inference.choices import FEW, MAX_ROUNDS
from symid.operators.least_squares import scaled_lstsq
from symid.operators.spectrum import strongest_frequencies
from symid.prediction.forward_model import ForwardModel
from symid.prediction.segments import Segment, Unpredictable
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, summands
from symid.symbolic.oscillation import frequency_laws, phase_constants
from symid.symbolic.parametric import ParametricLaw, Values, slope_of
from symid.symbolic.scope import TIME

# A constant inside a function may have any unit, so it is sought among these, and then among these factors.
MAGNITUDES, FACTORS = np.geomspace(1e-12, 1e12, 73), np.geomspace(1 / 3, 3, 13)
# A frequency is tried this many radians over the record beside each peak of the spectrum.
PEAK_SHIFTS = np.arange(-3, 4.0)
# So many steps of each segment are compared.
SAMPLED_STEPS = 128
# A principal component with less than this share of the first one's size is no test function.
LEAST_COMPONENT = 0.01
# The rates of hidden fields are tried at these multiples of the pace at which the measured ones change.
HIDDEN_PACES = (1.0, 10.0, 100.0, 0.1)


def _test_functions(model: ForwardModel) -> np.ndarray:
    """(tests, basis): integrals against the leading principal components of the frames, tapered at walls.

    They are smooth where the record is, so the noise of high derivatives integrates away. Each counts by
    its size, as the small ones are mostly noise, which would draw a diffusivity toward zero.
    """
    segment, basis = model.segment, model.segment.basis
    frames = (segment.denoised - segment.denoised.mean(axis=(0, 2), keepdims=True)) / segment.spread[:, None]
    frames = frames[:: -(-len(frames) // SAMPLED_STEPS)].reshape(-1, segment.place_count)
    shapes = frames @ (basis.at(basis.nodes) @ segment.interpolation).T
    _, sizes, components = np.linalg.svd(shapes, full_matrices=False)
    weighted = (sizes[:, None] / sizes[0] * components)[sizes > LEAST_COMPONENT * sizes[0]]
    return (basis.taper**4 * weighted) @ basis.from_nodes.T @ basis.mass


class _EquationError:
    """Both sides of the equations midway between frames, in weak form."""

    def __init__(self, law: ParametricLaw, segments: Sequence[Segment]) -> None:
        models, self._parts = [ForwardModel(law, segment) for segment in segments], []
        self.law = law = models[0].law
        lefts: dict[str, list[np.ndarray]] = {lhs.field: [] for lhs in law.rates}
        for model in models:
            segment, steps = model.segment, np.arange(len(model.segment.steps))
            steps, states = steps[:: -(-len(steps) // SAMPLED_STEPS)], model.first_guess
            middle = segment.times[steps] + segment.steps[steps] / 2, (states[steps + 1] + states[steps]) / 2
            rates, tests = (
                (states[steps + 1] - states[steps]) / segment.steps[steps, None],
                _test_functions(model),
            )
            self._parts.append((model.galerkin, middle, tests @ segment.basis.from_nodes))
            for lhs in law.rates:
                lefts[lhs.field].append(
                    rates @ model.space.coefficients(lhs.field, lhs.orders[0] - 1).T @ tests.T
                )
        self.lefts = {field: np.concatenate(parts, axis=None) for field, parts in lefts.items()}
        self.waves = self._wave_values(segments[0])
        if not any(left.any() for left in self.lefts.values()):
            raise Unpredictable("The fields change by no more than their noise.")

    def _wave_values(self, segment: Segment) -> dict[sympy.Symbol, np.ndarray]:
        """For each frequency the values around the peaks of the spectrum, and for each phase a few."""
        rights, scope = list(self.law.rates.values()), self.law.scope
        values = dict.fromkeys(
            phase_constants(*rights) & {*self.law.constants}, np.linspace(-1, 1, FEW + 1) * np.pi / 2
        )
        rates = np.diff(segment.denoised[:, 0], axis=0) / segment.steps[:, None]
        along = {TIME: (segment.times[:-1] + segment.steps / 2, rates)}
        along |= {axis: (segment.places[0], rates.T) for axis in scope.space if len(scope.space) == 1}
        for axis, (points, table) in along.items():
            if laws := frequency_laws(sympy.Symbol(axis), *rights):
                signals = table.mean(axis=1), *np.linalg.svd(table, full_matrices=False)[0].T[:2]
                peaks = [w for signal in signals for w in strongest_frequencies(points, signal, 2)]
                frequencies = np.add.outer(peaks, PEAK_SHIFTS / np.ptp(points)).ravel()
                values |= {constant: law(frequencies[frequencies > 0]) for constant, law in laws.items()}
        return {constant: tried for constant, tried in values.items() if len(tried)}

    def is_signless(self, constant: sympy.Symbol) -> bool:
        """Whether it is a wave's phase or amplitude, whose sign says nothing."""
        return constant in self.waves or any(s.has(*self.waves) for s in self.law.slopes(constant).values())

    def right(self, expression: sympy.Expr, values: Values) -> np.ndarray:
        parts = [galerkin.evaluator(values, *at)(expression) @ tests.T for galerkin, at, tests in self._parts]
        return np.concatenate(parts, axis=None)

    def project(self, values: Values, free: Sequence[sympy.Symbol]) -> tuple[float, Values]:
        """The least error over the `free` coefficients, in the measured fields' equations, and the values."""
        values, blocks = {**values, **dict.fromkeys(free, 0.0)}, []
        for lhs, right in self.law.rates.items():
            left = self.lefts[lhs.field]
            if left.any():
                columns = [self.right(slope_of(right, c), values) for c in free]
                blocks.append(np.column_stack([left - self.right(right, values), *columns]) / left.std())
        if not np.isfinite(matrix := np.vstack(blocks)).all():
            return np.inf, values
        solution = scaled_lstsq(matrix[:, 1:], matrix[:, 0]) if free else np.zeros(0)
        error = np.sum((matrix[:, 0] - matrix[:, 1:] @ solution) ** 2)
        return float(error), values | dict(zip(free, solution.tolist(), strict=True))

    def natural_size(self, constant: sympy.Symbol, values: Values) -> float:
        """The coefficient with which its largest summand would be as large as the left side.

        A measured field stands in for each hidden one.
        """
        proxy, sizes = next(lhs.field for lhs in self.law.rates if self.lefts[lhs.field].any()), []
        for lhs, right in self.law.rates.items():
            field = proxy if lhs.field in self.law.hidden else lhs.field
            for summand in summands(slope_of(right, constant)):
                used = [d for d in derivatives_in(summand) if d.field in self.law.hidden]
                summand = summand.xreplace({d: FieldDerivative.of(proxy, d.orders) for d in used})
                size = np.linalg.norm(self.right(summand, values))
                sizes += [np.linalg.norm(self.lefts[field]) / size] if size > 0 else []
        return float(min(sizes, default=1.0))


def _scan_inner_constants(
    error: _EquationError, free: Sequence[sympy.Symbol], values: Values, magnitudes: np.ndarray
) -> tuple[float, Values]:
    """Search each constant that is no coefficient in turn, with the coefficients projected out."""
    law = error.law
    inner = [constant for constant in law.constants if constant not in law.coefficients]
    least, values = np.inf, error.project(values, free)[1]
    for turn in range(MAX_ROUNDS if len(inner) > 1 else 2):
        for constant in inner:
            tried = error.waves.get(constant, FACTORS * values[constant] if turn % 2 else magnitudes)
            for value in np.unique(tried.clip(*law.limits.get(constant.name, (None, np.inf)))).tolist():
                trial, at = error.project({**values, constant: value}, free)
                # A law is mostly written so that its constants are positive.
                trial *= 2 ** sum(number < 0 for c, number in at.items() if not error.is_signless(c))
                least, values = (trial, at) if trial < least else (least, values)
    return least, values


def _natural_scales(segment: Segment) -> np.ndarray:
    """The sizes that a constant inside a function is likely to have: of a field, a length, a time or none."""
    extents = np.array([np.ptp(segment.times), np.ptp(segment.places[0]) or 1.0])[:, None] * [0.03, 0.3]
    return np.concatenate([np.nanmax(np.abs(segment.values), axis=(0, 2)), *extents, *1 / extents, [1.0]])


def starts_for(law: ParametricLaw, segments: Sequence[Segment]) -> list[Values]:
    """Values from which to fit, the most promising first.

    The first minimise the equation's residual. That can give a wrong sign where samples are few, so the next
    make each term a part of the left side with the sign in which it was written.
    """
    error, ones = _EquationError(law, segments), dict.fromkeys(law.constants, 1.0)
    of_hidden = law.hidden_coefficients
    free = [constant for constant in law.coefficients if constant not in of_hidden]
    with np.errstate(all="ignore"):
        zeros = ones | dict.fromkeys(of_hidden, 0.0)
        (near, fitted), (far, wide) = (
            _scan_inner_constants(error, free, zeros, magnitudes)
            for magnitudes in (_natural_scales(segments[0]), np.concatenate([MAGNITUDES, -MAGNITUDES]))
        )
        # The residual of a few noisy frames often falls a little toward a limit in which a constant is lost.
        fitted, other = (wide, fitted) if 2 * far < near else (fitted, wide)
        sizes = {constant: error.natural_size(constant, fitted) for constant in law.coefficients}
    positive = {constant: abs(fitted[constant]) for constant in free}
    natural = {constant: sizes[constant] / len(sizes) for constant in free}
    paces = [
        {constant: pace * sizes[constant] / len(sizes) for constant in of_hidden} for pace in HIDDEN_PACES
    ]
    starts = [{**fitted, **others, **pace} for others in ({}, positive, natural, other) for pace in paces]
    return [start for place, start in enumerate(starts) if start not in starts[:place]]
