"""The order of each scheme, measured against exact solutions."""

import numpy as np
import pytest
import xarray as xr

from symid.simulation import simulate
from symid.simulation.chebyshev import Chebyshev, chebyshev_step
from symid.simulation.exponential import Krogstad
from symid.simulation.stencils import weno_differences
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope


def order(coarse, fine):
    return np.log2(coarse / fine)


def test_exponential_steps_are_of_fourth_order_on_a_kdv_soliton():
    x = np.linspace(-40, 40, 256, endpoint=False)
    ik = 2j * np.pi * np.fft.rfftfreq(len(x), x[1] - x[0])

    def remainder(_, spectrum):
        return -3 * ik * np.fft.rfft(np.fft.irfft(spectrum) ** 2)

    def error(count):
        step, state = (
            Krogstad.of_diagonal(-(ik**3), 1 / count).advance,
            np.fft.rfft(0.5 / np.cosh(x / 2) ** 2),
        )
        for _ in range(count):
            state = step(remainder, 0.0, state, remainder(0.0, state))
        return np.abs(np.fft.irfft(state) - 0.5 / np.cosh((x - 1) / 2) ** 2).max()

    assert order(error(80), error(160)) == pytest.approx(4, abs=0.3)


def test_chebyshev_steps_are_of_second_order_on_forced_heat_modes():
    decay = np.arange(1.0, 30) ** 2

    def rate(time, modes):
        return -decay * (modes - np.sin(time) / decay**2) + np.cos(time) / decay**2

    def error(count):
        state = np.where(decay == 1, 1.0, 0.0)
        for time in np.arange(count) / count:
            state = chebyshev_step(rate, time, state, rate(time, state), 1 / count, 12)
        return np.abs(state - np.sin(1) / decay**2 - (decay == 1) / np.e).max()

    assert order(error(20), error(40)) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("accuracy", "expected"), [(2, 2), (4, 4), (None, 6)])
def test_stencils_between_walls_have_their_order_on_the_heat_equation(accuracy, expected):
    heat = parse_equations("u_t = u_xx", Scope(("u",), ("x",)))

    def error(count):
        x = np.linspace(0, np.pi, count + 1)
        start = xr.DataArray(np.sin(4 * x), coords={"x": x})
        run = simulate(heat, start, [0.05], boundary="dirichlet", accuracy={"x": accuracy}, tolerance=1e-11)
        return float(np.abs(run.u - start * np.exp(-0.8)).max())

    assert order(error(24), error(48)) == pytest.approx(expected, abs=0.1)


def test_shock_capturing_is_of_fifth_order_where_the_flux_is_smooth():
    def error(count):
        x = np.arange(-3, count + 3) * 2 * np.pi / count
        slope = weno_differences(np.sin(x), np.sin(x), 1.0) / (x[1] - x[0])
        return np.abs(slope - np.cos(x[3:-3])).mean()

    assert order(error(40), error(80)) == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("power", [2, 3])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-4, 1e-5])
def test_chebyshev_steps_give_up_at_a_singularity(power, tolerance):
    def rate(time, y):
        assert solver is None or solver.nfev < 200_000, "a rejected step is tried for ever"
        return y**power

    def radius(time, y):
        return power * float(y[0]) ** (power - 1)

    solver = None
    solver = Chebyshev(rate, 0, np.ones(1), 2, radius=radius, rtol=tolerance, atol=np.zeros(1), max_step=1)
    while solver.status == "running":
        solver.step()
    assert solver.status == "failed"
    assert solver.t == pytest.approx(1 / (power - 1), rel=0.02)
