"""Numbered columns of a long table that repeat one measurement, such as Dens1 to Dens3, as runs."""

from dataclasses import replace

import numpy as np

from symid.data.formats.tables.roles import RUN_LABEL, meaning
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, listed, numbered_families, split_unit
from symid.data.options import ReadOptions

# Columns that were saved with two or three digits agree within this share of their size.
_ROUNDING = 0.05


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    known = np.isfinite(one + other)
    return bool(
        np.linalg.norm((one - other)[known]) < _ROUNDING * np.std(other[known]) * np.sqrt(known.sum())
    )


def options_of_replicates(table: TextTable, options: ReadOptions, notes: list[str]) -> list[ReadOptions]:
    """For each run, options that choose its columns. A table without replicates has the one given.

    Columns are replicates if their stem says so or is chosen as a field, or if another column holds their
    mean.
    """
    labels = [label for c, label in enumerate(table.header) if not meaning(label) and table.holds_values(c)]
    if not (families := numbered_families(labels)):
        return [options]
    values = {
        label: own for label in labels if (own := table.values(table.header.index(label))).dtype.kind == "f"
    }
    has_space = any(meaning(label) not in (None, TIME) for label in table.header)

    def are_replicates(stem: str, family: list[str]) -> bool:
        if not values.keys() >= set(family):
            return False
        mean = np.mean([values[label] for label in family], axis=0)
        has_mean = has_space and any(
            _agree(own, mean) for label, own in values.items() if label not in family
        )
        return (stem in options.fields and stem not in labels) or bool(RUN_LABEL.fullmatch(stem)) or has_mean

    found = {stem: [*one.values()] for stem, one in families.items() if are_replicates(stem, [*one.values()])}
    if options.fields:
        spelled = {
            name: next((s for s in found for c in found[s] if name in (s, c, split_unit(c)[0])), "")
            for name in options.fields
        }
        is_whole = set(options.fields) <= found.keys()
        if not is_whole and (
            len(spelled) < 2 or len(set(spelled.values())) > 1 or any(options.fields.values())
        ):
            return [options]
        chosen = {
            stem: found[stem] if is_whole else list(options.fields) for stem in spelled.values() if stem
        }
    else:
        # A count and the density that was worked out from it are one measurement.
        shapes = {stem: values[own[0]] / np.nanmean(values[own[0]]) for stem, own in found.items()}
        later = {stem: list(found)[place + 1 :] for place, stem in enumerate(found)}
        chosen = {
            s: own for s, own in found.items() if not any(_agree(shapes[s], shapes[o]) for o in later[s])
        }
    if len(set(map(len, chosen.values()))) != 1:
        return [options]
    notes.append(f"{listed(label for own in chosen.values() for label in own)} were taken as replicates.")
    if not options.fields and (rest := [c for c in labels if not any(c in own for own in chosen.values())]):
        notes.append(f"Left out: {listed(rest)}.")
    names = [options.fields.get(stem) or ("u" if len(chosen) == 1 else stem) for stem in chosen]
    return [
        replace(options, fields=dict(zip(own, names, strict=True)))
        for own in zip(*chosen.values(), strict=True)
    ]
