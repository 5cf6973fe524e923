import pytest

from symid.errors import InputError
from symid.symbolic.builtin import builtin_library
from symid.symbolic.canonical import canonical
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.field_derivatives import FieldDerivative, total_derivative
from symid.symbolic.library import describe
from symid.symbolic.scope import Scope

SCOPE = Scope(("u", "v"), ("x",))
U, U_X = FieldDerivative.of("u", (0, 0)), FieldDerivative.of("u", (0, 1))


def problems_of(text):
    return libraries_from(canonical(text, SCOPE), SCOPE)


@pytest.mark.parametrize(
    ("text", "outer", "factor", "arguments"),
    [
        ("a*u*u_x", (0, 0), U * U_X, ()),
        ("f(u_x)", (0, 0), 1, (U_X,)),
        ("diff(g(u), x, 2)", (0, 2), 1, (U,)),
        ("diff(D(u)*u_x, x)", (0, 1), U_X, (U,)),
        ("h(u, v)", (0, 0), 1, (U, FieldDerivative.of("v", (0, 0)))),
        ("f(u(t - 2))", (0, 0), 1, (FieldDerivative.of("u", (0, 0), (-2, 0)),)),
    ],
)
def test_every_kind_of_term_is_one_record(text, outer, factor, arguments):
    ((term,),) = (problem.terms for problem in problems_of(f"u_t = {text}"))
    assert [(part.outer, part.factor, part.arguments) for part in term.parts] == [(outer, factor, arguments)]


@pytest.mark.parametrize(
    "text", ["diff(g(u), x)", "c(x)*u_x", "convolve(K(x), u)", "g(u(x - 1)) + g(u(x + 1))"]
)
def test_a_description_reads_back_as_its_term(text):
    (problem,) = problems_of(f"u_t = {text}")
    assert problems_of(f"u_t = {describe(problem.terms[0], SCOPE)}") == [problem]


def test_known_terms_stand_apart_and_the_order_of_writing_is_lost():
    (problem,) = problems_of("u_t = D*u_xx - u*u_x + f(u) + D*v_xx")
    assert [part.factor for part in problem.known] == [-U * U_X]
    assert {term.name: len(term.parts) for term in problem.terms} == {"D": 2, "f": 1}
    assert problems_of("u_t = f(u) + D*(v_xx + u_xx) - u_x*u") == [problem]


def test_constants_that_multiply_one_term_are_one_unknown():
    (problem,) = problems_of("u_t = D*u_xx + r*u - m*u")
    assert len(problem.terms) == 2
    assert {frozenset(map(str, term.constant.free_symbols)) for term in problem.terms} == {
        frozenset("D"),
        frozenset("mr"),
    }


def test_equations_are_fitted_together_only_if_they_share_an_unknown():
    assert [p.fields for p in problems_of("u_t = D*u_xx; v_t = E*v_xx")] == [("u",), ("v",)]
    assert [p.fields for p in problems_of("u_t = D*u_xx; v_t = D*v_xx")] == [("u", "v")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("u_t = u/(K + u)", r"u/\(.*not linear in K"),
        ("u_t = f(g(u))", r"f\(g\(u\)\).*must be known"),
        ("u_t = f(a*u)", r"f\(a\*u\).*must be known"),
        ("u_t = f(u)**2", r"f\(u\)\*\*2.*must enter once"),
        ("u_t = a*f(u)", r"a\*f\(u\).*Leave a out"),
        ("u_t = h(u, v, x)", "at most 2"),
        ("u_t = v*diff(g(u), x)", "only be multiplied by what is not a field"),
        ("u_t = f(u) + f(u, v)", r"\bf\b"),
        ("u_t = a*u_tt", "u_.* holds the left side"),
        ("u_t = a*v(t + 1)", "the present, the past"),
        ("u_x = a*u", "left side u_x"),
        ("u_t = a*u; u_tt = b*u", "two equations for u"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_refused_by_name(text, words):
    with pytest.raises(InputError, match=words):
        problems_of(text)


def test_outer_derivatives_are_carried_out_by_the_chain_rule():
    bend = FieldDerivative.of("u", (0, 2))
    assert total_derivative(U**3, (0, 2), SCOPE).expand() == 6 * U * U_X**2 + 3 * U**2 * bend


@pytest.mark.parametrize(("space", "derivatives"), [("x", 4), ("xy", 14), ("xyz", 34)])
def test_the_builtin_ansatz_has_a_reaction_and_every_derivative_to_fourth_order(space, derivatives):
    scope = Scope(("u",), tuple(space))
    terms = builtin_library("u", scope, (4,) * len(space), 1, frozenset()).terms
    field = FieldDerivative.of("u", (0,) * len(scope.axes))
    plain = [term.parts[0] for term in terms if len(term.parts) == 1]
    orders = {part.outer for part in plain if part.factor == field or part.arguments == (field,)}
    assert len(orders) == 1 + derivatives
    assert max(map(sum, orders)) == 4
    assert describe(terms[0], scope) == "f(u)"
