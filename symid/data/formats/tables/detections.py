"""A table with a row for each particle in each frame, as trackpy and TrackMate write it, to tracks."""

import re

import numpy as np
import xarray as xr

from symid.data.formats.tables.cells import is_hole
from symid.data.formats.tables.roles import RUN_LABEL, meaning, name_and_unit
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, listed, split_unit
from symid.data.options import ReadOptions
from symid.data.tracks import DETECTION, PARTICLE, TRACK_AXES
from symid.data.units import FRAMES
from symid.errors import InputError

_TRACK_LABEL = re.compile(
    r"(particle|track|trajectory|traj)([_ ]?(id|no\.?|n°|number))?|cell[_ ]?id", re.IGNORECASE
)
_IDENTITY_LABEL = re.compile(r"id|identity|label|cell", re.IGNORECASE)
_ROW_LABEL = re.compile(r"index|row|no\.?|#|unnamed: \d+", re.IGNORECASE)
# What trackpy says of each feature, before any are linked.
_FEATURES = {"mass", "size", "ecc"}


def _axes(table: TextTable) -> dict[str, int]:
    """The first column for each. A time goes before a frame number."""
    found: dict[str, int] = {}
    by_rank = sorted(enumerate(table.header), key=lambda pair: pair[1].lower().startswith("frame"))
    for column, label in by_rank:
        if (
            axis := meaning(re.sub(r"^position[_ ](?=[txyz]\b)", "", label, flags=re.I))
        ) and table.holds_values(column):
            found.setdefault(axis, column)
    return found


def _coordinate(table: TextTable, column: int) -> xr.Variable:
    values, label = table.values(column), table.header[column]
    unit = name_and_unit(label)[1] or FRAMES * label.lower().startswith("frame")
    return xr.Variable(DETECTION, values, {"units": unit} if unit else {})


def _is_measured(table: TextTable, column: int) -> bool:
    """A cell such as "1 °C", or an empty one, is a damaged value, which the reader of fields will name."""
    first = table.columns[column][0]
    return table.holds_values(column) or is_hole(first) or bool(re.match(r"[-+.]?\d", first))


def _identities(table: TextTable, column: int) -> np.ndarray:
    if table.holds_values(column):
        return table.values(column)
    return np.array([None if is_hole(cell) else cell for cell in table.columns[column]], dtype=object)


def tracks_of_table(table: TextTable, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """One Dataset for each run, or none if the table holds a field."""
    axes, names = _axes(table), [split_unit(label)[0] for label in table.header]
    if options.fields or options.dims or not {TIME, "x"} <= axes.keys():
        return []
    linking, naming, runs = (
        [column for column, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (_TRACK_LABEL, _IDENTITY_LABEL, RUN_LABEL)
    )
    used = {*axes.values(), *(linking or naming)[:1], *runs[:1]}
    rest = [c for c, name in enumerate(names) if c not in used and name and not _ROW_LABEL.fullmatch(name)]
    has_field = any(_is_measured(table, c) and names[c].lower() != "frame" for c in rest)
    if not (linking or set(names) >= _FEATURES or not has_field) or table.distinct(axes[TIME]) == len(
        table.lines
    ):
        return []
    if deep := [table.header[c] for axis, c in axes.items() if axis == "z" and table.distinct(c) > 1]:
        raise InputError(
            f"Tracks may lie on a line or in a plane, but {listed(deep)} varies too. Drop that column."
        )
    kept = [axis for axis in TRACK_AXES if axis in axes and (axis != "y" or table.distinct(axes[axis]) > 1)]
    coordinates = {axis: _coordinate(table, axes[axis]) for axis in kept}
    if linking or naming:
        coordinates[PARTICLE] = xr.Variable(DETECTION, _identities(table, (linking or naming)[0]))
    is_whole = np.all([np.isfinite(coordinates[axis].values) for axis in kept], axis=0)
    if not is_whole.all():
        line = table.lines[int(np.argmin(is_whole))]
        notes.append(
            f"Rows that lack a time or a position were left out: {np.sum(~is_whole)}, from line {line}."
        )
    if rest:
        notes.append(
            f"Left out: {listed(table.header[c] for c in rest)}. --field (field=) takes a column as a field."
        )
    tracks, codes = xr.Dataset(coords=coordinates), table.codes(runs[0]) if runs else np.zeros(1, int)
    return [tracks.isel({DETECTION: is_whole & (codes == run)}) for run in range(codes.max() + 1)]
