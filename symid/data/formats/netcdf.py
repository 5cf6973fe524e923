"""netCDF, classic and version 4. Values stay on disk."""

import warnings
from pathlib import Path

import xarray as xr

from symid.data.conventions import UNDECODED, decode_dataset
from symid.data.groups import runs_of_groups
from symid.data.options import ReadOptions
from symid.errors import InputError


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    _refuse_if_cut(path)
    groups = xr.open_groups(
        path, engine="netcdf4", auto_complex=True, create_default_indexes=False, **UNDECODED
    )
    try:
        datasets = {name: decode_dataset(group, is_netcdf=True) for name, group in groups.items()}
        return runs_of_groups(datasets, options, notes)
    finally:
        for group in groups.values():
            group.close()  # xarray opens it again when values are read


def _refuse_if_cut(path: Path) -> None:
    """Refuse a truncated classic file, beyond whose end the netCDF library would read zeros."""
    with path.open("rb") as file:
        if file.read(4) not in (b"CDF\x01", b"CDF\x02"):
            return
    from scipy.io import netcdf_file  # a tenth of a second, which other files are spared

    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # about views of a file that could not be opened
        try:
            netcdf_file(file, mmap=True).close()
        except (ValueError, IndexError):
            raise InputError(
                "The file is cut short: it is smaller than its variables. Copy or save it again."
            ) from None
