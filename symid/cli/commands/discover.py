"""`symid discover`: from files to a checked equation."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from sympy.core.function import AppliedUndef

from symid.cli.console import Console
from symid.cli.declarations import entries, instrument_files, read_instrument, read_vectors, with_controls
from symid.cli.delivery import deliver
from symid.cli.edges import periodic_axes, read_edges, read_law_options
from symid.cli.outputs import check_netcdf_name, check_outputs, save_netcdf
from symid.cli.reading import read_files
from symid.cli.summary import show_remarks, show_result, show_validations
from symid.data import as_runs
from symid.data.checks import MIN_FRAMES
from symid.data.formats.extras import from_extra
from symid.discovery.api import discover
from symid.discovery.templates import read_templates
from symid.errors import InputError
from symid.instrument.instrument import Instrument
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.observation.scoping import declared_vectors, geometry_of, scope_of
from symid.printable import printable
from symid.report.runs import CheckedRun, check_run
from symid.symbolic.hidden import system_of
from symid.symbolic.scope import Scope

Span = tuple[float, float]

# A forecast needs a frame to start from and one to be compared with.
MIN_HELD_FRAMES = 2


def run(options: Namespace, console: Console) -> None:
    outputs = {"--save": options.save, "--report": options.report, "--fields": options.fields}
    check_outputs(outputs, [*options.files, *instrument_files(options), *filter(None, [options.where])])
    check_netcdf_name("--fields", options.fields)
    instrument = Instrument.of(read_instrument(options))
    files = read_files(options.files, options, console, names=options.ansatz or "")
    records = with_controls(as_runs(files), options)
    scope = scope_of(records[:1], geometry=geometry_of(records[0], options.geometry))
    scope = replace(scope, vectors=declared_vectors(read_vectors(options), scope))
    edges = read_edges(options, scope.space)
    parts, spans = zip(*(_hold_out(record, options.holdout) for record in records), strict=True)
    if held := [f"t = {span[0]:g} to {span[1]:g}" for span in dict.fromkeys(spans) if span]:
        console.add(f"  Held out of the fit: {', '.join(held)}")
    templates = _templates(options, scope) if options.template else {}
    crops = not (edges or options.domain or options.initial)
    observed = partial(
        Observations.of,
        periodic=periodic_axes(edges),
        instrument=instrument,
        where=options.where,
        crops=crops,
    )
    with _on_cluster(options.scheduler, parts) as fitted:
        given = observed(fitted)
        model = discover(
            given,
            options.ansatz,
            inputs=entries(options.inputs),
            steady_force=options.steady_force,
            pointwise=options.pointwise,
            accuracy=options.accuracy,
            templates=templates,
            **read_law_options(options, edges),
        )
        # A described experiment keeps its walls, and was fitted by simulation already.
        edges = {} if model.record.experiment else edges
        if options.refine and not model.record.experiment:
            model = _refined(model, given, edges, console)
        fields = _fields(model, console) if options.fields else None
    show_result(model, console)
    if options.no_validate:
        runs = [CheckedRun(record, "--no-validate was given.") for record in records]
    else:
        is_whole = options.holdout is None and options.scheduler is None
        whole = given if is_whole else observed(records)
        runs = [
            check_run(model, replace(whole, runs=(run,)), boundary=edges, span=span)
            for run, span in zip(whole.runs, spans, strict=True)
        ]
    show_remarks(model, runs, options, console)
    console.say(*_for_a_paper(model, options))
    if options.explain:
        console.say(model.explain())
        show_validations(runs, console)
    if fields is not None:
        save_netcdf(fields, options.fields)
        console.add(f"Saved the latent fields as {printable(options.fields)}")
    deliver(model, runs, options, console)


def _for_a_paper(model: Model, options: Namespace) -> Iterator[str]:
    """Yield the derived quantities and the LaTeX. A long fit stands if a formula cannot be derived."""
    derived = []
    for formula in options.derive:
        try:
            yield str(model.derive(formula))
            derived.append(formula)
        except InputError as error:
            yield f"Not derived: {error}"
    if options.latex and model.status != "none":
        yield from (model.latex(uncertainty=True), model.latex_table(*derived))


def _refined(model: Model, given: Observations, edges: dict[str, object], console: Console) -> Model:
    """Refine the model. A long fit stands if that is refused."""
    try:
        return model.refine(given, boundary=edges)
    except InputError as error:
        console.say(f"Not refined: {error}")
        return model


def _fields(model: Model, console: Console) -> xr.DataTree | xr.Dataset | None:
    """Gather the latent fields. Several runs become the groups run1, run2 and so on."""
    if model.record.experiment:
        console.say("--fields saves nothing for a described experiment. symid simulate gives its fields.")
        return None
    if model.record.evidence not in ("latent", "prediction", "cells", "series"):
        console.say("No latent field was fitted, so --fields saves nothing. Add --refine to fit one.")
        return None
    runs = {f"run{number}": fields for number, fields in enumerate(model.reconstructions, 1)}
    return xr.DataTree.from_dict(runs) if len(runs) > 1 else runs["run1"]


def _templates(options: Namespace, scope: Scope) -> dict:
    """Read the formulas by the name of their curve, or under None for all, and check them before the fit."""
    by_curve: dict = {}
    for text in options.template:
        left, equals, formula = text.partition("=")
        name = left.partition("(")[0].strip()
        is_named = equals and name.isidentifier() and left.count("(") == left.count(")")
        by_curve.setdefault(name if is_named else None, []).append(formula if is_named else text)
    curves = [name for name in by_curve if name]
    if curves and options.ansatz is not None:
        system = system_of(options.ansatz, scope)
        calls, scope = {call.name for eq in system.equations for call in eq.atoms(AppliedUndef)}, system.scope
        curves = sorted(calls - set(scope.fields))
    try:
        read_templates(by_curve, scope, curves)
    except InputError as error:
        raise InputError(f"--template: {error}") from None
    return by_curve


def _hold_out(run: xr.Dataset, share: float | None) -> tuple[xr.Dataset, Span | None]:
    """The frames to fit, and the first and last time of the rest."""
    if share is None:
        return run, None
    times = np.unique(run["t"].values)
    held = round(share * len(times))
    if held < MIN_HELD_FRAMES or len(times) - held < MIN_FRAMES:
        raise InputError(
            f"--holdout {share:g} splits the {len(times)} frames of {run.attrs['source']} into "
            f"{len(times) - held} and {held}, but the fit needs {MIN_FRAMES} and the validation "
            f"{MIN_HELD_FRAMES}. Change the share, or leave it out."
        )
    kept = {"t": slice(-held)} if "t" in run.dims else {run["t"].dims[0]: run["t"].values < times[-held]}
    return run.isel(kept), (float(times[-held]), float(times[-1]))


@contextmanager
def _on_cluster(address: str | None, runs: Sequence[xr.Dataset]) -> Iterator[list[xr.Dataset]]:
    """The runs as dask arrays that this scheduler computes. With no address, the runs as they are."""
    if address is None:
        yield list(runs)
        return
    with _join(address):
        # Frames are usually stored whole, so cuts in time alone cost the least reading.
        yield [run.chunk({dim: "auto" if dim == "t" else -1 for dim in run.dims}) for run in runs]


def _join(address: str) -> Any:
    _, distributed = (from_extra(module, "dask", "--scheduler") for module in ("dask.array", "distributed"))
    if not address.strip():  # dask would start a cluster of its own
        raise InputError("--scheduler needs an address, as in tcp://HOST:8786.")
    try:
        return distributed.Client(address)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot join a dask scheduler at {address}: {error}. "
            "Check that it runs, and give the address that it printed, as in tcp://HOST:8786."
        ) from None
