"""The Swift-Hohenberg example of the paper: three frames of 100 x 100 points."""

import numpy as np
import pytest

import symid
from symid.systems import add_noise, paper_swift_hohenberg
from symid.systems.scoring import curve_error

SLOPES = {"u_xx": -2, "u_yy": -2, "u_xxxx": -1, "u_xxyy": -2, "u_yyyy": -1}


def test_eighteen_terms_and_a_free_left_side_reduce_to_the_law(error_of):
    data = paper_swift_hohenberg(step=1000)
    operators = [*symid.derivatives("u", "xy", 4), "u*u_x", "u*u_y", "u_x*u_y"]
    fit = symid.fit(data, symid.transformations("u_t", operators, free_lhs=True), periodic="x,y")
    assert fit.psi >= 0.9999

    left, reaction, *others = fit.transformations.values()
    slopes = {curve.arguments[0]: curve.slope for curve in others}
    assert {term: slopes[term] for term in SLOPES} == pytest.approx(SLOPES, rel=0.005)
    redundant = [curve for curve in others if curve.arguments[0] not in SLOPES]
    assert len(redundant) == 12
    assert max(abs(curve.slope) for curve in redundant) < 0.001
    assert fit.dropped == [curve.term for curve in redundant]
    assert left.left
    assert left.slope == pytest.approx(1, rel=0.005)

    model = fit.select().closed_form()
    assert curve_error(model.to_dict(), reaction.name, lambda u: -0.9 * u - u**3) <= 0.01
    assert error_of(model, data) <= 0.005
    assert model.to_dict()["accuracy"] == {"x": 2, "y": 2}


def test_the_noisy_case_gives_the_slopes_on_average():
    data = paper_swift_hohenberg(step=100)
    ansatz = "u_t = f(u) + a*u_xx + b*u_yy + c*u_xxxx + d*u_xxyy + e*u_yyyy"
    fits = [
        symid.fit(add_noise(data, 0.005, seed=seed), ansatz, periodic="x,y", accuracy=2) for seed in range(10)
    ]
    models = [fit.select().closed_form() for fit in fits]
    of_fits = np.mean([[fit.transformations[name].slope for name in "abcde"] for fit in fits], axis=0)
    of_models = np.mean([[model.parameters.get(name, 0) for name in "abcde"] for model in models], axis=0)
    for slopes in (of_fits, of_models):
        assert slopes[:2] == pytest.approx([-2, -2], rel=0.1)
        assert slopes[2:] == pytest.approx([-1, -2, -1], rel=0.03)


def test_without_a_stated_accuracy_the_intervals_of_three_frames_cover_both_stencils():
    data = add_noise(paper_swift_hohenberg(step=100), 0.005)
    ansatz = "u_t = f(u) + a*u_xx + b*u_yy + c*u_xxxx + d*u_xxyy + e*u_yyyy"
    undecided, *stated = (
        symid.fit(data, ansatz, periodic="x,y", accuracy=n).closed_form() for n in (None, 2, 8)
    )
    for model in stated:
        for name in "cde":
            low, high = undecided.intervals[name]
            assert low < model.parameters[name] < high
