"""The record of a described experiment that was fitted."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy
from msgspec.structs import replace
from scipy.interpolate import BSpline, NdBSpline

from symid.experiment.assessment import ExperimentAssessment
from symid.experiment.balance import gauge_symbols
from symid.experiment.formula import spline_values
from symid.experiment.laws import derivatives_of
from symid.experiment.least_squares import unexplained_share
from symid.experiment.scales import Scales
from symid.experiment.setup import End, Setup
from symid.experiment.terms import with_terms
from symid.experiment.walls import FREE
from symid.inference.choices import FORWARD_DIFFERENCE
from symid.inference.moments import CURVE_POINTS
from symid.inference.verdict import verdict_of
from symid.model.edits import sealed_record
from symid.model.fitted_numbers import FittedNumbers, delta_half_width
from symid.model.refitted import expanded_terms, total_of
from symid.model.schema import (
    Curve,
    Equation,
    FreeSymbol,
    ModelRecord,
    Parameter,
    Provenance,
    SetupRecord,
    StoredSpline,
    band,
    coefficient_names,
)
from symid.symbolic.field_derivatives import derivatives_in, summands
from symid.symbolic.parametric import pointwise
from symid.symbolic.printing import to_text
from symid.symbolic.products import with_numbers


def solved_form(name: str, setup: Setup) -> sympy.Eq:
    """A field's law with its leading summand alone on the left, and that summand's constant on the right."""
    law, scope = setup.laws[name], setup.scope
    leading = max(
        (d for d in derivatives_of(law, scope) if d.field == name), key=lambda d: (d.orders[0], sum(d.orders))
    )
    parts = summands(law.lhs - law.rhs)
    # Of a steady law every highest derivative stays left, as those of a Laplacian belong together.
    rank = leading.orders[0], sum(leading.orders)
    left = [
        part
        for part in parts
        if any(
            (d.orders[0], sum(d.orders)) == rank and (d.field == name or rank[0])
            for d in derivatives_in(pointwise(part, scope))
        )
    ]
    factor = left[0].as_independent(*scope.coordinates, as_Add=False)[0]
    if scope.is_field(getattr(law.lhs, "expr", None)) and left == [law.lhs]:
        return law
    right = [-part / factor for part in parts if part not in left]
    return sympy.Eq(sympy.Add(*(part / factor for part in left)), sympy.Add(*right), evaluate=False)


class _Numbers(FittedNumbers):
    """Functions of the constants, whose gradients are by all unknowns, those of the curves too."""

    def __init__(self, assessment: ExperimentAssessment) -> None:
        self.assessment, self.unknowns = assessment, assessment.point.unknowns
        values = {sympy.Symbol(name): self.unknowns.values[name] for name in assessment.fit.setup.constants}
        super().__init__(values, assessment.covariance)
        self.splines: dict[str, StoredSpline] = {}

    def gradient(self, expression: sympy.Expr) -> np.ndarray:
        return super().gradient(expression) @ self.unknowns.slopes_of(self.assessment.fit.setup.constants)

    def add(self, name: str, expression: sympy.Expr) -> tuple[float, list[float], int]:
        value, interval, digits = super().add(name, expression)
        limits = self.assessment.fit.setup.limits.get(name, (-np.inf, np.inf))
        return value, np.clip(interval, *limits).tolist(), digits

    def curves(self, name: str) -> Iterator[Curve]:
        """Yield a curve with its band, and then the slope of a stored amount. Its spline is kept."""
        shooting, z = self.assessment.point.shooting, self.unknowns.z
        balances, scope = shooting.balances, shooting.balances.setup.scope
        batch = shooting.parameters(
            self.unknowns, 0, np.c_[z, z[:, None] + FORWARD_DIFFERENCE * np.eye(len(z))]
        )
        spline, is_response = batch.splines[name], name in balances.responses
        offset, gain = (
            (batch.constants[s] for s in gauge_symbols(name)) if is_response else (np.zeros(1), np.ones(1))
        )
        knots = np.sort((spline.t[0] - offset[0]) / gain[0])
        at = np.linspace(knots[0], knots[-1], CURVE_POINTS)
        samples = [gain**n * spline_values(spline, [n], [offset + gain * at[:, None]]) for n in (0, 1)]
        coefficients = np.linalg.lstsq(BSpline.design_matrix(at, knots, spline.k[0]).toarray(), samples[0])[0]
        self.splines[name] = StoredSpline.of(NdBSpline((knots,), coefficients[:, 0], spline.k))
        slopes = (coefficients[:, 1:] - coefficients[:, :1]) / FORWARD_DIFFERENCE
        self.gradients |= dict(zip(coefficient_names(name, len(slopes)), slopes, strict=True))
        argument = to_text(balances.setup.curves[name].args[0], scope)
        has_slope = balances.shape_of(name) == "monotone" and not is_response
        for title, values in zip((name, f"{name}'"), samples[: 1 + has_slope], strict=False):
            gradients = (values[:, 1:] - values[:, :1]).T / FORWARD_DIFFERENCE
            sampled = band(at, values[:, 0], delta_half_width(gradients, self.assessment.curve_covariance))
            yield Curve(title, argument, f"{title}({argument})", "spline", None, alternatives=[], **sampled)


def _equation(numbers: _Numbers, name: str, dropped: Sequence[str]) -> Equation:
    """The first equation also has the unknowns that stand in no law."""
    assessment, setup = numbers.assessment, numbers.assessment.fit.setup
    scope, laws, is_first = setup.scope, sympy.Tuple(*setup.laws.values()), name == next(iter(setup.laws))

    def is_own(unknown: sympy.Basic) -> bool:
        return setup.laws[name].has(unknown) or (is_first and not laws.has(unknown))

    law = solved_form(name, setup)
    left = to_text(with_numbers(law.lhs, numbers.values), scope)
    expanded = expanded_terms(law, scope, numbers.values, {})
    own = [symbol for symbol in numbers.values if is_own(symbol)]
    named = {to_text(formula, scope): formula for formula in (*own, *assessment.combinations * is_first)}
    rivals = [
        with_terms(setup.with_values({sympy.Symbol(constant): sympy.S.Zero}), [term])[0].laws[name]
        for constant, term in assessment.rivals
        if term.field == name
    ]
    return Equation(
        lhs=left,
        rhs=to_text(total_of(expanded, numbers.values), scope),
        conservation_form=to_text(law.rhs, scope),
        terms=numbers.add_terms(expanded, left, len(setup.laws), scope),
        parameters=[Parameter(text, *numbers.add(text, formula)) for text, formula in named.items()],
        symbols=[FreeSymbol(symbol.name, symbol.name, numbers.values[symbol]) for symbol in own],
        psi=assessment.point.correlation,
        **verdict_of(assessment.checks)._asdict(),
        unexplained=unexplained_share(assessment.point),
        curves=[
            curve
            for title, call in setup.curves.items()
            if is_own(call.func)
            for curve in numbers.curves(title)
        ],
        dropped=list(dropped) * is_first,
        bounds=[],
        rivals=[to_text(rival, scope) for rival in rivals],
        probabilities=[1 / (1 + len(rivals))] * (1 + len(rivals)),
        missing=[
            to_text(term.expression, scope) for term in assessment.tests.helpful[:1] if term.field == name
        ],
        checksum=None,
        checks=assessment.checks,
    )


def _setup_record(assessment: ExperimentAssessment) -> SetupRecord:
    setup, shooting = assessment.fit.setup, assessment.point.shooting
    scope, spans = setup.scope, Scales(shooting.balances, shooting.windows).spans

    places = np.concatenate([window.places for window in shooting.windows])
    lone = {a: x for a, x in zip(scope.array_axes, places.T, strict=True) if a != "t" or setup.initial}

    def text(end: End) -> str:
        return (
            end if isinstance(end, str) else "; ".join(to_text(condition, scope) for condition in end) or FREE
        )

    return SetupRecord(
        domain={
            axis: [end if np.isfinite(end) else None for end in ends] for axis, ends in setup.domain.items()
        },
        sampled={axis: list(spans[axis]) for axis in scope.space},
        boundary={
            a: {name: list(map(text, ends)) for name, ends in walls.items()}
            for a, walls in setup.walls.items()
        },
        initial={name: to_text(state, scope) for name, state in setup.initial.items()},
        start=setup.start,
        sensors={
            name: to_text(sensor, scope) for name, sensor in setup.sensors.items() if name not in setup.laws
        },
        values={name: assessment.point.unknowns.values[name] for name in setup.constants},
        arrays={
            name: StoredSpline.of(function.spline)
            for name, function in shooting.balances.known_splines.items()
        },
        at={axis: float(points[0]) for axis, points in lone.items() if np.ptp(points) == 0},
        variables=sorted({*setup.sensors, *setup.inputs}),
    )


def record_of_experiment(
    assessment: ExperimentAssessment, provenance: Provenance, dropped: Sequence[str]
) -> ModelRecord:
    """The model of a fitted experiment. `dropped` are the terms that were left out."""
    numbers, point = _Numbers(assessment), assessment.point
    equations = [_equation(numbers, name, dropped) for name in assessment.fit.setup.laws]
    layout, samples = point.shooting.layout, point.shooting.windows[0].samples
    noise = np.sqrt(layout.means(point.noise.errors**2) * (1 - point.noise.structured))
    values = [layout.values[layout.variables == number] for number in range(len(samples))]
    provenance = replace(
        provenance,
        experiment=_setup_record(assessment),
        noise=dict(zip(samples, noise.tolist(), strict=True)),
        ranges={
            name: [float(some.min()), float(some.max())] for name, some in zip(samples, values, strict=True)
        },
    )
    return sealed_record(equations, numbers.record, provenance, splines=numbers.splines)
