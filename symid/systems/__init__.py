"""Seeded generators of example data.

Each returns an `xarray.Dataset` with time as its first dimension. ``attrs["equation"]`` holds the true
equation as ansatz text, and ``attrs["periodic"]`` the periodic axes between commas. Keywords set the
coefficients, the `length` and `points` of each space axis, the `duration` and `frames` of the record, and
the `seed` of the initial state. The defaults are well resolved; sharper coefficients need more points.
"""

import lazy_loader

# The stub lists the generators. Each is imported at first use, as some need pandas or scipy.signal.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
