"""Reads --periodic and --boundary."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from symid.cli.reading import entries
from symid.errors import InputError
from symid.evidence.walls import read_walls
from symid.simulation.boundaries import parse_sides

_VALUED_KINDS = ("dirichlet", "neumann")
_SPELLING = (
    "Write neumann, dirichlet, dirichlet=1.5, data or periodic, as in --boundary x=dirichlet=1:neumann."
)


def read_edges(options: Namespace, axes: Sequence[str], periodic: Sequence[str] = ()) -> dict[str, object]:
    """Read a condition for each axis that the flags name. One with no axis spares the `periodic` axes."""
    named: dict[str, object] = dict.fromkeys(entries(options.periodic), "periodic")
    general: dict[str, object] = {}
    for entry in entries(options.boundary):
        axis, equals, condition = (part.strip() for part in entry.partition("="))
        if not equals or axis.rpartition(":")[2].lower() in _VALUED_KINDS:
            general = dict.fromkeys((axis for axis in axes if axis not in periodic), _both_ends(entry))
        elif axis in named:
            raise InputError(
                f"The axis {axis} has two conditions. Name it once, in --periodic or --boundary."
            )
        else:
            named[axis] = _both_ends(condition)
    wrapped, _ = read_walls(general | named, axes, [""], ())  # what the fit would refuse is refused at once
    return general | named | dict.fromkeys(wrapped, "periodic")


def periodic_axes(edges: dict[str, object]) -> list[str]:
    return [axis for axis, ends in edges.items() if ends == "periodic"]


def _both_ends(condition: str) -> object:
    ends = tuple(condition.split(":")) if ":" in condition else condition
    try:
        parse_sides(ends, "", np.arange(2.0))  # on any grid: only the spelling is checked now
    except InputError:
        raise InputError(f"Cannot read the boundary condition {condition!r}. {_SPELLING}") from None
    return ends
