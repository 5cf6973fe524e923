"""What the user says about a file (field, dims, spacing), in Python's or the command line's spelling."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from symid.data.names import TIME, axis_name, identifier, listed, split_unit
from symid.errors import InputError

Spacing = float | tuple[float, float]
FieldOption = str | Sequence[str] | Mapping[str, str] | None
DimsOption = str | Sequence[str] | None
SpacingOption = str | Mapping[str, float | Sequence[float]] | None
PositionsOption = str | Iterable[float | str] | Mapping[str, float | str] | None
RunOption = str | int | Iterable[int | str] | None

_POSITION = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?([^\W\d_]*)")


UnitsOption = str | Sequence[str] | Mapping[str, str] | None


class Reading(TypedDict, total=False):
    """The keywords that `load` describes."""

    field: FieldOption
    dims: DimsOption
    spacing: SpacingOption
    positions: PositionsOption
    run: RunOption
    units: UnitsOption


@dataclass(frozen=True)
class Position:
    """Of a probe. `column` and `unit` may be empty."""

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
    frame_axes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        *,
        field: FieldOption = None,
        dims: DimsOption = None,
        spacing: SpacingOption = None,
        positions: PositionsOption = None,
        run: RunOption = None,
        units: UnitsOption = None,
    ) -> "ReadOptions":
        return cls(
            _parse_fields(field),
            tuple(_items(dims, "dims")),
            parse_spacing(spacing),
            _parse_positions(positions),
            _parse_runs(run),
            _parse_units(units),
        )

    def refuse_positions(self) -> None:
        if self.positions:
            raise InputError(
                "--positions (positions=) is for a table with a column for each probe. Leave it out; "
                "--spacing (spacing=) gives the step of an axis."
            )

    def for_shape(self, shape: tuple[int, ...]) -> "ReadOptions":
        """With `dims` for an array without names, if its shape is that of a lone frame."""
        if self.dims or not self.frame_axes or len(shape) != len(self.frame_axes):
            return self
        if len(shape) > 1:
            raise InputError(
                f"Nothing says in which order the axes of the frame {shape} are stored. "
                f"Name them, such as {flag_and_keyword('dims', *self.frame_axes)}."
            )
        return replace(self, dims=self.frame_axes)

    def axes_for(self, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
        """`dims` as the axis names of an array, checked against its shape."""
        axes = tuple(axis_name(entry.partition("=")[0]) for entry in self.dims)  # "t=tc" names a column too
        if len(axes) != len(shape):
            raise InputError(
                f"--dims (dims=) names {len(axes)} axes, but {name} has {len(shape)}, with shape {shape}. "
                "Name each axis once, in the stored order."
            )
        if len(set(axes)) < len(axes) or (TIME not in axes and not self.frame_axes):
            raise InputError(
                f"--dims (dims=) must name each axis once and call one of them t, not {listed(self.dims)}."
            )
        return axes

    def lone_name(self, default: str = "u") -> str:
        """For a source with one nameless field, where `fields` can only say what to call it."""
        return next((new or stored for stored, new in self.fields.items()), default)

    def chosen_from(self, labels: Iterable[str]) -> dict[str, str | None]:
        """`fields`, with each stored name replaced by the label of the file that it stands for."""
        labels = list(labels)
        return {find_label(name, labels, "--field (field=)"): new for name, new in self.fields.items()}


def find_label(name: str, labels: Sequence[str], option: str) -> str:
    """The one label that a typed name stands for. Unit, group and letter case may be left out."""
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
    """Both spellings of an option for a message: `--dims x,t (dims="x,t" in Python)`."""
    value = listed(names).replace(", ", ",")
    return f'--{option} {value} ({option}="{value}" in Python)'


def parse_spacing(spacing: SpacingOption) -> dict[str, Spacing]:
    """Read "x=1:2,t=0.02" or {"x": (1, 2), "t": 0.02}: for each axis a step, or its first and last point."""
    if spacing is None:
        return {}
    if isinstance(spacing, Mapping):
        return {axis_name(str(axis)): _step_or_range(str(axis), value) for axis, value in spacing.items()}
    parsed: dict[str, Spacing] = {}
    for item in _items(spacing, "spacing"):
        axis, equals, value = (part.strip() for part in item.partition("="))
        if not (axis and equals) or axis_name(axis) in parsed:
            raise InputError(
                f"Cannot read {item!r} in --spacing (spacing=). Name each axis once, with decimal points: "
                "x=0.1,t=0.02 for steps, or x=1:2 for the first and last point."
            )
        parsed[axis_name(axis)] = _step_or_range(axis, value.split(":") if ":" in value else value)
    return parsed


def _step_or_range(axis: str, value: float | str | Sequence[float | str]) -> Spacing:
    try:
        if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
            step = float(value)  # type: ignore[arg-type]
            if 0 < step < math.inf:
                return step
        else:
            first, last = map(float, value)  # type: ignore[arg-type]
            if first != last and math.isfinite(last - first):
                return first, last
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The spacing of {axis} must be a positive step (--spacing {axis}=0.1), or a first and a different "
        f'last point (--spacing {axis}=1:2; spacing={{"{axis}": (1, 2)}} in Python), not {value!r}.'
    )


def _parse_fields(field: FieldOption) -> dict[str, str | None]:
    if isinstance(field, Mapping):
        return {str(stored): str(new) for new, stored in field.items()}
    items = [item.rpartition("=") for item in _items(field, "field")]
    return {stored.strip(): new.strip() or None for new, _, stored in items}


def _parse_positions(positions: PositionsOption) -> tuple[Position, ...]:
    if isinstance(positions, Mapping):
        pairs = [(str(column), str(place)) for column, place in positions.items()]
    else:
        pairs = [item.rpartition("=")[::2] for item in _spelled(positions)]
    parsed = []
    for column, place in pairs:
        if not (match := _POSITION.fullmatch(place.strip())) or bool(column) != bool(pairs[0][0]):
            raise InputError(
                f"Cannot read {place!r} in --positions (positions=). Give a number for each probe, in the "
                "order of the columns (0,5,12 or 0cm,5cm,12cm), or each with its column (TC1=0,TC2=5)."
            )
        parsed.append(Position(column.strip(), float(match[1]), match[2]))
    return tuple(parsed)


def _parse_runs(run: RunOption) -> tuple[range, ...]:
    spans = []
    for item in _spelled(run):
        match = re.fullmatch(r"([1-9]\d{0,8})(?::([1-9]\d{0,8}))?", item)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"Cannot read {item!r} in --run (run=). Runs count from 1: give 2, 1,3 or 1:10.")
        spans.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(spans)


def _spelled(option: object) -> list[str]:
    """The entries of an option that takes numbers as well as text."""
    if option is None:
        return []
    several = option if isinstance(option, Iterable) and not isinstance(option, str) else [option]
    return _items([str(entry) for entry in several], "")


def _parse_units(option: UnitsOption) -> tuple[tuple[str, str], ...]:
    pairs: Iterable[tuple[str, str]] = (
        option.items()
        if isinstance(option, Mapping)
        else (item.partition("=")[::2] for item in _items(option, "units"))
    )
    found = tuple((str(name).strip(), str(unit).strip()) for name, unit in pairs)
    if not all(name and unit for name, unit in found):
        raise InputError("--units (units=) takes a name and its unit, as in x=mm,t=s.")
    return found


def _items(option: str | Sequence[str] | None, keyword: str) -> list[str]:
    """The entries of a comma-separated text, or of several (a flag given more than once)."""
    if option is None:
        return []
    texts = list(option) if isinstance(option, Iterable) and not isinstance(option, str) else [option]
    if not all(isinstance(text, str) for text in texts):
        example = {"spacing": "x=0.1,t=0.02", "dims": "x,t", "field": "u,v", "units": "x=mm"}[keyword]
        raise InputError(f'{keyword}= takes named entries, such as {keyword}="{example}", not {option!r}.')
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]
