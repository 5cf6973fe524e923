import numpy as np
from scipy.fft import idct

from symid.observation.variogram import random_walk_fraction


def test_a_random_walk_is_told_from_a_fast_wave():
    random, frames = np.random.default_rng(0), np.arange(200)[:, None]
    waves = np.cos(random.uniform(0.9, 1.1, 64) * frames + random.uniform(0, 7, 64))
    walks = random.normal(size=(200, 64)).cumsum(axis=0)
    noise = 0.05 * random.normal(size=(200, 64))
    assert random_walk_fraction(idct(waves, norm="ortho") + noise) == 0
    assert 0.8 < random_walk_fraction(idct(walks, norm="ortho") + noise) < 1.5
