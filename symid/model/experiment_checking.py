"""The validation of a model on a record of a described experiment."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtri

from symid.data.scattered import SAMPLE, is_scattered
from symid.errors import InputError
from symid.experiment.fitting import fit_experiment
from symid.experiment.runs import check_observations, cleaned_records, sampled_points
from symid.experiment.setup import Setup, as_numbers
from symid.experiment.windows import SEEN_FROM
from symid.inference.choices import RIVAL_LEVEL
from symid.instrument.instrument import Instrument
from symid.model.checking import longest_run_in_region, read_run
from symid.model.experiment_setup import (
    check_options,
    placed,
    saved_description,
    setup_of,
    variables_of,
)
from symid.model.running import Runnable, control_values
from symid.model.schema import ModelRecord
from symid.model.units import check_units
from symid.prediction.dynamics import Diverged
from symid.symbolic.scope import TIME
from symid.validation import Validation
from symid.validation.experiment import validation_of
from symid.validation.result import ERROR, FINITE


def _agrees_within_intervals(
    record: ModelRecord, setup: Setup, values: Mapping[str, float], run: xr.Dataset
) -> bool:
    """Whether other constants leave only noise, which the model's covariance does not tell from its own."""
    rows = {symbol.symbol: symbol.name for equation in record.equations for symbol in equation.symbols}
    if not (record.covariance and (free := [name for name in values if name in rows])):
        return False
    covariance = record.covariance.of([rows[name] for name in free])
    centre = np.array([values[name] for name in free])
    deviations, limit = np.sqrt(np.diag(covariance)), chdtri(len(free), RIVAL_LEVEL)
    if not deviations.all():
        return False
    bounds = centre + np.sqrt(limit) * deviations * [[-1], [1]]
    held = as_numbers({name: value for name, value in values.items() if name not in free})
    bounded = replace(setup.with_values(held), limits=dict(zip(free, bounds.T, strict=True)))
    precision = np.linalg.pinv(covariance / np.outer(deviations, deviations), hermitian=True)
    with suppress(Diverged):
        point = fit_experiment(bounded, [run]).point
        distances = (np.array([point.unknowns.values[name] for name in free]) - centre) / deviations
        return point.noise.is_white and bool(distances @ precision @ distances < limit)
    return False


def validated_experiment(model: Runnable, data: Any, options: Mapping[str, Any]) -> Validation:
    """Only what the description leaves to the data is fitted: a first frame, and walls that follow it."""
    check_options(options, "initial", "domain", "boundary", "periodic", "span", "instrument", "at", "where")
    record, variables = model.record, variables_of(model.record)
    names = " ".join([*variables, *record.axes])
    observations = read_run(placed(data, record, options.get("at"), names), names, options.get("instrument"))
    observations = longest_run_in_region(record, observations, dict(options)).seen_through(
        Instrument.restored([e for e in record.instrument if e.declared], record.scope)
    )
    check_observations(observations)
    run, scope = observations.records[0], observations.scope
    if not (set(variables) <= set(scope.fields) and set(scope.space) <= set(record.axes)):
        raise InputError(
            f"The model is of {', '.join(variables)} in {', '.join(record.scope.axes)}, but the data has "
            f"{', '.join(scope.fields)} in {', '.join(scope.axes)}. Rename them with field= and dims=."
        )
    notes, sampled = check_units(record, run), sampled_points([run], record.scope)
    control_values(model, run, {})
    setup, values, assumed = setup_of(
        model, list(scope.fields), sampled, saved_description(record, options, sampled)
    )
    (run,), cleaning = cleaned_records(observations, setup.sensors)
    if (span := options.get("span")) is not None:
        run = _within(run, span, setup)
    try:
        validation = validation_of(fit_experiment(setup.with_values(as_numbers(values)), [run]).point, run)
    except Diverged as failure:
        times = float(run[TIME].min()), float(run[TIME].max())
        validation = Validation([FINITE.result(str(failure))], times, run, xr.Dataset())
    if validation.status == "disagrees" and _agrees_within_intervals(record, setup, values, run):
        validation.checks = [
            ERROR.result("") if check.code == ERROR.code else check for check in validation.checks
        ]
        validation.agreement = (
            "The simulation follows the record to within its noise and the model's intervals."
        )
    validation.notes = [*notes, *assumed, *cleaning]
    return validation


def _within(run: xr.Dataset, span: Any, setup: Setup) -> xr.Dataset:
    """Only the samples of a span of time. After a declared state, earlier ones still drive the walls."""
    try:
        first, last = map(float, span)
    except (TypeError, ValueError):
        raise InputError(f"span= is a first and a last time, not {span!r}.") from None
    times, dim = run[TIME].values, SAMPLE if is_scattered(run) else TIME
    if not ((first <= times) & (times <= last)).any():
        raise InputError(f"The record has no sample from t = {first:g} to {last:g}. Give a span within it.")
    if not setup.initial:
        return run.isel({dim: (first <= times) & (times <= last)})
    return run.isel({dim: times <= last}).assign_attrs({SEEN_FROM: first})
