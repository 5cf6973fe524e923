"""One picture, as the state from which a simulation starts."""

from pathlib import Path

import numpy as np
import xarray as xr

from symid.data.formats.frames import colour_channels, fields_of_frames
from symid.data.formats.image_folder import read_picture
from symid.data.request import Request
from symid.errors import InputError


def read(path: Path, request: Request, notes: list[str]) -> xr.Dataset:
    if not request.frame_axes:
        raise InputError("One picture has no time axis. Pass the folder that holds all the frames.")
    return fields_of_frames(colour_channels(read_picture(path)[np.newaxis]), request, notes)
