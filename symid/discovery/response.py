"""A sensor's nonlinear response, or a capacity, as rivals of a law with several nonlinear terms."""

from contextlib import suppress

import numpy as np
import sympy
from msgspec import structs

from symid.discovery.described import DescribedFit, pose_described
from symid.discovery.resimulation import with_checks
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.choices import LARGEST_ARTEFACT, STRONG_EVIDENCE
from symid.inference.verdict import Criterion
from symid.model.model import Model
from symid.prediction.assessment import RIVALS
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, summands
from symid.symbolic.numeric import value_of
from symid.symbolic.parametric import pointwise, slope_of

RESPONSE = Criterion("sensor-response", "ambiguous", "No linear law behind a nonlinear sensor fits as well.")


def _diffuses(model: Model) -> bool:
    """Whether a law of one field on a line damps long waves on a state in the middle of its range."""
    (name,), rate = model.scope.fields, pointwise(model.equations[0].rhs, model.scope)
    slope = slope_of(rate, FieldDerivative.of(name, (0, 2)))
    state = {FieldDerivative.of(name, (0, 0)): np.mean(model.record.ranges[name])}
    return bool(
        value_of(slope, {symbol: np.array(state.get(symbol, 0.0)) for symbol in slope.free_symbols}) > 0
    )


def _hints_at_response(model: Model, problem: Problem) -> bool:
    """Whether a law of one field on a line has a squared slope among several nonlinear terms.

    If u = g(c) and c diffuses, then u_t = D u_xx - D g''/g'² u_x², and a search can only expand that factor.
    """
    scope, observations = model.scope, problem.observations
    is_plain = not (
        problem.system or problem.evidence or problem.pointwise or problem.accuracy or problem.walls
    )
    is_line = (
        len(scope.space) == len(scope.fields) == 1 and observations.is_gridded and not observations.particles
    )
    if not (is_plain and is_line and model.record.equations[0].lhs == f"{scope.fields[0]}_t"):
        return False
    # Nonlinear terms imitate a response closely, so one cannot mend a law that is far off.
    is_far = (model.record.equations[0].unexplained or 0) > LARGEST_ARTEFACT
    if is_far or model.record.equations[0].random_force or model.equations[0].rhs.has(sympy.I):
        return False
    terms = summands(pointwise(model.equations[0].rhs, scope))
    nonlinear = [
        term for term in terms if any(derivatives_in(slope_of(term, d)) for d in derivatives_in(term))
    ]
    slopes = [d for d in derivatives_in(*nonlinear) if d.orders == (0, 1)]
    has_square = any(slope_of(term, d).has(d) for term in nonlinear for d in slopes)
    is_second_order = all(d.orders[1] <= 2 for d in derivatives_in(*terms))
    return (
        has_square
        and _diffuses(model)
        and (is_second_order or model.status != "identified")
        and (len(nonlinear) > 1 or model.status != "identified")
    )


def _has_drift(model: Model) -> bool:
    """Whether a law on a line has a term that changes its sign in a mirror."""
    terms = summands(pointwise(model.equations[0].rhs, model.scope))
    mirror = {d: (-1) ** d.orders[1] * d for d in derivatives_in(*terms)}
    return any(term.xreplace(mirror) != term for term in terms)


def _white_fit(ansatz: str, model: Model, problem: Problem) -> tuple[float, Model] | None:
    """The misfit and the model of an ansatz whose simulation leaves only noise."""
    with suppress(InputError):
        # Diffusion has no false optima, so more starts would only find the same misfit again.
        described = pose_described(problem.observations, ansatz, geometry=model.record.geometry)
        fit = DescribedFit.of(described, is_trial=True)
        noise = fit.fit.point.noise
        if noise.is_white and (other := fit.select().closed_form()).status in ("identified", "ambiguous"):
            squares = max(np.mean(noise.errors**2), np.mean(noise.deviations**2) / 2)
            return len(noise.errors) * float(np.log(squares)), other
    return None


def with_response_tried(model: Model, problem: Problem) -> Model:
    """Diffusion with a capacity, or behind a monotone response, if that leaves only noise. Else the model.

    The response brings a hidden field, so it must fit clearly better than the capacity.
    """
    if model.record.hidden or model.record.deviations or not _hints_at_response(model, problem):
        return model
    scope, (u,), (x,) = model.scope, model.scope.fields, model.scope.space
    hidden, curve, drift = (scope.unused(name) for name in ("c", "g", "v"))
    diffusivity, has_drift = scope.unused("D"), _has_drift(model)
    transport = f"{hidden}_t = {diffusivity}*laplacian({hidden})" + f" - {drift}*{hidden}_{x}" * has_drift
    response = _white_fit(f"{transport}; {u} = {curve}({hidden})", model, problem)
    capacity = _white_fit(f"{u}_t = {curve}({u})*laplacian({u})", model, problem)
    tried = "Tried a linear law behind a nonlinear response of the sensor, and a capacity."
    decisions = [*model.record.decisions, tried]
    if capacity and not (response and response[0] < capacity[0] - STRONG_EVIDENCE):
        best, rival = capacity[1], response[1] if response else model
    elif response:
        best, rival = response[1], model
    else:
        return with_checks(
            model.with_record(structs.replace(model.record, decisions=decisions)), [RESPONSE.result("")]
        )
    # The field as it was measured obeys a law too, and no record of it can tell which is the cause.
    equation = structs.replace(
        best.record.equations[0], rivals=["; ".join(rival.text())], probabilities=[0.5, 0.5]
    )
    record = structs.replace(
        best.record, equations=[equation], decisions=[*decisions, *best.record.decisions]
    )
    objection = (
        f"A linear law behind a nonlinear response {curve} of the sensor fits, as does a nonlinear law of "
        f"{u} itself. A calibration of the sensor would tell them apart. A field that was not "
        "measured, or a source, could look like either."
    )
    other_terms = RIVALS.result(
        "A capacity fits, as do several nonlinear fluxes. Another run would tell them apart."
    )
    return with_checks(best.with_record(record), [RESPONSE.result(objection) if response else other_terms])
