import numpy as np
import pandas as pd
import pytest
import xarray as xr

from symid import load
from symid.data import load_probes
from symid.errors import InputError


def test_probes_are_aligned_and_zeroed(tmp_path):
    paths = {}
    for position, start, stop in [(3, -4, 20), (1, -6, 12), (2, -3, 15)]:
        t = np.arange(start, stop) / 10
        paths[position] = tmp_path / f"{position}.csv"
        table = {"clock": t - t[0], "since": t, "raw": 20 + position + np.maximum(t, 0) / position}
        pd.DataFrame(table).to_csv(paths[position], index=False)
    data = load_probes(paths, axis="r", time="since", field="T=raw", baseline=(None, 0))
    np.testing.assert_allclose(data.t, np.arange(-3, 12) / 10, atol=1e-12)
    np.testing.assert_allclose(data["T"], np.maximum(data.t, 0) / data.r, atol=1e-12)
    assert data.r.values.tolist() == [1, 2, 3]


def line(t):
    return xr.DataArray(2.0 * t, {"t": t})


def test_other_clocks_are_interpolated():
    data = load_probes({0: line(np.arange(10.0)), 1: line(0.3 + np.arange(20) * 0.4)})
    np.testing.assert_allclose(data.u, np.outer(2 * np.arange(1, 8), [1, 1]))
    assert "interpolated" in data.attrs["understood"]


def test_bad_probes(wave):
    early, late = line(np.arange(5.0)), line(np.arange(9.0, 14))
    for probes, options, message in [
        ([early, late], {}, "by their position"),
        ({0: early, 1: late}, {}, "share no span"),
        ({0: early, 1: early.rename("v")}, {}, "run 2 has v"),
        ({0: early, 1: wave}, {}, "not a series"),
        ({0: early, 1: early}, {"baseline": (None, 0)}, "no values"),
        ({0: early, 1: early}, {"baseline": 0}, "span of time"),
    ]:
        with pytest.raises(InputError, match=message):
            load_probes(probes, **options)


def test_heated_wire(public_data):
    paths = {radius * 1e-4: public_data / f"wire/06V_{radius:02}mm_u.dat" for radius in (7, 12, 17, 22, 27)}
    data = load_probes(paths, axis="r", time="tc", field="T=Tr", baseline=(None, 0))
    assert data.attrs["understood"].startswith("T from Tr: 5 r by 43190 t, dr = 0.0005, dt = 0.002")
    assert np.all(np.diff(data["T"].sel(t=slice(5, 10)).mean("t")) < 0)


def test_positions_pass_over_a_column_that_is_no_probe(tmp_path):
    rows = "".join(f"{n},{n + 1},{n + 2},{n + 4},3.6\n" for n in range(9))
    (tmp_path / "bed.csv").write_text("t,T_5cm,T_10cm,T_20cm,Batt (V)\n" + rows)
    data = load(tmp_path / "bed.csv", positions="6cm,11cm,21cm")
    assert data["x"].values.tolist() == [6, 11, 21] and data["T"][0].values.tolist() == [1, 2, 4]
