import pytest
import sympy
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from symid.errors import InputError
from symid.symbolic.canonical import canonical
from symid.symbolic.parser import parse_equations, parse_expression
from symid.symbolic.printing import to_latex, to_text
from symid.symbolic.scope import Scope

SCOPE = Scope(("u", "v"), ("x", "y"))


@pytest.mark.parametrize(
    "text",
    [
        "-u*u_x - u_xx - u_xxxx",
        "-0.9*u - u**3 - 2*u_xx - 2*u_yy - u_xxxx - 2*u_xxyy - u_yyyy",
        "a*u/(1 + b*u**2) + D(u)*u_xx",
        "g'(u)*u_x + h[1, 0](u, v)*u_y",
        "f(u(x - 1, t - tau)) + u_x(t - 2)",
        "diff(g(u), x, 2, y)",
        "diff(g'(u), x, y)",
        "0.30000000000000004*I*u*Abs(u)**2",
        "Piecewise((0, u < 1/3), (u - 1, True))",
    ],
)
def test_text_is_printed_as_a_reader_would_write_it(text):
    assert to_text(parse_expression(text, SCOPE), SCOPE) == text


def test_digits_can_be_chosen():
    (equation,) = parse_equations("u_t = -1.00012*u*u_x + 0.099981*u_xx", SCOPE)
    assert to_text(equation, SCOPE, 4) == "u_t = -1.000*u*u_x + 0.09998*u_xx"
    assert to_text(equation.rhs, SCOPE, {1.00012: 2}.get) == "-1.0*u*u_x + 0.099981*u_xx"
    assert to_text(equation.rhs, SCOPE, lambda size: 1 if size > 1 else 3) == "-1*u*u_x + 0.100*u_xx"


def test_latex_uses_subscripts():
    (equation,) = parse_equations("u_t = 2.5e-7*u_x**2 + nu*u_yxx/v + diff(g(u), x)", SCOPE)
    assert to_latex(equation, SCOPE) == (
        r"u_{t} = \partial_{x}\left(g{\left(u\right)}\right) + 2.5 \cdot 10^{-7}\,u_{x}^{2}"
        r" + \frac{\nu\,u_{xxy}}{v}"
    )


def test_names_that_collide_still_round_trip():
    scope = Scope(("I", "pi"), ("x", "xx"))
    expression = sympy.I * sympy.pi * sympy.E * scope.derivative(scope.field("I"), {"x": 2})
    assert parse_expression(to_text(expression, scope), scope) == expression


ATOMS = st.sampled_from(
    [
        "u",
        "v",
        "u_x",
        "v_xy",
        "u(t - tau)",
        "u_y(x + 1)",
        "x",
        "t",
        "a",
        "lambda",
        "E",
        "I",
        "pi",
        "2",
        "(1/3)",
    ]
) | st.floats(1e-12, 1e12).map(repr)
PATTERNS = st.sampled_from(
    [
        *(f"({{0}} {operator} {{1}})" for operator in "+-*/"),
        *(f"({{0}})**{power}" for power in ("2", "-3", "1.5", "(1/2)", "(-1/2)", "a")),
        *(f"{name}({{0}})" for name in ("-", "exp", "tanh", "Abs", "conjugate", "f", "g'", "Heaviside")),
        "h({0}, {1})",
        "h[1, 0]({0}, {1})",
        "Max(u, {0})",
        "diff(u*{0}, x)",
        "convolve(K(x), u*{0})",
        "Piecewise(({0}, u < 0.5), ({1}, True))",
    ]
)
TEXTS = st.recursive(ATOMS, lambda inner: st.builds(str.format, PATTERNS, inner, inner), max_leaves=8)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(TEXTS)
def test_round_trip(text):
    try:
        expression = parse_expression(text, SCOPE)
    except InputError:
        reject()
    assert parse_expression(to_text(expression, SCOPE), SCOPE) == expression
    latex = to_latex(expression, SCOPE)
    assert latex.count("{") == latex.count("}")


def test_expanded_derivatives_of_shifted_fields_print_plainly():
    (equation,) = canonical("u_t = diff(f(u(x - 1)), x)", SCOPE)
    assert to_text(equation.rhs.doit(), SCOPE) == "f'(u(x - 1))*u_x(x - 1)"
