"""A file whose Datasets lie in groups, as netCDF and Zarr allow, to its runs."""

from collections.abc import Mapping
from dataclasses import replace

import xarray as xr
from natsort import natsorted

from symid.data.labelled import fields_of_dataset
from symid.data.names import listed, rename_variables
from symid.data.options import ReadOptions, flag_and_keyword
from symid.errors import InputError


def _inherit_coordinates(path: str, groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Return a group with the coordinates that it inherits from the groups above it."""
    data = groups[path]
    while path:
        above = groups.get(path := path.rpartition("/")[0], xr.Dataset())
        for dim, size in data.sizes.items():
            if dim not in data.coords and dim in above.coords and above.sizes[dim] == size:
                data = data.assign_coords(xr.Coordinates({dim: above.variables[dim]}, indexes={}))
    return data


def rename_lone_field(data: xr.Dataset, options: ReadOptions) -> xr.Dataset:
    """Rename the only field of a file to u, unless the user gave it a name."""
    name, *others = map(str, data.data_vars)
    if others or any(options.fields.values()) or "u" in data.variables:
        return data
    return data.drop_vars(name).assign(rename_variables({name: data.variables[name]}, {name: "u"}, data.dims))


def runs_of_groups(
    groups: Mapping[str, xr.Dataset], options: ReadOptions, notes: list[str]
) -> list[xr.Dataset]:
    """Take the groups, keyed by path, that hold the same fields as runs. A field's path picks its group."""
    groups = {path.strip("/"): data for path, data in groups.items()}
    wanted = {name.strip("/").rpartition("/")[0] for name in options.fields} - {""}
    options = replace(options, fields={name.rpartition("/")[2]: new for name, new in options.fields.items()})
    ranks = {path: max((array.ndim for array in data.values()), default=0) for path, data in groups.items()}
    holding = [path for path in groups if options.fields.keys() <= set(groups[path])] or list(groups)
    paths = [path for path in holding if ranks[path] == max(map(ranks.__getitem__, holding))]
    if wanted and (len(wanted) > 1 or not wanted <= groups.keys()):
        raise InputError(f"Choose fields from one of the groups {listed(filter(None, groups))}.")
    paths = list(wanted) or ([""] if "" in paths else paths)
    if len({frozenset(groups[path].data_vars) for path in paths}) > 1 and not options.fields:
        example = flag_and_keyword("field", f"{paths[0]}/{next(iter(groups[paths[0]].data_vars), '')}")
        raise InputError(f"The groups {listed(paths)} hold different fields. Choose with {example}.")
    if not options.fields and (rest := [path or "/" for path in groups if ranks[path] and path not in paths]):
        notes.append(f"Left out: the groups {listed(rest)}.")
    return [
        fields_of_dataset(_inherit_coordinates(path, groups), options, notes) for path in natsorted(paths)
    ]
