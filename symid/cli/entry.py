"""Runs one command, and turns the way that it ends into an exit status."""

import gc
import io
import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib import import_module

from symid.cli.arguments import parse_arguments
from symid.cli.console import Console
from symid.errors import InputError

RAN, FAILED, BAD_INPUT = 0, 1, 2
# Shells report death by a signal as 128 plus its number, and Ctrl-C is signal 2.
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run `symid` with these arguments, by default those of the process, and return the exit status."""
    return _status_of(sys.argv[1:] if argv is None else argv, lambda: None)


def _status_of(arguments: Sequence[str], after_imports: Callable[[], None]) -> int:
    # Python has None for a stream that the caller closed.
    console = Console(sys.stdout or io.StringIO(), sys.stderr or io.StringIO())
    try:
        _run(list(arguments), console, after_imports)
    except InputError as error:
        console.complain(str(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        console.complain("Interrupted.")
        return INTERRUPTED
    except MemoryError:
        console.complain(
            "Out of memory. Use a part of the data, or save it as netCDF, which is read in parts."
        )
        return FAILED
    except Exception:
        console.complain(f"This is a fault in symid, not in your input.\n{traceback.format_exc().rstrip()}")
        return FAILED
    return RAN


def program() -> int:
    """`main` in a process of its own, which can spare what only slows its start."""
    # Imports make no garbage, and searching them for it takes a fifth of their time.
    gc.disable()
    logging.lastResort = None  # which would print the warnings that libraries log
    logging.raiseExceptions = False
    if not any(argument.startswith("--scheduler") for argument in sys.argv):
        # xarray would import dask merely to see that an array is none of its own.
        sys.modules["dask"] = None  # type: ignore[assignment]
    try:
        return _status_of(sys.argv[1:], _end_imports)
    finally:
        gc.freeze()


def _end_imports() -> None:
    import xarray as xr

    if "pint" not in sys.modules:
        # xarray looks for pint's arrays once, on its first conversion. pint is needed only for stated units.
        sys.modules["pint"] = None  # type: ignore[assignment]
        xr.Variable((), 0).to_numpy()
        del sys.modules["pint"]
    gc.freeze()
    gc.enable()


def _run(arguments: list[str], console: Console, after_imports: Callable[[], None]) -> None:
    try:
        options = parse_arguments(arguments)
    except SystemExit:  # argparse, after the help or the version
        console.flush()
        return
    console.json_only = getattr(options, "json", False)
    # Whatever a library prints is no part of the result.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        command = import_module(f"symid.cli.commands.{options.command}")
        after_imports()
        command.run(options, console)
