"""Files and arrays to a checked Dataset.

In a checked Dataset every variable is a field with dimensions ("t", *space axes in alphabetical order), with
0 to 3 space axes. Coordinates are ascending float64, exactly even where they were even up to rounding. Names
are plain identifiers, NaN marks holes, and `attrs["understood"]` says how the source was read. Values keep
their stored type and stay on disk or in dask if they were there: read them by `np.asarray(field.isel(...))`.
Samples that lie on no grid have a layout of their own, which `scattered` describes, and so have `tracks`.
A coordinate has the attribute reversed = 1 if it was stored in descending order, and positive = "down" if it
counts the rows of pictures or its file says so. A profile with no time has the one time 0, with the attribute
steady = 1, and a lone probe has its place as a scalar coordinate.
Only `load` may give several runs on a grid, along "run".
"""

from symid.data.controls import controls_of
from symid.data.coordinates import even_step
from symid.data.loading import as_dataset, as_runs, load
from symid.data.names import called_as_in
from symid.data.probes import load_probes
from symid.data.standard_names import with_standard_names
from symid.data.tracks import is_tracks

__all__ = [
    "as_dataset",
    "as_runs",
    "called_as_in",
    "controls_of",
    "even_step",
    "is_tracks",
    "load",
    "load_probes",
    "with_standard_names",
]
