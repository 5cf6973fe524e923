"""Whether to believe an equation, and why, in plain words. Every status is set here."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from symid.inference.choices import DOUBT_LEVEL, LAWLESS_SHARE, ROWS_PER_PARAMETER
from symid.inference.omissions import Cause
from symid.inference.posterior import OtherDelay, OtherForm, OtherTerms, Posterior
from symid.inference.shapes import Spline
from symid.inference.transformation import inverse_of
from symid.printable import percent
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.library import describe, spelled
from symid.symbolic.origins import level_names

Status = Literal["identified", "ambiguous", "approximate", "none"]
# From best to worst.
STATUSES: tuple[Status, ...] = get_args(Status)


class Verdict(NamedTuple):
    status: Status
    reason: str


IDENTIFIED = Verdict(
    "identified", "The residual is what noise and discretisation explain, and no rival fits as well."
)
# For an equation that no longer is what was fitted.
EDITED = Verdict(
    "approximate", "The model was edited after the fit, whose verdict, intervals and Psi do not apply to it."
)

# For one that was refined, and had rivals before.
UNSEARCHED = Verdict(
    "ambiguous",
    'Other terms fitted about as well before it was refined. A search with evidence="latent" may tell.',
)

UNRESOLVED_RELAXATION = (
    "The frames are too far apart to resolve the relaxation: the field forgets too much of one frame before "
    "the next. Record several frames within its correlation time."
)
_OMISSIONS = {
    Cause.HIDDEN_FIELD: (
        "The residual follows the field's past, or the coefficients drift in time. A field that was not "
        "measured would do that, and shift the coefficients. Measure it, or compare with a shorter record."
    ),
    Cause.SOURCE: (
        "The residual has a smooth pattern in space or time, as a source that the law lacks would leave. "
        "Declare one, such as s(x) or s(t), or record a blank."
    ),
    Cause.PROBES: (
        "The residual differs from place to place. The probes or pixels may differ in offset, gain or "
        "position, or the medium may be uneven. Calibrate them, or declare a coefficient such as D(x)."
    ),
    Cause.FLICKER: (
        "The residual follows the field with a factor that changes in time, as flicker or a field that was "
        "not measured would make it. Divide each frame by a reference, or declare r(t)*u."
    ),
}


def judge(posterior: Posterior, lhs: FieldDerivative) -> Verdict:
    """The verdict on the equation with this left side: the first objection, if there is any."""
    return next(_objections(posterior, lhs), IDENTIFIED)


def overall(verdicts: Mapping[str, Verdict]) -> Verdict:
    """The verdict on a system, from those of its equations by their left sides: the worst stands."""
    lhs, worst = max(verdicts.items(), key=lambda pair: STATUSES.index(pair[1].status))
    if all(verdict == worst for verdict in verdicts.values()):
        return worst
    return Verdict(worst.status, f"In the equation for {lhs}: {worst.reason}")


def _objections(posterior: Posterior, lhs: FieldDerivative) -> Iterator[Verdict]:
    """From the gravest to the mildest."""
    found, library = posterior.diagnostics, posterior.estimate.dictionary.library
    if found.is_still:
        yield Verdict("none", "The field does not change, so there is no law to find.")
    shape = posterior.law.transformation_of(lhs)
    if shape and inverse_of(posterior.law, shape, found.coverage) is None:
        name, rate = posterior.estimate.dictionary.terms[shape.term].name, spelled(lhs, library.scope)
        yield Verdict(
            "none",
            f"{name} degenerated: it is not monotone, so it does not determine {rate}. "
            f"Put {rate} alone on the left.",
        )
    missing = ", ".join(describe(term, library.scope) for term in found.missing)
    advice = f" These terms outside the ansatz would help: {missing}." if missing else ""
    if not found.has_terms:
        yield Verdict("none", f"No term of the ansatz explains a clear part of the change.{advice}")
    if found.unexplained > LAWLESS_SHARE:
        left = f"{percent(found.unexplained)} of the change unexplained, beyond the noise"
        yield Verdict("none", f"The best equation leaves {left}.{advice}")
    if not found.predicts:
        yield Verdict("none", f"The best equation is mostly noise, and hardly predicts the change.{advice}")
    for name, share in found.coverage.divergences.items():
        yield Verdict(
            "approximate",
            f"div({name}) is not zero in the data, but {percent(share)} of its summands. Check the order and "
            "the signs of the components and the scale of each axis. A plane through a flow in space has "
            "such a divergence too.",
        )
    if missing or found.is_incomplete:
        left = (
            f"{percent(found.unexplained)} of the change is"
            if found.unexplained
            else "Structure is left that is"
        )
        cause = _broken_tie(posterior) or (
            "No built-in term would help: the cause may be another field, a source, errors of the probes, "
            "blur, or coarse sampling."
        )
        yield Verdict("approximate", f"{left} neither this law nor noise.{advice or ' ' + cause}")
    if posterior.law.is_in_conflict:
        limited = ", ".join(posterior.law.named.at_limits)
        cause = f"the bounds of {limited} allow" if limited else "the constants that its terms share allow"
        yield Verdict("approximate", f"The data asks for other coefficients than {cause}.")
    if found.latent and not found.latent.is_converged:
        yield Verdict(
            "approximate",
            "The fit of the latent field did not converge, so its coefficients and intervals may be off. "
            "Declare fewer terms or the walls, or add samples.",
        )
    if lhs.field in found.ill_posed:
        yield Verdict(
            "approximate",
            "The equation is ill-posed: the shorter a wave, the faster it grows. It may stand in for a "
            "field that was not measured, a source, or errors of the probes. Measure or declare those.",
        )
    for doubt in _doubts(posterior, lhs.field):
        yield Verdict("ambiguous", doubt)


def _broken_tie(posterior: Posterior) -> str:
    estimate, scope = posterior.estimate, posterior.estimate.dictionary.library.scope
    if not (ties := estimate.broken_ties(estimate.support, estimate.for_selection)):
        return ""
    return (
        f"The summands of {describe(posterior.diagnostics.as_term(min(ties)), scope)} seem to have different "
        "coefficients. Check the scale of each axis, or give each summand an unknown of its own."
    )


def _doubts(posterior: Posterior, field: str) -> Iterator[str]:
    """Why a law that explains the data may still not be the true one."""
    estimate, kinds = posterior.estimate, [type(rival) for rival in posterior.rivals_in(field)]
    is_builtin = not estimate.dictionary.library.declared
    found, scope = posterior.diagnostics, estimate.dictionary.library.scope
    if found.latent and not found.latent.is_determined:
        yield (
            "Other constants fit as well with other hidden fields, so only combinations of them are known. "
            "Measure those fields, fix a constant, or record faster and finer changes."
        )
    for name in posterior.law.unfitted_formulas:
        yield (
            "The data does not settle "
            f"{', '.join(estimate.dictionary.library.constants.formulas[name].names)}, "
            f"so their formula is shown as the free curve {name}. Fix one of them, or record a wider range."
        )
    if found.identity:
        terms = ", ".join(describe(found.as_term(atom), scope) for atom in found.identity)
        yield (
            f"The terms {terms} nearly cancel throughout, so they may only restate how one field was derived "
            "from others. Leave the derived field out, or declare an ansatz without one of them."
        )
    if found.coverage.coarse_axes == ("t",) and estimate.moments.is_projected:
        yield UNRESOLVED_RELAXATION
    elif found.coverage.coarse_axes and estimate.moments.is_projected:
        yield (
            "The field seems to fluctuate between the points too, which shifts the coefficients and bends "
            "the curves. They hold only at this spacing. Sample space more closely."
        )
    elif axes := found.coverage.coarse_axes:
        yield (
            f"The samples in {axes[0]} are too few or too far apart for its derivatives, which shifts "
            f"coefficients and makes false terms. Sample {axes[0]} more closely, or crop the record "
            f"{'to a few features' if found.latent else 'and fit it through a latent field'}."
        )
    if found.replaces_ill_posed:
        yield (
            "An ill-posed law fits better, which hints at a field that was not measured, a source, or errors "
            "of the probes. Measure or declare those."
        )
    if found.mimicked:
        terms = ", ".join(describe(found.as_term(atom), scope) for atom in found.mimicked)
        cause = "Uneven light, bleaching or blur" if estimate.moments.is_lit else "Blur, binning or exposure"
        yield (
            f"{cause} would look like {terms}, so that was left out, but it may be real. "
            "Declare what you know of the instrument, or make a sharper and more even record."
        )
    if found.overcorrected:
        terms = ", ".join(describe(found.as_term(atom), scope) for atom in found.overcorrected)
        yield (
            f"With another blur or exposure than was declared, the law would not need {terms}. "
            "Check that it is a standard deviation, in the units of the coordinates."
        )
    if found.omission:
        yield _OMISSIONS[found.omission]
    if count := kinds.count(OtherTerms):
        yield (
            f"{count} other choice{'s' * (count > 1)} of terms fit{'s' * (count == 1)} about as well. "
            "A run from another initial state, with more wavelengths and amplitudes or less noise, "
            "would tell them apart."
        )
    if (rows := estimate.moments.gram.rows) < ROWS_PER_PARAMETER * (estimate.support.size + 1):
        yield f"The data gives only {rows} equations, too few to test a law. Record more points or frames."
    if is_builtin and (axes := found.coverage.uniform_axes):
        yield (
            f"Nothing varies along {axes[0]}, so any derivative along it may be added. "
            "Start from an uneven state."
        )
    used = level_names(*(part.factor for part, _ in posterior.law.right_side(field)))
    for name in (name for name in scope.controls if is_builtin and name in used):
        if len(set(found.coverage.states.get(name, ()))) == 2:
            yield f"Any dependence on {name} looks straight between two values of it. Add a run at a third."
    if is_builtin and len(estimate.support.curves) > 1:
        yield (
            "Several free curves can mimic much, above all in a record that repeats itself. "
            "Check the equation on a run from another initial state."
        )
    splines = [estimate.dictionary.terms[s.term] for s in posterior.law.shapes if isinstance(s, Spline)]
    if is_builtin and any(any(term.parts[0].outer) for term in splines):
        yield (
            "A flux with no closed form can stand in for terms that the built-in ansatz lacks, such as a "
            "mobility that varies. Declare the form that you expect, and compare."
        )
    if scope.space and (atoms := found.instrumental):
        yield (
            f"The term {describe(found.as_term(atoms[0]), scope)} does so little in this record that "
            "bleaching, drift or uneven light could have made it. A blank or a longer record would tell."
        )
    if found.is_faint:
        yield (
            "The terms barely stand out of the noise, so others as large may hide in it. "
            "Less noise or more data would tell."
        )
    doubtful = [estimate.dictionary.terms[term] for term in posterior.law.doubtful_terms]
    if doubtful := [term for term in doubtful if field in term.fields]:
        yield (
            f"The interval of a coefficient of {describe(doubtful[0], scope)} holds zero, so it may not be "
            "there. Less noise or more data would tell."
        )
    if tie := _broken_tie(posterior):
        yield tie
    if is_builtin and any(estimate.dictionary.terms[term].is_source for term in estimate.kept_terms):
        yield (
            "A source that is the same everywhere cannot be told from a drift of the instrument's zero. "
            "A record of a blank would tell."
        )
    if found.fails_j_test(DOUBT_LEVEL):
        yield (
            "The residual has a faint structure, which chance gives less than once in a hundred times. "
            "A field that was not measured, or a flaw of the apparatus, may shift the coefficients. "
            "Another run would tell."
        )
    if OtherForm in kinds:
        yield (
            "The terms are settled, but other closed forms fit a curve as well. Less noise, "
            "or a wider range of its argument, would tell them apart."
        )
    if OtherDelay in kinds:
        yield "Other delays fit as well, as they do for a periodic record. A transient would tell them apart."
