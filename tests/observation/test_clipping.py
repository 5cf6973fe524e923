import numpy as np
import pytest

from symid.observation.clipping import without_clipping

T, X = np.meshgrid(np.linspace(0, 1, 200), np.linspace(-6, 6, 300), indexing="ij")
SPOT = 100 * np.exp(-(X**2) / (1 + T))


def test_noise_cut_at_zero_gets_its_mean_back():
    cut = np.maximum(SPOT + 5 * np.random.default_rng(0).normal(size=X.shape), 0)
    restored, count = without_clipping(cut)
    background = SPOT < 0.01
    assert count == (cut == 0).sum()
    assert cut[background].mean() == pytest.approx(5 / np.sqrt(2 * np.pi), rel=0.05)
    assert abs(np.nanmean(restored[background])) < 0.25


def test_a_saturated_peak_becomes_a_hole():
    saturated = np.minimum(np.round(2.8 * SPOT), 255)
    assert np.array_equal(np.isnan(without_clipping(saturated)[0]), saturated == 255)


@pytest.mark.parametrize(
    "values",
    [np.maximum(1 - X**2 / (1 + T), 0), np.round(SPOT), np.random.default_rng(0).poisson(SPOT) * 1.0],
    ids=["compact support", "rounded", "photon counts"],
)
def test_true_zeros_are_kept(values):
    assert without_clipping(values)[1] == 0


TIMES = np.arange(450) / 100
RINGING, GROWTH = 5 * np.exp(-0.75 * TIMES) * np.cos(20 * TIMES), 1.2 / (1 + 59 * np.exp(-4 * TIMES))
NOISE = np.random.default_rng(0).normal(size=len(TIMES))


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        ((RINGING + 0.02 * NOISE).round(3), -3.3, 3.3),
        ((GROWTH + 0.005 * NOISE)[::4].round(3), -1, 1),
        ((20 * RINGING + 0.2 * NOISE).round(), -50, 50),
        ((RINGING + 3 + 0.02 * NOISE).round(3), 0, 9),
    ],
    ids=["both rails", "saturated growth", "quiet converter", "rail at zero"],
)
def test_the_saturated_values_of_a_series_are_unknown(values, low, high):
    restored, _ = without_clipping(values.clip(low, high))
    assert np.array_equal(np.isnan(restored), (values <= low) | (values >= high))


def test_the_noise_of_a_series_that_is_cut_at_its_level_gets_its_mean_back():
    restored, count = without_clipping(np.minimum(GROWTH + 0.01 * NOISE, 1.2))
    assert count > 50 and np.nanmean((restored - GROWTH)[300:]) == pytest.approx(0, abs=0.002)


SOUND_SERIES = {
    "rounded plateau": GROWTH.round(3),
    "coarse plateau": GROWTH[::20].round(3),
    "noisy plateau": (GROWTH + 0.002 * NOISE).round(2),
    "rest, then a step": (22 + 9 * -np.expm1(-9 * np.maximum(TIMES[::4] - 3, 0))).round(1),
    "drained tank": np.maximum(3 - TIMES, 0) ** 2 + 1,
    "clean stop": np.minimum(RINGING, 3),
    "periodic": np.sin(np.pi * np.arange(450) / 25).round(6),
    "counts": np.random.default_rng(0).poisson(2000 * np.exp(-4 * TIMES)) * 1.0,
    "on and off": (RINGING > 0) * 5.0,
    "held levels": np.repeat(NOISE[:50], np.where(NOISE[:50] > 1, 20, 4)),
}


@pytest.mark.parametrize("name", SOUND_SERIES)
def test_a_series_that_rests_at_its_extreme_is_kept(name):
    assert without_clipping(SOUND_SERIES[name])[1] == 0
