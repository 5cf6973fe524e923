"""From a survey and an ansatz to the problem of a latent field, and its solution."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from symid.discovery.driver import Solution
from symid.discovery.latent_driver import Start, latent_solution, start_for
from symid.discovery.libraries import evolving_fields, varied_controls
from symid.errors import InputError
from symid.inference import time_order
from symid.latent.finalist import POOR_FIT
from symid.latent.libraries import builtin_system, with_instruments
from symid.latent.problem import Problem, Sums, joined
from symid.observation.survey import Survey
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.hidden import System
from symid.symbolic.library import Library
from symid.validation.walls import known_walls

# A law for u_tt takes eight times as long, so it is tried only if one for u_t leaves this share of the
# change.
SECOND_ORDER_SHARE = 0.15


class Setting(NamedTuple):
    """The samples, their known walls, and whether the problem `is_optional`, as `Problem` has it."""

    survey: Survey
    boundary: Any = None
    is_optional: bool = False

    def problem(self, library: Library, sums: Sums) -> Problem:
        whole = Problem.of(self.survey, library, sums, partial(known_walls, self.boundary, library))
        return replace(whole, is_optional=self.is_optional)


def builtin_solution(setting: Setting, inputs: Sequence[str]) -> Solution:
    """Laws of first order in time, or else of second."""
    fields, scope = evolving_fields(setting.survey.records[0], inputs), setting.survey.scope

    sums, controls = {name: {name: 1.0} for name in scope.fields}, tuple(varied_controls(setting.survey))

    @cache
    def start(order: int) -> Start:
        return start_for(setting.problem(builtin_system(scope, dict.fromkeys(fields, order), controls), sums))

    def second_start() -> Start | None:
        try:
            return start(2) if len(fields) == 1 else None
        except InputError:
            return None

    if start(1)[0].is_poor and (other := second_start()) and other[0].excess < start(1)[0].excess / POOR_FIT:
        # All plain terms together miss, so a search among them would only be slow.
        second = latent_solution(other)
        if second.posterior.diagnostics.is_adequate:
            return second
    first = latent_solution(start(1))
    found = first.posterior.diagnostics
    is_plain = (
        found.unexplained < SECOND_ORDER_SHARE and found.estimate.support.size <= time_order.FEW_PARAMETERS
    )
    if is_plain or not time_order.is_unsettled(first.posterior) or not (other := second_start()):
        return first
    if other[0].is_poor or (found.is_incomplete and other[0].excess > start(1)[0].excess / POOR_FIT):
        return first
    second = latent_solution(other)
    return second if time_order.is_better(second.posterior, first.posterior) else first


def declared_solution(setting: Setting, system: System, selects: bool = True) -> Solution:
    """The built-in terms stand by as instruments, to show what the ansatz misses."""
    library = joined(libraries_from(system.equations, system.scope, system.written, system.constants))
    problem = setting.problem(with_instruments(library, system.sums), system.sums)
    return latent_solution(start_for(problem, selects), selects)
