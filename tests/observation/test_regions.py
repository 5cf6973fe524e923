"""Regions that are declared, and those that a record shows."""

import msgspec
import numpy as np
import pytest
import xarray as xr

import symid
from symid import systems
from symid.data import as_dataset
from symid.observation.regions.masks import Mask
from symid.observation.regions.survey import survey

T, X = np.arange(40) / 10, np.arange(48.0)
RADII = np.hypot(X - 24, X[:, None] - 22)


def movie(values, noise=0.01):
    noisy = values + noise * np.random.default_rng(0).normal(size=values.shape)
    return as_dataset(xr.Dataset({"u": (("t", "x", "y"), noisy)}, {"t": T, "x": X, "y": X}))


def spot(start=0.0):
    variance = 12 + 8 * np.maximum(T - start, 0)[:, None, None]
    return (start <= T)[:, None, None] * 10 / variance * np.exp(-(RADII**2) / (2 * variance))


def inside(record):
    return survey(record).region.at(record).set_dims(record.u.sizes).values


@pytest.mark.parametrize("seed", range(5))
def test_any_mask_survives_its_saving(seed):
    random = np.random.default_rng(seed)
    values = (random.random((4, 5, 3)) < random.random()).repeat(3, 0).repeat(2, 1)
    axes = {axis: np.sort(random.random(size)) for axis, size in zip("txy", values.shape, strict=True)}
    mask = msgspec.json.decode(
        msgspec.json.encode(Mask.of(xr.DataArray(values, axes, list(axes)))), type=Mask
    )
    assert (
        mask.at(xr.Dataset(coords=axes)).set_dims(dict(zip("txy", values.shape, strict=True))) == values
    ).all()


def test_a_bleach_and_an_outline_are_found():
    kept = inside(movie((RADII < 18) * (1 - spot(start=0.7))))
    assert not kept[:7].any() and not kept[:, RADII >= 18].any() and kept[7:, RADII < 14].all()


def test_an_obstacle_and_its_shadow_are_found():
    waves = np.sin(X / 4 + 2 * T[:, None, None]) * np.cos(X[:, None] / 5)
    record, is_shadow = movie(waves), (abs(X[:, None] - 22) < 4) & (X < 15)
    record.u.values[:, RADII < 6] = 0
    record.u.values[:, is_shadow] = np.random.default_rng(1).normal(size=(len(T), is_shadow.sum()))
    kept = inside(record)[0]
    assert not kept[(RADII < 6) | is_shadow].any() and kept.mean() > 0.8
    assert survey(record).region.active_share == pytest.approx(1 - is_shadow.mean(), abs=0.03)


def test_a_probe_that_is_pulled_out_ends_the_record():
    t, x = np.arange(300.0), np.arange(4.0)
    values = np.round(15 + np.exp(-x / 2) * np.sin(t[:, None] / 8 - x / 2), 2)
    values[280:] = 22
    found = survey(as_dataset(xr.Dataset({"u": (("t", "x"), values)}, {"t": t, "x": x})))
    assert found.stretches == [slice(0, 280)] and "Frames 281 to 300" in found.region.text


@pytest.mark.parametrize(
    "make",
    [
        lambda: movie(spot()),
        lambda: movie(spot(), noise=0),
        lambda: movie(1.0 * np.random.default_rng(0).poisson(50 * spot()), noise=0),
        lambda: movie(spot() + (T == 2)[:, None, None]),
        lambda: movie(np.tanh(2 * (15 - T[:, None, None] / 2 - RADII))),
        lambda: systems.add_noise(systems.burgers(), 0.05),
    ],
    ids=["spot", "clean", "few counts", "flash", "slow front", "shock"],
)
def test_a_plain_record_has_no_region(make):
    assert survey(as_dataset(make())) is None


def test_a_condition_a_mask_and_its_file_leave_the_same_samples(tmp_path):
    record = movie(spot())
    mask = (record.x < 30) & (np.hypot(record.x - 9, record.y - 9) > 4)
    mask.astype("int8").to_netcdf(tmp_path / "mask.nc")
    bare = xr.DataArray(mask.values.T, dims=("y", "x"))
    for where in ("x < 30 and not (x - 9)**2 + (y - 9)**2 <= 16", mask, bare, tmp_path / "mask.nc"):
        (kept,) = symid.Experiment.of(record, where=where).records
        xr.testing.assert_equal(kept, record.where(mask).isel(x=slice(30)))


def test_a_condition_picks_scattered_samples_and_tracks():
    random = np.random.default_rng(0)
    table = movie(spot()).to_dataframe().sample(500, random_state=0).reset_index()
    assert symid.Experiment.of(table, where="t > 1").records[0].t.size == (table.t > 1).sum()
    places = random.normal(size=(40, 300)).cumsum(axis=0)
    tracks = xr.DataArray(places, {"t": T, "particle": np.arange(300)}, name="x").to_dataframe().reset_index()
    assert symid.Experiment.of(tracks, where="t > 1").records[0].t.min() > 1


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("t > 99", "leaves no sample"),
        ("z > 1", "condition on t, x, y, u"),
        ("u_x > 1", "condition on"),
        ("absent.tif", "neither a file nor a condition"),
        ("__import__('os')", "neither a file nor a condition"),
        (3, "is a condition such as"),
        (xr.DataArray(np.ones((5, 6), bool), dims=("x", "y")), "5 points along x"),
        (xr.DataArray(X, dims="x"), "true or false"),
    ],
)
def test_a_bad_region_is_refused_with_its_cause(where, cause):
    with pytest.raises(symid.InputError, match=cause):
        symid.Experiment.of(movie(spot()), where=where)


def test_what_lies_beyond_a_mask_is_outside_and_a_plain_array_finds_its_axes(tmp_path):
    record = movie(spot()).isel(y=slice(30))
    inside = (abs(record.x - 10) < 9.5) & (record.y >= 0)
    np.save(tmp_path / "mask.npy", inside.values.T)
    for where in (inside.sel(x=slice(1, 19.5)), inside.values, tmp_path / "mask.npy"):
        (kept,) = symid.Experiment.of(record, where=where).records
        xr.testing.assert_equal(kept, record.sel(x=slice(1, 19.5)))
    with pytest.raises(symid.InputError, match="no sample"):
        symid.Experiment.of(record, where=inside.assign_coords(x=record.x + 500))
