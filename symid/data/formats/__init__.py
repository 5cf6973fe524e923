"""One reader for each format, chosen by the file's suffix and imported only when it is needed.

A reader is `read(path, options, notes)`, which gives a Dataset or a list of runs: the chosen fields with
named axes, not yet checked. It appends to `notes` whatever the user should know about how the file was read.
"""

from importlib import import_module
from pathlib import Path

import xarray as xr

from symid.data.formats.frame_names import frame_files
from symid.data.formats.suffixes import READERS
from symid.data.options import ReadOptions
from symid.data.runs import join_in_time, only_run
from symid.errors import InputError

_READERS_OF_FOLDERS = ("zarr_store", "pictures", "tables", "meshes")
_ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")
_CAUSE_LENGTH = 200  # some libraries quote the whole damaged header


def _read_runs(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    reader = _reader_for(path)
    if reader != "tables":
        options.refuse_table_options()
    if path.is_dir() and reader not in _READERS_OF_FOLDERS:
        parts = [(file, only_run(_read_runs(file, options, notes))) for file in frame_files(path, notes)]
        return [join_in_time(parts)]
    runs = import_module(f"{__name__}.{reader}").read(path, options, notes)
    return runs if isinstance(runs, list) else [runs]


def read(path: Path, options: ReadOptions, notes: list[str]) -> list[xr.Dataset]:
    """Read the unchecked runs of a file or folder, and turn any failure into an InputError."""
    try:
        return _read_runs(path, options, notes)
    except (InputError, ImportError):
        raise
    except PermissionError as error:
        raise InputError(
            "There is no permission to read it. Change its permissions, or use a copy."
        ) from error
    except MemoryError as error:
        raise InputError(
            "It does not fit in memory. Save it as netCDF or Zarr, which are streamed."
        ) from error
    except Exception as error:  # on a damaged file, the format libraries raise errors of every type
        cause = " ".join(str(error).split())[:_CAUSE_LENGTH] or type(error).__name__
        raise InputError(
            f"Cannot read it ({cause}). It may be cut short, damaged, or not what its suffix says: "
            "copy or save it again."
        ) from error


def _reader_for(path: Path) -> str:
    if not path.exists():
        raise InputError("There is no such file. Check the path.")
    if path.is_dir():
        is_store = any((path / marker).exists() for marker in _ZARR_MARKERS)
        return "zarr_store" if is_store else READERS[frame_files(path)[0].suffix.lower()]
    if not path.is_file() or path.stat().st_size == 0:
        raise InputError("The file is empty. Copy or save it again.")
    if (suffix := path.suffix.lower() or ".txt") not in READERS:  # OpenFOAM's tables have none
        raise InputError(
            f"The suffix {suffix!r} is not a format that symid reads. Save the data as one of "
            f"{' '.join(READERS)}, a Zarr store or a folder of frames."
        )
    return READERS[suffix]
