"""The series of some observations."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from symid.inference.choices import FEW
from symid.observation.clipping import without_clipping
from symid.observation.observations import Observations
from symid.observation.outliers import without_outliers
from symid.operators.spectrum import origin_of_phase
from symid.prediction.segments import Unpredictable
from symid.series.record import Series
from symid.symbolic.parametric import ParametricLaw


def is_series(observations: Observations) -> bool:
    """Whether they are real variables in time alone."""
    return observations.is_gridded and not (
        observations.scope.space or observations.complex_fields or observations.particles
    )


def switches_in(observations: Observations) -> tuple[str, ...]:
    """The variables of a series that stand still and jump, which no differential equation makes them do.

    A variable that was merely rounded moves by far less than its spread. If all are such, none is a switch.
    """

    def is_switch(name: str) -> bool:
        runs = [np.asarray(record[name], float) for record in observations.records]
        steps = np.nan_to_num(abs(np.concatenate(list(map(np.diff, runs)))))
        is_still = np.count_nonzero(steps) * FEW < len(steps)
        return bool(is_still and steps.max() > np.nanstd(np.concatenate(runs)))

    names = observations.scope.fields
    switches = tuple(filter(is_switch, names)) if is_series(observations) else ()
    return switches if len(switches) < len(names) else ()


def _cleaned(field: xr.DataArray) -> tuple[np.ndarray, int]:
    """The values without outliers and clipping, and how many were clipped."""
    values = np.asarray(field, float)
    # A first value that stands apart is most often a fast transient.
    return without_clipping(np.append(values[0], without_outliers(values)[0][1:]))


def clipped_in(observations: Observations, variables: Sequence[str]) -> int:
    """How many values of these variables their series takes as clipped."""
    return sum(_cleaned(run.samples[name])[1] for run in observations.in_pieces.runs for name in variables)


def series_of(
    observations: Observations, variables: Sequence[str], inputs: Sequence[str], orders: tuple
) -> Series:
    """The runs, cut at their pauses. Inputs are taken as they are, but for their gaps."""
    pieces = [run.samples for run in observations.in_pieces.runs if run.samples.sizes["t"] >= FEW // 2]
    if not pieces:
        raise Unpredictable(f"A fit of a series needs {FEW // 2} frames in a row.")

    def table(names: Sequence[str], read: Callable[[xr.DataArray], np.ndarray]) -> np.ndarray:
        columns = [np.concatenate([read(piece[name]) for piece in pieces]) for name in names]
        return np.reshape(columns, (len(names), sum(piece.sizes["t"] for piece in pieces))).T

    series = Series(
        table(["t"], lambda times: np.asarray(times, float))[:, 0],
        np.repeat(np.arange(len(pieces)), [piece.sizes["t"] for piece in pieces]),
        table(variables, lambda field: _cleaned(field)[0]),
        table(
            inputs, lambda field: field.astype(float).to_series().interpolate(limit_direction="both").values
        ),
        orders,
        variables=tuple(variables),
        input_names=tuple(inputs),
    )
    counts = np.add.reduceat(np.isfinite(series.measured), np.flatnonzero(np.diff(series.runs, prepend=-1)))
    if counts.min() < FEW // 2 or not (np.isfinite(series.inputs).all() and series.spreads.all()):
        raise Unpredictable(f"A fit of a series needs {FEW // 2} values of each variable, which must change.")
    # Before a run's first value and after its last, as where a sensor stays saturated, nothing is predicted.
    seen = np.flatnonzero(np.isfinite(series.measured).any(axis=1))
    spans = (seen[series.runs[seen] == run] for run in range(len(pieces)))
    series = series.at(np.concatenate([np.arange(span[0], span[-1] + 1) for span in spans]))
    return replace(series, origin=origin_of_phase(series.times))


def series_for(law: ParametricLaw, observations: Observations) -> Series:
    """That of the variables and inputs of a law, in its order."""
    variables, orders = zip(*((lhs.field, lhs.orders[0]) for lhs in law.rates), strict=True)
    return series_of(observations, variables, law.inputs, orders)
