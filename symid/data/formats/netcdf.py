"""netCDF, classic and version 4. Values stay on disk."""

import warnings
from pathlib import Path

import xarray as xr

from symid.data.conventions import decoded_dataset
from symid.data.groups import runs_of_groups
from symid.data.options import ReadOptions
from symid.errors import InputError


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    _refuse_if_cut(path)
    # Dates are decoded with the coordinates, where a unit such as "months since" does no harm.
    groups = xr.open_groups(
        path,
        engine="netcdf4",
        cache=False,
        mask_and_scale=False,
        decode_times=False,
        decode_timedelta=False,
        auto_complex=True,
        create_default_indexes=False,
    )
    try:
        return runs_of_groups(
            {name: decoded_dataset(own, True) for name, own in groups.items()}, options, notes
        )
    finally:
        for group in groups.values():
            group.close()  # xarray opens it again when values are read


def _refuse_if_cut(path: Path) -> None:
    """The netCDF library reads zeros beyond the end of a classic file. scipy's reader objects."""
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
