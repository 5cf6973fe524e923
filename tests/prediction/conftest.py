import numpy as np
import pytest
import xarray as xr

from symid.discovery.proposals import from_ansatz
from symid.observation.observations import Observations
from symid.prediction.reading import segments_of
from symid.symbolic.hidden import system_of


@pytest.fixture(scope="session")
def probes():
    """Make the exact response of u_t = D*u_xx - v*u_x - k*u to three rhythms at x = 0, with noise."""

    def make(x=(0, 0.15, 0.4, 0.7, 1), frames=300, D=0.3, v=0.0, k=0.0, noise=0.005, seed=0, rate=None):
        t, x = 0.05 * np.arange(frames), np.array(x, float)
        u = 0
        for size, pace in (1, 2j), (0.7, 5j), (0.8, 0.7j):
            wavenumber = (v - np.sqrt(v**2 + 4 * D * (rate(pace) if rate else pace + k))) / (2 * D)
            u = u + size * np.exp(pace * t[:, None] + wavenumber * x).real
        u += noise * np.random.default_rng(seed).normal(size=u.shape)
        return xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x})

    return make


@pytest.fixture(scope="session")
def posed():
    """Give the law of an ansatz, and the segments of the data."""

    def pose(data, ansatz, **options):
        observations = Observations.of(data, **options)
        law = from_ansatz(system_of(ansatz, observations.scope)).law
        return law, segments_of(observations, law, {})

    return pose
