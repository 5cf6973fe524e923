"""A linear law behind a sensor's nonlinear response, as a rival of a law with several nonlinear terms."""

from contextlib import suppress

import sympy
from msgspec import structs

from symid.discovery.described import DescribedFit, pose_described
from symid.discovery.resimulation import with_checks
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.verdict import Criterion
from symid.model.model import Model
from symid.symbolic.field_derivatives import derivatives_in, summands
from symid.symbolic.parametric import pointwise, slope_of

RESPONSE = Criterion("sensor-response", "ambiguous", "No linear law behind a nonlinear sensor fits as well.")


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
    if model.record.equations[0].random_force or model.equations[0].rhs.has(sympy.I):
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
        and (is_second_order or model.status != "identified")
        and (len(nonlinear) > 1 or model.status != "identified")
    )


def with_response_tried(model: Model, problem: Problem) -> Model:
    """The law of transport behind a monotone response if that leaves only noise, and else the model."""
    if model.record.hidden or model.record.deviations or not _hints_at_response(model, problem):
        return model
    scope = model.scope
    hidden, curve, drift = (scope.unused(name) for name in ("c", "g", "v"))
    ansatz = f"{hidden}_t = {scope.unused('D')}*laplacian({hidden}) - {drift}*{hidden}_{scope.space[0]}"
    rival = None
    with suppress(InputError):
        described = pose_described(
            problem.observations,
            f"{ansatz}; {scope.fields[0]} = {curve}({hidden})",
            geometry=model.record.geometry,
        )
        if (fit := DescribedFit.of(described)).fit.point.noise.is_white:
            rival = fit.select().closed_form()
    decisions = [*model.record.decisions, "Tried a linear law behind a nonlinear response of the sensor."]
    if rival is None or rival.status not in ("identified", "ambiguous"):
        return with_checks(
            model.with_record(structs.replace(model.record, decisions=decisions)), [RESPONSE.result("")]
        )
    # The field as it was measured obeys a law too, and no record of it can tell which is the cause.
    equation = structs.replace(rival.record.equations[0], rivals=model.text(), probabilities=[0.5, 0.5])
    record = structs.replace(
        rival.record, equations=[equation], decisions=[*decisions, *rival.record.decisions]
    )
    objection = (
        f"A linear law behind a nonlinear response {curve} of the sensor fits, as does a nonlinear law of "
        f"{scope.fields[0]} itself. A calibration of the sensor would tell them apart. A field that was not "
        "measured, or a source, could look like either."
    )
    return with_checks(rival.with_record(record), [RESPONSE.result(objection)])
