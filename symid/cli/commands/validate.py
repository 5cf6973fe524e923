"""`symid validate`: a saved model against records."""

from argparse import Namespace

from symid.cli.console import Console
from symid.cli.declarations import instrument_files, read_instrument, with_controls
from symid.cli.delivery import deliver
from symid.cli.edges import read_conditions
from symid.cli.outputs import check_outputs
from symid.cli.reading import read_files
from symid.cli.saved import check_names, system_of
from symid.cli.summary import show_result, show_validations
from symid.data import as_runs
from symid.model.experiment_setup import is_experiment
from symid.model.model import load_model
from symid.model.units import check_units
from symid.progress import stage
from symid.report.runs import CheckedRun


def run(options: Namespace, console: Console) -> None:
    check_outputs({"--report": options.report}, [options.model, *options.files, *instrument_files(options)])
    model = load_model(options.model)
    conditions, runs = read_conditions(options, model.record), []
    files = read_files(
        options.files, options, console, names=" ".join(model.record.fields + model.record.axes)
    )
    records = with_controls([run for data in files for run in as_runs(data)], options)
    instrument = read_instrument(options) or None
    for record in records:
        if not is_experiment(model.record, conditions):
            check_names(system_of(model), record, model.record.measured)
        check_units(model.record, record)  # of every file, before any is simulated
    show_result(model, console)
    if options.explain:
        console.say(model.explain())
    for record in records:
        with stage(f"Re-simulating {record.attrs['source']}"):
            validation = model.validate(record, instrument=instrument, where=options.where, **conditions)
        runs.append(CheckedRun(record, validation))
    show_validations(runs, console)
    deliver(model, runs, options, console)
