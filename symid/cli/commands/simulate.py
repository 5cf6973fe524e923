"""`symid simulate`: a saved model, run forward from a frame of a file."""

from argparse import Namespace
from typing import Any

import xarray as xr

from symid.cli.console import Console
from symid.cli.declarations import with_controls
from symid.cli.delivery import shell_command
from symid.cli.edges import read_conditions
from symid.cli.outputs import check_netcdf_name, check_outputs, save_netcdf
from symid.cli.reading import read_files
from symid.cli.saved import check_names, system_of
from symid.cli.schedule import even_times, output_times, start_time
from symid.cli.starting import starting_frames
from symid.cli.summary import show_result
from symid.data import controls_of
from symid.data.conversion import unify_lengths
from symid.data.options import ReadOptions
from symid.data.scattered import is_scattered
from symid.data.tracks import is_tracks
from symid.errors import InputError
from symid.model.experiment_setup import is_experiment
from symid.model.model import Model, load_model
from symid.model.running import in_units_of, law_fields
from symid.model.units import check_units, with_model_steps
from symid.observation.particles import density
from symid.printable import printable
from symid.progress import stage


def run(options: Namespace, console: Console) -> None:
    check_outputs({"--out": options.out}, [options.model, *filter(None, [options.file])])
    check_netcdf_name("--out", options.out)
    model = load_model(options.model)
    conditions = read_conditions(options, model.record)
    if is_experiment(model.record, conditions):
        result = _of_experiment(model, options, console, conditions)
    elif options.until is None:
        raise InputError("The following arguments are required: --until. See `symid simulate --help`.")
    elif options.file is None:
        raise InputError("Give the file that holds the starting frame, or declare a state with --initial.")
    else:
        edges = dict.fromkeys(model.record.periodic, "periodic") | conditions["boundary"]
        result = _from_frame(model, options, console, edges)
    result.attrs |= {
        "equation": "; ".join(f"{equation.lhs} = {equation.rhs}" for equation in model.record.equations),
        "model_status": model.status,
        "history": shell_command(options.arguments),
    }
    save_netcdf(result, options.out)
    console.say(_outcome(result), _saved(result, options.out))


def _of_experiment(
    model: Model, options: Namespace, console: Console, described: dict[str, Any]
) -> xr.Dataset:
    """Start from the declared state. A file gives the inputs, or the first frame where none is declared."""
    if options.members or options.raw:
        raise InputError("A described experiment takes neither --members nor --raw. Leave it out.")
    saved, initial = model.record.experiment, described.pop("initial", None)
    start, origin = saved.start if saved and initial is None else 0.0, "the declared state"
    names = " ".join([*model.record.fields, *model.record.axes])
    files = read_files([options.file], options, console, model.record.axes, names) if options.file else []
    (data,) = with_controls(files or [xr.Dataset()], options)
    if options.file and initial is None and not (saved and saved.initial and options.start is None):
        start = start_time(data, 0.0, options.start)
        initial, origin = data, f"the frame at t = {start:g}"
    elif options.start is not None:
        raise InputError(
            "--from chooses a frame of a file, and a declared state has its own time. Leave one out."
        )
    elif options.file:
        described["inputs"] = data
    if options.at and not options.file:
        described["places"] = {axis: [value] for axis, value in ReadOptions.of(at=options.at).at}
    times = None if options.until is None else even_times(start, options.until, options.frames)
    show_result(model, console)
    return model.simulate(initial, times, controls_of(data), **described).assign_attrs(start=origin)


def _from_frame(model: Model, options: Namespace, console: Console, edges: dict[str, object]) -> xr.Dataset:
    system, periodic = system_of(model), model.record.periodic
    files = read_files([options.file], options, console, system.space, " ".join(model.record.fields))
    (stated,) = with_controls(files, options)
    data = unify_lengths(stated)
    data = density(data, periodic) if is_tracks(data) else data
    if is_scattered(data) or (model.record.measured and not set(model.record.fields) <= set(data.data_vars)):
        raise InputError(
            f"A simulation starts from a frame of {', '.join(model.record.fields)} on a grid, which "
            f"{options.file} lacks. Save one with `symid discover --fields fields.nc`, and start from that."
        )
    check_names(system, data)
    data, note = with_model_steps(model.record.grid, data)
    console.say(note)
    check_units(model.record, data)  # before the work of denoising
    start = start_time(data, max(system.lags, default=0.0), options.start)
    times = output_times(data, system, start, options.until, options.frames)
    show_result(model, console)
    with stage(f"Simulating to t = {times[-1]:g}"):
        frames, treatment = data, "as it is"
        if not (options.raw or model.record.has_force):
            span = start, options.until
            frames, treatment = starting_frames(data, system, span, edges, model.record.wrapping)
        drawn = {"seed": options.seed, "members": options.members}
        result = model.simulate(frames, times, boundary=edges, inputs=law_fields(model, data), **drawn)
    return in_units_of(stated, result).assign_attrs(start=f"the frame at t = {start:g}, {treatment}")


def _outcome(result: xr.Dataset) -> str:
    about = result.attrs
    lines = [f"Simulation {about['status']}: {about['reason']}", f"Started from {about['start']}."]
    lines += [f"Boundaries: {about['boundary']}."] if about["boundary"] else []
    return "\n  ".join([*lines, *about["notes"].splitlines()])


def _saved(result: xr.Dataset, path: str) -> str:
    if "t" not in result.dims:
        return f"Saved the steady state as {printable(path)}"
    times = result["t"].values
    count = f"{len(times)} frame{'s' * (len(times) != 1)}"
    which = f"the {count} before that" if result.attrs["status"] == "diverged" else count
    span = f", t = {times[0]:g} to {times[-1]:g}," if len(times) > 1 else ""
    return f"Saved {which}{span} as {printable(path)}"
