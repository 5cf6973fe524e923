import numpy as np
import pytest

from symid.latent.kriging import process_of
from symid.observation.points import Samples


def sampled(noise, wavenumber, seed=0):
    random = np.random.default_rng(seed)
    places = random.uniform(0, 10, (800, 2))
    values = np.sin(wavenumber * places[:, 1] - places[:, 0] / 2) + noise * random.normal(size=800)
    return process_of([Samples(places, values)])


@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_the_bound_on_the_noise_holds_it(noise):
    process = sampled(noise, 1)
    assert process.noise == pytest.approx(noise, rel=0.2)
    assert noise < process.most_noise < 1.6 * noise


def test_the_lengths_follow_the_waves():
    long_time, short_space = sampled(0.1, 2).lengths
    assert long_time / short_space == pytest.approx(4, rel=0.3)
