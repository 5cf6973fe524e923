"""The one place where the options of a fit are checked, and made into a problem."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import Any, get_args

import numpy as np
from sympy.core.function import AppliedUndef

from symid.data.checks import MIN_FRAMES
from symid.discovery.delays import unknown_lags
from symid.discovery.provenance import units_in
from symid.discovery.vector_readings import with_flows, with_signs_of_data, with_steady_force
from symid.errors import InputError
from symid.evidence.problem import Problem, SourceName
from symid.evidence.walls import read_walls
from symid.model.dimensions import check_agreement
from symid.observation.flow_samples import is_scattered_flow, on_grids
from symid.observation.observations import Names, Observations, names_in
from symid.observation.scoping import check_controls, declared_vectors, geometry_of
from symid.series.reading import switches_in
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.hidden import System, system_of
from symid.symbolic.scope import Scope
from symid.weakform.design import MAX_ACCURACY


def check_plain_options(evidence: object, accuracy: object, **switches: object) -> None:
    if evidence not in (None, *get_args(SourceName)):
        names = ", ".join(f'"{name}"' for name in get_args(SourceName))
        raise InputError(
            f"The evidence is one of {names}, not {evidence!r}. Leave it out to let the data choose."
        )
    if accuracy not in (None, *range(2, MAX_ACCURACY + 1, 2)):
        raise InputError(
            f"The accuracy of the stencils must be even, from 2 to {MAX_ACCURACY}, not {accuracy!r}."
        )
    for name, value in switches.items():
        if value not in (False, True):
            raise InputError(f"{name} is True or False, not {value!r}.")


def _check_controls(observations: Observations, system: System) -> None:
    """Each control of an ansatz must be known in every run, and differ between them if a curve takes it."""
    controls = set(observations.scope.controls)
    used = {str(symbol) for equation in system.equations for symbol in equation.free_symbols}
    check_controls(observations.records, sorted(controls & used))
    for call in sorted({call for e in system.equations for call in e.atoms(AppliedUndef)}, key=str):
        for name in controls & set(map(str, call.args)):
            if len(values := {run.controls[name] for run in observations.runs}) < 2:
                raise InputError(
                    f"{call} needs runs at several values of {name}, but all have {name} = {values.pop():g}. "
                    "Add such runs, or write a constant in its place."
                )


def _rival_systems(ansatzes: Sequence[Any], scope: Scope) -> list[System]:
    """The ansätze whose terms can serve as instruments. One that cannot be read fails in its own fit."""
    systems = []
    for ansatz in ansatzes:
        with suppress(InputError):
            system = system_of(ansatz, scope)
            if not (system.hidden or unknown_lags(system)) and libraries_from(system.equations, system.scope):
                systems.append(system)
    return systems


def _evolving(system: System) -> list[str]:
    """The fields that stand on the left side of an equation."""
    calls = {call.name for equation in system.equations for call in equation.lhs.atoms(AppliedUndef)}
    return [field for field in system.scope.fields if field in calls]


def with_walls(problem: Problem, boundary: object) -> Problem:
    """The problem with these boundary conditions, as `simulate` takes them."""
    observations, scope = problem.observations, problem.observations.scope
    fields = _evolving(problem.system) if problem.system else sorted({*scope.fields} - {*problem.inputs})
    periodic, walls = read_walls(boundary, scope.space, fields, observations.periodic)
    return replace(problem, observations=observations.wrapped(periodic), walls=walls)


def pose_problem(
    observations: Observations,
    ansatz: Any = None,
    *,
    inputs: Names = (),
    constants: Mapping[str, Any] | None = None,
    vectors: Mapping[str, Any] | None = None,
    geometry: str | None = None,
    steady_force: bool = False,
    pointwise: bool = False,
    accuracy: int | None = None,
    evidence: SourceName | None = None,
    boundary: Any = None,
    beside: Sequence[Any] = (),
) -> Problem:
    """Check the options of `fit` against the data and against each other."""
    check_plain_options(evidence, accuracy, steady_force=steady_force, pointwise=pointwise)
    if (frames := min(len(np.unique(record["t"].values)) for record in observations.records)) < 2:
        raise InputError(
            f"The data has {frames} frame, but a rate of change needs {MIN_FRAMES}. Record more frames."
        )
    inputs, fields = names_in(inputs), observations.scope.fields
    if unknown := [name for name in inputs if name not in fields]:
        raise InputError(f"The input {unknown[0]} is not a field. The fields are {', '.join(fields)}.")
    if geometry is not None:
        observations = replace(observations, geometry=geometry_of(observations.records[0], geometry))
    if vectors:
        observations = replace(
            observations, vectors=declared_vectors(vectors, replace(observations.scope, vectors=()))
        )
    observations, system = with_signs_of_data(observations), None
    if ansatz is not None:
        system = system_of(ansatz, observations.scope, constants)
        _check_controls(observations, system)
        check_agreement(system.constants, system.scope, units_in(observations.records, system.scope))
        if driven := [name for name in inputs if name in _evolving(system)]:
            raise InputError(
                f"{driven[0]} is an input, but the ansatz has an equation for it. Leave one out."
            )
        system = system._replace(rivals=_rival_systems(beside, observations.scope))
        by_name = {vector.name: vector for vector in (*observations.vectors, *system.scope.vectors)}
        observations = replace(observations, vectors=tuple(by_name.values()))
    elif constants or beside:
        raise InputError(
            "Constants can be fixed or bounded, and rivals set beside it, only in an ansatz. Declare one."
        )
    else:
        observations = observations.without_derived(inputs)
        inputs = tuple(name for name in inputs if name not in observations.derived)
        inputs += tuple(name for name in switches_in(observations) if name not in inputs)
    driving = {*observations.scope.fields} - {*_evolving(system)} if system else ()
    observations = observations.with_exact_inputs({*inputs, *observations.uniform_fields(driving)})
    problem = with_walls(Problem(observations, system, inputs, {}, evidence, pointwise, accuracy), boundary)
    if both := [axis for axis in observations.periodic if axis in problem.walls]:
        raise InputError(f"The axis {both[0]} has two conditions. Name it once, in periodic= or boundary=.")
    observations = problem.observations
    if is_scattered_flow(observations) and evidence != "latent":
        observations = on_grids(observations)[0]
    observations = observations if system else with_flows(observations)
    return replace(problem, observations=with_steady_force(observations) if steady_force else observations)


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the options of `pose_problem` from the others, which say how to read the data."""
    of_law = {
        key: options[key]
        for key in (*signature(pose_problem).parameters, "initial", "domain")
        if key in options
    }
    return of_law, {key: value for key, value in options.items() if key not in of_law}
