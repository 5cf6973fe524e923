"""The text exports of COMSOL, Tecplot and LabVIEW, whose headers state what their columns are."""

import re
from dataclasses import replace

import numpy as np

from symid.data.formats.tables.bulk import parse_plain_text
from symid.data.formats.tables.cells import Numbers
from symid.data.formats.tables.roles import is_time
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, listed
from symid.errors import InputError

# A format states itself within so many characters.
_PREAMBLE = 4000
_COMSOL_VALUE = re.compile(r'([^@,"\s][^@,"]*?) @ t=([-+\d.eE]+)( ?[a-zµ]+(?=[,;"]|\s\s|$))?')
_ZONE = re.compile(r"^\s*ZONE\b", re.IGNORECASE | re.MULTILINE)
_FIRST_NUMBER = re.compile(r"^[ \t]*[-+.\d][^=\n]*$", re.MULTILINE)


def _blank_other_lines(text: str, is_kept: re.Pattern[str]) -> str:
    """Blank the lines that do not match, so that the others keep their line numbers."""
    return "\n".join(line if is_kept.match(line) else "" for line in text.split("\n"))


def _parse_comsol(text: str, notes: list[str]) -> TextTable:
    """Parse COMSOL's export, which has a row for each node, and a column for each expression at each time."""
    header = re.findall(r"^%.* @ t=.*", text, re.MULTILINE)[-1]
    lead = re.match(r'%[\s,"]*(?:[xyzrXYZR][\s,"]+(?![@(]))+', header)
    axes = re.findall(r"\w", lead[0]) if lead else []
    values = _COMSOL_VALUE.findall(header[lead.end() if lead else 1 :])
    table = parse_plain_text(_blank_other_lines(text, re.compile("[^%]")), notes)
    if len(axes) + len(values) != len(table.columns) or len(set(values)) < len(values):
        raise InputError(
            "The export has a sweep of parameters, or columns that its header does not name. Export one "
            "solution, in COMSOL's spreadsheet format."
        )
    length = re.search(r"^% Length unit[:,]\s*(\S+)", text, re.MULTILINE)
    suffix = f" ({length[1]})" if length else ""
    nodes = {axis.lower() + suffix: table.values(column) for column, axis in enumerate(axes)}
    holes = dict.fromkeys((name for name, _, _ in values), np.full(len(table.lines), np.nan))
    frames = {time: nodes | holes for _, time, _ in values}
    for column, (name, time, _) in enumerate(values, len(axes)):
        frames[time][name] = table.values(column)
    clock = f"{TIME} ({values[0][2].strip()})".removesuffix(" ()")
    whole = TextTable.of_frames(list(frames.values()), clock, list(frames))
    return replace(whole, lines=np.tile(table.lines, len(frames)))


def _parse_tecplot(text: str) -> TextTable:
    """Parse Tecplot's zones of points or blocks as frames, each at its SOLUTIONTIME if all state one."""
    preamble, *zones = _ZONE.split(re.sub(r"^\s*#.*", "", text, flags=re.MULTILINE))
    declared = re.split(r"VARIABLES\s*=", preamble, flags=re.IGNORECASE)[1]
    declared = re.split(r"^\s*[A-Z]+(?: \w+)?\s*=", declared, flags=re.MULTILINE)[0]
    names = re.findall(r'"([^"]*)"', declared) or re.findall(r"[^\s,]+", declared)
    frames, times = list[dict[str, np.ndarray]](), []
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
            raise InputError(f"Zone {len(frames) + 1} is cut short. Copy or export the file again.")
        is_block = "BLOCK" in settings.get("DATAPACKING", settings.get("F", ""))
        rows = numbers[: count * len(names)].reshape((count, -1), order="F" if is_block else "C")
        frames.append(dict(zip(names, rows.T, strict=True)))
        times.append(settings.get("SOLUTIONTIME"))
    if any(map(is_time, names)):
        return TextTable.of_frames(frames)
    if all(times):
        return TextTable.of_frames(frames, "time", times)
    return TextTable.of_frames(frames, "frame" if len(frames) > 1 else "")


def _parse_labview(text: str, notes: list[str]) -> TextTable:
    """Parse a LabVIEW measurement, whose X_Value is time. A file without one states the step."""
    labels, separator = re.findall(r"^(X_Value(.).*)", text, re.MULTILINE)[0]

    def setting(name: str) -> list[str]:
        return next(iter(re.findall(rf"^{name}{separator}.*", text, re.MULTILINE)), "").split(separator)

    table = parse_plain_text(_blank_other_lines(text, re.compile(rf"{separator}?[-+.\d]")), notes)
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
    table = replace(table, header=["time (s)", *header[1:]])
    return table.select(column for column in range(len(header)) if column not in clocks)


def parse_text(text: str, notes: list[str]) -> TextTable:
    """Parse the text of a file, as the export that it says it is or else as a plain table."""
    start = text[:_PREAMBLE]
    if start.startswith("LabVIEW Measurement"):
        return _parse_labview(text, notes)
    if start.startswith("%") and re.search(r"^%.* @ t=", start, re.MULTILINE):
        return _parse_comsol(text, notes)
    if re.search(r"^\s*VARIABLES\s*=", start, re.IGNORECASE | re.MULTILINE) and _ZONE.search(start):
        return _parse_tecplot(text)
    return parse_plain_text(text, notes)
