"""A folder with one picture for each frame, in natural order (2 before 10)."""

from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
import xarray as xr
from natsort import natsorted, ns
from numpy.typing import NDArray

from symid.data.coordinates import FRAMES
from symid.data.formats import PICTURE_SUFFIXES
from symid.data.formats.frame_names import channels_in_names, times_in_names
from symid.data.formats.frames import colour_channels, fields_of_frames, stacked
from symid.data.names import TIME, excerpt
from symid.data.request import Request
from symid.errors import InputError


def read(path: Path, request: Request, notes: list[str]) -> xr.Dataset:
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in PICTURE_SUFFIXES and not file.name.startswith(".")
    ]
    if not files:
        raise InputError(
            f"The folder holds no pictures ({' '.join(PICTURE_SUFFIXES)}) and is not a Zarr store. "
            "Pass a file; for one table from each probe, use symid.load_probes."
        )
    files = natsorted(files, key=lambda file: file.stem, alg=ns.FLOAT | ns.NOEXP | ns.IGNORECASE)
    groups = channels_in_names([file.stem for file in files])
    frames = [files[place] for place in next(iter(groups.values()))]
    times = times_in_names([file.stem for file in frames], request.spacing.get(TIME), notes)
    movie = stacked((file.name, read_picture(file)) for file in files)
    notes.append(f"The frames run from {excerpt(files[0].name)} to {excerpt(files[-1].name)}.")
    if len(groups) == 1:
        channels = colour_channels(movie)
    else:
        channels = {name: _brightness(movie[places]) for name, places in groups.items()}
    data = fields_of_frames(channels, request, notes)
    if times is not None and data[next(iter(data))].dims[0] == TIME:
        data.coords[TIME] = (TIME, times, {"units": FRAMES})
    return data


def read_picture(file: Path) -> NDArray[Any]:
    try:
        return imageio.imread(file, plugin="tifffile" if "tif" in file.suffix.lower() else "pillow")
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the picture {excerpt(file.name)}. Restore or remove it.") from error


def _brightness(movie: NDArray[Any]) -> NDArray[Any]:
    """One channel's frames. Microscopes export them grey or tinted, and the strongest colour holds both."""
    return np.max(list(colour_channels(movie).values()), axis=0)
