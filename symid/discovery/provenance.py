"""What a model remembers of the experiment that it was fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isfinite, prod

import xarray as xr
from msgspec import structs

from symid.data.units import units_of
from symid.discovery.driver import Solution
from symid.discovery.vector_readings import notes_on_vectors
from symid.inference.posterior import Posterior
from symid.model.schema import AxisRecord, Provenance, VectorRecord
from symid.observation.experiment import Experiment
from symid.observation.summary import Summary
from symid.printable import percent
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.geometry import Geometry
from symid.symbolic.library import describe
from symid.symbolic.origins import level_names
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope
from symid.symbolic.solenoidal import constraint
from symid.weakform.assembler import Assembler
from symid.weakform.source import WeakForm

# The extremes of a million noisy values lie about this many deviations beyond the true ones.
NOISE_REACH = 4.0
CORRECTIONS = {
    "outliers": "Outliers, taken as missing",
    "clipped": "Clipped values, restored or taken as missing",
}


def _assembler(solution: Solution) -> Assembler:
    assert isinstance(solution.source, WeakForm)
    return solution.source.assembler


def _summary(solution: Solution) -> Summary:
    assert solution.summary is not None
    return solution.summary


def _true_range(solution: Solution, field: str) -> list[float]:
    """The values that a real field took, less what noise added to its extremes."""
    assembler, extremes = _assembler(solution), _summary(solution).fields[field]
    denoised = assembler.sample(FieldDerivative.of(field, (0,) * len(assembler.experiment.scope.axes)))
    margin = NOISE_REACH * assembler.noise_std(field)
    return [
        float(min(extremes.low + margin, denoised.min())),
        float(max(extremes.high - margin, denoised.max())),
    ]


def _accuracies(solutions: Sequence[Solution], axes: Sequence[str]) -> dict[str, int]:
    """By space axis, the accuracy of a stencil that was asked for, or that the data obeys."""
    every = [_assembler(solution).requirements for solution in solutions]
    if every[0].accuracy:
        return dict.fromkeys(axes[1:], every[0].accuracy)
    return {axes[axis]: accuracy for requirements in every for axis, accuracy in requirements.stencils}


def _notes_on_fit(solution: Solution) -> Iterator[str]:
    """What a reader should know, whatever the verdict."""
    found, dictionary = solution.posterior.diagnostics, solution.posterior.estimate.dictionary
    for axis in () if solution.forces else found.coverage.coarse_axes:
        yield (
            f"The sampling in {axis} is too coarse: there are few samples, or features that span fewer than "
            "about six. Derivatives along it, and terms of high order, are unreliable."
        )
    for term, is_selectable in zip(dictionary.terms, dictionary.is_selectable, strict=True):
        if term.transforms_lhs and not is_selectable:
            yield f"The rate is too noisy to show a bend of {term.name}, which was taken to be the identity."
    yield from notes_on_ties(solution.posterior)


def notes_on_ties(posterior: Posterior) -> Iterator[str]:
    for shape in posterior.law.ties:
        text = describe(posterior.diagnostics.as_term(shape.atoms[0]), posterior.law.dictionary.library.scope)
        if len(posterior.law.ties[shape]) > 1 and any(sign in text for sign in (" + ", " - ", "∇")):
            yield f"The summands of {text} share one coefficient. Its interval covers each on its own."


def _notes_on_runs(experiment: Experiment, solution: Solution) -> Iterator[str]:
    pieces = _assembler(solution).experiment.runs
    sizes = [sum(prod(run.samples.sizes.values()) for run in runs) for runs in (experiment.runs, pieces)]
    if len(pieces) > len(experiment.runs) or (sizes[1] < sizes[0] and not solution.forces):
        left = f" {percent(1 - sizes[1] / sizes[0])} of the samples lay in pieces too short to use." * (
            sizes[1] < sizes[0]
        )
        yield f"The record was cut at its pauses or empty stretches, and fitted as {len(pieces)} runs.{left}"
    yield from notes_on_vectors(experiment, solution.posterior.estimate.dictionary.library.declared)


def _notes_on_controls(
    by_run: Sequence[Mapping[str, float]], posteriors: Sequence[Posterior]
) -> Iterator[str]:
    parts = [
        p for one in posteriors for f in one.law.dictionary.library.fields for p, _ in one.law.right_side(f)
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
    terms = [one.law.dictionary.terms[shape.term] for one in posteriors for shape in one.law.shapes]
    curved = {term.geometry for term in terms if term.geometry and term.geometry.is_curved}
    if len(curved) == 1:
        return (found := curved.pop()), [f"The data shows {axis} to be a {found.kind} radius."]
    is_search = not (curved or posteriors[0].law.dictionary.library.declared)
    return Geometry(), [f"The law has no term that would make {axis} a radius."] * is_search


def with_scope(provenance: Provenance, scope: Scope, posteriors: Sequence[Posterior]) -> Provenance:
    """With the vectors, the geometry, the controls and the ansatz of these laws."""
    geometry, notes = _found_geometry(scope, posteriors)
    constants = posteriors[0].law.dictionary.library.constants
    wider = replace(scope, fields=tuple({*scope.fields, *provenance.measured})).with_eliminated
    return structs.replace(
        provenance,
        vectors={one.name: VectorRecord.of(one) for one in scope.vectors},
        constraints=[to_text(constraint(one, scope), scope) for one in scope.vectors if one.is_solenoidal],
        geometry=geometry.kind,
        radians=geometry.radians,
        ansatz=[to_text(equation, wider) for equation in constants.ansatz],
        fixed=dict(constants.fixed),
        limits={
            name: [end if isfinite(end) else None for end in own] for name, own in constants.limits.items()
        },
        notes=[*provenance.notes, *notes, *_notes_on_controls(provenance.controls, posteriors)],
    )


def stated_units(records: Sequence[xr.Dataset], names: Sequence[str]) -> dict[str, str]:
    """The first that any record states for each, or none."""
    return {
        name: next(
            filter(None, (units_of(record[name]) for record in records if name in record.variables)), ""
        )
        for name in names
    }


def units_in(records: Sequence[xr.Dataset], scope: Scope) -> dict[str, str]:
    return stated_units(records, [*scope.axes, *scope.fields, *scope.controls])


def provenance_of(
    experiment: Experiment, solutions: Sequence[Solution], remarks: Sequence[str]
) -> Provenance:
    scope, runs, first = experiment.scope, experiment.runs, solutions[0]
    units = stated_units(experiment.records, [*scope.array_axes, *scope.fields, *scope.controls])
    steps = zip(scope.array_axes, runs[0].domain.steps, strict=True)
    notes = [
        *remarks,
        *(note for one in solutions for note in _notes_on_fit(one)),
        *_notes_on_runs(experiment, first),
    ]
    counts = _summary(first).corrections
    notes += [f"{label}: {counts[kind]}." for kind, label in CORRECTIONS.items() if counts[kind]]
    return Provenance(
        fields=list(scope.fields),
        axes=list(scope.space),
        periodic=list(experiment.periodic),
        wrapping=[axis for axis in scope.space if all(axis in run.recording.wrapping_axes for run in runs)],
        grid={axis: AxisRecord(units[axis], step) for axis, step in steps},
        units={field: units[field] for field in (*scope.fields, *scope.controls) if units[field]},
        controls=[dict(run.controls) for run in runs] if any(run.controls for run in runs) else [],
        accuracy=_accuracies(solutions, scope.array_axes),
        noise={field: _assembler(first).noise_std(field) for field in scope.fields},
        ranges={f: _true_range(first, f) for f in scope.fields if f not in experiment.complex_fields},
        notes=list(dict.fromkeys(notes)),
    )
