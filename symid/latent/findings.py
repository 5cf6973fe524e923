"""What a latent field shows of the detector, and of constants that a hidden field leaves open."""

from collections.abc import Iterator

import numpy as np

from symid.inference.choices import DEVIATIONS_FOR_95
from symid.inference.law import Law
from symid.inference.moments import Moments
from symid.instrument.detector import CountingNoise
from symid.instrument.effect import EffectRecord
from symid.latent.field import LatentField, linearisation_at
from symid.latent.probes import split_by_group

# A constant whose half-width is above this share of it is not even known within a factor of two.
UNDETERMINED = 0.5


def describe_undetermined(law: Law) -> Iterator[str]:
    """Yield a sentence on the constants that are not known within half their size, if there are any."""
    half_widths = DEVIATIONS_FOR_95 * np.sqrt(np.diag(law.parameters.covariance))
    terms = {shape: law.dictionary.terms[shape.term] for shape in law.shapes}
    loose = [
        term.name
        for shape, term in terms.items()
        if not term.arity and (half_widths[law.place(shape)] > UNDETERMINED * abs(law.theta(shape))).any()
    ]
    if loose:
        yield (
            f"The data does not determine {', '.join(loose)}: other values fit as well, with other hidden "
            "fields. Only combinations of them may be known, and their intervals are rough."
        )


def report_detector(field: LatentField, moments: Moments) -> Iterator[EffectRecord]:
    """Report the shape of the noise, and the likeliest error of each probe or frame, in the first run."""
    names, run, scales = list(field.problem.sums), field.runs[0], field.weights.error_scales
    for name, (is_counted, precisions) in run.precisions.items():
        if is_counted:
            text = f"The values of {name} are counts, and were given a variance in proportion to their mean."
            yield EffectRecord(CountingNoise.name, text, field=name)
        else:
            place = ", ".join(f"{x:.4g}" for x in run.samples[name].places[precisions.argmin(), 1:])
            ratio = np.sqrt(precisions.max() / precisions.min())
            text = f"The probe of {name} at {place} has {ratio:.2g} times the usual noise."
            yield EffectRecord("unequal noise", text, field=name)
    if not scales:
        return
    point = linearisation_at(moments.dictionary.features, moments.pilot, moments.pilot[:, None])
    probes = run.linearise(field.states[0], field.weights, point).probes
    for group, in_units in split_by_group(probes.groups, probes.marginalise(scales).errors[:, 0]):
        axes = field.problem.library.scope.space
        yield group.effect.report_errors(names[group.variable], group.places, group.unit * in_units, axes)
