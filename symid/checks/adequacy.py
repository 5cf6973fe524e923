"""Checks of whether a law explains the record at all, and whether it explains all but the noise."""

from symid.checks.rule import Subject, rule
from symid.inference.choices import LAWLESS_SHARE, RIVAL_LEVEL
from symid.inference.transformation import inverse_spline
from symid.inference.verdict import Check, Criterion
from symid.printable import percent
from symid.symbolic.library import as_ansatz_text


def _advice(subject: Subject) -> str:
    missing = subject.listed(subject.diagnostics.missing)
    return missing and f" These terms outside the ansatz would help: {missing}."


def describe_broken_tie(subject: Subject) -> str:
    """A sentence on a coefficient that several summands share, if the data gives them different ones."""
    estimate = subject.posterior.estimate
    ties = sorted(estimate.broken_ties(estimate.support, estimate.for_selection))
    return (
        f"The summands of {subject.listed(ties[:1])} seem to have different coefficients. Check the scale of "
        "each axis, or give each summand an unknown of its own."
    ) * bool(ties)


@rule("change", "none", "The field changes by more than rounding error.")
def change(subject: Subject, criterion: Criterion) -> Check:
    is_still = subject.diagnostics.is_still
    return criterion.result(is_still and "The field does not change, so there is no law to find.")


@rule("monotone-left-side", "none", "The left side determines the rate.")
def monotone_left_side(subject: Subject, criterion: Criterion) -> Check:
    law, rate = subject.posterior.law, as_ansatz_text(subject.lhs, subject.library.scope)
    shape = law.transformation_of(subject.lhs)
    if not shape or inverse_spline(law, shape, subject.diagnostics.coverage) is not None:
        return criterion.result("")
    return criterion.result(
        f"{law.dictionary.terms[shape.term].name} degenerated: it is not monotone, so it does not determine "
        f"{rate}. Put {rate} alone on the left."
    )


@rule("any-term", "none", "Some term explains a clear part of the change.")
def any_term(subject: Subject, criterion: Criterion) -> Check:
    return criterion.result(
        not subject.diagnostics.has_terms
        and f"No term of the ansatz explains a clear part of the change.{_advice(subject)}"
    )


@rule("explained-share", "none", "The law explains most of the change beyond the noise.")
def explained_share(subject: Subject, criterion: Criterion) -> Check:
    share = subject.diagnostics.unexplained
    return criterion.result(
        share > LAWLESS_SHARE
        and f"The best equation leaves {percent(share)} of the change unexplained, beyond the noise."
        + _advice(subject),
        effect=share,
    )


@rule("predictive", "none", "The law's terms bring less noise than they explain.")
def predictive(subject: Subject, criterion: Criterion) -> Check:
    return criterion.result(
        not subject.diagnostics.predicts
        and f"The best equation is mostly noise, and hardly predicts the change.{_advice(subject)}"
    )


@rule("lack-of-fit", "approximate", "Only noise and discretisation are left, and no further term would help.")
def lack_of_fit(subject: Subject, criterion: Criterion) -> Check:
    diagnostics, objection = subject.diagnostics, ""
    if diagnostics.missing or diagnostics.is_incomplete:
        share = diagnostics.unexplained
        left = f"{percent(share)} of the change is" if share else "Structure is left that is"
        cause = (
            _advice(subject).strip()
            or describe_broken_tie(subject)
            or "No built-in term would help: the cause may be another field, a source, errors of the probes, "
            "blur, or coarse sampling."
        )
        objection = f"{left} neither this law nor noise. {cause}"
    return criterion.result(objection, diagnostics.j_test, diagnostics.unexplained)


@rule("shared-constants", "approximate", "The data agrees with the ansatz's shared constants and bounds.")
def shared_constants(subject: Subject, criterion: Criterion) -> Check:
    law = subject.posterior.law
    limited, chance = ", ".join(law.named.at_limits), law.conflict_chance
    cause = f"the bounds of {limited} allow" if limited else "the constants that its terms share allow"
    objection = chance < RIVAL_LEVEL and f"The data asks for other coefficients than {cause}."
    return criterion.result(objection, chance if law.named.freedom else None)


@rule("well-posed", "approximate", "Short waves do not grow without bound.")
def well_posed(subject: Subject, criterion: Criterion) -> Check:
    return criterion.result(
        subject.lhs.field in subject.diagnostics.ill_posed
        and "The equation is ill-posed: the shorter a wave, the faster it grows. It may stand in for a "
        "field that was not measured, a source, or errors of the probes. Measure or declare those."
    )
