"""Tables in text files and Excel workbooks, as people save them.

A file becomes rows of text (`rows`), these a header and columns (`table`), and those fields (`layouts`).
"""

from dataclasses import replace
from pathlib import Path

import xarray as xr

from symid.data.formats.frame_names import frame_files
from symid.data.formats.tables.exports import parse_text
from symid.data.formats.tables.folders import read_folder
from symid.data.formats.tables.layouts import runs_of_table
from symid.data.formats.tables.rows import WORKBOOK_SUFFIXES, check_size, read_sheets, read_text
from symid.data.formats.tables.table import TextTable
from symid.data.names import listed
from symid.data.options import ReadOptions, flag_and_keyword
from symid.data.runs import only_run
from symid.errors import InputError


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    if path.is_dir():
        return read_folder(frame_files(path, notes), options, notes)
    if check_size(path).suffix.lower() not in WORKBOOK_SUFFIXES:
        return runs_of_table(parse_text(read_text(path), notes), options, notes)
    sheets = read_sheets(path)
    if len(sheets) == 1:
        return runs_of_table(TextTable.of(next(iter(sheets.values())), notes), options, notes)
    if not options.fields or not set(options.fields) <= set(sheets):
        raise InputError(
            f"Several sheets hold numbers: {listed(sheets)}. Choose one with "
            f"{flag_and_keyword('field', next(iter(sheets)))}, or several that hold one field each."
        )
    parts = []
    for sheet, new_name in options.fields.items():
        part = only_run(runs_of_table(TextTable.of(sheets[sheet], notes), replace(options, fields={}), notes))
        notes.append(f"The sheet {listed([sheet])} was read.")
        if len(part.data_vars) == 1 and (new_name or len(options.fields) > 1):
            part = part.rename({next(iter(part)): new_name or sheet})
        parts.append(part)
    names = [name for part in parts for name in part.data_vars]
    if len(set(names)) < len(names) or not all(
        part.sizes == parts[0].sizes and part.coords.equals(parts[0].coords) for part in parts
    ):
        raise InputError("The sheets are not different fields on one grid. Choose one with --field (field=).")
    fields = {name: part.variables[name] for part in parts for name in part.data_vars}
    return [xr.Dataset(fields, parts[0].coords)]
