"""What a model remembers of the survey to which its latent field was fitted."""

from collections.abc import Iterator, Sequence

import numpy as np

from symid.data import controls_of
from symid.discovery.driver import Source
from symid.discovery.provenance import notes_on_ties, stated_units
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.inference.posterior import Posterior
from symid.latent.ridge import UNDETERMINED
from symid.latent.source import LatentSource
from symid.model.schema import AxisRecord, Provenance
from symid.observation.survey import Survey


def _notes_on_field(source: LatentSource, posterior: Posterior) -> Iterator[str]:
    field, law = source.field, posterior.law
    half_widths = DEVIATIONS_FOR_95 * np.sqrt(np.diag(law.parameters.covariance))
    terms = {shape: law.dictionary.terms[shape.term] for shape in law.shapes}
    loose = [
        term.name
        for shape, term in terms.items()
        if not term.arity and (half_widths[law.place(shape)] > UNDETERMINED * abs(law.theta(shape))).any()
    ]
    if loose and field.problem.hidden:
        yield (
            f"The data does not determine {', '.join(loose)}: other values fit as well, with "
            "other hidden fields. "
            "Only combinations of them may be known, and their intervals are rough."
        )


def latent_provenance(
    survey: Survey, source: Source, posterior: Posterior, notes: Sequence[str]
) -> Provenance:
    assert isinstance(source, LatentSource)
    problem, scope = source.field.problem, source.field.problem.library.scope
    units = stated_units(survey.records, [*scope.array_axes, *problem.sums, *scope.controls])
    controls = [controls_of(record) for record in survey.records]
    values = {field: source.values_of(field) for field in scope.fields}
    return Provenance(
        fields=list(scope.fields),
        axes=list(scope.space),
        periodic=list(survey.periodic),
        wrapping=list(survey.periodic),
        grid={axis: AxisRecord(units[axis], None) for axis in scope.array_axes},
        units={field: units[field] for field in (*scope.fields, *scope.controls) if units.get(field)},
        controls=controls if any(controls) else [],
        accuracy={},
        noise=dict(zip(problem.sums, np.sqrt(source.field.weights.noises).tolist(), strict=True)),
        ranges={field: [float(own.min()), float(own.max())] for field, own in values.items()},
        notes=[
            *notes,
            *_notes_on_field(source, posterior),
            *notes_on_ties(posterior),
        ],
        evidence="latent",
        measured={name: dict(weights) for name, weights in problem.sums.items()},
    )
