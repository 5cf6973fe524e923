"""What a model remembers of the experiment that it was fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from symid.data.units import units_of
from symid.discovery.driver import Solution
from symid.inference.posterior import Posterior
from symid.model.schema import AxisRecord, Provenance
from symid.observation.experiment import Experiment
from symid.observation.summary import Summary
from symid.printable import percent
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.library import describe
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
    for axis in found.coverage.coarse_axes:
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
        yield f"The summands of {text} share one coefficient. Its interval covers each of them on its own."


def _notes_on_runs(experiment: Experiment, solution: Solution) -> Iterator[str]:
    pieces = _assembler(solution).experiment.runs
    sizes = [sum(prod(run.samples.sizes.values()) for run in runs) for runs in (experiment.runs, pieces)]
    if len(pieces) > len(experiment.runs) or sizes[1] < sizes[0]:
        left = f" {percent(1 - sizes[1] / sizes[0])} of the samples lay in pieces too short to use." * (
            sizes[1] < sizes[0]
        )
        yield f"The record was cut at its pauses or empty stretches, and fitted as {len(pieces)} runs.{left}"
    yield from notes_on_controls([run.controls for run in experiment.runs])


def notes_on_controls(by_run: Sequence[Mapping[str, float]]) -> Iterator[str]:
    for name in dict.fromkeys(name for controls in by_run for name in controls):
        values = sorted({controls[name] for controls in by_run if name in controls})
        span = f"{values[0]:g}" + f" to {values[-1]:g}" * (len(values) > 1)
        yield f"The scalar {name} = {span} of the data was not used. To use it in a law, make it a field."


def provenance_of(experiment: Experiment, solutions: Sequence[Solution]) -> Provenance:
    scope, runs, first = experiment.scope, experiment.runs, solutions[0]
    units = {
        name: next(filter(None, (units_of(run.samples[name]) for run in runs)), "")
        for name in (*scope.array_axes, *scope.fields)
    }
    steps = zip(scope.array_axes, runs[0].domain.steps, strict=True)
    notes = [*(note for one in solutions for note in _notes_on_fit(one)), *_notes_on_runs(experiment, first)]
    counts = _summary(first).corrections
    notes += [f"{label}: {counts[kind]}." for kind, label in CORRECTIONS.items() if counts[kind]]
    return Provenance(
        fields=list(scope.fields),
        axes=list(scope.space),
        periodic=list(experiment.periodic),
        wrapping=[axis for axis in scope.space if all(axis in run.recording.wrapping_axes for run in runs)],
        grid={axis: AxisRecord(units[axis], step) for axis, step in steps},
        units={field: units[field] for field in scope.fields if units[field]},
        controls=[dict(run.controls) for run in runs] if any(run.controls for run in runs) else [],
        accuracy=_accuracies(solutions, scope.array_axes),
        noise={field: _assembler(first).noise_std(field) for field in scope.fields},
        ranges={f: _true_range(first, f) for f in scope.fields if f not in experiment.complex_fields},
        notes=list(dict.fromkeys(notes)),
    )
