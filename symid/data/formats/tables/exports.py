"""The text exports of solvers and instruments, whose headers state what their columns are."""

import re
from dataclasses import replace

import numpy as np

from symid.data.formats.tables.bulk import parse_plain_text
from symid.data.formats.tables.cells import Numbers
from symid.data.formats.tables.roles import is_time
from symid.data.formats.tables.table import TextTable
from symid.data.names import TIME, default_field_names, listed, split_unit
from symid.data.units import is_unit, with_stated_unit
from symid.errors import InputError

# A format states itself within so many characters.
_PREAMBLE = 4000
_COMSOL_VALUE = re.compile(r'([^@,"\s][^@,"]*?) @ t=([-+\d.eE]+)( ?[a-zµ]+(?=[,;"]|\s\s|$))?')
_HOBO_LABEL = re.compile(r"([^,]+), ?([^(]+?) ?\(LGR S/N:.*?(?:LBL: ?(.*))?\)")
_FOAM_UNSET = -1e299  # OpenFOAM writes -1e300 for a probe outside the mesh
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
    unit = length[1] if length else ""
    nodes = {with_stated_unit(axis.lower(), unit): table.values(column) for column, axis in enumerate(axes)}
    holes = dict.fromkeys((name for name, _, _ in values), np.full(len(table.lines), np.nan))
    frames = {time: nodes | holes for _, time, _ in values}
    for column, (name, time, _) in enumerate(values, len(axes)):
        frames[time][name] = table.values(column)
    clock = with_stated_unit(TIME, values[0][2].strip())
    whole = TextTable.of_frames(list(frames.values()), clock, list(map(float, frames)))
    return replace(whole, lines=np.tile(table.lines, len(frames)))


def _parse_tecplot(text: str) -> TextTable:
    """Parse Tecplot's zones of points or blocks as frames, each at its SOLUTIONTIME if all state one."""
    preamble, *zones = _ZONE.split(re.sub(r"^\s*#.*", "", text, flags=re.MULTILINE))
    declared = re.split(r"VARIABLES\s*=", preamble, flags=re.IGNORECASE)[1]
    declared = re.split(r"^\s*[A-Z]+(?: \w+)?\s*=", declared, flags=re.MULTILINE)[0]
    names = re.findall(r'"([^"]*)"', declared) or re.findall(r"[^\s,]+", declared)
    parts = (name.rpartition(" ") for name in names)  # Insight writes "U m/s"
    names = [
        f"{stem} ({end})" if len(stem) == 1 and is_unit(end) else stem + gap + end for stem, gap, end in parts
    ]
    of_pivlab = " ".join(re.findall(r"^# x \[.*", text, re.MULTILINE))
    stated = dict(re.findall(r"(\w+) \[(\S+)\]", of_pivlab))
    names = [with_stated_unit(name, stated.get(name, "")) for name in names]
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
        return TextTable.of_frames(frames, "time", np.array(times, dtype=float))
    return TextTable.of_frames(frames, "frame" if len(frames) > 1 else "")


def _parse_labview(text: str, notes: list[str]) -> TextTable:
    """Parse a LabVIEW measurement, whose X_Value is time. A file without one states the step."""
    labels, separator = re.findall(r"^(X_Value(.).*)", text, re.MULTILINE)[0]

    def setting(name: str) -> list[str]:
        return next(iter(re.findall(rf"^{name}{separator}.*", text, re.MULTILINE)), "").split(separator)

    table = parse_plain_text(_blank_other_lines(text, re.compile(rf"{separator}?[-+.\d]")), notes)
    names, units = labels.split(separator), setting("Y_Unit_Label")
    header = [
        f"{split_unit(names[place])[0]} ({units[place]})" if any(units[place : place + 1]) else names[place]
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


def _parse_davis(text: str, notes: list[str]) -> TextTable:
    """Parse the vectors of DaVis, whose first line has their units. It writes a disabled vector as zeros."""
    table = parse_plain_text(_blank_other_lines(text, re.compile("[^#]")), notes)
    units = re.findall(r'"[^"]*" "([^"]*)"', text.partition("\n")[0])
    if len(units) != len("xyu") or len(table.columns) not in (len("xyuv"), len("xyuvw")):
        raise InputError("This export of DaVis has other columns than x, y and one vector. Export those.")
    names = "xyuvw"[: len(table.columns)]
    frame = {f"{name} ({units[min(place, 2)]})": table.values(place) for place, name in enumerate(names)}
    return TextTable.of_frames([frame | {"valid": np.any(list(frame.values())[2:], axis=0)}])


def _parse_foam_probes(text: str, notes: list[str]) -> TextTable:
    """Parse OpenFOAM's probes: their places in comments, and a scalar or a vector for each at each time."""
    places = np.array(re.findall(r"^# Probe \d+ \((\S+) (\S+) (\S+)\)", text, re.MULTILINE), dtype=float)
    table = parse_plain_text(re.sub(r"#.*|[()]", " ", text), notes)
    values = np.transpose([table.values(column) for column in range(1, len(table.columns))])
    values = np.where(values < _FOAM_UNSET, np.nan, values).reshape(len(values), len(places), -1)
    axes = {axis: points for axis, points in zip("xyz", places.T, strict=True) if np.ptp(points)}
    names = default_field_names(values.shape[2])
    frames = [axes | dict(zip(names, frame.T, strict=True)) for frame in values]
    return TextTable.of_frames(frames, "time", table.values(0))


def _with_hobo_labels(table: TextTable) -> TextTable:
    """Relabel "Temp, °C (LGR S/N: 1, SEN S/N: 2)" as "Temp (°C)". Namesakes take their label or a number."""
    matches = [_HOBO_LABEL.fullmatch(label) for label in table.header]
    names, labels = ([match and match[group] for match in matches] for group in (1, 3))
    header = list(table.header)
    for column, match in enumerate(matches):
        if match:
            number = names[: column + 1].count(match[1]) if names.count(match[1]) > 1 else ""
            name = (
                f"{match[1]} {match[3]}"
                if match[3] and number and labels.count(match[3]) == 1
                else f"{match[1]}{number}"
            )
            header[column] = f"{name} ({match[2]})"
    return replace(table, header=header)


def _with_paraview_labels(table: TextTable) -> TextTable:
    """Relabel "Points:0" as x and "U:0" as Ux. An axis with one point is dropped, with its components."""
    points = {label[-1]: c for c, label in enumerate(table.header) if re.fullmatch(r"Points[:_][012]", label)}
    kept = {end: "xyz"[int(end)] for end, column in points.items() if table.count_distinct(column) > 1}
    labels = {}
    for column, label in enumerate(table.header):
        if not (match := re.fullmatch(r"(.+)[:_]([012])", label)):
            labels[column] = "valid" if label == "vtkValidPointMask" else label
        elif match[2] in kept:
            labels[column] = match[1].removeprefix("Points") + kept[match[2]]
    labels = {
        c: label
        for c, label in labels.items()
        if not re.match(r"vtk|arc_length|TimeStep|\w+_Magnitude", label)
    }
    return replace(table.select(labels), header=list(labels.values()))


def parse_text(text: str, notes: list[str]) -> TextTable:
    """Parse the text of a file, as the export that it says it is or else as a plain table."""
    start = text[:_PREAMBLE]
    if start.startswith("LabVIEW Measurement"):
        return _parse_labview(text, notes)
    if start.startswith("%") and re.search(r"^%.* @ t=", start, re.MULTILINE):
        return _parse_comsol(text, notes)
    if re.match(r"#DaVis .*-vector ", start):
        return _parse_davis(text, notes)
    if start.startswith("# Probe 0 ("):
        return _parse_foam_probes(text, notes)
    if re.match(r"TITLE=.* VARIABLES=.* ZONE ", start):  # Insight puts Tecplot's header on one line
        return _parse_tecplot(re.sub(r" (?=VARIABLES=|DATASETAUXDATA |ZONE )", "\n", text))
    if re.search(r"^\s*VARIABLES\s*=", start, re.IGNORECASE | re.MULTILINE) and _ZONE.search(start):
        return _parse_tecplot(text)
    if re.match(r'"?TOA5\b', start):  # the station, the names, the units, and how each value was processed
        _, names, units, _, rows = text.split("\n", 4)
        names = re.sub(r"\((\d+)\)", r"_\1", names)  # the entries of an array, and no units
        text = f"\n{names}\n{units}\n\n" + re.sub(r",-7999(?![\d.])", ",NAN", rows)  # its mark of a fault
    table = parse_plain_text(text, notes)
    return (
        _with_paraview_labels(table)
        if {"Points:0", "Points_0"} & set(table.header)
        else _with_hobo_labels(table)
    )
