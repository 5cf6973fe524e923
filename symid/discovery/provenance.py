"""What a model remembers of the experiment that it was fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from math import isfinite

import numpy as np
import xarray as xr
from msgspec import structs

from symid.data import even_step
from symid.data.units import units_of
from symid.discovery.solution import Solution
from symid.discovery.vector_readings import notes_on_vectors
from symid.evidence.problem import Problem
from symid.evidence.source import Findings, Source
from symid.inference.posterior import Posterior
from symid.instrument.effect import EffectRecord
from symid.model.schema import AxisRecord, Provenance, VectorRecord, WallRecord
from symid.observation.faults import Fault
from symid.observation.flow_samples import GRIDDED_NOTE
from symid.observation.observations import Observations
from symid.observation.regions.masks import Region
from symid.symbolic.geometry import Geometry
from symid.symbolic.library import Constants, describe
from symid.symbolic.origins import level_names
from symid.symbolic.parser import spellings_in
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope
from symid.symbolic.solenoidal import constraint

Sums = Mapping[str, Mapping[str, float]]

CORRECTIONS = {
    "outliers": "Outliers, taken as missing",
    "clipped": "Clipped values, restored or taken as missing",
}


def units_in(records: Sequence[xr.Dataset], scope: Scope) -> dict[str, str]:
    """For each axis, field and control, the first unit that any record states, or none."""
    names = [*scope.array_axes, *scope.fields, *scope.controls]
    stated = {
        name: [units_of(record[name]) for record in records if name in record.variables] for name in names
    }
    return {name: next(filter(None, units), "") for name, units in stated.items()}


def _notes_on_ties(posterior: Posterior) -> Iterator[str]:
    for shape in posterior.law.ties:
        text = describe(posterior.diagnostics.as_term(shape.atoms[0]), posterior.law.dictionary.library.scope)
        if len(posterior.law.ties[shape]) > 1 and any(sign in text for sign in (" + ", " - ", "∇")):
            yield f"The terms of {text} share one coefficient, whose interval covers a fit of each alone."


def _notes_on_controls(
    by_run: Sequence[Mapping[str, float]], posteriors: Sequence[Posterior]
) -> Iterator[str]:
    parts = [
        p
        for posterior in posteriors
        for f in posterior.law.dictionary.library.fields
        for p, _ in posterior.law.right_side(f)
    ]
    used = level_names(*(e for part in parts for e in (part.factor, *part.arguments)))
    for name in dict.fromkeys(name for controls in by_run for name in controls):
        values = sorted({controls[name] for controls in by_run if name in controls})
        span = f"{name} = {values[0]:g}" + f" to {values[-1]:g}" * (len(values) > 1)
        if name in used:
            yield f"The control {span} is taken from the data, and was not fitted."
        else:
            yield f"The law does not depend on the scalar {span} of the data."


def _found_geometry(scope: Scope, posteriors: Sequence[Posterior]) -> tuple[Geometry, list[str]]:
    """Along an axis that may be a radius, that of the law's terms. With a note on what was not declared."""
    geometry, axis = scope.geometry, scope.geometry.curved_axis(scope.space)
    if geometry.kind == "sphere":
        angles = "radians" if geometry.radians else "degrees"
        return geometry, [f"The axes are angles in {angles} on a sphere, whose radius is the unit of length."]
    if geometry.kind != "radial":
        return geometry, []
    terms = [
        posterior.law.dictionary.terms[shape.term]
        for posterior in posteriors
        for shape in posterior.law.shapes
    ]
    curved = {term.geometry for term in terms if term.geometry and term.geometry.is_curved}
    if len(curved) == 1:
        return (curvature := curved.pop()), [f"The data shows {axis} to be a {curvature.kind} radius."]
    is_search = not (curved or posteriors[0].law.dictionary.library.declared)
    return Geometry(), [f"The law has no term that would make {axis} a radius."] * is_search


def _fitted_effects(
    observations: Observations, solutions: Sequence[Solution], posteriors: Sequence[Posterior]
) -> Iterator[EffectRecord]:
    """Each as the first equation that shows it has it."""
    fitted = [
        (s.evidence.sampling, p.law.nuisance_sizes()) for s, p in zip(solutions, posteriors, strict=True)
    ]
    for effect in observations.instrument.effects:
        reports = (
            effect.report_fitted(*sizes[effect.name], sampling)
            for sampling, sizes in fitted
            if effect.name in sizes
        )
        yield from islice(filter(None, reports), 1)


def _faults(observations: Observations) -> Iterator[EffectRecord]:
    for fault in observations.faults:
        at, values = (
            ([[fault.place]], [fault.start, fault.end]) if isinstance(fault, Fault) else ([], [fault.value])
        )
        yield EffectRecord("faulty probe", str(fault), field=fault.field, at=at, values=values)


def _constant_walls(problem: Problem) -> dict[str, dict[str, list[WallRecord]]]:
    """Those on the axes where none varies in time, as such a wall belongs to its own record."""
    records = {}
    for axis, by_field in problem.walls.items():
        points = problem.observations.records[0][axis].values
        if not any(callable(wall.value) for sides in by_field.values() for wall in sides):
            ends = float(points.min()), float(points.max())
            records[axis] = {f: list(map(WallRecord.of, sides, ends)) for f, sides in by_field.items()}
    return records


def _notes(source: Source, posteriors: Sequence[Posterior], findings: Sequence[Findings]) -> Iterator[str]:
    problem, observations = source.problem, source.observations
    yield from [GRIDDED_NOTE] * observations.is_interpolated
    yield from observations.notes
    yield from (*source.notes, *(problem.system.notes if problem.system else ()))
    yield from (note for finding in findings for note in finding.notes)
    yield from (note for posterior in posteriors for note in _notes_on_ties(posterior))
    yield from notes_on_vectors(observations, problem.system is not None)
    counts = findings[0].corrections
    yield from (f"{label}: {counts[kind]}." for kind, label in CORRECTIONS.items() if counts[kind])


def provenance_of_problem(problem: Problem, scope: Scope, constants: Constants, measured: Sums) -> Provenance:
    """What a model remembers of its data and its declarations, before anything is fitted."""
    observations, runs = problem.observations, problem.observations.runs
    with_sums = replace(scope, fields=tuple({*scope.fields, *measured})).with_eliminated
    units, controls = units_in(observations.records, scope), [dict(run.controls) for run in runs]
    steps = {
        axis: even_step(np.asarray(runs[0].samples[axis]))
        for axis in scope.array_axes
        if observations.is_gridded and axis in runs[0].samples.dims
    }
    axis_units = {axis: units[axis] for axis in scope.array_axes}
    declared = [r for effect in observations.instrument.effects for r in effect.report_declared(axis_units)]
    spellings = spellings_in(constants.text, with_sums)
    return Provenance(
        fields=list(scope.fields),
        axes=list(scope.space),
        periodic=list(observations.periodic),
        wrapping=[axis for axis in scope.space if all(axis in run.recording.wrapping_axes for run in runs)],
        grid={axis: AxisRecord(unit, steps.get(axis)) for axis, unit in axis_units.items()},
        units={name: units[name] for name in (*scope.fields, *scope.controls) if units[name]},
        controls=controls if any(controls) else [],
        accuracy={},
        noise={},
        ranges={},
        notes=[],
        measured={name: dict(weights) for name, weights in measured.items()},
        instrument=[*declared, *_faults(observations)],
        vectors={vector.name: VectorRecord.of(vector) for vector in scope.vectors},
        constraints=[
            to_text(constraint(vector, scope), scope) for vector in scope.vectors if vector.is_solenoidal
        ],
        geometry=scope.geometry.kind,
        radians=scope.geometry.radians,
        ansatz=[spellings.get(equation) or to_text(equation, with_sums) for equation in constants.ansatz],
        fixed=dict(constants.fixed),
        limits={
            name: [end if isfinite(end) else None for end in ends] for name, ends in constants.limits.items()
        },
        walls=_constant_walls(problem),
        region=observations.region or Region(1.0, ""),
        scale=dict.fromkeys(scope.array_axes, 1),
        hidden=[name for name in scope.fields if name not in observations.scope.fields],
    )


def provenance_of(
    source: Source,
    solutions: Sequence[Solution],
    posteriors: Sequence[Posterior],
    findings: Sequence[Findings],
) -> Provenance:
    """All that a model remembers beside its equations, from the posterior and findings of each solution."""
    geometry, on_geometry = _found_geometry(source.scope, posteriors)
    constants = posteriors[0].law.dictionary.library.constants
    known = provenance_of_problem(source.problem, source.scope, constants, findings[0].measured)
    notes = [
        *_notes(source, posteriors, findings),
        *on_geometry,
        *_notes_on_controls(known.controls, posteriors),
    ]
    fitted = [*_fitted_effects(source.observations, solutions, posteriors), *findings[0].effects]
    return structs.replace(
        known,
        accuracy={axis: order for finding in findings for axis, order in finding.accuracy.items()},
        noise={name: level for finding in findings[::-1] for name, level in finding.noise.items()},
        ranges=findings[0].ranges,
        notes=list(dict.fromkeys(notes)),
        evidence=source.name,
        instrument=sorted([*fitted, *known.instrument], key=lambda effect: not effect.declared),
        geometry=geometry.kind,
        radians=geometry.radians,
        decisions=list(source.log),
    )
