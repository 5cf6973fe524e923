"""Tables in text files and Excel workbooks."""

from dataclasses import replace
from pathlib import Path

import xarray as xr

from symid.data.names import listed
from symid.data.request import Request, flag_and_keyword
from symid.data.tables.layouts import fields_of_table
from symid.data.tables.rows import sheets_of
from symid.data.tables.table import Table
from symid.errors import InputError


def read(path: Path, request: Request, notes: list[str]) -> xr.Dataset:
    sheets = sheets_of(path)
    if len(sheets) == 1:
        return fields_of_table(Table.of(next(iter(sheets.values())), notes), request, notes)
    if not request.fields or not set(request.fields) <= set(sheets):
        raise InputError(
            f"Several sheets hold numbers: {listed(sheets)}. Choose one with "
            f"{flag_and_keyword('field', next(iter(sheets)))}, or several that hold one field each."
        )
    parts = []
    for sheet, new_name in request.fields.items():
        part = fields_of_table(Table.of(sheets[sheet], notes), replace(request, fields={}), notes)
        notes.append(f"The sheet {listed([sheet])} was read.")
        if len(part.data_vars) == 1 and (new_name or len(request.fields) > 1):
            part = part.rename({next(iter(part)): new_name or sheet})
        parts.append(part)
    names = [name for part in parts for name in part.data_vars]
    if len(set(names)) < len(names) or not all(
        part.sizes == parts[0].sizes and part.coords.equals(parts[0].coords) for part in parts
    ):
        raise InputError("The sheets are not different fields on one grid. Choose one with --field (field=).")
    return xr.Dataset(
        {name: part.variables[name] for part in parts for name in part.data_vars}, parts[0].coords
    )
