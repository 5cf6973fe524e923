"""A table with a row for each particle in each frame, as trackpy and TrackMate write it, to tracks."""

import re

import numpy as np
import xarray as xr

from symid.data.formats.tables.cells import is_hole
from symid.data.formats.tables.roles import (
    RUN_LABEL,
    attrs_of_label,
    axis_of_column,
    displacements_in,
    is_counter,
)
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, listed, split_unit
from symid.data.options import ReadOptions
from symid.data.tracks import DETECTION, PARTICLE, TRACK_AXES
from symid.errors import InputError

_TRACK_LABEL = re.compile(
    r"(particle|track|trajectory|traj)([_ ]?(id|no\.?|n°|number))?|cell[_ ]?id", re.IGNORECASE
)
_IDENTITY_LABEL = re.compile(r"id|identity|label|cell", re.IGNORECASE)
# What trackpy says of each feature, before any are linked.
_FEATURES = {"mass", "size", "ecc"}


def _find_axes(table: TextTable) -> dict[str, int]:
    """Find the first column for each axis. A time goes before a frame number."""
    axes: dict[str, int] = {}
    for column, label in sorted(
        enumerate(table.header), key=lambda pair: pair[1].lower().startswith("frame")
    ):
        axis = axis_of_column(re.sub(r"^position[_ ](?=[txyz]\b)", "", label, flags=re.IGNORECASE))
        if axis and table.holds_values(column):
            axes.setdefault(axis, column)
    return axes


def _coordinate(table: TextTable, column: int) -> xr.Variable:
    return xr.Variable(DETECTION, table.values(column), attrs_of_label(table.header[column]))


def _is_measured(table: TextTable, column: int) -> bool:
    """Return whether a column could be a field, even a damaged one that starts with "1 °C" or a hole."""
    first = table.columns[column][0]
    return table.holds_values(column) or is_hole(first) or bool(re.match(r"[-+.]?\d", first))


def _identities(table: TextTable, column: int) -> np.ndarray:
    if table.holds_values(column):
        return table.values(column)
    return np.array([None if is_hole(cell) else cell for cell in table.columns[column]], dtype=object)


def tracks_of_table(table: TextTable, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Read a table as tracks, with one Dataset for each run. Return none if it holds a field."""
    axes, names = _find_axes(table), [split_unit(label)[0] for label in table.header]
    if options.fields or options.dims or not {TIME, "x"} <= axes.keys():
        return []
    linking, naming, runs = (
        [column for column, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (_TRACK_LABEL, _IDENTITY_LABEL, RUN_LABEL)
    )
    used = {*axes.values(), *(linking or naming)[:1], *runs[:1]}
    rest = [c for c, name in enumerate(names) if c not in used and not is_counter(name)]
    has_field = any(_is_measured(table, c) and names[c].lower() != "frame" for c in rest)
    has_frames = table.count_distinct(axes[TIME]) < len(table.lines)
    if not linking and not (has_frames and (not has_field or set(names) >= _FEATURES)):
        return []
    if not linking and displacements_in(table):
        return []
    if deep := [table.header[c] for axis, c in axes.items() if axis == "z" and table.count_distinct(c) > 1]:
        raise InputError(
            f"Tracks may lie on a line or in a plane, but {listed(deep)} varies too. Drop that column."
        )
    kept = [
        axis for axis in TRACK_AXES if axis in axes and (axis != "y" or table.count_distinct(axes[axis]) > 1)
    ]
    coordinates = {axis: _coordinate(table, axes[axis]) for axis in kept}
    if linking or naming:
        coordinates[PARTICLE] = xr.Variable(DETECTION, _identities(table, (linking or naming)[0]))
    is_whole = np.all([np.isfinite(coordinates[axis].values) for axis in kept], axis=0)
    if not is_whole.all():
        count, line = np.sum(~is_whole), table.lines[int(np.argmin(is_whole))]
        notes.append(f"Rows that lack a time or a position were left out: {count}, from line {line}.")
    if rest:
        labels = listed(table.header[column] for column in rest)
        notes.append(f"Left out: {labels}. --field (field=) takes a column as a field.")
    tracks, codes = xr.Dataset(coords=coordinates), table.codes(runs[0]) if runs else np.zeros(1, int)
    return [tracks.isel({DETECTION: is_whole & (codes == run)}) for run in range(codes.max() + 1)]
