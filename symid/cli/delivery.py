"""Hands over the results of a command: the validations, the files and the JSON."""

import os
import shlex
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from symid.cli.console import Console
from symid.cli.summary import validation_summary
from symid.errors import InputError
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.printable import percent, printable
from symid.report import write_figures, write_report
from symid.report.findings import CheckedRun, worst_first

# A law that misses more of the change than this forecasts nothing, and is the slowest to simulate.
HOPELESS_SHARE = 0.5


def check_run(model: Model, run: Observations, console: Console, **options: Any) -> CheckedRun:
    """Validate a model on a run, or say why that could not be done."""
    data = run.records[0]
    if model.status == "none":
        return CheckedRun(data, "There is no law to re-simulate.")
    if (missed := max(equation.unexplained for equation in model.record.equations)) > HOPELESS_SHARE:
        return CheckedRun(
            data, f"The law misses {percent(missed)} of the change. symid validate tests it anyway."
        )
    for tested, validation in model.validations if options.get("span") is None else ():
        if tested is run.runs[0]:
            return CheckedRun(data, validation)
    try:
        with console.stage(f"Re-simulating {data.attrs.get('source', 'the data')}"):
            return CheckedRun(data, model.validate(run, **options))
    except InputError as error:
        return CheckedRun(data, str(error))
    except Exception as error:  # the fit may have taken an hour, and stands without this check
        return CheckedRun(data, f"The simulation failed with {type(error).__name__}: {error}")


def deliver(model: Model, runs: Sequence[CheckedRun], options: Namespace, console: Console) -> None:
    console.say(*(validation_summary(run, named=len(runs) > 1) for run in runs))
    if path := getattr(options, "save", None):
        model.save(path)
        console.say(f"Saved the model as {printable(path)}")
    outcomes, records = [run.outcome for run in runs], [run.data for run in runs]
    if options.report:
        command = shell_command(options.arguments)
        with console.stage("Writing the report"):
            write_report(model, options.report, validation=outcomes, data=records, command=command)
        console.say(f"Wrote the report {printable(options.report)}")
    if options.figures:
        saved = write_figures(model, options.figures, validation=outcomes, data=records)
        console.say(f"Saved {len(saved)} figures in {printable(options.figures)}")
    worst = worst_first(runs)[0].validation
    files = [_file_record(run) for run in runs]
    console.emit({**model.to_dict(), "validation": worst.to_dict() if worst else None, "files": files})


def _file_record(run: CheckedRun) -> dict[str, Any]:
    return {
        "file": run.source,
        "understood": run.understood,
        "validation": run.validation.to_dict() if run.validation else None,
        "not_validated": None if run.validation else run.outcome,
    }


def shell_command(arguments: Sequence[str]) -> str:
    """The line to type in a POSIX shell. A word with unprintable characters is spelled as $'...'."""
    return " ".join(
        shlex.quote(word) if word.isprintable() else _spelled(word) for word in ("symid", *arguments)
    )


def _spelled(word: str) -> str:
    plain = set(range(ord(" "), ord("~") + 1)) - set(b"\\'")
    return "$'" + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"
