"""The record of a law that was fitted on cells, with its sources and maps."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy
from msgspec.structs import replace
from sympy.core.function import AppliedUndef

from symid.inference.choices import DEVIATIONS_FOR_95
from symid.model.refitted import record_of_prediction
from symid.model.schema import Curve, ModelRecord, Provenance, StoredSpline
from symid.prediction.modal.assessment import CellAssessment, FittedFunction
from symid.printable import range_text
from symid.symbolic.field_derivatives import summands
from symid.symbolic.hidden import IMMOBILE
from symid.symbolic.printing import to_text
from symid.symbolic.scope import TIME


def _curve(name: str, function: FittedFunction, term: str) -> Curve:
    (at,), values = function.nodes.places, function.on_grid(function.values)
    reach = DEVIATIONS_FOR_95 * function.on_grid(function.deviations)
    low, high = values - reach, values + reach
    if function.nodes.split.is_diffusivity(name):
        low, high = (values * np.exp(sign * np.minimum(reach / values, np.log(1e3))) for sign in (-1, 1))
    samples = at.tolist(), values.tolist(), low.tolist(), high.tolist()
    return Curve(name, function.nodes.axes[0], term, "spline", None, at[[0, -1]].tolist(), *samples, [])


def _describe(name: str, function: FittedFunction) -> str:
    """Where a source lies, when it is on, or between which levels any other function lies."""
    split, nodes, grid = function.nodes.split, function.nodes, function.on_grid(function.values)
    peak = grid.flat[np.argmax(abs(grid))]
    excess = (grid / (peak or 1) - 0.5).clip(0) * nodes.is_node
    if name == split.source and 0 < np.mean(excess > 0) < 0.5:
        centre = [np.average(along, weights=excess) for along in np.meshgrid(*nodes.places, indexing="ij")]
        # Adding zero drops the sign of a centre that rounds to it.
        centre = [
            round(at, 3 - int(np.log10(np.ptp(along)))) + 0
            for at, along in zip(centre, nodes.places, strict=True)
        ]
        place = ", ".join(f"{axis} = {at:.4g}" for axis, at in zip(nodes.axes, centre, strict=True))
        return f"The source {name} reaches {peak:.3g}, and its strongest part is centred at {place}."
    switches = np.flatnonzero(np.diff(np.r_[False, excess.ravel() > 0, False]))
    if nodes.axes == (TIME,) and split.is_modulated and function.is_sharp and len(switches) < 8:
        spans = nodes.movie.times[switches].reshape(-1, 2)
        return f"The source is on {' and '.join(f'from t = {range_text(*ends)}' for ends in spans)}."
    kind = "has sharp edges" if function.is_sharp else "is smooth"
    return f"{name} {kind}, and runs from {range_text(function.values.min(), function.values.max(), 3)}."


def _notes(assessment: CellAssessment) -> Iterator[str]:
    fit, scope = assessment.fit, assessment.fit.split.law.scope
    scale = dict(zip(scope.array_axes, fit.movies[0].scale, strict=True))
    bins = " and ".join(f"{count} along {axis}" for axis, count in scale.items() if count > 1)
    yield f"The constants were fitted by simulating the law{f', on bins of {bins}' * bool(bins)}."
    for name, weights in fit.split.law.sums.items():
        if len(weights) > 1:
            total = sympy.Add(*(sympy.nsimplify(w) * scope.field(f) for f, w in weights.items()))
            yield f"What was measured is {name} = {to_text(total, scope)}."
    if fit.is_tied and sympy.Symbol(IMMOBILE) in fit.named:
        yield f"Of the pattern in the first frame, {fit.named[sympy.Symbol(IMMOBILE)]:.1%} does not move."
    yield from (_describe(*pair) for pair in assessment.functions.items())
    if assessment.scatters:
        between = " or ".join(assessment.scatters)
        yield f"The law is only roughly true, so its intervals are the widest scatter between {between}."


def record_on_cells(
    assessment: CellAssessment, provenance: Provenance, dropped: Mapping[str, Sequence[str]]
) -> ModelRecord:
    """`dropped` has, by left side, the terms that were left out."""
    fit, functions = assessment.fit, assessment.functions
    law, movie = fit.split.law, fit.movies[0]
    fields = dict(zip(movie.names, movie.denoised.values.swapaxes(0, 1), strict=True))
    provenance = replace(
        provenance,
        noise=dict(zip(movie.names, (movie.noise * np.sqrt(np.prod(movie.scale))).tolist(), strict=True)),
        ranges={
            name: [float(v.min()), float(v.max())] for name, v in fields.items() if name in law.scope.fields
        },
        scale=dict(zip(law.scope.array_axes, movie.scale, strict=True)),
        notes=[*provenance.notes, *_notes(assessment)],
        evidence="cells",
    )
    names = {constant: constant.name for constant in assessment.values}
    record = record_of_prediction(assessment, provenance, names, dropped)
    equations = []
    for equation, written in zip(record.equations, law.equations, strict=True):
        terms = {c.name: s for s in summands(written.rhs) for c in s.atoms(AppliedUndef) if len(c.args) == 1}
        curves = [_curve(n, functions[n], to_text(s, law.scope)) for n, s in terms.items() if n in functions]
        equations.append(replace(equation, curves=curves))
    return replace(
        record,
        equations=equations,
        splines={name: StoredSpline.of(function.curve) for name, function in functions.items()},
        deviations={name: StoredSpline.of(f.spline(f.deviations)) for name, f in functions.items()},
    )
