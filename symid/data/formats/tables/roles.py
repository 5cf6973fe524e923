"""What each column of a long table is: an axis, a field, the run, or a remark."""

import math
import re
from typing import NamedTuple

import numpy as np

from symid.data.checks import MAX_FIELDS
from symid.data.coordinates import even_step
from symid.data.formats.tables.table import TextTable
from symid.data.names import (
    TIME,
    axis_meant_by,
    axis_name,
    excerpt,
    is_stored_derivative,
    listed,
    note_left_out,
    split_unit,
)
from symid.data.options import ReadOptions, find_label, flag_and_keyword
from symid.data.scattered import are_positions
from symid.data.units import FRAMES, is_unit, unit_attrs
from symid.errors import InputError

_NUMBER = r"[-+−]?[\d.,]+(?:[eE][-+]?\d+)?"
# With a unit after it, or a sign before it: "0.5 s", "(0.5)", "<0.5".
_MARKED_NUMBER = re.compile(rf"{_NUMBER}\s?[^\d\s.,:]+|[(<>~≈$€£]\s?{_NUMBER}\)?")
_ROW_LABEL = re.compile(
    r"|index|id|row|no\.?|#|unnamed: \d+|record|scan|(point|cell) ?id|serial( ?(no\.?|number))?",
    re.IGNORECASE,
)
_UNIT_SUFFIX = re.compile(
    r"(.+?)[_/ ](s|sec|seconds|ms|us|ns|min|h|days?|m|km|cm|mm|um|µm|nm|px)", re.IGNORECASE
)
RUN_LABEL = re.compile(r"(run|replicate|rep|repeat|trial|experiment)([_ ]?(id|no\.?|number))?", re.IGNORECASE)
# What PIV software says of each vector.
_QUALITY_LABEL = re.compile(r"flags?|mask|(is_?)?valid|isnan|chc|vector type|s2n|sig2noise", re.IGNORECASE)
_LEVEL_LABEL = re.compile(r"(depth|height|elevation|altitude)(_[cmk]?m)?", re.IGNORECASE)
_PROBE_LABEL = re.compile(r"(probe|sensor|well|station|site|sample)([_ ]?(id|no\.?|number))?", re.IGNORECASE)


class Roles(NamedTuple):
    """The label of each axis, the new name, if any, of each field's label, and the column that tells runs."""

    axes: dict[str, str]
    fields: dict[str, str | None]
    run: int | None


def assign_roles(table: TextTable, options: ReadOptions, notes: list[str]) -> Roles:
    """Decide which columns are axes and which are fields, as the options or else the labels say."""
    named = [label for label in table.header if label]
    if twice := [label for label in dict.fromkeys(named) if named.count(label) > 1]:
        raise InputError(f"Several columns are called {listed(twice)}. Give each column a name of its own.")
    columns = table.value_columns
    _refuse_marked_numbers(table, options)
    axes = _requested_axes(columns, options) if options.dims else _evident_axes(table, options)
    rest = [label for label in columns if label not in axes.values()]
    chosen = options.chosen_from(rest) or dict.fromkeys(_evident_fields(table, rest))
    if not chosen:
        raise InputError(
            f"There is no field: only {listed(columns)} hold real numbers. Add a column of values, or name "
            "the axes with --dims (dims=)."
        )
    others = [name for name in named if name not in {*chosen, *axes.values()}]
    runs = [name for name in others if RUN_LABEL.fullmatch(name) and _is_mixed(table, name)]
    if len(runs) > 1:
        raise InputError(f"{listed(runs)} could each tell the runs apart. Join them in one column.")
    if not options.fields:
        note_left_out(notes, (name for name in others if name not in runs))
    return Roles(axes, chosen, table.header.index(runs[0]) if runs else None)


def _is_mixed(table: TextTable, label: str) -> bool:
    return table.count_distinct(table.header.index(label)) > 1


def is_counter(label: str) -> bool:
    """Return whether a label names a count of rows or a serial number, which is no measurement."""
    return bool(_ROW_LABEL.fullmatch(split_unit(label)[0]))


def _is_identity(table: TextTable, label: str) -> bool:
    """Return whether a column has whole numbers under a name such as "replicate" or "well"."""
    is_named = RUN_LABEL.fullmatch(label) or _PROBE_LABEL.fullmatch(label)
    return bool(is_named) and not np.any(table[label] % 1)


def name_and_unit(label: str) -> tuple[str, str]:
    """Split a label into name and unit. An axis may have its unit as a suffix, as in "x_mm"."""
    suffixed = _UNIT_SUFFIX.fullmatch(label)
    if suffixed and (axis_meant_by(suffixed[1]) or _LEVEL_LABEL.fullmatch(label)):
        return suffixed[1], suffixed[2]
    return split_unit(label)


def axis_of_column(label: str) -> str | None:
    """Return the axis that a label such as "Time (s)" or "x_mm" stands for, if any."""
    suffixed = _UNIT_SUFFIX.fullmatch(label)
    return (axis_meant_by(suffixed[1]) if suffixed else None) or axis_meant_by(label)


def is_axis(label: str) -> bool:
    """Return whether a label surely names an axis, which a capital T, a temperature too, does not."""
    return bool(axis_of_column(label)) and name_and_unit(label)[0] != "T"


def is_time(label: str) -> bool:
    return is_axis(label) and axis_of_column(label) == TIME


def is_space(label: str) -> bool:
    return axis_of_column(label) not in (None, TIME)


def attrs_of_label(label: str) -> dict[str, str]:
    """Return the attributes that state a column's unit, which is frames for a column of frame numbers."""
    unit = name_and_unit(label)[1] or FRAMES * (label.lower() in ("frame", "frames"))
    if axis_of_column(label) and label.isupper():  # TIME (S) is in no siemens
        unit = unit.lower()
    return unit_attrs(unit if unit and is_unit(unit) else "")


def _refuse_marked_numbers(table: TextTable, options: ReadOptions) -> None:
    """Refuse cells such as "0.5 s" in an axis or in the field, whose column would pass for remarks."""
    typed = {name.rpartition("=")[2].strip().lower() for name in (*options.dims, *options.fields)}
    lacks_field = not options.fields and all(map(axis_of_column, table.value_columns))
    for label, cells in zip(table.header, table.columns, strict=True):
        is_named = bool(typed & {label.lower(), name_and_unit(label)[0].lower()})
        is_needed = is_named or (not options.dims if axis_of_column(label) else lacks_field)
        if label and label not in table.value_columns and is_needed:
            for line, cell in zip(table.lines, cells, strict=True):
                if _MARKED_NUMBER.fullmatch(cell):
                    raise InputError(
                        f"Line {line} has {excerpt(cell)!r} where a number should be. Keep only numbers in "
                        f"the column {excerpt(label)}, and its unit in the header, as in x (mm)."
                    )


def _requested_axes(columns: dict[str, int], options: ReadOptions) -> dict[str, str]:
    axes = {}
    for entry in options.dims:
        new, _, stored = (part.strip() for part in entry.rpartition("="))
        meant = [label for label in columns if axis_of_column(label) == stored]
        exact = stored in columns or len(meant) != 1
        label = find_label(stored, list(columns), "--dims (dims=)") if exact else meant[0]
        axes[axis_name(new or axis_of_column(label) or label)] = label
    if len(axes) < len(options.dims):
        raise InputError(
            "--dims (dims=) must name each axis once. A column of any name becomes time when it is written "
            f"t=NAME, as in --dims t={excerpt(options.dims[0])}."
        )
    return axes


def _is_capital_t_time(table: TextTable) -> bool:
    """Return whether a column T is time, and no temperature.

    In a series it must lead and run one way. Beside x and y, the places must come again, with another field.
    """
    labels = [label for label in table.value_columns if not is_counter(label)]
    space = list(filter(is_space, labels))
    steps = np.diff(table["T"]).astype(float)
    leads = labels[0] == "T" and bool((steps >= 0).all() or (steps <= 0).all())
    if not space or not all(label[0].islower() for label in space):
        return leads or bool(space) or table["T"].dtype.kind != "f"
    places = np.transpose([table[label] for label in space])
    return len(labels) > len(space) + 1 and (leads or len(np.unique(places, axis=0)) < len(places))


def _refuse_swapped_profile(table: TextTable, axis: str) -> None:
    """Refuse two columns of which only the one that is not named like an axis has even steps."""
    even = [
        label for label in table.value_columns if len(table.lines) > 3 and even_step(np.sort(table[label]))
    ]
    if even and axis not in even:
        raise InputError(
            f"{excerpt(axis)} is named like an axis, but {listed(even)} has the even steps. "
            f"Say which is the axis, as in {flag_and_keyword('dims', f'x={even[0]}')}."
        )


def displacements_in(table: TextTable) -> set[str]:
    """Return the column y or z, if it is the only field over a full grid of time and the other axes."""
    columns = {label: column for label, column in table.value_columns.items() if not is_counter(label)}
    space = sorted(filter(is_space, columns), key=lambda label: str(axis_of_column(label)))
    if len(space) < 2 or not all(is_axis(label) or RUN_LABEL.fullmatch(label) for label in columns):
        return set()
    counts = [table.count_distinct(column) for label, column in columns.items() if label != space[-1]]
    is_grid = math.prod(counts) == len(table.lines) > max(counts)
    return {space[-1]} if is_grid and any(map(is_time, columns)) else set()


def _evident_axes(table: TextTable, options: ReadOptions) -> dict[str, str]:
    columns = table.value_columns
    fields = {name.rpartition("=")[2].strip() for name in options.fields} or displacements_in(table)
    free = [label for label in columns if not fields & {label, split_unit(label)[0]}]
    times = [label for label in free if axis_of_column(label) == TIME]
    times = list(filter(is_time, times)) or times
    times = [label for label in times if not label.lower().startswith("frame")] or times
    if times == ["T"] and not _is_capital_t_time(table):
        times, free = [], [label for label in free if label != "T"]
    space = {axis: label for label in free if (axis := axis_of_column(label))}
    if space and not times and (options.frame_axes or len(space) < len(columns)):
        if len(space) == 1 and len(columns) == 2 and not options.fields:
            _refuse_swapped_profile(table, *space.values())
        return space
    if len(times) != 1:
        names = listed(times or columns)
        cause = f"{names} could each be time" if times else f"None of {names} is called t or time"
        example = flag_and_keyword("dims", f"t={(times or list(columns) or ['NAME'])[0]}", "x")
        profile = "" if times else " For a profile with no time, write --dims x=NAME."
        raise InputError(f"{cause}. Name the columns that are axes, such as {example}.{profile}")
    axes = {TIME: times[0]}
    if table.count_distinct(columns[times[0]]) == len(table.lines):
        # No time comes twice, so these may be series, even if they are called x, y and z.
        order, has_field = table[times[0]], options.fields or not all(map(axis_of_column, free))
        free = [
            label for label in free if has_field and is_space(label) and are_positions(order, table[label])
        ]
    for label in free:
        axis = axis_of_column(label)
        if axis and axis != TIME and axes.setdefault(axis, label) != label:
            raise InputError(
                f"{listed([axes[axis], label])} could each be the axis {axis}. "
                f"Name the columns that are axes, such as {flag_and_keyword('dims', times[0], label)}."
            )
    # A depth is a field beside another axis of space. It is the axis if it comes again at other times.
    levels = [label for label in free if _LEVEL_LABEL.fullmatch(split_unit(label)[0])]
    if len(axes) == len(levels) == 1 and 2 * table.count_distinct(columns[levels[0]]) <= len(table.lines):
        axes["x"] = levels[0]
    return axes


def _evident_fields(table: TextTable, rest: list[str]) -> list[str]:
    if len(rest) > MAX_FIELDS:
        raise InputError(
            f"There are {len(rest)} columns of values ({listed(rest)}); the limit is {MAX_FIELDS} fields. "
            "If they are points in space, put their coordinates in the header. "
            "Otherwise choose some with --field (field=)."
        )
    fields = [
        label
        for label in rest
        if not (is_counter(label) or label.lower() == "frame" or is_stored_derivative(label, rest))
        and not _QUALITY_LABEL.fullmatch(split_unit(label)[0])
        and table[label].dtype.kind == "f"
    ]
    return [label for label in fields if not _is_identity(table, label)] or fields
