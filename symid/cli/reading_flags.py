"""The flags that say how to read a file. They load nothing heavy, so that the help prints at once."""

import argparse
from typing import Any


def add_lists(group: Any, *flags: tuple[str, str, str]) -> None:
    """Flags whose entries stand between commas, and which may be given more than once."""
    for flag, example, purpose in flags:
        group.add_argument(flag, metavar=example, help=purpose, action="append", default=[])


def add_reading(command: argparse.ArgumentParser) -> None:
    add_lists(
        command.add_argument_group("reading, needed only where the file does not settle it"),
        ("--field", "NAME", "the array or column to take; a,b takes several, and T=Tr renames"),
        ("--dims", "x,t", "the axes in their stored order"),
        ("--spacing", "x=0.1,t=0.02", "the step of each axis, or its ends as in x=1:2"),
        ("--units", "x=mm,t=s", "the units of axes and fields, if the file states none"),
        ("--positions", "0,5,12", "where the probes of a logger's table are; TC1=0,TC2=5 names them"),
        ("--run", "N", "which of the runs in a file to take, as in 2 or 1,3 or 1:10"),
    )
