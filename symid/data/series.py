"""Loose arrays whose names count: frames that were saved one by one, and runs in groups of their own."""

import re
from collections import defaultdict

import numpy as np
import xarray as xr
from natsort import natsorted

from symid.data.axis_inference import TIME_FIRST, Arrays, axis_of_path
from symid.data.checks import MIN_FRAMES
from symid.data.names import TIME
from symid.data.options import ReadOptions
from symid.data.unlabelled import fields_of_arrays, loose_array, placeholder_dims
from symid.data.variables import concatenate, rename_dims

_RUN_GROUP = re.compile(r"(run|replicate|rep|trial|sample|position|pos|seed)[_ -]?\d+(?=/)", re.IGNORECASE)
_COUNTER = re.compile(r"\d+(?!.*\d)")


def _stack_frames(arrays: Arrays, notes: list[str]) -> Arrays:
    """Stack as frames the arrays whose paths differ in a number, if each states its time."""
    stamps = {
        name.rpartition("/")[0]: float(array.values.item())
        for name, array in arrays.items()
        if array.size == 1 and array.dtype.kind in "iuf" and axis_of_path(name) == TIME and "/" in name
    }
    families: dict[str, dict[float, str]] = {}
    for name in (name for name, array in arrays.items() if array.size > 1 and _COUNTER.search(name)):
        if (time := stamps.get(name, stamps.get(name.rpartition("/")[0]))) is not None:
            stem = "/".join(filter(None, (part.strip("_- ") for part in _COUNTER.sub("", name).split("/"))))
            stem = stem if stem and axis_of_path(stem) != TIME else "u"
            families.setdefault(stem, {})[time] = name
    arrays = dict(arrays)
    for stem, family in families.items():
        if len(family) >= MIN_FRAMES and len({arrays[name].shape for name in family.values()}) == 1:
            frames = [arrays.pop(family[time]) for time in sorted(family)]
            if axis_of_path(stem):
                arrays[stem] = frames[0]
                continue
            arrays[stem] = rename_dims(concatenate(frames, TIME), placeholder_dims(1 + frames[0].ndim))
            arrays[stem].attrs[TIME_FIRST] = 1
            arrays[TIME] = loose_array(np.array(sorted(family)))
            notes.append("The arrays that were saved one for each time were taken as frames.")
    return arrays


def runs_of_arrays(arrays: Arrays, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Read loose arrays, with groups such as run1 and run2 as runs, unless a field is chosen by its path."""
    shared, groups = Arrays(), defaultdict[str, Arrays](dict)
    for path, array in arrays.items():
        if match := _RUN_GROUP.match(path):
            groups[match[0]][path.partition("/")[2]] = array
        else:
            shared[path] = array
    has_runs = len(groups) > 1 and not any("/" in name for name in options.fields)
    runs = [shared | groups[name] for name in natsorted(groups)] if has_runs else [arrays]
    return [fields_of_arrays(_stack_frames(run, notes), options, notes) for run in runs]
