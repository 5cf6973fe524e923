import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

import symid


def test_the_components_of_one_flux_call_for_no_wider_library():
    """u_t = 0.3 (u²)_xx - 0.4 (u²)_xy + 0.6 (u²)_yy, by Fourier collocation."""
    x, t = np.arange(48) * 2 * np.pi / 48, np.linspace(0, 0.4, 41)
    k = np.fft.fftfreq(48, 1 / 48)
    a, b = np.meshgrid(x, x, indexing="ij")
    symbol = -0.3 * k[:, None] ** 2 + 0.4 * np.outer(k, k) - 0.6 * k**2

    def rate(_, u):
        return np.fft.ifft2(symbol * np.fft.fft2(u.reshape(48, 48) ** 2)).real.ravel()

    start = (
        1 + 0.3 * np.sin(a + b) + 0.25 * np.cos(2 * a - b) + 0.2 * np.sin(2 * b + 1) + 0.15 * np.cos(3 * a)
    )
    u = solve_ivp(rate, (0, 0.4), start.ravel(), t_eval=t, rtol=1e-8, atol=1e-8).y.T.reshape(-1, 48, 48)
    data = xr.Dataset({"u": (("t", "x", "y"), u)}, {"t": t, "x": x, "y": x})
    model = symid.discover(symid.systems.add_noise(data, 0.01))
    assert sorted(n.value for n in model.screen.numbers) == pytest.approx([-0.4, 0.3, 0.6], rel=0.03)
    assert not any("Widened" in decision for decision in model.record.decisions)
