"""Radau IIA collocation, against exact integrals and its published nodes."""

import numpy as np
import pytest

from symid.operators.radau import radau_rule


@pytest.mark.parametrize("stages", [2, 3, 4, 5])
def test_the_last_row_of_a_tableau_integrates_polynomials_to_its_order(stages):
    rule, powers = radau_rule(stages), np.arange(2 * stages - 1)
    assert rule.tableau.sum(axis=1) == pytest.approx(rule.nodes[1:])
    assert rule.tableau[-1] @ rule.nodes[1:, None] ** powers == pytest.approx(1 / (powers + 1))


def test_three_stages_interpolate_and_differentiate_a_cubic():
    rule, shares = radau_rule(3), np.array([0.3, 1.7])
    assert rule.nodes == pytest.approx([0, (4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
    assert rule.interpolation(shares) @ (rule.nodes - 2) ** 3 == pytest.approx((shares - 2) ** 3)
    assert rule.differentiation @ (rule.nodes - 2) ** 3 == pytest.approx(3 * (rule.nodes - 2) ** 2)
