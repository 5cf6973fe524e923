import numpy as np
import pytest
from scipy.signal import lfilter

from symid.observation.correlation import correlation_of_noise, filter_for

KICKS = np.random.default_rng(0).normal(size=(600, 400))


@pytest.mark.parametrize("memory", [0.5, 0.9, 0.97])
def test_the_correlation_of_a_relaxing_sensor(memory):
    correlation = correlation_of_noise(lfilter([1], [1, -memory], KICKS, axis=0)[300:], may_bend=False)
    assert correlation == pytest.approx(memory ** np.arange(len(correlation)), abs=0.06)
    assert correlation[-1] < 0.02


def test_neither_white_noise_nor_a_pattern_nor_a_slow_signal_has_one():
    signal = np.cos(np.arange(600)[:, None] / 20 + 7 * KICKS[0])
    for lines in (KICKS, KICKS + KICKS[0], signal + 0.1 * KICKS):
        assert correlation_of_noise(lines, may_bend=True) is None


def test_a_filter_gives_its_correlation_back():
    correlation = 0.7 ** np.arange(20)
    weights = filter_for(correlation)
    assert np.correlate(weights, weights, "full")[len(weights) - 1 :][:20] == pytest.approx(
        correlation, abs=2e-3
    )
