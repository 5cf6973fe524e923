"""The record of a described experiment that was fitted."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy
from msgspec.structs import asdict, replace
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
from symid.model.edits import checksum
from symid.model.fitted_numbers import Uncertain, delta_half_width
from symid.model.refitted import expanded_terms, total_of
from symid.model.schema import (
    Coefficient,
    Covariance,
    Curve,
    Equation,
    FreeSymbol,
    ModelRecord,
    Parameter,
    Provenance,
    SetupRecord,
    StoredSpline,
    coefficient_names,
    label,
)
from symid.symbolic.field_derivatives import derivatives_in, summands
from symid.symbolic.numeric import value_of
from symid.symbolic.parametric import pointwise, slope_of
from symid.symbolic.printing import to_text
from symid.symbolic.products import replaced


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


class _Numbers:
    """Functions of the unknowns with their intervals. Each named one is a row of the covariance."""

    def __init__(self, assessment: ExperimentAssessment) -> None:
        self.assessment, self.unknowns = assessment, assessment.point.unknowns
        self.values = {
            sympy.Symbol(name): self.unknowns.values[name] for name in assessment.fit.setup.constants
        }
        self.gradients: dict[str, np.ndarray] = {}
        self.splines: dict[str, StoredSpline] = {}

    def add(self, name: str, expression: sympy.Expr) -> tuple[float, list[float], int]:
        """The value, the 95% interval and the digits of a function of the constants."""
        gradient, values = np.zeros(len(self.unknowns.z)), {s: np.array(v) for s, v in self.values.items()}
        for symbol in expression.free_symbols:
            slope = value_of(slope_of(expression, symbol), values)
            gradient[self.unknowns.places[symbol.name]] = slope * self.unknowns.slopes[symbol.name]
        self.gradients[name] = gradient
        number = Uncertain(
            float(value_of(expression, values)), float(delta_half_width(gradient, self.assessment.covariance))
        )
        limits = self.assessment.fit.setup.limits.get(name, (-np.inf, np.inf))
        return number.value, np.clip(number.interval, *limits).tolist(), number.digits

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
            value, reach = values[:, 0], delta_half_width(gradients, self.assessment.curve_covariance)
            yield Curve(
                name=title,
                argument=argument,
                term=f"{title}({argument})",
                kind="spline",
                form=None,
                support=at[[0, -1]].tolist(),
                at=at.tolist(),
                value=value.tolist(),
                low=(value - reach).tolist(),
                high=(value + reach).tolist(),
                alternatives=[],
            )

    @property
    def covariance(self) -> Covariance:
        gradients = np.reshape(list(self.gradients.values()), (len(self.gradients), len(self.unknowns.z)))
        matrix = gradients @ self.assessment.covariance @ gradients.T
        return Covariance(list(self.gradients), ((matrix + matrix.T) / 2).tolist())


def _equation(numbers: _Numbers, name: str, dropped: Sequence[str]) -> Equation:
    """The first equation also has the unknowns that stand in no law."""
    assessment, setup = numbers.assessment, numbers.assessment.fit.setup
    scope, laws, is_first = setup.scope, sympy.Tuple(*setup.laws.values()), name == next(iter(setup.laws))

    def is_own(unknown: sympy.Basic) -> bool:
        return setup.laws[name].has(unknown) or (is_first and not laws.has(unknown))

    law, floats = solved_form(name, setup), {s: sympy.Float(value) for s, value in numbers.values.items()}
    left, expanded = to_text(replaced(law.lhs, floats), scope), expanded_terms(law, scope, numbers.values, {})
    own = [symbol for symbol in numbers.values if is_own(symbol)]
    named = {to_text(formula, scope): formula for formula in (*own, *assessment.combinations * is_first)}
    terms = {to_text(term, scope): factor for term, factor in expanded.items() if factor.free_symbols}
    rivals = [
        with_terms(setup.with_values({sympy.Symbol(constant): sympy.S.Zero}), [term])[0].laws[name]
        for constant, term in assessment.rivals
        if term.field == name
    ]
    equation = Equation(
        lhs=left,
        rhs=to_text(total_of(expanded, numbers.values), scope),
        conservation_form=to_text(law.rhs, scope),
        terms=[
            Coefficient(text, *numbers.add(label(text, left, len(setup.laws)), c))
            for text, c in terms.items()
        ],
        parameters=[Parameter(text, *numbers.add(text, formula)) for text, formula in named.items()],
        symbols=[FreeSymbol(symbol.name, symbol.name, numbers.values[symbol]) for symbol in own],
        psi=float(np.sqrt(max(1 - assessment.point.misfit, 0))),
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
    return replace(equation, checksum=checksum(equation))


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
    verdict = verdict_of(assessment.checks)._asdict()
    return ModelRecord(
        **verdict,
        equations=equations,
        covariance=numbers.covariance,
        splines=numbers.splines,
        **asdict(provenance),
    )
