"""The inference on moments that no weak form made: a plain table of noisy values of each column."""

import numpy as np
import pytest
import sympy

from symid.checks import run_checks
from symid.inference.closed_forms import symbolic_fit
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.expansion import Expansion
from symid.inference.gmm import Gram
from symid.inference.moments import Coverage, Moments
from symid.inference.posterior import Posterior
from symid.inference.rivals import RivalSearch
from symid.inference.verdict import Verdict, overall, verdict_of
from symid.symbolic.canonical import canonical
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope

SCOPE, ROWS, STD = Scope(("u",), ("x",)), 3000, 0.05
COVERAGE = Coverage({"u": 0}, {"u": 1}, (), 0.0, (1.0,), 1.0, {"u": np.zeros(1)}, {})


def posterior_of(slope_and_bend, rate):
    """Only the rate is noisy, so each moment's covariance is known exactly."""
    (library,) = libraries_from(canonical("u_t = a*u_x + b*u_xx + c*u_xxx", SCOPE), SCOPE)
    dictionary = Dictionary(library, knots_for=None, resolves=lambda term: True, levels={})
    random = np.random.default_rng(0)
    columns, (lhs,) = random.normal(size=(ROWS, dictionary.size)), dictionary.lhs
    terms = [atom.column for atom in dictionary.atoms]
    columns[:, terms[:2]] = slope_and_bend(random)
    columns[:, lhs] = rate(*columns[:, terms].T, random) + STD * random.normal(size=ROWS)
    noise = np.diag(ROWS * STD**2 * (np.arange(dictionary.size) == lhs))
    first = Estimate.first(Moments(dictionary, Gram(columns.T @ columns, noise, 0 * noise, ROWS), ROWS, None))
    estimate = first.with_moments(first.moments, first.proposal)
    diagnostics = Diagnostics(estimate, COVERAGE)
    law = symbolic_fit(estimate, COVERAGE, {}, ()).law
    posterior = Posterior(law, diagnostics, RivalSearch(diagnostics).rivals)
    return posterior, verdict_of(run_checks(posterior, library.lhs[0]))


def independent(random):
    return random.normal(size=(ROWS, 2))


def test_a_true_law_is_identified_with_the_variance_of_least_squares():
    posterior, verdict = posterior_of(independent, lambda a, b, c, random: 2 * a - 0.5 * b)
    expansion = Expansion(posterior.law)
    assert to_text(expansion.total(expansion.terms("u")), SCOPE, 2) == "2.0*u_x - 0.50*u_xx"
    assert posterior.law.parameters.covariance == pytest.approx(
        STD**2 / ROWS * np.eye(2), abs=0.1 * STD**2 / ROWS
    )
    assert (verdict.status, posterior.probabilities("u")) == ("identified", [1])
    assert expansion.conservation_form("u").has(sympy.Derivative)


def test_two_columns_that_are_alike_share_the_probability():
    def alike(random):
        return random.normal(size=(ROWS, 1)) + 1e-5 * random.normal(size=(ROWS, 2))

    posterior, verdict = posterior_of(alike, lambda a, b, c, random: a)
    assert verdict.status == "ambiguous"
    assert posterior.probabilities("u")[:2] == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize(("left", "status"), [(0.3, "approximate"), (3, "none")])
def test_what_no_column_explains_lowers_the_status(left, status):
    posterior, verdict = posterior_of(
        independent, lambda a, b, c, random: a + left * random.normal(size=ROWS)
    )
    assert verdict.status == status
    assert posterior.diagnostics.unexplained == pytest.approx(left / np.hypot(1, left), rel=0.1)


def test_a_system_has_the_worst_verdict_and_says_of_which_equation():
    good, poor = Verdict("identified", "Fine."), Verdict("approximate", "Poor.")
    assert overall({"u_t": good, "v_t": good}) == good
    assert overall({"u_t": good, "v_t": poor}) == ("approximate", "In the equation for v_t: Poor.")
