"""Say in plain words what was understood of a source."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from symid.data.controls import controls_of
from symid.data.coordinates import even_step
from symid.data.names import STORED_AS, TIME, excerpt
from symid.data.scattered import RUN, SAMPLE, axes_of, is_scattered, is_steady
from symid.data.tracks import DETECTION, PARTICLE, UNLINKED, is_tracks
from symid.data.units import COUNTS, units_of
from symid.printable import range_text

# The lines that start so tell of the present state, and are written anew each time.
_CONTROLS, _NO_SPACING = "Recorded as controls", "No spacing is known"


def described(data: xr.Dataset, notes: Iterable[str] = ()) -> xr.Dataset:
    """Update `attrs["understood"]`: a line on the fields and the grid, then the old notes and the new."""
    axes = [*axes_of(data)[1:], TIME]
    fields = ", ".join(_describe_field(str(name), field) for name, field in data.data_vars.variables.items())
    coordinates = {axis: data[axis] for axis in axes if data[axis].size > 1 and not is_steady(data, axis)}
    if is_tracks(data):
        fields, sizes = "Tracks", _describe_detections(data)
    elif is_scattered(data):
        runs = f" in {len(set(data[RUN].values))} runs" if RUN in data.coords else ""
        sizes = f"{data.sizes[SAMPLE]} samples{runs}"
    else:
        sizes = " by ".join(f"{data.sizes[axis]} {axis}" for axis in axes if not is_steady(data, axis))
    sizes += ", with no time" * is_steady(data)
    extents = map(_describe_step if TIME in data.dims else _describe_extent, coordinates.values())
    earlier = str(data.attrs.get("understood", "")).splitlines()[1:]
    lines = [", ".join([f"{fields}: {sizes}", *extents])]
    lines += [line for line in earlier if not line.startswith((_CONTROLS, _NO_SPACING))]
    lines += notes
    if controls := controls_of(data):
        settings = ", ".join(f"{excerpt(name)} = {value:g}" for name, value in controls.items())
        lines.append(f"{_CONTROLS}, which no law uses: {settings}.")
    if bare := [axis for axis, points in coordinates.items() if points.attrs.get("units") in COUNTS]:
        units = " and ".join(dict.fromkeys(coordinates[axis].attrs["units"] for axis in bare))
        example = ",".join(f"{axis}=0.1" for axis in bare)
        lines.append(
            f"{_NO_SPACING} for {', '.join(bare)}, so results are in {units}; "
            f"give it with --spacing {example} (spacing= in Python)."
        )
    return data.assign_attrs(understood="\n".join(dict.fromkeys(lines)))


def _describe_detections(data: xr.Dataset) -> str:
    seen = f"{data.sizes[DETECTION]} detections at {np.unique(data[TIME].values).size} times"
    if PARTICLE not in data.coords:
        return f"{seen}, not linked"
    linked = data[PARTICLE].values[data[PARTICLE].values != UNLINKED]
    unlinked = data.sizes[DETECTION] - linked.size
    remark = f" ({unlinked} in no track)" if unlinked else ""
    return f"{seen} of {np.unique(linked).size} particles{remark}"


def _describe_field(name: str, field: xr.Variable) -> str:
    stored = excerpt(field.attrs.get(STORED_AS, name))
    remarks = ["complex"] if field.dtype.kind == "c" else []
    if "constant_along" in field.attrs:
        remarks.append(f"constant along {excerpt(field.attrs['constant_along'])}")
    title = name if stored == name else f"{name} from {stored}"
    return f"{title} ({', '.join(remarks)})" if remarks else title


def _unit_suffix(coordinate: xr.DataArray) -> str:
    units = units_of(coordinate)
    return f" {units}" if units and units not in COUNTS else ""


def _describe_extent(coordinate: xr.DataArray, kind: str = "") -> str:
    extent = range_text(coordinate.values.min(), coordinate.values.max(), 6)
    return f"{coordinate.name}{kind} from {extent}{_unit_suffix(coordinate)}"


def _describe_step(coordinate: xr.DataArray) -> str:
    if (step := even_step(coordinate.values)) is None:
        return _describe_extent(coordinate, " uneven")
    return f"d{coordinate.name} = {step:g}{_unit_suffix(coordinate)}"
