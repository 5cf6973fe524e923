"""The text exports of COMSOL, Tecplot and LabVIEW, whose headers state what their columns are."""

import re
from dataclasses import replace

import numpy as np

from symid.data.formats.tables.bulk import table_of_text
from symid.data.formats.tables.cells import Numbers
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, axis_meant_by, listed, split_unit
from symid.errors import InputError

# A format states itself within so many characters.
_PREAMBLE = 4000
_COMSOL_VALUE = re.compile(r'([^@,"\s][^@,"]*?) @ t=([-+\d.eE]+)( ?[a-zµ]+(?=[,;"]|\s\s|$))?')
_ZONE = re.compile(r"^\s*ZONE\b", re.IGNORECASE | re.MULTILINE)
_FIRST_NUMBER = re.compile(r"^[ \t]*[-+.\d][^=\n]*$", re.MULTILINE)


def _with_lines_blanked(text: str, is_kept: re.Pattern[str]) -> str:
    """The others keep their line numbers."""
    return "\n".join(line if is_kept.match(line) else "" for line in text.split("\n"))


def _comsol(text: str, notes: list[str]) -> TextTable:
    """A row for each node, and a column for each expression at each time."""
    header = re.findall(r"^%.* @ t=.*", text, re.MULTILINE)[-1]
    lead = re.match(r'%[\s,"]*(?:[xyzrXYZR][\s,"]+(?![@(]))+', header)
    axes = re.findall(r"\w", lead[0]) if lead else []
    values = _COMSOL_VALUE.findall(header[lead.end() if lead else 1 :])
    table = table_of_text(_with_lines_blanked(text, re.compile("[^%]")), notes)
    if len(axes) + len(values) != len(table.columns) or len(set(values)) < len(values):
        raise InputError(
            "The export has a sweep of parameters, or columns that its header does not name. Export one "
            "solution, in COMSOL's spreadsheet format."
        )
    length = re.search(r"^% Length unit[:,]\s*(\S+)", text, re.MULTILINE)
    times, nodes = list(dict.fromkeys(time for _, time, _ in values)), len(table.lines)
    columns = {
        f"{TIME} ({values[0][2].strip()})".removesuffix(" ()"): np.repeat(np.array(times, float), nodes)
    }
    for column, axis in enumerate(axes):
        columns[axis.lower() + (f" ({length[1]})" if length else "")] = np.tile(
            table.values(column), len(times)
        )
    for column, (name, time, _) in enumerate(values, len(axes)):
        field = columns.setdefault(name, np.full(nodes * len(times), np.nan))
        field.reshape(len(times), nodes)[times.index(time)] = table.values(column)
    return TextTable.of_numbers(columns, np.tile(table.lines, len(times)))


def _tecplot(text: str) -> TextTable:
    """Zones of points or blocks, each at its SOLUTIONTIME, or else one frame each."""
    preamble, *zones = _ZONE.split(re.sub(r"^\s*#.*", "", text, flags=re.MULTILINE))
    declared = re.split(r"VARIABLES\s*=", preamble, flags=re.IGNORECASE)[1]
    declared = re.split(r"^\s*[A-Z]+(?: \w+)?\s*=", declared, flags=re.MULTILINE)[0]
    names = re.findall(r'"([^"]*)"', declared) or re.findall(r"[^\s,]+", declared)
    parts, times = list[np.ndarray](), []
    for zone in zones:
        start = first.start() if (first := _FIRST_NUMBER.search(zone, zone.find("\n"))) else len(zone)
        settings = dict(re.findall(r"(\w+)\s*=\s*([^\s,]+)", re.sub(r'"[^"]*"', '""', zone[:start]).upper()))
        if "VARSHARELIST" in settings or "CELLCENTERED" in zone[:start].upper():
            raise InputError(
                "A zone shares its variables, or has them in cells. Export all of them at the nodes."
            )
        numbers = np.array(zone[start:].replace(",", " ").split(), dtype=float)
        sizes = [int(settings[key]) for key in ("I", "J", "K", "N", "NODES") if key in settings]
        count = int(np.prod(sizes)) if sizes else numbers.size // len(names)
        if numbers.size < count * len(names):
            raise InputError(f"Zone {len(parts) + 1} is cut short. Copy or export the file again.")
        is_block = "BLOCK" in settings.get("DATAPACKING", settings.get("F", ""))
        parts.append(numbers[: count * len(names)].reshape((count, -1), order="F" if is_block else "C"))
        times.append(settings.get("SOLUTIONTIME"))
    columns, sizes = dict(zip(names, np.vstack(parts).T, strict=True)), list(map(len, parts))
    if TIME not in [axis_meant_by(name) for name in names if split_unit(name)[0] != "T"]:
        if all(times):
            columns["time"] = np.repeat(np.array(times, float), sizes)
        elif len(parts) > 1:
            columns["frame"] = np.repeat(np.arange(len(parts)), sizes)
    return TextTable.of_numbers(columns)


def _labview(text: str, notes: list[str]) -> TextTable:
    """Its X_Value is time. A file without one states the step."""
    labels, separator = re.findall(r"^(X_Value(.).*)", text, re.MULTILINE)[0]

    def setting(name: str) -> list[str]:
        return next(iter(re.findall(rf"^{name}{separator}.*", text, re.MULTILINE)), "").split(separator)

    table = table_of_text(_with_lines_blanked(text, re.compile(rf"{separator}?[-+.\d]")), notes)
    names, units = labels.split(separator), setting("Y_Unit_Label")
    header = [
        names[place] + (f" ({units[place]})" if any(units[place : place + 1]) else "")
        for place in table.places
    ]
    if table.places[0]:
        step = float(setting("Delta_X")[1].replace(",", "."))
        times = Numbers(step * np.arange(len(table.lines)), table.mark)
        table, header = replace(table, columns=[times, *table.columns]), ["", *header]
    clocks = [column for column, label in enumerate(header) if column and label.startswith("X_Value")]
    if apart := [header[c + 1] for c in clocks if not np.array_equal(table.values(c), table.values(0))]:
        raise InputError(
            f"{listed(apart)} have clocks of their own. Save each channel apart, for load_probes."
        )
    return replace(table, header=["time (s)", *header[1:]]).only(
        c for c in range(len(header)) if c not in clocks
    )


def table_of(text: str, notes: list[str]) -> TextTable:
    start = text[:_PREAMBLE]
    if start.startswith("LabVIEW Measurement"):
        return _labview(text, notes)
    if start.startswith("%") and re.search(r"^%.* @ t=", start, re.MULTILINE):
        return _comsol(text, notes)
    if re.search(r"^\s*VARIABLES\s*=", start, re.IGNORECASE | re.MULTILINE) and _ZONE.search(start):
        return _tecplot(text)
    return table_of_text(text, notes)
