"""A logger's table: a column of times, and one for each probe."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from symid.data.formats.tables.roles import meaning, name_and_unit
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, axis_name, listed, numbered_families, renamed, split_unit
from symid.data.options import Position, ReadOptions, find_label
from symid.data.units import conversion
from symid.errors import InputError

# "T5cm", "T_5cm (K)", "Temp @ 0.5 m" or "T (5 cm)"
_PROBE_AT = re.compile(
    r"([^\W\d_][^\W\d]*?(?: [^\W\d]+?)*?)(?: at |[ _@(]*)(-?\d+(?:[.,p]\d+)?)[ _]?"
    r"(km|m|cm|mm|um|[µμ]m|ft|in|CM)\)?(?: ?[(\[](.*)[)\]])?"
)
# So many numbered columns are more likely probes than the variables of one system.
_MANY_PROBES = 4

# For each field, the position of each of its columns.
Probes = dict[str, list[Position]]


def _in_headers(labels: Sequence[str]) -> Probes:
    found: Probes = {}
    for label in labels:
        if match := _PROBE_AT.fullmatch(label):
            name = match[1] + (f" ({match[4]})" if match[4] else "")
            found.setdefault(name, []).append(
                Position(label, float(re.sub("[,p]", ".", match[2])), match[3].lower())
            )
    return {name: own for name, own in found.items() if len(own) > 1}


def _as_given(labels: Sequence[str], options: ReadOptions) -> Probes:
    """Positions without names go to the chosen columns, or to those that are numbered, or to all."""
    positions, families = options.positions, numbered_families(labels)
    choices = [[find_label(name, labels, "--field (field=)") for name in options.fields]] * (
        len(options.fields) > 1
    )
    choices += [*(list(family.values()) for family in families.values()), list(labels)]
    if positions[0].column:
        choices = [[find_label(one.column, labels, "--positions (positions=)") for one in positions]]
    if not (fitting := [own for own in choices if len(own) == len(positions)]):
        raise InputError(
            f"--positions (positions=) has {len(positions)} places, for the columns {listed(labels)}. "
            f"Give one for each, or name the columns, as in --positions {split_unit(labels[0])[0]}=0."
        )
    found: Probes = {}
    for own in fitting:
        stem = next((stem for stem, family in families.items() if set(own) <= set(family.values())), "u")
        name = f"{stem} ({split_unit(own[0])[1]})".removesuffix(" ()")
        found.setdefault(
            name, [Position(c, one.value, one.unit) for c, one in zip(own, positions, strict=True)]
        )
        if set(own) == set(fitting[-1]) or len(options.fields) > 1:
            break
    return found


def _places(positions: Sequence[Position], unit: str) -> np.ndarray:
    lines = [conversion(one.unit, unit) for one in positions]
    if None in lines:
        raise InputError(
            f"The positions mix the units {listed({one.unit for one in positions})}. Use one length."
        )
    return np.array([one.value * line[0] for one, line in zip(positions, lines, strict=True) if line])


def fields_of_probes(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset | None:
    """None for any other table, or if the probes' own columns are chosen as fields."""
    columns = {
        label: column for column, label in enumerate(table.header) if label and table.holds_values(column)
    }
    axes = [label for label in columns if meaning(label)]
    labels = [label for label in columns if label not in axes]
    if len(axes) != 1 or meaning(axes[0]) != TIME or not labels or (options.dims and not options.positions):
        options.refuse_positions()
        return None
    is_chosen = any(
        name in columns or name in [split_unit(one)[0] for one in labels] for name in options.fields
    )
    probes = _as_given(labels, options) if options.positions else {} if is_chosen else _in_headers(labels)
    if not probes:
        if not options.fields and sum(any(map(str.isdigit, label)) for label in labels) >= _MANY_PROBES:
            notes.append(
                "If the numbered columns are probes, give their places: --positions 0,5,12 (positions=)."
            )
        return None
    if len(probes) == 1:
        named = len(options.fields) == 1 and options.lone_name()
        chosen = dict.fromkeys(probes, named or None)
    else:
        chosen = options.chosen_from(probes) or dict.fromkeys(probes)
    every = [one for name in chosen for one in probes[name]]
    unit, across = (
        every[0].unit,
        next((axis_name(one) for one in options.dims if axis_name(one) != TIME), "x"),
    )
    points, fields = np.unique(_places(every, unit)), {}
    for name in chosen:
        if len(np.unique(own := _places(probes[name], unit))) < len(own):
            raise InputError(f"Two probes of {name} have one position. Keep one of them.")
        values = np.full((len(table.lines), len(points)), np.nan)
        values[:, np.searchsorted(points, own)] = np.transpose(
            [table.values(columns[p.column]) for p in probes[name]]
        )
        fields[name] = xr.Variable((TIME, across), values, _units(split_unit(name)[1]))
    notes += [] if options.positions else [f"The headers give the place of each probe of {listed(chosen)}."]
    if not options.positions and points.max() < 0:
        notes.append("Their hyphens were read as minus signs. --positions (positions=) gives other places.")
    if left_out := [
        label for label in table.header if label not in ("", *axes, *(one.column for one in every))
    ]:
        notes.append(f"Left out: {listed(left_out)}.")
    times = TIME, table.values(columns[axes[0]]), _units(name_and_unit(axes[0])[1])
    return xr.Dataset(
        renamed(fields, chosen, (TIME, across)), {TIME: times, across: (across, points, _units(unit))}
    )


def _units(unit: str) -> dict[str, str]:
    return {"units": unit} if unit else {}
