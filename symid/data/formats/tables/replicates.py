"""Numbered columns of a long table that repeat one measurement, such as Dens1 to Dens3, as runs."""

from dataclasses import replace

import numpy as np

from symid.data.formats.tables.roles import RUN_LABEL, axis_of_column, is_space
from symid.data.formats.tables.table import TextTable
from symid.data.names import listed, note_left_out, numbered_families, split_unit
from symid.data.options import ReadOptions

# Columns that were saved with two or three digits agree within this share of their size.
_ROUNDING = 0.05

# For each stem, the labels of its numbered columns.
Families = dict[str, list[str]]


def _agree(values: np.ndarray, reference: np.ndarray) -> bool:
    known = np.isfinite(values + reference)
    distance = np.linalg.norm((values - reference)[known])
    return bool(distance < _ROUNDING * np.std(reference[known]) * np.sqrt(known.sum()))


def _find_replicates(table: TextTable, labels: list[str], options: ReadOptions) -> Families:
    """Find the families whose stem names runs or is chosen as a field, or whose mean is in another column."""
    has_space = any(map(is_space, table.header))
    values = {label: column for label in labels if (column := table[label]).dtype.kind == "f"}
    replicates = {}
    for stem, numbered in numbered_families(labels).items():
        if values.keys() >= set(family := list(numbered.values())):
            mean = np.mean([values[label] for label in family], axis=0)
            has_mean = has_space and any(_agree(values[label], mean) for label in values.keys() - family)
            if has_mean or RUN_LABEL.fullmatch(stem) or (stem in options.fields and stem not in labels):
                replicates[stem] = family
    return replicates


def _requested_families(families: Families, options: ReadOptions) -> Families:
    """Select the families that `fields` names by their stems, or one of which it names several columns."""
    if options.fields.keys() <= families.keys():
        return {stem: families[stem] for stem in options.fields}
    are_columns = len(options.fields) > 1 and not any(options.fields.values())
    for stem, family in families.items():
        spellings = {stem, *family, *(split_unit(label)[0] for label in family)}
        if are_columns and options.fields.keys() <= spellings:
            return {stem: list(options.fields)}
    return {}


def _distinct_families(families: Families, table: TextTable) -> Families:
    """Keep the last of families that are proportional, as a count and the density made from it are."""
    shapes = [(column := table[family[0]]) / np.nanmean(column) for family in families.values()]
    return {
        stem: family
        for place, (stem, family) in enumerate(families.items())
        if not any(_agree(shapes[place], later) for later in shapes[place + 1 :])
    }


def split_replicates(table: TextTable, options: ReadOptions, notes: list[str]) -> list[ReadOptions]:
    """Return, for each run, the options that choose its columns. A table without replicates is one run."""
    labels = [label for label in table.value_columns if not axis_of_column(label)]
    families = _find_replicates(table, labels, options) if numbered_families(labels) else {}
    families = (
        _requested_families(families, options) if options.fields else _distinct_families(families, table)
    )
    if len(set(map(len, families.values()))) != 1:
        return [options]
    used = [label for family in families.values() for label in family]
    notes.append(f"{listed(used)} were taken as replicates.")
    if not options.fields:
        note_left_out(notes, (label for label in labels if label not in used))
    names = [options.fields.get(stem) or ("u" if len(families) == 1 else stem) for stem in families]
    runs = zip(*families.values(), strict=True)
    return [replace(options, fields=dict(zip(columns, names, strict=True))) for columns in runs]
