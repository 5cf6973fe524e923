import numpy as np
import pytest
import xarray as xr


@pytest.fixture
def wave():
    """A small field with no symmetry, so that a swapped or flipped axis shows."""
    t, x = np.arange(7) * 0.25, 1 + np.arange(12) * 0.5
    values = np.round(np.sin(x - 0.7 * t[:, None]) + 0.1 * x * t[:, None], 6)
    return xr.Dataset({"u": (("t", "x"), values)}, {"t": t, "x": x})


@pytest.fixture
def movie():
    return np.random.default_rng(0).integers(0, 256, (12, 6, 9), dtype=np.uint8)
