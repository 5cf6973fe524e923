"""The search ends early where there is no law, and still finds the laws of several fields."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter1d

import symid
from symid.discovery.api import read_problem
from symid.discovery.series import is_beyond_series

pytestmark = pytest.mark.slow


def series(times, values, noise):
    values = values + noise * values.std(axis=1, keepdims=True) * np.random.default_rng(0).normal(
        size=values.shape
    )
    return xr.Dataset({name: ("t", row) for name, row in zip("abcpqr", values, strict=False)}, {"t": times})


def solved(rates, start, times, noise):
    solution = solve_ivp(
        lambda _, y: rates(y), times[[0, -1]], start, "DOP853", times, rtol=1e-10, atol=1e-12
    )
    return series(times, solution.y, noise)


@pytest.mark.long
def test_six_fields_without_a_law_try_no_other_windows_or_origins():
    values = gaussian_filter1d(np.random.default_rng(1).normal(size=(6, 1200)), 8)
    model = symid.discover(series(0.05 * np.arange(1200), values, 5e-4))
    assert model.status == "none" and "its budget is spent" in model.explain()
    assert not [text for text in model.record.decisions if "windows" in text or "powers about" in text]


def test_a_long_series_of_many_poor_equations_is_searched_again_only_if_it_has_phases():
    times, speeds = 0.1 * np.arange(600), np.array([1, -0.7, 1.3, -1.1])
    phases = read_problem(solved(lambda y: speeds + np.sin(np.roll(y, 1) - y), [0, 1, 2, 3], times, 0), None)
    waves = read_problem(series(times, np.sin(np.outer(speeds, times)) * np.hanning(600), 1e-3), None)

    def missing(*shares):
        return SimpleNamespace(
            record=SimpleNamespace(equations=[SimpleNamespace(unexplained=s) for s in shares])
        )

    assert is_beyond_series(missing(0.4, 0.4, 0.4, 0.4), waves)
    assert not is_beyond_series(missing(0.4, 0.4, 0.4, 0.1), waves)
    assert not is_beyond_series(missing(0.4, 0.4, 0.4, 0.4), phases)


@pytest.mark.parametrize("step", ["symid.weakform.redesign._window_factor", "symid.discovery.driver._widen"])
def test_a_law_stands_if_another_design_or_a_wider_library_is_singular(monkeypatch, step):
    def fail(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(step, fail)
    data = solved(lambda y: [y[1], -4 * y[0]], [1, 0], np.linspace(0, 20, 600), 0.01)
    model = symid.fit(data).select().proposed_model()
    assert model.record.equations[1].terms[0].coefficient == pytest.approx(-4, rel=0.01)
    assert any("singular" in text for text in model.record.decisions)


def test_the_lorenz_96_system_of_six_fields_is_found():
    def rates(y):
        return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 8

    model = (
        symid.fit(solved(rates, [8, 1, 3, -2, 5, 4], np.linspace(0, 15, 1500), 0.02))
        .select()
        .proposed_model()
    )
    assert model.status == "identified" and len(model.terms) == 6 * 4
    terms = {term.term: term.coefficient for term in model.record.equations[2].terms}
    assert terms == pytest.approx({"1": 8, "c": -1, "a*b": -1, "b*p": 1}, rel=0.02)


def test_two_curves_among_five_fields_are_found():
    def rates(y):
        return [np.sin(2 * y[1]) + np.tanh(3 * y[3]) - 0.1 * y[0], y[2], -y[1], 1.618 * y[4], -1.618 * y[3]]

    model = (
        symid.fit(solved(rates, [1, 3, 0.3, 2, 0], np.linspace(0, 100, 2000), 1e-4)).select().proposed_model()
    )
    state = {model.parse(name): value for name, value in zip("abcpq", [1, 2, 0, 0.2, 0], strict=True)}
    assert float(model.equations[0].rhs.subs(state)) == pytest.approx(rates([1, 2, 0, 0.2, 0])[0], abs=1e-3)
