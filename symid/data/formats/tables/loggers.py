"""A logger's table: a column of times, and one for each probe."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from symid.data.formats.tables.roles import attrs_of_label, axis_of_column, is_axis, is_counter
from symid.data.formats.tables.table import TextTable
from symid.data.names import (
    PROBE_AT,
    TIME,
    axis_name,
    listed,
    note_left_out,
    numbered_families,
    place_of_probe,
    rename_variables,
    split_unit,
)
from symid.data.options import Position, ReadOptions, find_label
from symid.data.units import conversion, unit_attrs, with_stated_unit
from symid.errors import InputError

# So many numbered columns are more likely probes than the variables of one system.
_MANY_PROBES = 4

# For each field, the position of each of its columns.
Probes = dict[str, list[Position]]


def _probes_in_headers(labels: Sequence[str]) -> Probes:
    probes: Probes = {}
    for match in filter(None, map(PROBE_AT.fullmatch, labels)):
        name = with_stated_unit(match[1] + (match[4] or ""), match[5])
        probes.setdefault(name, []).append(Position(match[0], *place_of_probe(match)))
    return {name: positions for name, positions in probes.items() if len(positions) > 1}


def _unit_of_probe(label: str) -> str:
    """That of the values, and not the place in a label such as "TC1 (5 cm)"."""
    return match[5] if (match := PROBE_AT.fullmatch(label)) else split_unit(label)[1]


def _probes_as_given(labels: Sequence[str], options: ReadOptions) -> Probes:
    """Assign the given positions to the columns that they name, or else the chosen, the numbered or all."""
    positions = options.positions
    groups = [(name, [p.column for p in probes]) for name, probes in _probes_in_headers(labels).items()]
    # x1 to x6 are named for their places.
    groups += [("u" if is_axis(s) else s, [*own.values()]) for s, own in numbered_families(labels).items()]
    groups.append(("u", list(labels)))
    choices = [columns for _, columns in groups]
    if len(options.fields) > 1:
        choices.insert(0, [find_label(name, labels, "--field (field=)") for name in options.fields])
    if positions[0].column:
        choices = [[find_label(probe.column, labels, "--positions (positions=)") for probe in positions]]
    if not (fitting := [columns for columns in choices if len(columns) == len(positions)]):
        raise InputError(
            f"--positions (positions=) has {len(positions)} places, for the columns {listed(labels)}. "
            f"Give one for each, or name the columns, as in --positions {split_unit(labels[0])[0]}=0."
        )
    probes: Probes = {}
    for columns in fitting:
        stem = split_unit(next(name for name, own in groups if set(columns) <= set(own)))[0]
        name = with_stated_unit(stem, _unit_of_probe(columns[0]))
        probes.setdefault(name, [replace(p, column=c) for p, c in zip(positions, columns, strict=True)])
        if set(columns) == set(fitting[-1]) or len(options.fields) > 1:
            break
    return probes


def convert_positions(probes: Sequence[Position], unit: str) -> np.ndarray:
    conversions = [conversion(probe.unit, unit) for probe in probes]
    if None in conversions:
        raise InputError(f"The positions mix the units {listed({p.unit for p in probes})}. Use one length.")
    return np.array([probe.value for probe in probes]) * [factor for factor, _ in filter(None, conversions)]


def fields_of_probes(table: TextTable, options: ReadOptions, notes: list[str]) -> xr.Dataset | None:
    """Read a logger's table. Return None for any other, or if single probes are chosen as fields."""
    axes = [label for label in table.value_columns if axis_of_column(label)]
    labels = [label for label in table.value_columns if label not in axes and not is_counter(label)]
    is_logger = labels and list(map(axis_of_column, axes)) == [TIME]
    if not is_logger or (options.dims and not options.positions):
        options.refuse_positions()
        return None
    by_name = {name: label for label in labels for name in (label, split_unit(label)[0])}
    is_chosen = options.fields.keys() & {*table.value_columns, *by_name}
    # Beside a line of probes, a chosen column is a series, such as the temperature of a bath.
    series = {}
    if not options.positions and options.fields.keys() - is_chosen:
        series = {by_name[name]: new for name, new in options.fields.items() if name in by_name}
        options = replace(options, fields={n: new for n, new in options.fields.items() if n not in by_name})
        is_chosen -= by_name.keys()
    if options.positions:
        probes = _probes_as_given(labels, options)
    else:
        probes = {} if is_chosen else _probes_in_headers(labels)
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
    used = [probe for name in chosen for probe in probes[name]]
    axis = next((name for name in map(axis_name, options.dims) if name != TIME), "x")
    points, fields = np.unique(convert_positions(used, used[0].unit)), {}
    for name in chosen:
        places = np.searchsorted(points, convert_positions(probes[name], used[0].unit))
        if len(set(places)) < len(places):
            raise InputError(f"Two probes of {name} have one position. Keep one of them.")
        values = np.full((len(table.lines), len(points)), np.nan)
        values[:, places] = np.transpose([table[probe.column] for probe in probes[name]])
        fields[name] = xr.Variable((TIME, axis), values, attrs_of_label(name))
    if not options.positions:
        notes.append(f"The headers give the place of each probe of {listed(chosen)}.")
        if points.max() < 0:
            notes.append(
                "Their hyphens were read as minus signs. --positions (positions=) gives other places."
            )
    fields |= {label: xr.Variable(TIME, table[label], attrs_of_label(label)) for label in series}
    chosen |= series
    known = {"", *axes, *series, *(probe.column for probe in used)}
    note_left_out(notes, (label for label in table.header if label not in known))
    times = TIME, table[axes[0]], attrs_of_label(axes[0])
    positions = axis, points, unit_attrs(used[0].unit)
    return xr.Dataset(rename_variables(fields, chosen, (TIME, axis)), {TIME: times, axis: positions})
