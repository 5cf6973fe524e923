"""A folder with one picture for each frame, in natural order (2 before 10)."""

import re
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
import xarray as xr
from natsort import natsorted, ns
from numpy.typing import NDArray

from symid.data.coordinates import FRAMES
from symid.data.formats import PICTURE_SUFFIXES
from symid.data.formats.frames import colour_channels, fields_of_frames, stacked
from symid.data.names import TIME, printable
from symid.data.request import Request
from symid.errors import InputError

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def read(path: Path, request: Request, notes: list[str]) -> xr.Dataset:
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in PICTURE_SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise InputError(
            f"The folder holds no pictures ({' '.join(PICTURE_SUFFIXES)}) and is not a Zarr store. "
            "Pass a file; for one table from each probe, use symid.data.load_probes."
        )
    files = natsorted(files, key=lambda file: file.stem, alg=ns.FLOAT | ns.NOEXP | ns.IGNORECASE)
    times = _times_in_names([file.stem for file in files])
    movie = stacked((file.name, _picture(file)) for file in files)
    notes.append(f"The frames run from {printable(files[0].name)} to {printable(files[-1].name)}.")
    data = fields_of_frames(colour_channels(movie), request, notes)
    if times is not None and data[next(iter(data))].dims[0] == TIME:
        notes.append("The numbers in the file names have gaps, which were kept as gaps in time.")
        data.coords[TIME] = (TIME, times, {"units": FRAMES})
    return data


def _picture(file: Path) -> NDArray[Any]:
    try:
        return imageio.imread(file, plugin="tifffile" if "tif" in file.suffix.lower() else "pillow")
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the picture {printable(file.name)}. Restore or remove it.") from error


def _times_in_names(stems: list[str]) -> NDArray[np.float64] | None:
    """Times in frames, if the names count unevenly. Names that follow no one pattern are refused."""
    parts = [_NUMBER.split(stem.lower()) for stem in stems]
    patterns = [tuple(part[::2]) for part in parts]
    usual = max(set(patterns), key=patterns.count)
    if len(set(patterns)) > 1 and patterns.count(usual) > 1:
        stray, frame = next(i for i, own in enumerate(patterns) if own != usual), patterns.index(usual)
        raise InputError(
            f"{printable(stems[stray])} is not named like the frame {printable(stems[frame])}. "
            "Keep only the frames of one movie in the folder."
        )
    if len(set(patterns)) > 1:
        return None
    numbers = np.array([part[1::2] for part in parts], dtype=float)
    counters = numbers[:, np.ptp(numbers, axis=0) > 0]
    if counters.shape[1] != 1:
        return None
    gaps = np.diff(counters[:, 0])
    if gaps.min() == 0 or np.allclose(gaps, gaps[0]):
        return None
    return (counters[:, 0] - counters[0, 0]) / np.quantile(gaps, 0.5, method="lower")
