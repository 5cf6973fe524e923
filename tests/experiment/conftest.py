import numpy as np
import pytest
import xarray as xr

from symid.experiment.reading import Description, read_setup
from symid.experiment.simulation import simulate_setup
from symid.symbolic.geometry import Geometry
from symid.symbolic.scope import Scope


@pytest.fixture(scope="session")
def solve():
    """Simulate an experiment without unknowns, whose measured variable is u."""

    def solved(ansatz, t, places, geometry="cartesian", **description):
        scope = Scope(("u",), tuple(sorted(description["domain"])), geometry=Geometry(geometry))
        times, places = np.array(t, float), {axis: np.array(x, float) for axis, x in places.items()}
        setup = read_setup(ansatz, scope, {"t": times}, Description(**description))[0]
        return simulate_setup(setup, xr.Dataset(), times, places, {})

    return solved


@pytest.fixture(scope="session")
def noisy():
    """A record of u, with noise as a share of its spread."""

    def record(values, share=0.01, seed=0, **axes):
        noise = share * np.std(values) * np.random.default_rng(seed).normal(size=np.shape(values))
        return xr.Dataset({"u": (list(axes), values + noise)}, axes)

    return record
