"""The one list of checks that every law must pass, whatever its source of evidence."""

from symid.checks import adequacy, identifiability
from symid.checks.rule import Rule, Subject
from symid.inference.posterior import Posterior
from symid.inference.verdict import STATUSES, Check, verdict_of
from symid.symbolic.field_derivatives import FieldDerivative

# From the gravest to the mildest. Of equally grave failures, the first gives the reason.
RULES: tuple[Rule, ...] = (
    adequacy.change,
    adequacy.monotone_left_side,
    adequacy.any_term,
    adequacy.explained_share,
    adequacy.predictive,
    adequacy.lack_of_fit,
    adequacy.shared_constants,
    adequacy.well_posed,
    identifiability.settled_formulas,
    identifiability.no_identity,
    identifiability.no_ill_posed_rival,
    identifiability.no_mimicry,
    identifiability.declared_width,
    identifiability.omitted_variables,
    identifiability.rival_terms,
    identifiability.enough_rows,
    identifiability.varies_in_space,
    identifiability.control_values,
    identifiability.few_curves,
    identifiability.no_taylor_series,
    identifiability.no_instrumental_term,
    identifiability.signal_to_noise,
    identifiability.nonzero_coefficients,
    identifiability.isotropy,
    identifiability.no_uniform_source,
    identifiability.j_test,
    identifiability.rival_forms,
    identifiability.rival_delays,
)


def run_checks(posterior: Posterior, lhs: FieldDerivative) -> list[Check]:
    """The checks of the equation with this left side: those of its source, and then the `RULES`.

    A rule is not run once one of a graver status has failed, as its statistics presume that those hold.
    """
    subject, checks = Subject(posterior, lhs), list[Check]()
    for criterion, test in RULES:
        if STATUSES.index(verdict_of(checks).status) > STATUSES.index(criterion.status):
            checks.append(criterion.not_run("A graver check had failed."))
        else:
            checks.append(test(subject, criterion))
    return [*posterior.source_checks, *checks]
