import numpy as np
import pytest

from symid.systems.scoring import Score, curve_error, score

AT = np.linspace(0, 1, 11)
EQUATION = {
    "lhs": "u_t",
    "rhs": "-1.02*u*u_x + 0.095*u_xx",
    "terms": [{"term": "u*u_x", "interval": [-1.05, -0.99]}, {"term": "u_xx", "interval": [0.094, 0.096]}],
    "curves": [{"name": "f", "at": AT.tolist(), "value": (1.03 * AT**2).tolist()}],
}
RECORD = {"fields": ["u"], "axes": ["x"], "equations": [EQUATION]}


@pytest.mark.parametrize(
    ("truth", "right", "error", "covered"),
    [
        ("u_t = -u*u_x + 0.1*u_xx", True, 0.05, [True, False]),
        ("u_t = diff(0.1*u_x - u**2/2, x)", True, 0.05, [True, False]),
        ("u_t = -u*u_x", False, 0.02, [True]),
        ("u_t = -u*u_x + 0.095*u_xx + u", False, 1, [True, True]),
        ("u_tt = -u*u_x + 0.1*u_xx", False, 1, []),
    ],
)
def test_terms_error_and_coverage(truth, right, error, covered):
    scored = score(RECORD, truth)
    assert (scored.right, scored.error, scored.covered) == (right, pytest.approx(error), covered)


def test_real_and_imaginary_coefficients_are_terms_of_their_own():
    record = RECORD | {"equations": [EQUATION | {"rhs": "1.0*u_xx + 2.2*I*u_xx", "terms": []}]}
    assert score(record, "u_t = (1 + 2*I)*u_xx") == Score(True, pytest.approx(0.1), [])
    assert not score(record, "u_t = 2.2*I*u_xx").right


def test_curve_error_is_relative_and_total_for_a_missing_curve():
    assert curve_error(RECORD, "f", np.square) == pytest.approx(0.03)
    assert curve_error(RECORD, "g", np.square) == 1


def test_a_law_of_hidden_species_is_wrong_for_a_truth_of_their_sum():
    equations = [{"lhs": f"{name}_t", "rhs": "0", "terms": []} for name in "bm"]
    record = {
        "fields": ["b", "m"],
        "measured": {"u": {"b": 1, "m": 1}},
        "axes": ["x"],
        "equations": equations,
    }
    assert not score(record, "u_t = 0.1*u_xx").right
