"""A periodic drive that is too fast for a spline, as a formula that the prediction fits."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy
from msgspec import structs

from symid.discovery.proposals import Proposal
from symid.discovery.refit import Refit, Refitter
from symid.discovery.resimulation import confirm, with_checks
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.choices import STRONG_EVIDENCE
from symid.inference.verdict import Criterion
from symid.model.model import Model
from symid.prediction.reading import check_sampling
from symid.symbolic.canonical import map_right_sides
from symid.symbolic.curves import SplineFunction
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.scope import TIME

OF_INSTRUMENT = Criterion("uniform-source", "ambiguous", "")
_DOUBT = "A drive that was not declared may be a hum of the instrument. A record of a blank would tell."


def _with_sinusoid(model: Model) -> Proposal | None:
    """The law of a model whose one free curve is of time, with a level and a sinusoid in its place."""
    scope, time, equations = model.scope, sympy.Symbol(TIME), model.symbolic
    curves = sympy.Tuple(*equations).atoms(SplineFunction)
    if len(curves) != 1 or (curve := curves.pop()).args != (time,) or model.constraints:
        return None
    level, size, frequency, phase = (sympy.Symbol(scope.unused(name)) for name in ("g0", "g1", "w", "phi"))
    wave = level + size * sympy.sin(frequency * time + phase)
    driven = map_right_sides(lambda right: right.xreplace({curve: wave}), equations)
    law = ParametricLaw(scope, tuple(driven), {name: {name: 1.0} for name in scope.fields})
    return Proposal(law, names={constant: constant.name for constant in (frequency, phase)})


def _without_phase(refit: Refit) -> Proposal | None:
    """The same law with a plain sine or cosine, if the interval of its phase allows one."""
    law, values = refit.assessment.law, refit.assessment.values
    frequency, phase = refit.proposal.names
    if phase not in values:
        return None
    quarters, place = round(values[phase] / (np.pi / 2)), law.constants.index(phase)
    if (values[phase] - quarters * np.pi / 2) ** 2 > STRONG_EVIDENCE * refit.assessment.covariance[
        place, place
    ]:
        return None
    plain = map_right_sides(lambda right: right.xreplace({phase: quarters * sympy.pi / 2}), law.equations)
    return Proposal(replace(law, equations=tuple(plain)), values, {frequency: frequency.name})


def with_drive_tried(model: Model, problem: Problem) -> Model:
    """A found law with a sinusoid in the place of a free curve of time, if that leaves only noise."""
    if problem.system or problem.evidence or model.record.evidence != "weak" or not model.record.splines:
        return model
    with suppress(InputError):
        check_sampling(problem.observations)
        if proposal := _with_sinusoid(model):
            refit = (refitter := Refitter(problem))(proposal, selects=True)
            refit = refitter(plain, selects=True) if (plain := _without_phase(refit)) else refit
            if refit.assessment.is_white and refit.assessment.is_converged:
                decisions = [
                    *model.record.decisions,
                    "Put a sinusoid in the place of the free curve of time.",
                ]
                other = refit.model(model.with_record(structs.replace(model.record, decisions=decisions)))
                return confirm(with_checks(other, [OF_INSTRUMENT.result(_DOUBT)]), problem)
    return model
