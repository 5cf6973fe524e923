"""The entry points: `fit`, and `discover`, which takes every step."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from symid.ansatz.canonical import canonical
from symid.ansatz.leaves import array_axes
from symid.ansatz.scope import Scope
from symid.assembly.plan import MAX_ACCURACY
from symid.assembly.run import Run
from symid.assembly.threads import one_blas_thread
from symid.data import as_runs, wrap
from symid.errors import InputError
from symid.workflow.alternation import on_all_data
from symid.workflow.delays import with_known_delays
from symid.workflow.fit import Fit
from symid.workflow.model import Model
from symid.workflow.problems import Question
from symid.workflow.second_order import is_better, is_promising, is_unsettled
from symid.workflow.solving import estimates_for
from symid.workflow.templates import Templates
from symid.workflow.verdict import is_static, judge

Names = str | Iterable[str]

# A central difference in time needs a frame on each side.
MIN_FRAMES = 3
# The built-in ansatz holds every cubic product of the fields, which outgrows any data beyond this many.
MAX_BUILTIN_FIELDS = 6


def _names(names: Names) -> tuple[str, ...]:
    listed = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(str(name).strip() for name in listed if str(name).strip()))


def _question(
    datasets: Sequence[xr.Dataset], periodic: tuple[str, ...], pointwise: bool, accuracy: int | None
) -> Question:
    if accuracy not in (None, *range(2, MAX_ACCURACY + 1, 2)):
        raise InputError(
            f"The accuracy of the stencils must be even, from 2 to {MAX_ACCURACY}, not {accuracy!r}."
        )
    fields = tuple(sorted(map(str, datasets[0].data_vars)))
    scope = Scope(fields, tuple(map(str, datasets[0][fields[0]].dims[1:])))
    if (frames := min(dataset.sizes["t"] for dataset in datasets)) < 2:
        raise InputError(
            f"The data has {frames} frame, but a rate of change needs {MIN_FRAMES}. Record more frames."
        )
    runs = [Run.of(wrap(dataset, periodic), array_axes(scope), periodic) for dataset in datasets]
    if pointwise:
        runs = [run.with_white_noise(0) for run in runs]
    return Question(tuple(runs), scope, not pointwise, accuracy)


def _builtin_fit(question: Question, inputs: tuple[str, ...], periodic: tuple[str, ...]) -> Fit:
    scope, data = question.scope, question.runs[0].data
    if len(scope.fields) > MAX_BUILTIN_FIELDS:
        raise InputError(
            f"The data has {len(scope.fields)} fields, and the built-in ansatz takes {MAX_BUILTIN_FIELDS}. "
            "Choose some with --field, or give an ansatz."
        )
    fields = [f for f in scope.fields if f not in inputs and not data[f].attrs.get("constant_along")]
    if not fields:
        raise InputError(
            "Every field is an input, so there is no equation to find. Leave one out of the inputs."
        )
    estimates, stencils = estimates_for(question, [question.builtin(field, 1) for field in fields])
    estimates = on_all_data(estimates)
    # Beside fields that change, one that does not is an input.
    estimates = [estimate for estimate in estimates if not is_static(estimate)] or estimates
    fields = [estimate.layout.problem.fields[0] for estimate in estimates]
    verdicts = [judge(estimate, scope) for estimate in estimates]
    if unsettled := [
        i for i, pair in enumerate(zip(estimates, verdicts, strict=True)) if is_unsettled(*pair)
    ]:
        seconds, second_stencils = estimates_for(
            question, [question.builtin(fields[i], 2) for i in unsettled]
        )
        # Only a promising law is worth a second reading of a large movie.
        tried = {
            i: e
            for i, e in zip(unsettled, seconds, strict=True)
            if is_promising(e, estimates[i], verdicts[i])
        }
        for index, estimate in zip(tried, on_all_data(list(tried.values())), strict=True):
            if is_better(verdict := judge(estimate, scope), verdicts[index]):
                estimates[index], verdicts[index], stencils = estimate, verdict, second_stencils
    return Fit(scope, estimates, verdicts, periodic, stencils)


@one_blas_thread()
def fit(
    data: Any,
    ansatz: Any = None,
    *,
    periodic: Names = (),
    inputs: Names = (),
    pointwise: bool = False,
    accuracy: int | None = None,
    **reading: Any,
) -> Fit:
    """Estimate the transformation of every term of an ansatz.

    Args:
        data: A path, Dataset or DataArray, or a list of them for several runs of one system.
        ansatz: A sympy equation, a list of them, or text. None takes the built-in ansatz, of first or,
            if that fails, second order in time.
        periodic: Space axes that wrap around. Without it, a few points are lost at their ends.
        inputs: With the built-in ansatz, fields that get no equation of their own.
        pointwise: The paper's method: plain stencils, with no windows and no correction for noise.
        accuracy: The accuracy of the stencils, instead of the one that the data chooses.
        reading: `field`, `dims` and `spacing`, as for `load`.
    """
    periodic, inputs = _names(periodic), _names(inputs)
    question = _question(as_runs(data, **reading), periodic, pointwise, accuracy)
    if unknown := [name for name in inputs if name not in question.scope.fields]:
        raise InputError(
            f"The input {unknown[0]} is not a field. The fields are {', '.join(question.scope.fields)}."
        )
    if ansatz is None:
        return _builtin_fit(question, inputs, periodic)
    equations, delays = with_known_delays(question, canonical(ansatz, question.scope))
    problems = [question.with_probes(problem) for problem in question.declared(equations)]
    estimates, stencils = estimates_for(question, problems)
    estimates = on_all_data(estimates)
    verdicts = [judge(estimate, question.scope) for estimate in estimates]
    return Fit(question.scope, estimates, verdicts, periodic, stencils, delays)


def discover(
    data: Any, ansatz: Any = None, *, periodic: Names = (), templates: Templates = (), **options: Any
) -> Model:
    """Find the equation behind the data: `fit(data, ansatz, ...).select().closed_form(templates)`."""
    return fit(data, ansatz, periodic=periodic, **options).select().closed_form(templates)
