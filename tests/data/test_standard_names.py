import numpy as np
import pandas as pd
import pytest
import xarray as xr

import symid
from symid.data import as_runs, called_as_in, with_standard_names
from symid.data.variables import is_on_disk

VALUES = np.random.default_rng(0).random((4, 5, 6))
SECONDS = np.arange(4.0)


def movie(labels, axes=("t", "x", "y"), times=SECONDS):
    fields = {label: (axes, VALUES + shift) for shift, label in enumerate(labels)}
    return xr.Dataset(fields, dict(zip(axes, (times, np.arange(5.0), np.arange(6.0)), strict=True)))


def units(data):
    return {name: variable.attrs.get("units") for name, variable in data.variables.items()}


@pytest.mark.parametrize(
    ("data", "names"),
    [
        (movie(["T (K)"], ("time", "x (mm)", "Y (m)")), ""),
        (movie(["u (mm/s)", "v [m/s]", "θ"], ("Time (s)", "x (km)", "y (m)")), ""),
        (movie(["Dye conc. (mM)", "k_x"], times=pd.date_range("2024-01-01", periods=4, freq="h")), ""),
        (movie(["c"], ("step", "x", "y"), ("step", SECONDS, {"units": "hours since 2024-01-01"})), ""),
        (movie(["data"]), "u_t = u_xx"),
        (movie(["data"]), "data_t = data_xx"),
        (symid.load(movie(["rho"]), field="u=rho"), "rho_t = rho_xx"),
    ],
)
def test_frames_get_the_names_and_units_of_a_fit(data, names):
    before, time = data.copy(deep=True), next(iter(data.values())).dims[0]
    record = called_as_in(as_runs(data)[0], names)
    for frames, expected in [
        (data, record),
        (data.isel({time: 0}), record.isel(t=0)),
        (data.isel({time: 0}, drop=True), record.isel(t=0, drop=True)),
    ]:
        standard = with_standard_names(frames, names)
        xr.testing.assert_allclose(standard, expected)
        assert units(standard) == units(expected)
    xr.testing.assert_identical(data, before)


def test_a_rate_follows_its_field_and_controls_stay():
    frame = movie(["u (m/s)", "v (mm/s)", "v_t", "θ (K)", "θ_t (K/s)"]).isel(t=1).assign(T=300.0, k_x=2.0)
    standard = with_standard_names(frame)
    assert set(standard) == {"u", "v", "v_t", "theta", "theta_t", "T", "k_x"} and standard.t == 1
    assert standard.v_t.values == pytest.approx(frame.v_t.values / 1000)


def test_an_array_stays_an_array():
    array = movie(["T (K)"], ("time", "x (mm)", "y (cm)"))["T (K)"].isel(time=0)
    standard = with_standard_names(array)
    assert (standard.name, standard.units, standard.dims, standard.y[1]) == ("T", "K", ("x", "y"), 10)
    assert with_standard_names(array.rename(None)).name is None


def test_a_temperature_without_coordinates_stays_a_field():
    frame = xr.Dataset({"T": ("x", np.arange(5.0))})
    xr.testing.assert_identical(with_standard_names(frame), frame)


def test_standard_data_is_unchanged_and_stays_lazy(tmp_path):
    movie(["u", "u_t", "u_x", "S"]).assign(power=2.0).to_netcdf(tmp_path / "run.nc")
    with xr.open_dataset(tmp_path / "run.nc", cache=False) as data:
        standard = with_standard_names(data)
        assert is_on_disk(standard.variables["u"])
        xr.testing.assert_identical(standard, data)
    assert with_standard_names(movie(["u (m/s)", "v (mm/s)"]).chunk()).v.chunks


@pytest.mark.parametrize(
    ("fields", "text", "expected"),
    [
        (["cells"], "u_t = D*u_xx", ["u"]),
        (["cells"], "n_tt = D*n_xx + a*n_t", ["n"]),
        (["cells"], "u_xx = q*u", ["u"]),
        (["cells"], "u_t = D*u_xx; cells = mean(u)", ["cells"]),
        (["cells"], "u_t = v; v_t = u_xx", ["cells"]),
        (["cells", "food"], "u_t = D*u_xx", ["cells", "food"]),
    ],
)
def test_a_lone_field_is_the_one_that_an_ansatz_evolves(fields, text, expected):
    assert list(called_as_in(as_runs(movie(fields))[0], text)) == expected
