"""Hands over the results of a command: the validations, the files and the JSON."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from symid.cli.console import Console
from symid.model.model import Model
from symid.printable import printable
from symid.report import write_figures, write_report
from symid.report.runs import CheckedRun, worst_first

# The value of a setting such as dark=frames/dark.tif.
_PATH = re.compile(r"(?<==)[^=,]+")


def deliver(model: Model, runs: Sequence[CheckedRun], options: Namespace, console: Console) -> None:
    """Write the files that were asked for, and the JSON."""
    outcomes, records, written = [run.outcome for run in runs], [run.data for run in runs], []
    try:
        if path := getattr(options, "save", None):
            model.save(path)
            written.append(f"Saved the model as {printable(path)}")
        if options.report:
            write_report(
                model,
                options.report,
                validation=outcomes,
                data=records,
                command=shell_command(options.arguments),
            )
            written.append(f"Wrote the report {printable(options.report)}")
        if options.figures:
            saved = write_figures(model, options.figures, validation=outcomes, data=records)
            written.append(f"Saved {len(saved)} figures in {printable(options.figures)}")
    finally:
        console.add(*["; ".join(written)] * bool(written))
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
    """The line to type in a POSIX shell, in the files' own folder, which it does not name.

    A word with unprintable characters is spelled as $'...'.
    """
    words = (
        _PATH.sub(_without_folder, word) if not _is_path(word) else Path(word).name for word in arguments
    )
    return " ".join(shlex.quote(word) if word.isprintable() else _spelled(word) for word in ("symid", *words))


def _is_path(text: str) -> bool:
    """Return whether a word names a place in a folder that exists, as a quotient such as u/K does not."""
    return os.path.isdir(os.path.dirname(os.path.expanduser(text.rstrip(os.sep))))


def _without_folder(match: re.Match[str]) -> str:
    return Path(match[0]).name if _is_path(match[0]) else match[0]


def _spelled(word: str) -> str:
    plain = set(range(ord(" "), ord("~") + 1)) - set(b"\\'")
    return "$'" + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"
