import contextlib
import pickle

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Derivative, Eq, Function, Symbol

from symid.errors import InputError
from symid.symbolic.curves import convolve
from symid.symbolic.limits import MAX_LENGTH
from symid.symbolic.parser import parse_equations, parse_expression
from symid.symbolic.scope import Scope

SCOPE = Scope(("u", "v", "S"), ("x", "y"))
x, y, t, a, tau = sympy.symbols("x y t a tau")
U, f, g, D, h, K = sympy.symbols("u f g D h K", cls=Function)
u, v = SCOPE.field("u"), SCOPE.field("v")
u_x = Derivative(u, x)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f(u*u_x)", f(u * u_x)),
        ("u_yxyx", Derivative(u, (x, 2), (y, 2))),
        ("u_tx", Derivative(u, x, t)),
        ("u_time", Derivative(u, t)),
        ("a*du/dt - ∂v / ∂x", a * Derivative(u, t) - Derivative(v, x)),
        (
            "d2u/dx2 + d^2u/dy^2 + ∂³v/∂x³",
            Derivative(u, (x, 2)) + Derivative(u, (y, 2)) + Derivative(v, (x, 3)),
        ),
        ("dH/dx + du/dz", Symbol("dH") / Symbol("dx") + Symbol("du") / Symbol("dz")),
        ("diff(u_y, x, 2)", Derivative(u, (x, 2), y)),
        ("Derivative(u, (x, 2))", Derivative(u, (x, 2))),
        ("diff(g(u), y, x)", Derivative(g(u), x, y)),
        ("laplacian(g(u))", Derivative(g(u), (x, 2)) + Derivative(g(u), (y, 2))),
        ("diff(D(u)*u_x, x)", Derivative(D(u) * u_x, x)),
        ("diff(a*(u + v) + 1, x)", a * u_x + a * Derivative(v, x)),
        ("h(u, v)", h(u, v)),
        ("a*sin(x)*sin(time)", a * sympy.sin(x) * sympy.sin(t)),
        ("a*S", a * SCOPE.field("S")),
        ("f(u(t - tau))", f(U(x, y, t - tau))),
        ("u(t - 2, x + 1)", U(x + 1, y, t - 2)),
        ("u_x(t - 2)", Derivative(U(x, y, t - 2), x)),
        ("convolve(K(x), u)", convolve(K(x), u)),
        ("-u^2*2", -2 * u**2),
        ("I*pi*abs(u)/3", sympy.I * sympy.pi * sympy.Abs(u) / 3),
        ("g''(u)", g(u).diff(u, 2)),
        ("diff(g(u), u)", g(u).diff(u)),
        ("h[0, 1](u, v)", h(u, v).diff(v)),
        ("Piecewise((1, 0 < u <= 1), (0, True))", sympy.Piecewise((1, (u > 0) & (u <= 1)), (0, True))),
    ],
)
def test_notation(text, expected):
    assert parse_expression(text, SCOPE) == expected


@pytest.mark.parametrize("name", ["E", "N", "beta", "gamma", "lambda", "D_u", "u_0", "ν", "µ"])
def test_ordinary_names_are_unknowns(name):
    assert parse_expression(f"{name}*u", SCOPE) == Symbol(name) * u
    assert parse_expression(f"{name}(u)", SCOPE) == Function(name)(u)


def test_names_in_the_data_win_over_constants():
    scope = Scope(("S", "I"), ())
    assert parse_expression("S*I", scope) == scope.field("S") * scope.field("I")


def test_long_axis_and_field_names():
    scope = Scope(("sea_level",), ("lat", "lon"))
    expected = Derivative(scope.field("sea_level"), Symbol("lat"), (Symbol("lon"), 2))
    assert parse_expression("sea_level_lonlatlon", scope) == expected
    assert parse_expression("sea_level_lat_lon_lon", scope) == expected


@pytest.mark.parametrize(
    "text", ["u_t = v - u; v_t = u;", "u_t = v -\n u\n\nv_t = u", "u_t = v\n - u\nv_t = u"]
)
def test_equations_are_split_but_continued_lines_are_joined(text):
    assert parse_equations(text, SCOPE) == [Eq(u.diff(t), v - u), Eq(v.diff(t), u)]


def test_a_long_printed_model_fits():
    text = " + ".join(f"0.1234567890123456*u**{i}*v**{j}*u_xxyy" for i in range(2, 22) for j in range(2, 22))
    assert len(parse_expression(text, SCOPE).args) == 400


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u_t = u + a*u_z", "'u_z'.*axes"),
        ("u_t = w_x", "'w_x'.*no field w"),
        ("u_t = laplacian(w)", r"'laplacian\(w\)'"),
        ("u_t = diff(u, z)", "no axis z"),
        ("u_t = diff(u, x, 1.5)", "whole number"),
        ("u_t = diff(u)", "needs an axis"),
        ("u_t + u", "'='"),
        ("u_t == u", "'='"),
        ("u_t = u = v", "more than one"),
        ("", "empty"),
        ("u_t = 2u", "missing"),
        ("u_t = f(u", "brackets"),
        ("u_t = u(1 - u)", "product"),
        ("u_t = D*u + D(u)", "both as a constant and as a curve"),
        ("u_t = sin(u, v)", "sin cannot"),
        ("u_t = convolve(u, K(x))", "kernel"),
        ("u_t = grad(u)", "sets a scalar equal to a vector"),
        ("u_t = u/0", "infinite"),
        ("u_t = u < 1", "Piecewise"),
        ("u_t = u.real", "only numbers"),
        ("u_t = 9**9**9", "powers above"),
        ("u_t = (u**60)**60", "powers above"),
        ("u_t = ((9**60)**60)**60", "too large"),
        ("u_t = exp(1000000000*log(9))", "powers above"),
        ("u_t = sin(exp(exp(exp(9))))", "too large"),
        ("u_t = diff(u, x, 1000000000)", "order"),
        ("u_t = " + "laplacian(" * 9 + "u" + ")" * 9, "order"),
        ("u_t = " + "f(" * 100 + "u" + ")" * 100, "nested"),
        ("u_t = " + "(" * 5000 + "u" + ")" * 5000, "nested"),
        ("u_t = " + "-" * 20000 + "u", "nested"),
        ("u_t = " + "u" * MAX_LENGTH, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message) as caught:
        parse_equations(text, SCOPE)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_text_is_never_run(tmp_path):
    marker = tmp_path / "marker"
    for code in (f"open('{marker}', 'w')", f"__import__('pathlib').Path('{marker}').touch()"):
        with pytest.raises(InputError, match="is not part of the notation"):
            parse_expression(code, SCOPE)
    assert not marker.exists()


SOUND = [
    "u_t = a*laplacian(u) + h(u, v); v_t = f(u(t - 2)) - 1.5e-3*v^2",
    "u(t + 1) = Piecewise((0, u < 1/3), (g'(u)*u_x, True)) + convolve(K(x), u)",
    "u_tt = diff(D(u)*u_x, x, 2) + Max(u, 0)*Heaviside(u - 1)/sqrt(Abs(v)) + h[1, 0](u, I*v)",
]
SCRAPS = st.text(max_size=2) | st.sampled_from(
    [*"()[],*/=<'_0I", "**", "", "x", "u", "True", " and ", "exp("]
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SOUND), st.lists(st.tuples(st.integers(0, 90), st.integers(0, 4), SCRAPS), max_size=3))
def test_damaged_text_is_read_or_refused(text, edits):
    for start, length, scrap in edits:
        text = text[:start] + scrap + text[start + length :]
    with contextlib.suppress(InputError):
        assert all(isinstance(equation, Eq) for equation in parse_equations(text, SCOPE))
