"""The commands and their flags. Nothing heavy is loaded here, so that the help prints at once."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from symid import __version__
from symid.errors import InputError

_EXAMPLES = """examples:
  symid demo
  symid discover run.mat --save model.json --report report.html
  symid discover movie.tif --spacing x=0.1,y=0.1,t=2 --ansatz "u_t = D*laplacian(u) + f(u)"
  symid validate model.json another_run.mat
  symid simulate model.json run.mat --until 50 --out result.nc

Exit status: 0 if the command ran, whatever it found; 2 for bad input."""

# As in `observation.instrument`, which would load numpy before the help is printed.
INSTRUMENT_KEYS = (
    "blur",
    "binning",
    "exposure",
    "bleaching",
    "noise",
    "count",
    "position_error",
    "dark",
    "flat",
    "offset",
    "gain",
    "frame_gain",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _number(
    wanted: str, read: Callable[[str], float], holds: Callable[[float], bool]
) -> Callable[[str], float]:
    def convert(text: str) -> float:
        with suppress(ValueError):
            if holds(value := read(text)):
                return value
        raise argparse.ArgumentTypeError(f"give {wanted}, not {text!r}")

    return convert


_time = _number("a time, such as 2.5", float, math.isfinite)
_frame_count = _number("a whole number of at least 2", int, lambda count: count >= 2)
_seed = _number("a whole number from 0", int, lambda seed: seed >= 0)
_share = _number(
    "a share between 0 and 1, such as 0.2 or 20%",
    lambda text: float(text[:-1]) / 100 if text.endswith("%") else float(text),
    lambda share: 0 < share < 1,
)


def _start(text: str) -> float:
    return math.inf if text == "last" else _time(text)


def _add_lists(group: Any, *flags: tuple[str, str, str]) -> None:
    """Flags whose entries stand between commas, and which may be given more than once."""
    for flag, example, purpose in flags:
        group.add_argument(flag, metavar=example, help=purpose, action="append", default=[])


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading, needed only where the file does not settle it")
    _add_lists(
        group,
        ("--field", "NAME", "the array or column to take; a,b takes several, and T=Tr renames"),
        ("--dims", "x,t", "the axes in their stored order"),
        ("--spacing", "x=0.1,t=0.02", "the step of each axis, or its ends as in x=1:2"),
        ("--units", "x=mm,t=s", "the units of axes and fields, if the file states none"),
        ("--positions", "0,5,12", "where the probes of a logger's table are; TC1=0,TC2=5 names them"),
        ("--at", "t=100", "the time of a lone profile, or the place of a lone probe"),
        ("--run", "N", "which of the runs in a file to take, as in 2 or 1,3 or 1:10"),
    )
    group.add_argument(
        "--time-format", metavar="FORMAT", help='how a table writes its dates: "%%d/%%m/%%y %%H:%%M"'
    )


def _add_conditions(command: argparse.ArgumentParser, has_instrument: bool = True) -> None:
    _add_lists(
        command.add_argument_group("walls and the initial state"),
        ("--periodic", "x,y", "space axes that wrap around"),
        (
            "--boundary",
            "x=neumann",
            "known walls: neumann, dirichlet, dirichlet=1.5, data, periodic, or equations such as "
            '"x=u_x = -q:u = 0"; x=LOW:HIGH sets each end, and a condition alone sets all axes',
        ),
        ("--domain", "x=0:60", "where the walls are, if beyond the samples; an end may be inf"),
        ("--initial", "TEXT", 'the state at t = 0, as in "Heaviside(x - x0)"; "m=1,b=0" names the fields'),
    )
    if has_instrument:
        command.add_argument_group("region").add_argument(
            "--where",
            metavar="TEXT",
            help='the part that counts, as in "t > 1 and x < 30", or the file of a mask; True takes all',
        )
        known = f"what is known of it: {', '.join(INSTRUMENT_KEYS)}"
        _add_lists(command.add_argument_group("instrument"), ("--instrument", "blur=1.5,dark=FILE", known))
    _add_lists(
        command.add_argument_group("controls"),
        ("--control", "P=1,1.1,1.2", "a number that was held fixed in each run, in the order of the files"),
    )


def _add_results(command: argparse.ArgumentParser, saves: bool = True) -> Any:
    group = command.add_argument_group("results")
    group.add_argument(
        "--json", action="store_true", help="print JSON alone on stdout, and the rest on stderr"
    )
    if saves:
        group.add_argument("--save", metavar="model.json", help="save the model")
    group.add_argument("--report", metavar="report.html", help="write one page that works offline")
    group.add_argument("--figures", metavar="FOLDER", help="save the report's pictures as PDF")
    return group


def _add_files(command: argparse.ArgumentParser, purpose: str = "one or more runs of one system") -> None:
    command.add_argument("files", metavar="FILE", nargs="+", help=purpose)
    _add_reading(command)


def _add_explain(group: Any) -> None:
    group.add_argument("--explain", action="store_true", help="print every term, note, decision and check")


def _info(command: argparse.ArgumentParser) -> None:
    _add_files(command, "a data file, or a folder of pictures")


def _add_meanings(group: Any) -> None:
    _add_lists(
        group,
        ("--constants", "K=1,m=0:4", "constants of the ansatz that are fixed, or bounded as LOW:HIGH"),
        ("--vectors", "V=u,v", "a vector and its components; give the flag once for each vector"),
    )
    group.add_argument(
        "--geometry",
        choices=("cartesian", "polar", "spherical", "sphere"),
        help="of a radius r, or of lat and lon (default: by the names of the axes, and the data)",
    )
    group.add_argument(
        "--evidence",
        choices=("weak", "increments", "latent", "prediction", "cells", "steps", "series"),
        help="the source of evidence (default: the data decides)",
    )


def _compare(command: argparse.ArgumentParser) -> None:
    _add_files(command)
    fitting = command.add_argument_group("fitting")
    _add_lists(
        fitting, ("--ansatz", "TEXT", 'a hypothesis, as in "Fisher: u_t = D*u_xx + r*u"; give two or more')
    )
    _add_meanings(fitting)
    _add_conditions(command)
    results = command.add_argument_group("results")
    results.add_argument("--json", action="store_true", help="print JSON alone on stdout")
    results.add_argument("--latex", action="store_true", help="print the table in LaTeX too")


def _discover(command: argparse.ArgumentParser) -> None:
    _add_files(command)
    fitting = command.add_argument_group("fitting")
    fitting.add_argument(
        "--ansatz", metavar="TEXT", help='the terms to try, as in "u_t = D*u_xx + f(u)" (default: built-in)'
    )
    _add_lists(
        fitting,
        ("--inputs", "S,v", "fields that get no equation from the built-in ansatz"),
        ("--template", "FORMULA", 'a closed form to try: "a*u/(b + u)", or "f = a*u/(b + u)" for f alone'),
        ("--derive", "FORMULA", 'a function of the parameters to print, as in "2*sqrt(D*r)"'),
    )
    _add_meanings(fitting)
    fitting.add_argument(
        "--steady-force", action="store_true", help="allow for a steady force of unknown shape on the vector"
    )
    fitting.add_argument(
        "--accuracy", type=int, metavar="N", help="of the stencils: 2, 4, 6 or 8, for a solver's output"
    )
    fitting.add_argument(
        "--refine", action="store_true", help="fit the terms found again, by simulating them"
    )
    fitting.add_argument("--pointwise", action="store_true", help="plain stencils, with no handling of noise")
    fitting.add_argument(
        "--scheduler", metavar="ADDRESS", help="fit on this dask cluster (needs symid[dask])"
    )
    _add_conditions(command)
    checking = command.add_argument_group("validation").add_mutually_exclusive_group()
    checking.add_argument(
        "--no-validate", action="store_true", help="leave out the report of the re-simulation"
    )
    checking.add_argument(
        "--holdout",
        metavar="SHARE",
        type=_share,
        help="fit without this last share of frames, and validate on it",
    )
    results = _add_results(command)
    _add_explain(results)
    results.add_argument("--latex", action="store_true", help="print the law and its parameters in LaTeX too")
    results.add_argument(
        "--fields", metavar="fields.nc", help="save the estimated fields, with their standard deviations"
    )


def _validate(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a model written by --save")
    _add_files(command, "one or more records to compare with")
    _add_conditions(command)
    _add_explain(_add_results(command, saves=False))


def _simulate(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a model written by --save")
    command.add_argument(
        "file", metavar="FILE", nargs="?", help="the starting frame, if no state is declared"
    )
    add = command.add_argument_group("the run").add_argument
    add(
        "--until",
        metavar="T",
        type=_time,
        help="the last time, on the file's own clock, unless the law is steady",
    )
    add("--out", metavar="result.nc", required=True, help="the netCDF file to write")
    add(
        "--from",
        metavar="T",
        type=_start,
        dest="start",
        help="start from the frame nearest to T, or the 'last'",
    )
    add("--frames", metavar="N", type=_frame_count, help="frames to write (default: at the file's time step)")
    add("--seed", metavar="N", type=_seed, default=0, help="of a random force (default: 0)")
    add("--members", metavar="N", type=_frame_count, help="run an ensemble under a random force")
    add("--raw", action="store_true", help="start from the frame as it is, without denoising")
    _add_reading(command)
    _add_conditions(command, has_instrument=False)


_COMMANDS = {
    "demo": (_add_results, "find the Swift-Hohenberg equation in three generated frames"),
    "info": (_info, "say how a data file is understood"),
    "discover": (_discover, "find the equation behind data, and re-simulate it"),
    "compare": (_compare, "rank several hypotheses on the same data"),
    "validate": (_validate, "re-simulate a saved model, and compare it with data"),
    "simulate": (_simulate, "run a saved model forward from a frame"),
}


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """The options by name, with the `command` and the `arguments` as typed. No arguments ask for help."""
    parser = _Parser(
        prog="symid",
        description="Find the partial differential equation behind space-time data.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"symid {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands", required=True)
    for name, (add_flags, purpose) in _COMMANDS.items():
        description = f"{purpose[0].upper()}{purpose[1:]}."
        add_flags(commands.add_parser(name, help=purpose, description=description, allow_abbrev=False))
    return parser.parse_args(arguments or ["--help"], argparse.Namespace(arguments=arguments))
