"""Loose arrays whose names count: frames that were saved one by one, and runs in groups of their own."""

import re

import numpy as np
import xarray as xr
from natsort import natsorted

from symid.data.axis_inference import TIME_FIRST, Arrays, leaf
from symid.data.names import TIME, axis_meant_by
from symid.data.options import ReadOptions
from symid.data.unlabelled import fields_of_arrays, loose_array, placeholder_dims
from symid.data.variables import joined, with_dims

_RUN_GROUP = re.compile(r"(run|replicate|rep|trial|sample|position|pos|seed)[_ -]?\d+(?=/)", re.IGNORECASE)
_COUNTER = re.compile(r"\d+(?!.*\d)")
FEWEST_FRAMES = 3


def _with_frames_joined(arrays: Arrays, notes: list[str]) -> Arrays:
    """Arrays that differ in a number in their paths are frames if each states its time."""
    stamps = {
        name.rpartition("/")[0]: float(own.values.item())
        for name, own in arrays.items()
        if own.size == 1 and own.dtype.kind in "iuf" and axis_meant_by(leaf(name)) == TIME and "/" in name
    }
    families: dict[str, dict[float, str]] = {}
    for name in (name for name, own in arrays.items() if own.size > 1 and _COUNTER.search(name)):
        if (time := stamps.get(name, stamps.get(name.rpartition("/")[0]))) is not None:
            stem = "/".join(filter(None, (part.strip("_- ") for part in _COUNTER.sub("", name).split("/"))))
            families.setdefault(stem if stem and axis_meant_by(leaf(stem)) != TIME else "u", {})[time] = name
    arrays = dict(arrays)
    for stem, family in families.items():
        if len(family) >= FEWEST_FRAMES and len({arrays[name].shape for name in family.values()}) == 1:
            frames = [arrays.pop(family[time]) for time in sorted(family)]
            if axis_meant_by(leaf(stem)):
                arrays[stem] = frames[0]
                continue
            arrays[stem] = with_dims(joined(frames, TIME), placeholder_dims(1 + frames[0].ndim))
            arrays[stem].attrs[TIME_FIRST] = 1
            arrays[TIME] = loose_array(np.array(sorted(family)))
            notes.append("The arrays that were saved one for each time were taken as frames.")
    return arrays


def runs_of_arrays(arrays: Arrays, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Groups such as run1 and run2 are runs, unless a field is chosen by its path."""
    groups = {name: match[0] for name in arrays if (match := _RUN_GROUP.match(name))}
    if len(set(groups.values())) < 2 or any("/" in name for name in options.fields):
        return [fields_of_arrays(_with_frames_joined(arrays, notes), options, notes)]
    shared = {name: own for name, own in arrays.items() if name not in groups}
    every = (
        {name.partition("/")[2]: arrays[name] for name in groups if groups[name] == group}
        for group in natsorted(set(groups.values()))
    )
    return [fields_of_arrays(_with_frames_joined(shared | own, notes), options, notes) for own in every]
