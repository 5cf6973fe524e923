"""Reads the flags that describe an experiment: --periodic, --boundary, --domain and --initial."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from symid.cli.declarations import entries, read_constants, read_vectors
from symid.errors import InputError
from symid.evidence.walls import read_walls
from symid.experiment.reading import read_domain
from symid.experiment.walls import ends_of, has_equations, kind_of
from symid.model.schema import Provenance
from symid.symbolic.parser import split_outside_brackets

_VALUED_KINDS = ("dirichlet", "neumann")
_SPELLING = (
    "Write neumann, dirichlet, dirichlet=1.5, data, periodic or an equation, as in --boundary "
    "x=dirichlet=1:neumann."
)


def read_edges(options: Namespace, axes: Sequence[str], periodic: Sequence[str] = ()) -> dict[str, object]:
    """Read a condition for each axis that the flags name. One with no axis spares the `periodic` axes."""
    axes = list(dict.fromkeys([*axes, *read_experiment(options).get("domain", ())]))
    named: dict[str, object] = dict.fromkeys(entries(options.periodic), "periodic")
    general: dict[str, object] = {}
    for entry in entries(options.boundary):
        axis, equals, condition = (part.strip() for part in entry.partition("="))
        # In "u_x = 0" the first name is no axis, and in "y=u_x = 0" or "y=neumann" it is meant as one.
        first = condition.partition(":")[0].partition(";")[0]
        is_general = axis not in axes and "=" not in first and not re.fullmatch(r"[a-z]{4,}", first.strip())
        if not equals or is_general or axis.rpartition(":")[2].lower() in _VALUED_KINDS:
            general = dict.fromkeys((axis for axis in axes if axis not in periodic), _both_ends(entry))
        elif axis in named:
            raise InputError(
                f"The axis {axis} has two conditions. Name it once, in --periodic or --boundary."
            )
        else:
            named[axis] = _both_ends(condition)
    if has_equations(general | named):
        return general | named
    wrapped, _ = read_walls(general | named, axes, [""], ())  # what the fit would refuse is refused at once
    return general | named | dict.fromkeys(wrapped, "periodic")


def read_experiment(options: Namespace) -> dict[str, Any]:
    """The options `initial` and `domain`, as far as their flags were given."""
    given: dict[str, Any] = {}
    if options.domain:
        parts = (entry.partition("=") for entry in entries(options.domain))
        given["domain"] = read_domain(
            {axis.strip(): [end.strip() or None for end in ends.split(":")] for axis, _, ends in parts}
        )
    if states := [split_outside_brackets(entry, "=") for entry in entries(options.initial)]:
        if {len(parts) for parts in states} != {2} and (len(states), len(states[0])) != (1, 1):
            raise InputError(
                'Give --initial one state, or each field with its own, as in --initial "m=1,b=0".'
            )
        given["initial"] = (
            states[0][0] if len(states[0]) == 1 else {name.strip(): text for name, text in states}
        )
    return given


def read_conditions(options: Namespace, record: Provenance) -> dict[str, Any]:
    """The options `boundary`, `initial` and `domain` for a saved model."""
    return {"boundary": read_edges(options, record.axes, record.periodic), **read_experiment(options)}


def read_law_options(options: Namespace, edges: dict[str, object]) -> dict[str, Any]:
    """The options of a law that `discover` and `compare` share."""
    named = {"constants": read_constants(options), "vectors": read_vectors(options), "boundary": edges}
    return {**named, "geometry": options.geometry, "evidence": options.evidence, **read_experiment(options)}


def periodic_axes(edges: dict[str, object]) -> list[str]:
    return [axis for axis, ends in edges.items() if ends == "periodic"]


def _both_ends(condition: str) -> object:
    ends = tuple(condition.split(":")) if ":" in condition else condition
    try:
        for end in ends_of(ends):
            kind_of(end)  # only the spelling is checked now
    except InputError:
        raise InputError(f"Cannot read the boundary condition {condition!r}. {_SPELLING}") from None
    return ends
