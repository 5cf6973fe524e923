"""Checks of whether a law that explains the record is the only one that does."""

from symid.checks.adequacy import describe_broken_tie
from symid.checks.rule import Subject, rule
from symid.inference.choices import ROWS_PER_PARAMETER, TEST_LEVEL
from symid.inference.omissions import Cause
from symid.inference.posterior import OtherDelay, OtherForm, OtherTerms, Rival
from symid.inference.shapes import Spline
from symid.inference.verdict import Check, Criterion
from symid.symbolic.origins import level_names

_DECLARED = "It applies only to the built-in ansatz."
_OMISSIONS = {
    Cause.HIDDEN_FIELD: (
        "The residual is correlated with the field's past, or the coefficients drift in time. A hidden field "
        "would do that, and shift the coefficients. Measure it, or compare with a shorter record."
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


def _count_rivals(subject: Subject, kind: type[Rival]) -> int:
    return sum(isinstance(rival, kind) for rival in subject.posterior.rivals_in(subject.lhs.field))


@rule("settled-formulas", "ambiguous", "The data settles the constants inside each declared formula.")
def settled_formulas(subject: Subject, criterion: Criterion) -> Check:
    if not subject.library.constants.formulas:
        return criterion.not_run("The ansatz declares no formula.")
    curve = next(iter(subject.posterior.law.unfitted_formulas), "")
    return criterion.result(
        curve
        and f"The data does not settle {', '.join(subject.library.constants.formulas[curve].names)}, so "
        f"their formula is shown as the free curve {curve}. Fix one of them, or record a wider range."
    )


@rule("identity", "ambiguous", "No terms merely restate how one field was derived from others.")
def no_identity(subject: Subject, criterion: Criterion) -> Check:
    if not subject.posterior.estimate.moments.has_plain_columns:
        return criterion.not_run("It needs the terms themselves, which this source only has in projection.")
    atoms = subject.diagnostics.identity
    return criterion.result(
        atoms
        and f"The terms {subject.listed(atoms)} nearly cancel throughout, so they may only restate how "
        "one field was derived from others. Leave the derived field out, or declare an ansatz without one."
    )


@rule("ill-posed-rival", "ambiguous", "No ill-posed law was set aside that fitted better.")
def no_ill_posed_rival(subject: Subject, criterion: Criterion) -> Check:
    return criterion.result(
        subject.posterior.estimate.replaces_ill_posed
        and "An ill-posed law fits better, which hints at a field that was not measured, a source, or errors "
        "of the probes. Measure or declare those."
    )


@rule("mimicry", "ambiguous", "No term was left out in favour of an effect of the instrument.")
def no_mimicry(subject: Subject, criterion: Criterion) -> Check:
    atoms, effects = subject.diagnostics.mimicked, " or ".join(subject.diagnostics.admitted_effects)
    return criterion.result(
        atoms
        and f"The instrument's {effects} would look like {subject.listed(atoms)}, so that was left out, "
        "but it may be real. Declare what you know of the instrument, or make a sharper, more even record."
    )


@rule("declared-width", "ambiguous", "No term depends on the size of a declared blur or exposure.")
def declared_width(subject: Subject, criterion: Criterion) -> Check:
    if not subject.posterior.estimate.moments.nuisance_means.any():
        return criterion.not_run("The moments have no column for a declared width.")
    atoms = subject.diagnostics.overcorrected
    return criterion.result(
        atoms
        and f"With another blur or exposure than was declared, the law would not need "
        f"{subject.listed(atoms)}. Check that it is a standard deviation, in the units of the coordinates."
    )


@rule("omitted-variables", "ambiguous", "Score tests show no hidden field, source, uneven probes or flicker.")
def omitted_variables(subject: Subject, criterion: Criterion) -> Check:
    if not subject.posterior.omissions:
        return criterion.not_run("Score tests are not valid under a random force, nor on single points.")
    cause, least = next(iter(subject.posterior.omissions.items()))
    chance = min(least * len(Cause), 1)  # Bonferroni's bound for the least of several
    return criterion.result(chance < TEST_LEVEL and _OMISSIONS[cause], chance)


@rule("rival-terms", "ambiguous", "No other choice of terms fits about as well.")
def rival_terms(subject: Subject, criterion: Criterion) -> Check:
    count = _count_rivals(subject, OtherTerms)
    return criterion.result(
        count
        and f"{count} other choice{'s' * (count > 1)} of terms fit{'s' * (count == 1)} about as well. A run "
        "from another initial state, with more wavelengths and amplitudes or less noise, would tell them "
        "apart."
    )


@rule("rows", "ambiguous", "The data gives many more equations than the law has numbers.")
def enough_rows(subject: Subject, criterion: Criterion) -> Check:
    estimate = subject.posterior.estimate
    rows = estimate.moments.gram.rows
    return criterion.result(
        rows < ROWS_PER_PARAMETER * (estimate.support.size + 1)
        and f"The data gives only {rows} equations, too few to test a law. Record more points or frames."
    )


@rule("variation", "ambiguous", "The fields vary along every axis.")
def varies_in_space(subject: Subject, criterion: Criterion) -> Check:
    if subject.library.declared:
        return criterion.not_run(_DECLARED)
    axes = subject.diagnostics.coverage.uniform_axes
    return criterion.result(
        axes
        and f"Nothing varies along {axes[0]}, so any derivative along it may be added. "
        "Start from an uneven state."
    )


@rule("control-values", "ambiguous", "Each control of the law was recorded at more than two values.")
def control_values(subject: Subject, criterion: Criterion) -> Check:
    if subject.library.declared or not subject.library.scope.controls:
        return criterion.not_run("It applies only to the built-in ansatz, on runs with controls.")
    used = level_names(*(part.factor for part, _ in subject.posterior.law.right_side(subject.lhs.field)))
    states = subject.diagnostics.coverage.states
    names = [n for n in subject.library.scope.controls if n in used and len(set(states.get(n, ()))) == 2]
    return criterion.result(
        names
        and f"Any dependence on {names[0]} looks straight between two values of it. Add a run at a third."
    )


@rule("free-curves", "ambiguous", "The law has at most one free curve, and no flux without a closed form.")
def few_curves(subject: Subject, criterion: Criterion) -> Check:
    if subject.library.declared:
        return criterion.not_run(_DECLARED)
    if len(subject.posterior.estimate.support.curves) > 1:
        return criterion.result(
            "Several free curves can mimic much, above all in a record that repeats itself. "
            "Check the equation on a run from another initial state."
        )
    law = subject.posterior.law
    return criterion.result(
        any(
            isinstance(shape, Spline) and any(law.dictionary.terms[shape.term].parts[0].outer)
            for shape in law.shapes
        )
        and "A flux with no closed form can stand in for terms that the built-in ansatz lacks, such as a "
        "mobility that varies. Declare the form that you expect, and compare."
    )


@rule("taylor-series", "ambiguous", "The law is no mere Taylor series about a fitted point.")
def no_taylor_series(subject: Subject, criterion: Criterion) -> Check:
    if subject.library.declared or subject.library.scope.space:
        return criterion.not_run("It applies only to the built-in ansatz, on records without a space axis.")
    law = subject.posterior.law
    names = [name for name in law.origins if law.dictionary.degree_in(name, law.estimate.support.atoms) > 1]
    return criterion.result(
        names
        and f"Powers of {names[0]} about a fitted point can follow any smooth law along one path. Subtract "
        "the instrument's zero if it has one, or declare the form that you expect, and compare."
    )


@rule(
    "instrumental-term", "ambiguous", "No term is as small as bleaching, drift or uneven light would make it."
)
def no_instrumental_term(subject: Subject, criterion: Criterion) -> Check:
    atoms = subject.diagnostics.instrumental if subject.library.scope.space else []
    return criterion.result(
        atoms
        and f"The term {subject.listed(atoms[:1])} does so little in this record that bleaching, drift or "
        "uneven light could have made it. A blank or a longer record would tell."
    )


@rule("signal-to-noise", "ambiguous", "The law and each of its terms stand well out of the noise.")
def signal_to_noise(subject: Subject, criterion: Criterion) -> Check:
    return criterion.result(
        subject.diagnostics.is_faint
        and "The terms barely stand out of the noise, so others as large may hide in it. "
        "Less noise or more data would tell.",
        effect=subject.posterior.estimate.z_score,
    )


@rule("nonzero-coefficients", "ambiguous", "No coefficient's interval holds zero.")
def nonzero_coefficients(subject: Subject, criterion: Criterion) -> Check:
    law = subject.posterior.law
    terms = [law.dictionary.terms[term] for term in law.doubtful_terms]
    terms = [term for term in terms if subject.lhs.field in term.fields]
    return criterion.result(
        terms
        and f"The interval of a coefficient of {subject.listed(terms[:1])} holds zero, so it may not be "
        "there. Less noise or more data would tell."
    )


@rule("isotropy", "ambiguous", "Summands that share a coefficient need no coefficients of their own.")
def isotropy(subject: Subject, criterion: Criterion) -> Check:
    objection = describe_broken_tie(subject)
    if not (objection or subject.posterior.law.ties):
        return criterion.not_run("No summands share a coefficient.")
    return criterion.result(objection)


@rule("uniform-source", "ambiguous", "The law has no source that a drifting zero could have made.")
def no_uniform_source(subject: Subject, criterion: Criterion) -> Check:
    if subject.library.declared:
        return criterion.not_run(_DECLARED)
    estimate = subject.posterior.estimate
    return criterion.result(
        any(estimate.dictionary.terms[term].is_source for term in estimate.kept_terms)
        and "A source that was not declared cannot be told from a change of the instrument's zero. "
        "A record of a blank would tell."
    )


@rule("j-test", "ambiguous", "Hansen's J test finds no structure in the spare moments.")
def j_test(subject: Subject, criterion: Criterion) -> Check:
    chance = subject.diagnostics.j_test
    return criterion.result(
        chance < TEST_LEVEL
        and "The residual has a faint structure, which chance gives less than once in a hundred times. "
        "A field that was not measured, or a flaw of the apparatus, may shift the coefficients. "
        "Another run would tell.",
        chance,
    )


@rule("rival-forms", "ambiguous", "No other closed form fits a curve as well.")
def rival_forms(subject: Subject, criterion: Criterion) -> Check:
    if not subject.posterior.forms:
        return criterion.not_run("No closed form was chosen.")
    return criterion.result(
        _count_rivals(subject, OtherForm)
        and "The terms are settled, but other closed forms fit a curve as well. Less noise, "
        "or a wider range of its argument, would tell them apart."
    )


@rule("rival-delays", "ambiguous", "No other delay fits as well.")
def rival_delays(subject: Subject, criterion: Criterion) -> Check:
    if not subject.library.lags:
        return criterion.not_run("The ansatz has no unknown delay.")
    return criterion.result(
        _count_rivals(subject, OtherDelay)
        and "Other delays fit as well, as they do for a periodic record. A transient would tell them apart."
    )
