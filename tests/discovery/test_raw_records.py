"""Sources, maps, hidden species and regions as users meet them, on exact solutions in cosine modes."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy.fft import dctn, idctn
from scipy.integrate import solve_ivp

import symid
from symid.cli import main
from symid.discovery.lagged_field import past_mean

T, X = np.arange(36) / 6, np.arange(26) + 0.5
SQUARES = (np.pi * np.arange(26) / 26) ** 2 + (np.pi * np.arange(26)[:, None] / 26) ** 2
SPOT = np.exp(-((X - 11) ** 2 + (X[:, None] - 14) ** 2) / 10)


def record(values, noise, **axes):
    axes = axes or {"t": T, "y": X, "x": X}
    noisy = values + noise * np.random.default_rng(0).normal(size=values.shape)
    return xr.Dataset({"u": (list(axes), noisy)}, axes)


def assert_holds(model, **truth):
    for name, value in truth.items():
        low, high = model.intervals[name]
        assert abs(model.parameters[name] - value) < high - low < 0.2 * value, name


@pytest.fixture(scope="module")
def bleached():
    """D = 2, and three tenths do not move. The bleach is at t = 1."""
    mobile = idctn(dctn(SPOT) * np.exp(-2 * SQUARES * (T - 1).clip(0)[:, None, None]), axes=(1, 2))
    return record(1 - (T >= 1)[:, None, None] * 0.8 * (0.7 * mobile + 0.3 * SPOT), 0.005)


@pytest.fixture(scope="module")
def heated():
    """D = 2 and k = 0.2, under a spot that is on from t = 1 to 4."""
    rates, (on, off) = 2 * SQUARES + 0.2, ((T - start).clip(0)[:, None, None] for start in (1, 4))
    return record(
        idctn(dctn(5 * SPOT) / rates * (np.exp(-rates * off) - np.exp(-rates * on)), axes=(1, 2)), 0.02
    )


def test_a_raw_recovery_gives_its_bleach_and_immobile_share(bleached, tmp_path, capsys):
    bleached.to_netcdf(movie := tmp_path / "movie.nc")
    outputs = ["--save", tmp_path / "model.json", "--report", tmp_path / "report.html"]
    assert main(list(map(str, ["discover", movie, "--json", *outputs]))) == 0
    printed, model = json.loads(capsys.readouterr().out), symid.load_model(tmp_path / "model.json")
    assert (printed["status"], printed["validation"]["status"], printed["hidden"]) == (
        "identified",
        "agrees",
        ["b", "m"],
    )
    assert (
        printed["region"]["share"] == pytest.approx(30 / 36)
        and "Region" in (tmp_path / "report.html").read_text()
    )
    assert_holds(model, D=2, immobile=0.3)
    assert (model.region(bleached).all(["x", "y"]) == (T >= 1)).all()
    assert model.validate(bleached.assign_coords(t=1.3 * T)).status == "disagrees"


@pytest.mark.long
@pytest.mark.parametrize(("photons", "status"), [(30, "ambiguous"), (400, "identified")])
def test_a_dim_cell_that_fades_keeps_its_law(photons, status):
    t, x = np.arange(60) / 10, np.arange(56) + 0.5
    squares, age = (x - 28) ** 2 + (x[:, None] - 28) ** 2, (t - 0.5).clip(0)[:, None, None]
    mobile = 30 / (30 + 12 * age) * np.exp(-squares / (30 + 12 * age))
    dye = 1 - 0.9 * (t >= 0.5)[:, None, None] * (0.7 * mobile + 0.3 * np.exp(-squares / 30))
    counts = np.random.default_rng(0).poisson(
        photons * dye * (squares < 625) * np.exp(-0.05 * t)[:, None, None] + 1
    )
    model = symid.discover(record(100 + counts, 1, t=t, y=x, x=x))
    assert model.status == status and model.record.region.background == 101
    for name, value in {"D": 3, "immobile": 0.3, "k": 0.05}.items():
        assert abs(model.parameters[name] - value) < np.ptp(model.intervals[name]) < 0.6 * value


def test_declared_hidden_fields_are_reconstructed_and_compared(bleached):
    laws = {"immobile": "m_t = D*laplacian(m); b_t = 0; u = m + b", "plain": "u_t = D*laplacian(u)"}
    ranking = symid.compare(bleached, laws, where="t >= 1")
    assert ranking.winner == "immobile"
    (fields,) = ranking["immobile"].reconstructions
    immobile = 0.3 * bleached.u.copy(data=1 - 0.8 * SPOT + 0 * bleached.u).isel(t=-1)
    assert abs(fields.b.isel(t=-1) - immobile).max() < 0.01


def test_a_declared_source_biases_no_constant_and_has_its_place_and_times(heated):
    model = symid.discover(heated, "u_t = D*laplacian(u) - k*u + v*u_x + s(x, y)*q(t)")
    assert model.status == "identified" and model.record.equations[0].dropped == ["u_x"]
    assert_holds(model, D=2, k=0.2)
    assert "from t = 1 to 4" in str(model)
    maps = symid.Model.from_dict(model.to_dict()).maps
    assert np.linalg.norm(maps.s.T - 5 * SPOT) < 0.08 * np.linalg.norm(5 * SPOT)


def test_what_a_law_leaves_over_is_the_source(heated):
    model = symid.discover(heated, where="t > 4")
    assert set(model.terms) == {"u", "u_xx", "u_yy"} and not model.region(heated).sel(t=2).any()
    everywhere = symid.Model.from_dict(model.to_dict() | {"region": {"share": 1, "text": ""}})
    source = everywhere.source(heated).sel(x=10.5, y=13.5)
    assert source.u.sel(t=slice(1.4, 3.6)).values == pytest.approx(5 * SPOT[13, 10], rel=0.1)
    assert (abs(source.u) < 4 * source.u_std).sel(t=slice(4.4, 5.5)).all()


def test_two_layers_get_their_levels_and_their_edge():
    x, t = np.linspace(0, 1, 121), np.linspace(0, 1.5, 80)
    faces = np.where(x[1:] < 0.605, 0.3, 1.2)

    def rate(time, u):
        return np.diff(faces * np.diff(np.r_[np.sin(7 * time), u, 1 - np.cos(11 * time)])) * 120**2

    values = solve_ivp(rate, (0, 1.5), np.zeros(119), "LSODA", t, rtol=1e-7, atol=1e-9, lband=1, uband=1).y.T
    model = symid.discover(
        record(values[:, 2::3], 0.002, t=t, x=x[3:-1:3]), "u_t = diff(D(x)*u_x, x)", evidence="cells"
    )
    assert model.maps.D.sel(x=slice(0.56)).values == pytest.approx(0.3, rel=0.1)
    assert model.maps.D.sel(x=slice(0.66, None)).values == pytest.approx(1.2, rel=0.1)


@pytest.mark.parametrize(("pulled", "status"), [(200, "identified"), (100, "approximate")])
def test_the_rows_after_some_probes_are_pulled_out_are_left_out(pulled, status):
    t, x = np.arange(300) / 4, np.arange(8) / 25
    waves = [(size, w, np.sqrt(1j * w / 0.002)) for size, w in [(5, 0.26), (2, 0.09)]]
    values = 15 + sum(size * np.exp(1j * w * t[:, None] - k * x).imag for size, w, k in waves)
    values[pulled:, :2] = 24
    log = record(values, 0.02, t=t, x=x)
    model = symid.discover(log)
    assert model.status == status and np.mean(model.intervals["u_xx"]) == pytest.approx(0.002, rel=0.02)
    assert (model.region(log).all("x") == (t < t[pulled])).all()


def test_a_mean_of_the_past_solves_its_equation():
    t = np.cumsum(np.random.default_rng(0).uniform(0.1, 1, 20))
    t -= t[0]
    ramp = xr.DataArray(np.outer(t, [1.0, 2]), {"t": t, "x": [0, 1]})
    assert past_mean(ramp, 2.0)[:, 0].values == pytest.approx(t - 2 * (1 - np.exp(-t / 2)))


@pytest.mark.long
def test_a_hidden_inhibitor_is_found_beside_a_nonlinear_law():
    x, t, waves = np.arange(96) * 2 * np.pi / 96, np.linspace(0, 3, 80), 1j * np.arange(49)

    def rate(_, state):
        u, v = np.split(state, 2)
        return np.r_[
            np.fft.irfft(0.15 * waves**2 * np.fft.rfft(u) - waves * np.fft.rfft(u**2) / 2) - v, 0.5 * u - v
        ]

    start = np.r_[np.sin(x) + 0.6 * np.cos(2 * x + 1), 0 * x]
    model = symid.discover(
        record(solve_ivp(rate, (0, 3), start, t_eval=t, rtol=1e-7).y[:96].T, 0.005, t=t, x=x)
    )
    assert model.record.hidden == ["v"] and model.status == "identified"
    assert model.terms == pytest.approx(
        {"u_t: u*u_x": -1, "u_t: u_xx": 0.15, "v_t: u": 0.5, "v_t: v": -1}, rel=0.05
    )


@pytest.mark.slow
def test_an_immobile_share_that_nearly_stands_out_leaves_plain_diffusion_in_doubt():
    start = dctn(1 - 0.8 * SPOT, norm="ortho")
    mobile = np.array([idctn(start * np.exp(-1.5 * SQUARES * t), norm="ortho") for t in T])
    model = symid.discover(record(0.955 * mobile + 0.045 * mobile[0], 0.03), evidence="cells")
    assert model.status == "ambiguous" and "b_t = 0" in model.reason
