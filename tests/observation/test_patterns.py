import numpy as np
import pytest

from symid import systems
from symid.observation.noise import estimate_noise

T, Y, X = np.ix_(np.linspace(0, 6, 50), np.linspace(0, 5, 40), np.linspace(0, 5, 40))
FIELD = 3 + np.sin(X - T) * np.cos(Y) + np.cos(T) / 2


def patterns(values, noise=0.01):
    noisy = values + noise * np.random.default_rng(1).normal(size=values.shape)
    return estimate_noise(noisy, [None] * values.ndim).patterns


def test_the_offsets_and_gains_of_pixels():
    offsets, gains = np.random.default_rng(0).normal(size=(2, 40, 40))
    assert np.sqrt(patterns(FIELD + 0.03 * offsets).of_pixels) == pytest.approx([0.03, 0], rel=0.15)
    assert np.sqrt(patterns(FIELD * (1 + 0.02 * gains)).of_pixels[1]) == pytest.approx(0.02, rel=0.2)


def test_flicker():
    flicker = patterns(FIELD * (1 + 0.01 * np.random.default_rng(0).normal(size=T.shape)))
    assert np.sqrt(flicker.of_frames[1]) == pytest.approx(0.01, rel=0.35) and not any(flicker.of_pixels)


def test_missing_frames_do_not_hide_flicker():
    values = FIELD * (1 + 0.01 * np.random.default_rng(0).normal(size=T.shape))
    values[20:24] = np.nan
    assert np.sqrt(patterns(values).of_frames[1]) == pytest.approx(0.01, rel=0.35)


@pytest.mark.parametrize("noise", [0, 0.01, 0.5])
@pytest.mark.parametrize("system", ["allen_cahn", "kdv", "kuramoto_sivashinsky", "damped_wave"])
def test_a_flawless_record_has_none(system, noise):
    values = getattr(systems, system)().u.values
    assert not patterns(values, noise) and not patterns(values[::2, ::2], noise)


def test_the_offsets_of_a_complex_field_bias_the_powers_of_each_part():
    random = np.random.default_rng(0)
    offsets, noise = random.normal(size=(2, 40, 40)), random.normal(size=(2, *FIELD.shape))
    values = np.exp(2j * FIELD) + 0.04 * offsets[0] + 0.02j * offsets[1] + 0.01 * (noise[0] + 1j * noise[1])
    found = estimate_noise(values, [None] * 3).scatter_at(values)
    assert np.sqrt([part.variance for part in found]) == pytest.approx(np.hypot([0.04, 0.02], 0.01), rel=0.15)


def test_the_noise_of_a_growing_colony_is_seldom_taken_for_flicker():
    t, x = np.ix_(np.linspace(0, 1, 40), np.linspace(0, 1, 60))
    colony, random = 1000 / (1 + np.exp(8 * (x - t))) + 50, np.random.default_rng(0)
    noises = (estimate_noise(1.0 * random.poisson(colony), [None] * 2) for _ in range(100))
    assert not any(any(noise.patterns.of_frames) for noise in noises)
