import numpy as np
import pytest
import xarray as xr
from scipy.fft import idct
from scipy.signal import lfilter

from symid.observation.run import Run
from symid.observation.variogram import has_drifting_pixels, nugget, random_walk_fraction


def test_a_random_walk_is_told_from_a_fast_wave():
    random, frames = np.random.default_rng(0), np.arange(200)[:, None]
    waves = np.cos(random.uniform(0.9, 1.1, 64) * frames + random.uniform(0, 7, 64))
    walks = random.normal(size=(200, 64)).cumsum(axis=0)
    noise = 0.05 * random.normal(size=(200, 64))
    assert random_walk_fraction(idct(waves, norm="ortho") + noise) == 0
    assert 0.8 < random_walk_fraction(idct(walks, norm="ortho") + noise) < 1.5


@pytest.mark.parametrize("force", [0, 0.2])
def test_neither_a_hole_nor_a_filled_gap_feigns_or_hides_a_force(force):
    random, t, x = np.random.default_rng(0), np.arange(200.0), np.arange(256.0)
    walks = force * random.normal(size=(200, 256)).cumsum(axis=0)
    values = np.sin((x - t[:, None] / 4) / 20) + walks + 0.1 * random.normal(size=walks.shape)
    values[random.random(values.shape) < 0.1] = values[60:100, 100:130] = np.nan
    measured = Run.of(xr.Dataset({"u": (("t", "x"), values)}, {"t": t, "x": x})).first_tile.measured("u")
    assert random_walk_fraction(measured) == pytest.approx(1 if force else 0, rel=0.3)
    assert nugget(measured) == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("diffusivity", [0.0, 0.5])
def test_drifting_pixels_are_told_from_waves_that_relax_within_a_frame(diffusivity):
    rates = 0.02 + diffusivity * 4 * np.sin(np.pi * np.arange(128) / 256) ** 2
    kicks = np.random.default_rng(0).normal(size=(128, 600)) * np.sqrt(-np.expm1(-2 * rates) / rates)[:, None]
    modes = [lfilter([1], [1, -np.exp(-rate)], row) for rate, row in zip(rates, kicks, strict=True)]
    wave = 30 * np.sin(np.arange(600)[:, None] / 20) * np.cos(np.pi * np.arange(0.5, 128) / 128)
    assert has_drifting_pixels(wave + idct(np.transpose(modes), norm="ortho")) == (diffusivity == 0)
