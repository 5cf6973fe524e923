import numpy as np
import pytest
import xarray as xr

from symid.data import as_dataset, load
from symid.errors import InputError
from symid.observation.periodicity import ends_meet, looks_periodic, may_be_periodic, wrap

T = np.linspace(0, 5, 60)[:, None]
RING = np.arange(128) * 2 * np.pi / 128
CLOSED_RING = np.linspace(0, 2 * np.pi, 129)


def travelling(x):
    return np.sin(x - T) + 0.5 * np.cos(3 * x + 2 * T)


def dataset(x, values, noise=0.0):
    values = values + noise * values.std() * np.random.default_rng(1).normal(size=values.shape)
    return as_dataset(xr.DataArray(values, {"t": T[:, 0], "x": x}))


@pytest.mark.parametrize("noise", [0, 0.02, 0.2, 1])
def test_periodic_or_cropped(noise):
    # Noise as strong as the wave leaves a jump to be seen, but not always a slope.
    for judge in [may_be_periodic, looks_periodic] if noise < 1 else [may_be_periodic]:
        assert judge(dataset(RING, travelling(RING), noise), "x")
        assert judge(dataset(CLOSED_RING, travelling(CLOSED_RING), noise), "x")
        assert not judge(dataset(RING[:90], travelling(RING[:90]), noise), "x")


@pytest.mark.parametrize("noise", [0, 0.02])
def test_walls_are_not_periodic(noise):
    assert not may_be_periodic(dataset(CLOSED_RING, np.sin(CLOSED_RING / 2) * np.exp(-T / 5), noise), "x")


@pytest.mark.parametrize("noise", [0, 0.02, 0.2])
def test_flat_ends_are_no_evidence_until_something_crosses_them(noise):
    def pulse(speed):
        return dataset(RING, 3 + np.exp(20 * (np.cos(RING - np.pi - speed * T) - 1)), noise)

    assert may_be_periodic(pulse(0.2), "x")
    assert not looks_periodic(pulse(0.2), "x")
    assert looks_periodic(pulse(1.0), "x")


@pytest.mark.parametrize("step", [0, 0.05, 0.08])
def test_flat_ends_that_grow_together_between_closed_walls_are_not_joined(step):
    edges = np.tanh(4 * (RING - 2)) - np.tanh(4 * (RING - 4))
    data = dataset(RING, (1 + step * (RING > 3)) * (1 - edges / 2) * (1 + T / 5), 0.03)
    assert not looks_periodic(data, "x")
    assert step or not ends_meet(data, "x")


@pytest.mark.parametrize("wave", [np.sin, np.cos])
def test_one_frame_with_a_node_or_a_crest_on_the_seam_looks_periodic(wave):
    assert looks_periodic(dataset(RING, wave(RING + T)).isel(t=[0]), "x")


@pytest.mark.parametrize("noise", [0, 0.02])
def test_wrap_drops_only_a_repeated_end(noise):
    wrapped = wrap(dataset(CLOSED_RING, travelling(CLOSED_RING), noise), ["x"])
    np.testing.assert_allclose(wrapped.x, RING)
    assert "128 x" in wrapped.attrs["understood"] and "dropped" in wrapped.attrs["understood"]
    assert wrap(wrapped, ["x"]).sizes["x"] == 128


def test_symmetry_about_the_seam_is_not_a_repeat():
    centres = RING + np.pi / 128
    assert wrap(dataset(centres, np.cos(centres) * np.exp(-T)), ["x"]).sizes["x"] == 128
    assert wrap(dataset(CLOSED_RING, np.cos(CLOSED_RING) * np.exp(-T)), ["x"]).sizes["x"] == 128


def test_holes_and_axes_are_judged_apart():
    data = dataset(RING, travelling(RING))
    data = as_dataset(data * xr.DataArray(np.arange(1.0, 17), dims="y"))
    data = data.where(np.random.default_rng(0).random(data.u.shape) > 0.05)
    assert (looks_periodic(data, "x"), looks_periodic(data, "y")) == (True, False)


def test_wrap_refuses_other_axes():
    with pytest.raises(InputError, match="Choose from x"):
        wrap(dataset(RING, travelling(RING)), ["t"])
    with pytest.raises(InputError, match="unevenly"):
        wrap(dataset(RING**2, travelling(RING)), ["x"])


@pytest.mark.parametrize("name", ["burgers", "kdv", "kuramoto_sivishinky", "allen_cahn", "nls"])
def test_public_files(public_data, name):
    data = load(public_data / f"{name}.mat")
    assert may_be_periodic(data, "x")
    assert wrap(data, ["x"]).sizes == data.sizes
    assert not may_be_periodic(data.isel(x=slice(data.sizes["x"] * 3 // 5)), "x")
