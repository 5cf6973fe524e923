"""Which columns of a long table are axes, and which are fields."""

import re

from symid.data.checks import MAX_FIELDS
from symid.data.names import (
    TIME,
    axis_meant_by,
    axis_name,
    excerpt,
    is_stored_derivative,
    listed,
    split_unit,
)
from symid.data.request import Request, find_label, flag_and_keyword
from symid.data.tables.table import Table
from symid.errors import InputError

_NUMBER_WITH_UNIT = re.compile(r"[-+−]?[\d.,]+(?:[eE][-+]?\d+)?\s?[^\d\s.,:]+")
_ROW_LABEL = re.compile(r"|index|id|row|no\.?|#|unnamed: \d+", re.IGNORECASE)
_UNIT_SUFFIX = re.compile(
    r"(.+?)[_/ ](s|sec|seconds|ms|us|ns|min|h|days?|m|km|cm|mm|um|µm|nm|px)", re.IGNORECASE
)


def roles_of_columns(
    table: Table, request: Request, notes: list[str]
) -> tuple[dict[str, int], dict[str, str], dict[str, str | None]]:
    """The place of each label, the label of each axis, and the new name, if any, of each field's label."""
    named = [label for label in table.header if label]
    if twice := [label for label in dict.fromkeys(named) if named.count(label) > 1]:
        raise InputError(f"Several columns are called {listed(twice)}. Give each column a name of its own.")
    columns = {
        label: index for index, label in enumerate(table.header) if label and table.holds_values(index)
    }
    _refuse_units_in_cells(table, columns, request)
    axes = _requested_axes(columns, request) if request.dims else _evident_axes(table, columns, request)
    rest = [label for label in columns if label not in axes.values()]
    chosen = (
        request.chosen_from(rest) if request.fields else dict.fromkeys(_evident_fields(table, columns, rest))
    )
    if not chosen:
        raise InputError(
            f"There is no field: only {listed(columns)} hold real numbers. Add a column of values, or name "
            "the axes with --dims (dims=)."
        )
    if not request.fields and (left_out := [name for name in named if name not in {*chosen, *axes.values()}]):
        notes.append(f"Left out: {listed(left_out)}.")
    return columns, axes, chosen


def name_and_unit(label: str) -> tuple[str, str]:
    suffixed = _UNIT_SUFFIX.fullmatch(label)
    return (suffixed[1], suffixed[2]) if suffixed and axis_meant_by(suffixed[1]) else split_unit(label)


def _meaning(label: str) -> str | None:
    suffixed = _UNIT_SUFFIX.fullmatch(label)
    return (axis_meant_by(suffixed[1]) if suffixed else None) or axis_meant_by(label)


def _refuse_units_in_cells(table: Table, columns: dict[str, int], request: Request) -> None:
    """A column of cells such as "0.5 s" passes for remarks, which is wrong if it is an axis or the field."""
    typed = {name.rpartition("=")[2].strip().lower() for name in (*request.dims, *request.fields)}
    lacks_field = not request.fields and all(map(_meaning, columns))
    for label, cells in zip(table.header, table.columns, strict=True):
        is_named = bool(typed & {label.lower(), name_and_unit(label)[0].lower()})
        is_needed = is_named or (not request.dims if _meaning(label) else lacks_field)
        if label and label not in columns and is_needed:
            for line, cell in zip(table.lines, cells, strict=True):
                if _NUMBER_WITH_UNIT.fullmatch(cell):
                    raise InputError(
                        f"Line {line} has {excerpt(cell)!r} where a number should be. Keep only numbers in "
                        f"the column {excerpt(label)}, and its unit in the header, as in x (mm)."
                    )


def _requested_axes(columns: dict[str, int], request: Request) -> dict[str, str]:
    axes = {}
    for entry in request.dims:
        new, _, stored = (part.strip() for part in entry.rpartition("="))
        meant = [label for label in columns if _meaning(label) == stored]
        exact = stored in columns or len(meant) != 1
        label = find_label(stored, list(columns), "--dims (dims=)") if exact else meant[0]
        axes[axis_name(new or _meaning(label) or label)] = label
    if (TIME not in axes and not request.frame_axes) or len(axes) < len(request.dims):
        raise InputError(
            "--dims (dims=) must name each axis once, and one of them must be time. A column of any name "
            f"becomes time when it is written t=NAME, as in --dims t={excerpt(request.dims[0])}."
        )
    return axes


def _evident_axes(table: Table, columns: dict[str, int], request: Request) -> dict[str, str]:
    free = [label for label in columns if label not in request.fields]
    times = [label for label in free if _meaning(label) == TIME]
    times = [label for label in times if name_and_unit(label)[0] != "T"] or times  # else T is temperature
    times = [label for label in times if not label.lower().startswith("frame")] or times
    space = {axis: label for label in free if (axis := _meaning(label))}
    if request.frame_axes and space and not times:
        return space
    if len(times) != 1:
        cause = (
            f"{listed(times)} could each be time"
            if times
            else f"None of {listed(columns)} is called t or time"
        )
        example = flag_and_keyword("dims", f"t={(times or list(columns) or ['NAME'])[0]}", "x")
        raise InputError(f"{cause}. Name the columns that are axes, such as {example}.")
    axes = {TIME: times[0]}
    if len(set(table.columns[columns[times[0]]])) == len(table.lines):
        return axes  # no time comes twice, so these are series, even if they are called x, y and z
    for label in free:
        axis = _meaning(label)
        if axis and axis != TIME and axes.setdefault(axis, label) != label:
            raise InputError(
                f"{listed([axes[axis], label])} could each be the axis {axis}. "
                f"Name the columns that are axes, such as {flag_and_keyword('dims', times[0], label)}."
            )
    return axes


def _evident_fields(table: Table, columns: dict[str, int], rest: list[str]) -> list[str]:
    if len(rest) > MAX_FIELDS:
        raise InputError(
            f"There are {len(rest)} columns of values ({listed(rest)}); the limit is {MAX_FIELDS} fields. "
            "If they are points in space, put their coordinates in the header. "
            "Otherwise choose some with --field (field=)."
        )
    return [
        label
        for label in rest
        if not (_ROW_LABEL.fullmatch(label) or label.lower() == "frame" or is_stored_derivative(label, rest))
        and table.values(columns[label]).dtype.kind == "f"
    ]
