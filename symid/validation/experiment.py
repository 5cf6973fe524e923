"""The validation of a described experiment, from its simulation with the law's constants held."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from symid.data.scattered import is_scattered
from symid.experiment.least_squares import Iterate, has_signal, unexplained_share
from symid.experiment.windows import own_axes
from symid.printable import percent
from symid.validation.result import ERROR, FINITE, POWER, Validation


def _as_field(
    field: xr.DataArray, axes: Sequence[str], places: np.ndarray, values: np.ndarray
) -> xr.DataArray:
    """Values at some of a field's places (n, axes), with NaN at the others."""
    filled = np.full(field.shape, np.nan)
    if is_scattered(field.to_dataset()):
        every = np.column_stack([np.broadcast_to(field.coords.get(axis, 0.0), field.shape) for axis in axes])
        numbers = np.unique(np.vstack([every, places]), axis=0, return_inverse=True)[1].ravel()
        by_place = np.full(numbers.max() + 1, np.nan)
        by_place[numbers[len(every) :]] = values
        filled = by_place[numbers[: len(every)]]
    else:
        filled[tuple(np.searchsorted(field[a].values, places[:, axes.index(a)]) for a in field.dims)] = values
    return field.copy(data=filled)


def validation_of(point: Iterate, record: xr.Dataset, run: int = 0) -> Validation:
    """The comparison of one run with its prediction. The checks are of all runs that the prediction has."""
    layout, setup = point.shooting.layout, point.shooting.balances.setup
    names, is_own = list(point.shooting.windows[0].samples), layout.runs == run
    observed = xr.Dataset({name: own_axes(record[name]) for name in names}, attrs=record.attrs)
    simulated = {
        name: _as_field(observed[name], setup.scope.array_axes, layout.places[rows], point.predicted[rows])
        for name, rows in zip(
            names, is_own & (layout.variables == np.arange(len(names))[:, None]), strict=True
        )
    }
    values, residuals, share = layout.values[is_own], point.noise.errors[is_own], unexplained_share(point)
    variables = layout.variables[is_own]
    changes = values - layout.means(layout.values)[variables]
    error, size = np.linalg.norm(residuals), np.linalg.norm(values) or 1.0
    checks = [
        FINITE.result(""),
        ERROR.result(
            not point.noise.is_white
            and f"The simulation misses {percent(share)} of the change, beyond the noise.",
            effect=share,
        ),
        POWER.result(
            not has_signal(point) and "The record hardly rises above its noise, so it tests no law."
        ),
    ]
    return Validation(
        checks,
        (float(layout.places[is_own, 0].min()), float(layout.places[is_own, 0].max())),
        observed,
        xr.Dataset(simulated),
        "The simulation of the experiment follows the record to within its noise.",
        error=float(error / size),
        noise_floor=float(np.linalg.norm(residuals * np.sqrt(1 - point.noise.structured[variables])) / size),
        persistence=float(np.linalg.norm(changes) / size),
        normalised_error=float(error / (np.linalg.norm(changes) or 1.0)),
        starts=[window.start for window in point.shooting.windows if window.run == run],
    )
