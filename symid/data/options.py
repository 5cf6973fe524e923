"""What the user says about a file (field, dims, spacing), in Python's or the command line's spelling."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

import numpy as np

from symid.data.names import axis_name, identifier, listed, split_unit
from symid.errors import InputError

Spacing = float | tuple[float, float]
Pairs = list[tuple[str, Any]]
FieldOption = str | Sequence[str] | Mapping[str, str] | None
_POSITION = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?([^\W\d_]*)")
# For each option that takes text alone, and no bare numbers.
_EXAMPLES = {"spacing": "x=0.1,t=0.02", "dims": "x,t", "field": "u,v", "units": "x=mm", "at": "t=100"}


class Reading(TypedDict, total=False):
    """The keywords that `load` describes."""

    field: FieldOption
    dims: str | Sequence[str] | None
    spacing: str | Mapping[str, float | Sequence[float]] | None
    positions: str | Iterable[float | str] | Mapping[str, float | str] | None
    run: str | int | Iterable[int | str] | None
    units: str | Sequence[str] | Mapping[str, str] | None
    at: str | Sequence[str] | Mapping[str, float] | None
    time_format: str | None


@dataclass(frozen=True)
class Position:
    """The position of a probe. `column` and `unit` may be empty."""

    column: str
    value: float
    unit: str


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source.

    `fields` maps each stored name to its new name or None. `dims` are as typed. All may be empty.
    `frame_axes` are the space axes of a model that is to be simulated. With them, one frame needs no time.
    """

    fields: dict[str, str | None]
    dims: tuple[str, ...]
    spacing: dict[str, Spacing]
    positions: tuple[Position, ...] = ()
    runs: tuple[range, ...] = ()
    units: tuple[tuple[str, str], ...] = ()
    at: tuple[tuple[str, float], ...] = ()
    time_format: str = ""
    frame_axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, **reading: Unpack[Reading]) -> "ReadOptions":
        if unknown := reading.keys() - Reading.__annotations__:
            raise TypeError(f"There is no keyword {listed(unknown)}. Use {listed(Reading.__annotations__)}.")
        (steps, of_steps), (places, of_places) = (
            _split_units(_split_pairs(reading.get(k), k)) for k in ("spacing", "at")
        )
        units = dict(_parse_units(reading.get("units")))
        for axis, unit in of_steps + of_places:
            if units.setdefault(axis, unit) != unit:
                raise InputError(f"{axis} is given both in {unit} and in {units[axis]}. Give it one unit.")
        return cls(
            {str(stored): name or None for name, stored in _split_pairs(reading.get("field"), "field")},
            tuple(_split_entries(reading.get("dims"), "dims")),
            _parse_spacing(steps),
            _parse_positions(reading.get("positions")),
            _parse_runs(reading.get("run")),
            tuple(units.items()),
            _parse_places(places),
            str(reading.get("time_format") or ""),
        )

    def refuse_positions(self) -> None:
        if self.positions:
            raise InputError(
                "--positions (positions=) is for a table with a column for each probe. Leave it out; "
                "--spacing (spacing=) gives the step of an axis."
            )

    def refuse_table_options(self) -> None:
        self.refuse_positions()
        if self.time_format:
            raise InputError("--time-format (time_format=) is for the dates in a table. Leave it out.")

    def for_shape(self, shape: tuple[int, ...]) -> "ReadOptions":
        """Fill in `dims` for an array without axis names, if its shape is that of a lone frame."""
        if self.dims or not self.frame_axes or len(shape) != len(self.frame_axes):
            return self
        if len(shape) > 1:
            raise InputError(
                f"Nothing says in which order the axes of the frame {shape} are stored. "
                f"Name them, such as {flag_and_keyword('dims', *self.frame_axes)}."
            )
        return replace(self, dims=self.frame_axes)

    def axes_for(self, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
        """Return `dims` as the axis names of an array, checked against its shape."""
        axes = tuple(axis_name(entry.partition("=")[0]) for entry in self.dims)  # "t=tc" names a column too
        if len(axes) != len(shape):
            raise InputError(
                f"--dims (dims=) names {len(axes)} axes, but {name} has {len(shape)}, with shape {shape}. "
                "Name each axis once, in the stored order."
            )
        if len(set(axes)) < len(axes):
            raise InputError(f"--dims (dims=) must name each axis once, not {listed(self.dims)}.")
        return axes

    def lone_name(self, default: str = "u") -> str:
        """Return the name for a source's one nameless field, of which `fields` can say nothing else."""
        return next((new or stored for stored, new in self.fields.items()), default)

    def chosen_from(self, labels: Iterable[str]) -> dict[str, str | None]:
        """Return `fields`, with each typed name replaced by the label in the file that it stands for."""
        labels = list(labels)
        return {find_label(name, labels, "--field (field=)"): new for name, new in self.fields.items()}


def find_label(name: str, labels: Sequence[str], option: str) -> str:
    """Find the one label that a typed name stands for. Unit, group and letter case may be left out."""
    bare = {label: split_unit(label)[0].rsplit("/", 1)[-1] for label in labels}
    for matches in (
        [label for label in labels if label == name],
        [label for label in labels if bare[label] == name],
        [label for label in labels if bare[label].lower() == name.lower()],
        [label for label in labels if identifier(label) == name],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{name!r} could be any of {listed(matches)}. Give {option} the full name.")
    raise InputError(f"There is nothing called {name!r}. Give {option} one of: {listed(labels)}.")


def flag_and_keyword(option: str, *names: str) -> str:
    """Spell an option both ways for a message: `--dims x,t (dims="x,t" in Python)`."""
    value = listed(names).replace(", ", ",")
    return f'--{option} {value} ({option}="{value}" in Python)'


def _parse_spacing(pairs: Pairs) -> dict[str, Spacing]:
    """Read for each axis a step, or its first and last point as "1:2" or (1, 2)."""
    parsed: dict[str, Spacing] = {}
    for axis, value in pairs:
        if not axis or axis_name(axis) in parsed:
            entry = f"{axis}={value}".removeprefix("=")
            raise InputError(
                f"Cannot read {entry!r} in --spacing (spacing=). Name each axis once, with decimal points: "
                "x=0.1,t=0.02 for steps, or x=1:2 for the first and last point."
            )
        is_range = isinstance(value, str) and ":" in value
        parsed[axis_name(axis)] = _step_or_range(axis, value.split(":") if is_range else value)
    return parsed


def _step_or_range(axis: str, value: Any) -> Spacing:
    with suppress(TypeError, ValueError):
        if np.ndim(value):
            first, last = map(float, value)
            if first != last and math.isfinite(last - first):
                return first, last
        elif 0 < float(value) < math.inf:
            return float(value)
    raise InputError(
        f"The spacing of {axis} must be a positive step (--spacing {axis}=0.1), or a first and a different "
        f'last point (--spacing {axis}=1:2; spacing={{"{axis}": (1, 2)}} in Python), not {value!r}.'
    )


def _parse_positions(positions: object) -> tuple[Position, ...]:
    pairs, parsed = _split_pairs(positions, "positions"), []
    for column, place in pairs:
        if not (match := _POSITION.fullmatch(str(place).strip())) or bool(column) != bool(pairs[0][0]):
            raise InputError(
                f"Cannot read {place!r} in --positions (positions=). Give a number for each probe, in the "
                "order of the columns (0,5,12 or 0cm,5cm,12cm), or each with its column (TC1=0,TC2=5)."
            )
        parsed.append(Position(column, float(match[1]), match[2]))
    return tuple(parsed)


def _parse_runs(run: object) -> tuple[range, ...]:
    spans = []
    for entry in _split_entries(run, "run"):
        match = re.fullmatch(r"([1-9]\d{0,8})(?::([1-9]\d{0,8}))?", entry)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(
                f"Cannot read {entry!r} in --run (run=). Runs count from 1: give 2, 1,3 or 1:10."
            )
        spans.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(spans)


def _parse_units(option: object) -> tuple[tuple[str, str], ...]:
    units = tuple((name, str(unit).strip()) for name, unit in _split_pairs(option, "units"))
    if not all(name and unit for name, unit in units):
        raise InputError("--units (units=) takes a name and its unit, as in x=mm,t=s.")
    return units


def _parse_places(pairs: Pairs) -> tuple[tuple[str, float], ...]:
    with suppress(TypeError, ValueError):
        places = tuple((axis_name(axis), float(value)) for axis, value in pairs if axis)
        is_finite = all(math.isfinite(value) for _, value in places)
        if is_finite and len(dict(places)) == len(pairs):
            return places
    raise InputError('--at (at=) takes an axis and its one value, as in --at t=100 or at={"x": 30}.')


def _split_units(pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Take the units off values such as "0.16um". Return the bare pairs, and each axis with its unit."""
    bare, units = [], []
    for axis, value in pairs:
        if axis and isinstance(value, str) and (match := _POSITION.fullmatch(value)) and match[2]:
            value = match[1]
            units.append((axis_name(axis), match[2]))
        bare.append((axis, value))
    return bare, units


def _split_pairs(option: object, keyword: str) -> Pairs:
    """List the names and values of a mapping, or of entries such as "x=0.1". A name may be empty."""
    if isinstance(option, Mapping):
        return [(str(name).strip(), value) for name, value in option.items()]
    parts = (entry.rpartition("=") for entry in _split_entries(option, keyword))
    return [(name.strip(), value.strip()) for name, _, value in parts]


def _split_entries(option: object, keyword: str) -> list[str]:
    """Split a comma-separated text, or several (a flag given more than once), into entries."""
    if option is None:
        return []
    texts = list(option) if isinstance(option, Iterable) and not isinstance(option, str) else [option]
    if (example := _EXAMPLES.get(keyword)) and not all(isinstance(text, str) for text in texts):
        raise InputError(f'{keyword}= takes named entries, such as {keyword}="{example}", not {option!r}.')
    return [entry.strip() for text in texts for entry in str(text).split(",") if entry.strip()]
