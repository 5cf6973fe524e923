"""Where in a record a model's law applies, and what it leaves over there."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
import xarray as xr
from scipy import ndimage

from symid.data import as_dataset
from symid.data.units import units_of
from symid.errors import InputError
from symid.inference.choices import SIGNIFICANT
from symid.model.running import FEWEST_FRAMES, Runnable, at_controls, control_values
from symid.model.schema import ModelRecord
from symid.model.units import check_units
from symid.observation.observations import Observations
from symid.observation.regions.survey import survey
from symid.observation.run import Run
from symid.simulation.recovery import equation_residual
from symid.symbolic.curves import SplineFunction, spline_function
from symid.symbolic.numeric import value_of

# The residual is smoothed over the fewest of these numbers of samples at which it stands out of the noise.
WIDTHS = (0, 1, 2, 4, 8)
# A record of more samples would take over two gigabytes.
MOST_SAMPLES = 20_000_000


def _inside(record: ModelRecord, samples: xr.Dataset) -> xr.DataArray:
    found = survey(samples) if record.region.is_found else None
    field = next(iter(samples.values()), samples["t"])
    inside = (found.region if found else record.region).at(samples).set_dims(field.sizes)
    return xr.DataArray(inside.copy(), field.coords, name="region")


def region_in(record: ModelRecord, data: Any, reading: Mapping[str, Any]) -> xr.DataArray:
    return _inside(record, as_dataset(data, **reading))


def _smoothed(values: np.ndarray, width: float) -> np.ndarray:
    """By a Gaussian over the known values."""
    is_known = ~np.isnan(values)
    total, weight = (
        ndimage.gaussian_filter(v, width, mode="constant") for v in (np.nan_to_num(values), 1.0 * is_known)
    )
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=is_known)


def _at_clearest_scale(residual: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A residual and its standard deviation, given what a draw of the noise adds to it.

    Where it does not stand out of that noise, it is shrunk to zero.
    """
    for width in WIDTHS:
        smooth = _smoothed(residual, width)
        deviation = np.sqrt(_smoothed(_smoothed(noise, width) ** 2, 3 * width + 2))
        if np.any(abs(smooth) > 3 * SIGNIFICANT * deviation):
            break
    power = _smoothed(smooth**2, width + 1)
    return smooth * (
        1 - SIGNIFICANT * deviation**2 / np.maximum(power, SIGNIFICANT * deviation**2 + 1e-300)
    ), deviation


def _free_source(
    equation: sympy.Eq, record: ModelRecord, samples: xr.Dataset
) -> tuple[xr.Variable, xr.Variable]:
    """The summands of fitted functions that multiply no field, and their standard deviation."""
    axes, total, variance = record.scope.array_axes, 0.0, 0.0
    places = dict(zip(map(sympy.Symbol, axes), np.ix_(*(samples[axis].values for axis in axes)), strict=True))
    curves = [curve for fitted in record.equations for curve in fitted.curves]
    for summand in sympy.Add.make_args(equation.rhs):
        calls = summand.atoms(SplineFunction)
        # A fitted function may have got a closed form.
        is_fitted = calls or (summand.has(*places) and any(c.argument in axes for c in curves))
        if is_fitted and not summand.has(*map(record.scope.field, record.fields)):
            total = total + value_of(summand, places)
            for call in (call for call in calls if call.name in record.deviations):
                deviation = spline_function(call.name, record.deviations[call.name].spline())(*call.args)
                variance = variance + value_of(summand.xreplace({call: deviation}), places) ** 2
    shape = [samples.sizes[axis] for axis in axes]
    return xr.Variable(axes, np.broadcast_to(total, shape)), xr.Variable(
        axes, np.broadcast_to(variance, shape)
    )


def source_in(model: Runnable, data: Any, reading: Mapping[str, Any]) -> xr.Dataset:
    """The law's own free source, plus its residual on denoised frames."""
    record = model.record
    if (
        record.measured.keys() ^ set(record.fields)
        and record.measured
        or record.constraints
        or record.experiment
    ):
        raise InputError("A source follows only from a law with no hidden field, pressure or sensor.")
    reading = reading if isinstance(data, Observations) else {"periodic": record.periodic, **reading}
    observations = Observations.of(data, names=" ".join(record.fields), **reading)
    run, samples = observations.runs[0], observations.records[0]
    size = sum(field.size for field in samples.values())
    if (
        len(observations.runs) > 1
        or not run.is_gridded
        or samples.sizes["t"] < FEWEST_FRAMES
        or size > MOST_SAMPLES
    ):
        raise InputError(
            f"A source follows from one run on a grid, with at least {FEWEST_FRAMES} frames and at most "
            f"{MOST_SAMPLES:,} samples. Crop the record, or pass one run."
        )
    check_units(record, samples)
    inside = _inside(record, samples)
    frames = samples.where(inside).isel(t=inside.any(inside.dims[1:]).values) if not inside.all() else samples
    measurement = Run.of(frames).measurement if frames is not samples else run.measurement
    equations = at_controls(model.conservation_form, control_values(model, samples, {}))
    noise, noisier = {name: measurement.large_scale_level(name) for name in measurement.noise}, frames.copy()
    for seed, (name, model_of_noise) in enumerate(measurement.noise.items()):
        values = frames[name].values
        deviations = (
            np.sqrt(model_of_noise.variances_at(values)[0] / (model_of_noise.variance or 1)) * noise[name]
        )
        noisier[name] = frames[name] + deviations * np.random.default_rng(seed).standard_normal(values.shape)
    wraps = run.recording.wrapping_axes
    excess = equation_residual(equations, frames, noise, wraps)
    other = equation_residual(
        equations, noisier, {name: np.sqrt(2) * level for name, level in noise.items()}, wraps
    )
    sources = {}
    for equation in equations:
        field = excess[name := equation.lhs.expr.name]
        left, deviation = _at_clearest_scale(-field.values, (other[name] - field).values)
        free, variance = (
            part.transpose(*field.dims).values for part in _free_source(equation, record, excess)
        )
        units = [units_of(samples[key]) for key in (name, "t")]
        attrs = (
            {"units": f"({units[0]})/({units[1]})"} if all(units) and len(equation.lhs.variables) == 1 else {}
        )
        sources[name] = field.copy(data=left + free).assign_attrs(attrs)
        sources[f"{name}_std"] = field.copy(data=np.sqrt(deviation**2 + variance)).assign_attrs(attrs)
    # The rates of the first and the last frame are one-sided, and far off after a sharp start.
    return xr.Dataset(sources).isel(t=slice(1, -1)).reindex(t=samples["t"])
