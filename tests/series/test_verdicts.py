"""Series that a law of the wrong form follows as closely as the right one."""

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import symid

pytestmark = pytest.mark.slow


def record(times, values, noise, **exact):
    noisy = values + noise * np.random.default_rng(0).standard_normal(len(times))
    return xr.Dataset({name: ("t", v) for name, v in {"u": noisy, **exact}.items()}, {"t": times})


def test_a_long_record_of_a_pendulum_has_the_sine_and_not_its_taylor_series():
    t = np.arange(5000) * 0.1
    swing = solve_ivp(
        lambda _, y: [y[1], -1.718 * np.sin(y[0]) - 0.01 * y[1]],
        t[[0, -1]],
        [2.1, 0],
        t_eval=t,
        rtol=1e-9,
        atol=1e-9,
    )
    (equation,) = symid.discover(record(t, swing.y[0], 0.006), evidence="series").to_dict()["equations"]
    terms = {term["term"]: term["coefficient"] for term in equation["terms"]}
    assert terms == pytest.approx({"sin(u)": -1.718, "u_t": -0.01}, rel=0.01)


def test_one_pulse_identifies_no_law_in_time():
    t = np.linspace(0, 10, 200)
    assert symid.discover(record(t, np.exp(-((t - 5) ** 2) / 2), 0.01)).status == "ambiguous"


def test_a_switch_is_an_input_unasked():
    t = np.arange(400) * 0.1
    switch, kept = (t % 14 > 6).astype(float), np.exp(-0.05)
    model = symid.discover(record(t, lfilter([0, 1 - kept], [1, -kept], switch), 0.005, q=switch))
    (equation,) = model.to_dict()["equations"]
    terms = {term["term"]: term["coefficient"] for term in equation["terms"]}
    assert terms == pytest.approx({"q": 0.5, "u": -0.5}, rel=0.01)
