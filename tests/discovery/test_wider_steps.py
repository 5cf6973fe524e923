"""Laws beyond the first library, on a ring, from a spectral solver of the tests' own."""

import numpy as np
import pytest
import sympy
import xarray as xr
from scipy.integrate import solve_ivp

import symid
from symid.discovery.api import read_problem
from symid.discovery.drives import _has_common_wave
from symid.systems.scoring import score

X = np.arange(96) * 2 * np.pi / 96
WAVES = 1j * np.fft.fftfreq(96, 1 / 96)


def d(values, order=1):
    derivative = np.fft.ifft(WAVES**order * np.fft.fft(values))
    return derivative if np.iscomplexobj(values) else derivative.real


def record(rate, starts, duration, noise=0.0, frames=120):
    t, random = np.linspace(0, duration, frames), np.random.default_rng(0)
    first = np.concatenate(list(starts.values()))
    flat = solve_ivp(
        lambda s, y: np.ravel(rate(s, *y.reshape(-1, 96))),
        (0, duration),
        first,
        t_eval=t,
        rtol=1e-8,
        atol=1e-10,
    )
    fields = dict(zip(starts, flat.y.reshape(-1, 96, frames), strict=True))
    noisy = {n: (("x", "t"), u + noise * u.std() * random.normal(size=u.shape)) for n, u in fields.items()}
    return xr.Dataset(noisy, {"x": X, "t": t})


def coefficient(model, order, **at):
    x, t = sympy.symbols("x t")
    slope = sympy.Function("u")(x, t).diff(x, order)
    return float(
        model.equations[0].rhs.expand().coeff(slope).subs({sympy.Symbol(k): v for k, v in at.items()})
    )


@pytest.mark.long
def test_a_speed_that_varies_in_time_gets_its_closed_form():
    start = {"u": np.exp(2 * np.cos(X))}
    model = symid.discover(record(lambda t, u: 0.05 * d(u, 2) - 2 * np.exp(-0.4 * t) * d(u), start, 6, 0.005))
    assert [coefficient(model, 1, t=t) for t in (0, 5)] == pytest.approx([-2, -2 * np.exp(-2)], rel=0.01)
    assert coefficient(model, 2) == pytest.approx(0.05, rel=0.02)


def test_a_speed_that_varies_in_space_is_not_taken_for_a_nonlinear_flux():
    start = {"u": np.exp(3 * np.cos(X - 2) - 3)}
    model = symid.discover(record(lambda t, u: (1.5 + 0.4 * np.cos(2 * X)) * d(u), start, 5, 0.005))
    assert [coefficient(model, 1, x=x) for x in (0, np.pi / 2)] == pytest.approx([1.9, 1.1], rel=0.01)
    assert model.status == "identified"


@pytest.mark.slow
def test_a_force_over_a_density_is_found():
    def rate(_, n, u):
        return [-d(n * u), 0.05 * d(u, 2) - u * d(u) - 1.7 * d(n) / n]

    model = symid.discover(record(rate, {"n": 1 + 0.4 * np.sin(X), "u": 0.2 * np.cos(2 * X)}, 3))
    result = score(model.to_dict(), "n_t = -diff(n*u, x); u_t = 0.05*u_xx - u*u_x - 1.7*n_x/n")
    assert result.right and result.error < 0.01


@pytest.mark.parametrize(
    "ansatz", ["u_t = D*u_xx + c*u_x + g*cos(w*t)", pytest.param(None, marks=pytest.mark.long)]
)
def test_a_drive_of_many_periods_gets_its_frequency(ansatz):
    start = {"u": np.sin(X) + 0.5 * np.cos(3 * X)}
    data = record(lambda t, u: 0.03 * d(u, 2) - d(u) + 2 * np.cos(9 * t), start, 15, 0.01, 300)
    assert symid.discover(data, ansatz).parameters["w"] == pytest.approx(9, abs=0.005)


def test_no_drive_is_sought_in_the_noise_of_a_conserved_mean():
    def count(drive):
        clean = record(lambda t, u: 0.03 * d(u, 2) + drive * np.cos(9 * t), {"u": np.sin(X)}, 3.5, frames=13)
        noisy = (symid.systems.add_noise(clean, 0.01, seed=seed) for seed in range(12))
        return sum(_has_common_wave(read_problem(data, None)) for data in noisy)

    assert (count(0), count(2)) == (0, 12)


@pytest.mark.slow
def test_a_wider_library_that_gains_nothing_tries_no_other_design():
    start = {"u": np.sin(X) + 0.5 * np.cos(3 * X)}
    data = record(lambda t, u: 0.05 * d(u, 2) - 0.5 * u + 2 * np.exp(-0.8 * t), start, 4, 0.003)
    decisions = symid.fit(data).select().proposed_model().record.decisions
    taken = decisions.index("Took the wider library's law for u_t.")
    assert [text.split()[0] for text in decisions[taken + 1 : taken + 4]] == ["Widened", "Selected", "Did"]


def test_a_second_harmonic_couples_two_amplitudes():
    def rate(_, a, b):
        return [0.1j * d(a, 2) + 1j * b * a.conj(), 0.05j * d(b, 2) + 0.5j * a**2]

    starts = {"a": 1 + 0.5 * np.exp(1j * X) + 0.2j * np.cos(2 * X), "b": 0.3 * np.exp(-2j * X)}
    law = "a_t = 0.1*I*a_xx + I*b*conjugate(a); b_t = 0.05*I*b_xx + 0.5*I*a**2"
    result = score(symid.discover(record(rate, starts, 2)).to_dict(), law)
    assert result.right and result.error < 0.01


def test_sound_is_not_a_flow_without_divergence():
    x, t, random = X[::2], np.linspace(0, 3, 40)[:, None, None], np.random.default_rng(0)
    fields = np.zeros((3, 40, 48, 48))
    for kx, ky in random.integers(-3, 4, (8, 2)) + [0.3, 0.2]:
        size = np.hypot(kx, ky)
        wave = np.cos(kx * x[:, None] + ky * x - size * t + random.uniform(0, 6))
        fields += np.multiply.outer([1, kx / size, ky / size], wave)
    data = xr.Dataset(
        {n: (("t", "x", "y"), f) for n, f in zip("huv", fields, strict=True)},
        {"t": t.ravel(), "x": x, "y": x},
    )
    model = symid.discover(data)
    assert not model.constraints and score(model.to_dict(), "h_t = -u_x - v_y; u_t = -h_x; v_t = -h_y").right
