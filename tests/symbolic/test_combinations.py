"""Constants that a law has only in combinations."""

import pytest
import sympy

from symid.symbolic.canonical import canonical
from symid.symbolic.combinations import with_combinations
from symid.symbolic.parametric import ParametricLaw
from symid.symbolic.scope import Scope

SCOPE = Scope(("u",), ("x",))


def law_of(right, limits=()):
    return ParametricLaw(SCOPE, tuple(canonical(f"u_t = {right}", SCOPE)), {"u": {"u": 1.0}}, dict(limits))


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("k/(rho*c)*u_xx", {"k/(c*rho)"}),
        ("D*u_xx + r*u - m*u", {"D", "m - r"}),
        ("D/R*u_xx - v/R*u_x", {"D/R", "v/R"}),
        ("a*b*u_xx + r*u*(1 - u/K)", {"a*b", "r", "K"}),
        ("D*u_xx + r*u*(1 - u/K)*(u - a)", {"D", "r", "K", "a"}),
        ("D*u_xx - V*u/(K + u)", {"D", "V", "K"}),
    ],
)
def test_the_law_is_the_same_in_constants_that_data_can_determine(right, expected):
    law = law_of(right)
    rewritten, names = with_combinations(law)
    assert set(names.values()) == expected
    symbols = {constant.name: constant for constant in law.constants}
    meanings = {constant: sympy.sympify(name, symbols) for constant, name in names.items()}
    assert sympy.simplify(rewritten.equations[0].rhs.xreplace(meanings) - law.equations[0].rhs) == 0


def test_a_bounded_constant_keeps_its_place():
    _, names = with_combinations(law_of("a*b*u_xx", {"a": (1, 2)}))
    assert set(names.values()) == {"a", "b"}
