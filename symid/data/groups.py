"""A file whose Datasets lie in groups, as netCDF and Zarr allow, to its runs."""

from collections.abc import Mapping
from dataclasses import replace

import xarray as xr
from natsort import natsorted

from symid.data.labelled import fields_of_dataset
from symid.data.names import listed, renamed
from symid.data.options import ReadOptions, flag_and_keyword
from symid.errors import InputError


def _inheriting(path: str, groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """With the coordinates of its axes that only a group above it has."""
    data = groups[path]
    while path:
        above = groups.get(path := path.rpartition("/")[0], xr.Dataset())
        shared = {
            d: above.variables[d]
            for d, n in data.sizes.items()
            if d not in data.coords and d in above.coords and above.sizes[d] == n
        }
        data = data.assign_coords(xr.Coordinates(shared, indexes={})) if shared else data
    return data


def as_lone_field(data: xr.Dataset, options: ReadOptions) -> xr.Dataset:
    """The only field of a file of loose arrays is called u, unless it was given a name."""
    name, *others = map(str, data.data_vars)
    if others or any(options.fields.values()) or "u" in data.variables:
        return data
    return data.drop_vars(name).assign(renamed({name: data.variables[name]}, {name: "u"}, data.dims))


def runs_of_groups(
    groups: Mapping[str, xr.Dataset], options: ReadOptions, notes: list[str]
) -> list[xr.Dataset]:
    """`groups` go by their paths.

    Those with the same fields are runs, and a field's path chooses its group.
    """
    groups = {path.strip("/"): data for path, data in groups.items()}
    wanted = {name.strip("/").rpartition("/")[0] for name in options.fields} - {""}
    options = replace(options, fields={name.rpartition("/")[2]: new for name, new in options.fields.items()})
    depths = {
        path: max((own.ndim for own in data.data_vars.variables.values()), default=0)
        for path, data in groups.items()
    }
    holding = [
        path for path in groups if options.fields and options.fields.keys() <= set(groups[path].data_vars)
    ]
    paths = [
        path for path in holding or groups if depths[path] == max(depths[one] for one in holding or groups)
    ]
    if wanted and (len(wanted) > 1 or not wanted <= groups.keys()):
        raise InputError(f"Choose fields from one of the groups {listed(filter(None, groups))}.")
    paths = list(wanted) or ([""] if "" in paths else paths)
    if len({frozenset(groups[path].data_vars) for path in paths}) > 1 and not options.fields:
        example = flag_and_keyword("field", f"{paths[0]}/{next(iter(groups[paths[0]].data_vars), '')}")
        raise InputError(f"The groups {listed(paths)} hold different fields. Choose with {example}.")
    if not options.fields and (
        rest := [path or "/" for path in groups if depths[path] and path not in paths]
    ):
        notes.append(f"Left out: the groups {listed(rest)}.")
    return [fields_of_dataset(_inheriting(path, groups), options, notes) for path in natsorted(paths)]
