import numpy as np
import pytest
import xarray as xr

from symid.data import load
from symid.errors import InputError


@pytest.fixture
def saved(tmp_path):
    def save_and_load(arrays, **options):
        np.savez(tmp_path / "run.npz", **arrays)
        return load(tmp_path / "run.npz", **options)

    return save_and_load


@pytest.fixture
def parts(wave):
    return wave.u.values, wave.t.values, wave.x.values


def test_field_is_found_among_other_arrays(wave, saved, parts):
    u, t, x = parts
    extras = {"u0": u[0], "nu": 0.1, "sol_x": u.T, "mask": u.T > 0, "name": "run", "weights": np.eye(2)}
    xr.testing.assert_equal(saved({"sol": u.T, "tt": t[:, None], "X": x[None], **extras}), wave)


def test_meshgrids_settle_a_square_array(wave, saved):
    square = wave.isel(x=slice(7))
    X, T = np.meshgrid(square.x, square.t, indexing="ij")
    xr.testing.assert_equal(saved({"U": square.u.values.T, "X": X, "T": T}), square)


def test_square_array_needs_dims(wave, saved):
    square = wave.isel(x=slice(7))
    arrays = {"u": square.u.values.T, "x": square.x, "t": square.t}
    with pytest.raises(InputError, match='square.*--dims x,t \\(dims="x,t"'):
        saved(arrays)
    xr.testing.assert_equal(saved(arrays, dims=["x", "t"]), square)


def test_components_are_a_system(saved, parts):
    u, t, x = parts
    arrays = {"vsol": 2 * u, "usol": u, "t": t, "x": x}
    data = saved(arrays)
    assert list(data) == ["u", "v"]
    np.testing.assert_array_equal(data.v, 2 * u)
    assert list(saved(arrays, field="vsol")) == ["v"]


@pytest.mark.parametrize("names", [("clean", "noisy"), ("u", "u_noisy"), ("u1", "u2"), ("u", "values")])
def test_other_candidates_need_a_choice(saved, parts, names):
    u, t, x = parts
    arrays = {names[0]: u, names[1]: 2 * u, "t": t, "x": x}
    with pytest.raises(InputError, match=f"--field {names[0]}"):
        saved(arrays)
    np.testing.assert_array_equal(saved(arrays, field=names[1]).u, 2 * u)
    assert list(saved(arrays, field={"a": names[0], "b": names[1]})) == ["a", "b"]


def test_source_is_placed_by_its_length(saved, parts):
    u, t, x = parts
    data = saved({"u": u, "S": x**2, "t": t, "x": x}, field="u,S")
    np.testing.assert_array_equal(data.S[3], x**2)


def test_stored_steps_and_oddly_named_coordinates(saved, parts):
    u, t, x = parts
    assert saved({"u": u, "dx": 0.5, "dt": 0.25}, dims="t,x").t.values.tolist() == t.tolist()
    assert saved({"u": u, "t": t, "depth": x}).x.values.tolist() == x.tolist()


@pytest.mark.parametrize("name", ["x", "signal"])
def test_single_series(saved, name):
    t = np.arange(20.0)
    np.testing.assert_array_equal(saved({"t": t, name: np.sin(t)}).u, np.sin(t))


def test_rising_series(saved):
    t = np.arange(20.0)
    np.testing.assert_array_equal(saved({"t": t, "mass": t**2}).u, t**2)


def test_faulty_coordinates_are_named(saved, parts):
    u, t, x = parts
    for arrays, options, message in [
        ({"u": u, "t": t, "x": x[1:]}, {}, r"x \(11 points\)"),
        ({"u": u, "t": t, "x": x}, {"dims": "x,t"}, "x has 12 points"),
        ({"u": u, "t": t, "x": 0 * x}, {}, "x is constant"),
        ({"t": t, "x": x}, {}, "no field"),
        ({"nu": 1.0}, {}, "no field"),
    ]:
        with pytest.raises(InputError, match=message):
            saved(arrays, **options)
