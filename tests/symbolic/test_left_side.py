"""Equations with terms on the left are the same systems as those solved by hand."""

import pytest

from symid.symbolic.hidden import system_of
from symid.symbolic.scope import Scope, Vector

LINE, FLOW = Scope(("u",), ("x",)), Scope(("u", "v"), ("x", "y"), (Vector("V", ("u", "v"), (1, 1)),))


@pytest.mark.parametrize(
    ("scope", "written", "by_hand"),
    [
        (LINE, "u_t + v*u_x - D*u_xx = 0", "u_t = D*u_xx - v*u_x"),
        (LINE, "m*(u_tt + g*u_t) = u_xx", "u_tt = u_xx/m - g*u_t"),
        (LINE, "diff(R*u, t) = u_xx", "u_t = u_xx/R"),
        (LINE, "u_t - a*u_xxt = b*u_x", "u_t = a*u_xxt + b*u_x"),
        (LINE, "I*u_t + a*u_xx = 0", "u_t = I*a*u_xx"),
        (LINE, "u(t + 1) - u = f(u)", "u(t + 1) = u + f(u)"),
        (LINE, "u_t + w = D*u_xx; b*w + w_t = a*u", "u_t = D*u_xx - w; w_t = a*u - b*w"),
        (
            FLOW,
            "V_t + dot(V, grad(V)) + grad(p) = nu*laplacian(V) + F(x, y); div(V) = 0",
            "V_t = -dot(V, grad(V)) - grad(p) + nu*laplacian(V) + F(x, y); div(V) = 0",
        ),
    ],
)
def test_a_law_is_solved_for_its_rate(scope, written, by_hand):
    first, second = (system_of(ansatz, scope) for ansatz in (written, by_hand))
    assert (first.scope, first.equations, first.written) == (second.scope, second.equations, second.written)
