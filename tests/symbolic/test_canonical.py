import pytest
import sympy
from sympy import Derivative, Eq, Function, Symbol

from symid.errors import InputError
from symid.symbolic.canonical import canonical
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope

SCOPE = Scope(("u", "v"), ("x", "y"))
x, y, time = sympy.symbols("x y time", real=True)
nu = Symbol("nu", positive=True)
U, g, D = Function("u", real=True), Function("g"), Function("D")
u = U(time, y, x)


def laplacian(expression):
    return expression.diff(x, 2) + expression.diff(y, 2)


@pytest.mark.parametrize(
    ("rhs", "text"),
    [
        (nu * u.diff(x, 2), "nu*u_xx"),
        (Derivative(u, y, x) - Derivative(u, x, y) / 2, "u_xy/2"),
        (Symbol("u") * Symbol("u_yx"), "u*u_xy"),
        (Derivative(g(Symbol("u")), x), "diff(g(u), x)"),
        (U(time - 2), "u(t - 2)"),
        (U(time, y, x - 1).diff(x), "u_x(x - 1)"),
        (Function("laplacian")(u), "u_xx + u_yy"),
        (sympy.Piecewise((u, u > nu), (sympy.Max(u, 0), True)), "Piecewise((u, u > nu), (Max(u, 0), True))"),
        (-g(u).diff(x) + nu * u, "-diff(g(u), x) + nu*u"),
        (g(u.diff(x)).diff(x), "diff(g(u_x), x)"),
        (laplacian(g(u)), "laplacian(g(u))"),
        (laplacian(laplacian(g(u))), "laplacian(laplacian(g(u)))"),
        ((D(u) * u.diff(x)).diff(x) + (D(u) * u.diff(y)).diff(y), "diff(D(u)*u_x, x) + diff(D(u)*u_y, y)"),
        (g(u).diff(u), "g'(u)"),
    ],
)
def test_sympy_means_the_same_as_text(rhs, text):
    equations = canonical(Eq(u.diff(time), rhs), SCOPE)
    assert equations == parse_equations(f"u_t = {text}", SCOPE)
    assert canonical(equations, SCOPE) == equations


def test_a_list_may_mix_text_and_sympy():
    assert canonical([Eq(u.diff(time), u), "v_t = u"], SCOPE) == parse_equations("u_t = u; v_t = u", SCOPE)


@pytest.mark.parametrize(
    ("ansatz", "message"),
    [
        (u.diff(time) - u, "not an equation"),
        (u.diff(time) == u, "not =="),
        ([], "empty"),
        (3, "not int"),
        (Eq(u.diff(time), U(Symbol("z"), time)), "axes"),
        (Eq(u.diff(time), Symbol("w_x")), "no field w"),
        (Eq(u.diff(time), Symbol("a b") * u), "letters"),
        (Eq(u.diff(time), Symbol("I") * u), "rename"),
        (Eq(u.diff(time), sympy.Integral(u, x)), "convolve"),
    ],
)
def test_faults_are_named(ansatz, message):
    with pytest.raises(InputError, match=message):
        canonical(ansatz, SCOPE)
