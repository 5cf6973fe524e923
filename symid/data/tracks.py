"""Particle tracks: where particles were seen, with no field.

A checked Dataset of them has the one dimension "detection", in order of time, and no data variables. Time,
x and perhaps y are float64 coordinates along it. So is the int64 "particle", if the detections were linked.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from symid.data.names import TIME, excerpt
from symid.data.options import Spacing
from symid.data.units import COUNTS, symbol_of
from symid.errors import InputError

DETECTION, PARTICLE = "detection", "particle"
UNLINKED = -1  # the particle of a detection that belongs to no track
TRACK_AXES = (TIME, "x", "y")


def is_tracks(data: object) -> bool:
    return (
        isinstance(data, xr.Dataset)
        and set(data.dims) == {DETECTION}
        and not data.data_vars
        and {TIME, "x"} <= set(data.coords)
    )


def number_particles(identities: NDArray[Any], times: NDArray[Any]) -> NDArray[np.int64]:
    """Number the particles, keeping whole numbers. A hole or a negative number becomes UNLINKED."""
    if identities.dtype.kind in "iuf" and not np.any(identities[np.isfinite(identities)] % 1):
        numbers = np.where(np.isfinite(identities) & (identities >= 0), identities, UNLINKED).astype(np.int64)
    else:
        numbers = pd.factorize(identities, sort=True)[0].astype(np.int64)
    twice = pd.DataFrame({PARTICLE: numbers, TIME: times}).duplicated().to_numpy() & (numbers != UNLINKED)
    if twice.any():
        label, time = identities[twice.argmax()], times[twice.argmax()]
        raise InputError(
            f"The particle {excerpt(label).removesuffix('.0')} is repeated within the frame at t = {time:g}. "
            "Give each particle, and each branch of a track that splits, an identity of its own, or tell "
            'several movies apart in a column called "run".'
        )
    return numbers


def scale_counts(axis: str, counted: xr.Variable, spacing: Spacing) -> xr.Variable:
    """Multiply a coordinate in frames or pixels by the size of one."""
    if isinstance(spacing, tuple):
        raise InputError(
            f"Tracks have no first and last point. Give the size of a frame or pixel: --spacing {axis}=0.1."
        )
    attrs = dict(counted.attrs)
    if (unit := str(attrs.pop("units", ""))) and symbol_of(unit) not in COUNTS:
        raise InputError(
            f"The tracks state {axis} in {excerpt(unit)}, not in frames or pixels. "
            f"Leave {axis} out of --spacing (spacing=)."
        )
    return xr.Variable(counted.dims, counted.values * spacing, attrs)
