"""The search for a hidden field that follows a measured one on a line, as an inhibitor does.

If v_t = a u - b v, then v is the past of u under an exponential weight. A few such means of the past join the
built-in library, whose search then proposes a law. The fit by prediction gives it the field itself.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy
import xarray as xr
from numpy.polynomial import polynomial

from symid.discovery import libraries, proposals
from symid.discovery.proposals import Proposal
from symid.discovery.refit import Refit, Refitter
from symid.discovery.resimulation import LEFT_OVER, confirm
from symid.discovery.search import Budget, describe_terms, search, select_terms
from symid.discovery.solution import Solution, complete_solutions
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.evidence.source import SAMPLING, Source
from symid.inference.choices import COMMON_DEGREE, FEW, MANY_PARAMETERS, SMALL_TERM
from symid.inference.verdict import STATUSES, failed_codes
from symid.model.model import Model
from symid.observation.run import Run
from symid.observation.samples import AS_IS, TILE_POINTS
from symid.prediction.assessment import SETTLED
from symid.prediction.dynamics import Diverged
from symid.prediction.frames import fill_linearly
from symid.symbolic.builtin import written_term
from symid.symbolic.curves import SplineFunction
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.library import Library
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.scope import Scope
from symid.weakform.source import WeakForm

# It gives the closed form of a source's solutions.
Modeller = Callable[[Source, Sequence[Solution]], Model]

# The lags that are tried, as shares of the record. Any other is nearly a mixture of two of them.
LAGS = (0.04, 0.12, 0.3, 0.7)
# Both score tests for a hidden field object in these words.
PAST = "the field's past"


def _is_wanted(model: Model, problem: Problem) -> bool:
    observations, record = problem.observations, model.record
    is_open = not (
        problem.system or problem.evidence or problem.pointwise or problem.accuracy or record.hidden
    )
    if not (is_open and len(observations.runs) == len(record.axes) == 1 and observations.is_gridded):
        return False
    field = next(iter(observations.records[0].values()))
    is_real = not (observations.complex_fields or observations.particles or record.has_force)
    # Samples that are too coarse for the weak form leave something over by themselves.
    failed = record.failed_checks
    has_failed = bool(failed & {*LEFT_OVER, "j-test"}) and SAMPLING.code not in failed
    return is_real and has_failed and min(field.shape) >= 2 * FEW and field.size * FEW < TILE_POINTS


def past_mean(field: xr.DataArray, lag: float) -> xr.DataArray:
    """The solution of lag h_t = u - h from h = 0, for a field (t, x) that is linear between its frames."""
    times = field["t"].values
    values, means = fill_linearly(field.values.astype(float), times, [field[field.dims[1]].values]), [0.0]
    for step, before, after in zip(np.diff(times) / lag, values, values[1:], strict=False):
        decay, mean = np.exp(-step), -np.expm1(-step) / step
        means.append(decay * means[-1] + (mean - decay) * before + (1 - mean) * after)
    return field.copy(data=np.stack(np.broadcast_arrays(*means))).assign_attrs({AS_IS: True})


def _libraries(plain: Library, source: WeakForm, names: list[str]) -> Iterator[Library]:
    """With the means of the past. The second has no drift, which alone explains any travelling wave."""
    scope, field = source.scope, plain.fields[0]
    means = [written_term(f"{field}|{name}", scope.field(name), field, scope) for name in names]
    yield replace(plain, scope=scope, terms=(*plain.terms, *means))
    even = [
        term
        for term in plain.terms
        if not any(
            (part.outer[1] + sum(d.orders[1] for d in derivatives_in(part.factor))) % 2 for part in term.parts
        )
    ]
    yield replace(plain, scope=scope, terms=(*even, *means))


def _with_cubics(model: Model) -> Iterator[Proposal]:
    """A model with a cubic for each curve, if those are close, and then with its closed forms.

    The means of the past only approach a hidden field, and a closed form may have won by what they leave.
    """
    values, equations, is_close = model.symbols, model.symbolic, True
    calls = {call.name: call for equation in equations for call in equation.atoms(SplineFunction)}
    for curve in (curve for equation in model.record.equations for curve in equation.curves):
        old = calls[curve.name] if curve.name in calls else model.parse(curve.formula or "0")
        argument, samples = model.parse(curve.argument), np.array(curve.value)
        if curve.name in calls or not old.is_polynomial(argument):
            numbers = polynomial.polyfit(curve.at, samples, COMMON_DEGREE)
            is_close &= np.std(polynomial.polyval(curve.at, numbers) - samples) <= SMALL_TERM * samples.std()
            symbols = [sympy.Symbol(model.scope.unused(f"{curve.name}{n}")) for n in range(len(numbers))]
            cubic = sum(symbol * argument**power for power, symbol in enumerate(symbols))
            equations = [sympy.Eq(e.lhs, e.rhs.subs(old, cubic), evaluate=False) for e in equations]
            values |= dict(zip(symbols, numbers.tolist(), strict=True))
    if is_close and equations != model.symbolic:
        sums = {e.lhs.expr.name: {e.lhs.expr.name: 1.0} for e in equations}
        yield Proposal(ParametricLaw(model.scope, tuple(equations), sums), values)
    if not model.curves:
        yield proposals.from_model(model)


def _with_follower(plain: Proposal, field: str, size: float, rate: float, scope: Scope) -> Proposal:
    """A law less a hidden field, which relaxes at this rate towards `size` times the measured one."""
    name = scope.unused("w" if "v" in scope.fields else "v")
    scope = scope.with_fields(tuple(sorted((*scope.fields, name))))
    hidden, (gain, decay) = scope.field(name), (sympy.Symbol(scope.unused(f"{name}{n}")) for n in (1, 2))
    equations = [
        sympy.Eq(e.lhs, e.rhs - hidden * int(e.lhs.expr.name == field), evaluate=False)
        for e in plain.law.equations
    ]
    equations.append(sympy.Eq(scope.derivative(hidden, {"t": 1}), gain * scope.field(field) - decay * hidden))
    values = {**plain.values, gain: size * rate, decay: rate}
    return Proposal(
        ParametricLaw(scope, tuple(equations), plain.law.sums), values, plain.names, is_searched=True
    )


def _with_hidden_field(
    proposal: Proposal, field: str, lags: dict[str, float], scope: Scope
) -> Proposal | None:
    """A law with means of the past as a proposal with one hidden field in their place, if it has any."""
    law, values = proposal.law, dict(proposal.values)
    weights = {c: name for c in law.coefficients for name in lags if law.term_text(c) == name}
    if not weights or len(law.constants) > MANY_PARAMETERS + len(weights):
        return None
    rates, sizes = np.array([(1 / lags[name], values[c]) for c, name in weights.items()]).T
    # Means that cancel each other imitate a derivative, and no field.
    if abs(sizes).sum() > 3 * abs(sizes.sum()):
        return None
    rate = float(np.exp(np.average(np.log(rates), weights=abs(sizes))))
    plain = Proposal(law.with_fixed(dict.fromkeys(weights, 0.0)), values, proposal.names)
    return _with_follower(plain, field, -sizes.sum(), rate, scope)


def _searched(model: Model, problem: Problem, model_of: Modeller) -> Iterator[Proposal | None]:
    """For the first field whose equation is in doubt. Any other equation is searched anew beside it."""
    observations, log = problem.observations, list[str]()
    samples, plain = observations.records[0], WeakForm(problem, log)
    orders = {e.lhs.expr.name: len(e.lhs.variables) for e in model.equations}
    doubted = [
        name for name, e in zip(orders, model.record.equations, strict=True) if e.status != "identified"
    ]
    field, duration = doubted[0], float(np.ptp(samples["t"].values))
    lags = {observations.scope.unused(f"past{number}"): lag * duration for number, lag in enumerate(LAGS)}
    run = Run.of(
        samples.assign({n: past_mean(samples[field], lag) for n, lag in lags.items()}), observations.periodic
    )
    source = WeakForm(replace(problem, observations=replace(observations, runs=(run,))), log)
    bases = {name: libraries.builtin(plain, name, order) for name, order in orders.items()}
    others = [replace(base, scope=source.scope) for name, base in bases.items() if name != field]
    laws = []
    for library in _libraries(bases[field], source, list(lags)):
        pilots = source.start([library, *others])
        # Most records have no hidden field, which the first choice of terms shows already.
        first = describe_terms(select_terms(source, source.warm_up(pilots[0]), Budget(0)).best)
        if any(name in first for name in lags):
            selections = [search(source, pilot) for pilot in pilots]
            laws.append(model_of(source, complete_solutions(source, selections)))
        has_drift = f"{field}_{model.scope.space[0]}" in re.split(r"[:,] ", first)
        if not has_drift or (laws and laws[-1].status == "identified"):
            break
    best = min(laws, key=lambda law: STATUSES.index(law.status), default=None)
    if best is None or best.status == "none" or any(len(curve.support) > 1 for curve in best.curves.values()):
        return
    for proposal in _with_cubics(best):
        yield _with_hidden_field(proposal, field, lags, observations.scope)


def _proposals(model: Model, problem: Problem, model_of: Modeller) -> Iterator[Proposal]:
    """Those of the search, and then the law itself beside a weak field, if its residual follows the past."""
    with suppress(InputError, np.linalg.LinAlgError):
        yield from filter(None, _searched(model, problem, model_of))
    duration = float(np.ptp(problem.observations.records[0]["t"].values))
    for equation, fitted in zip(model.equations, model.record.equations, strict=True):
        is_lagging = any(check.has_failed and PAST in check.text for check in fitted.checks)
        if is_lagging and not model.curves and len(fitted.symbols) <= MANY_PARAMETERS:
            size, rate = SMALL_TERM / duration ** len(equation.lhs.variables), 1 / (LAGS[-2] * duration)
            yield _with_follower(proposals.from_model(model), equation.lhs.expr.name, size, rate, model.scope)
            return


def _if_settled(refit: Refit, model: Model, problem: Problem) -> Model | None:
    assessment = refit.assessment
    is_coupled = len(assessment.law.hidden_coefficients) == 2
    if not (is_coupled and assessment.is_converged and assessment.is_white):
        return None
    return None if SETTLED.code in failed_codes(assessment.checks) else confirm(refit.model(model), problem)


def with_hidden_field_tried(model: Model, problem: Problem, model_of: Modeller) -> Model:
    """The law with a hidden field if its prediction leaves only noise, and else the model."""
    if not _is_wanted(model, problem):
        return model
    decision = "Searched with means of the field's past, as a hidden field would be."
    model, refitter = model.with_remarks(decisions=[decision]), Refitter(problem)
    with suppress(InputError):
        for proposal in _proposals(model, problem, model_of):
            with suppress(InputError, Diverged, np.linalg.LinAlgError):
                if other := _if_settled(refitter(proposal, selects=True, needs_white=True), model, problem):
                    return other
    return model
