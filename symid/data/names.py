"""What the names in a file mean, and how they become identifiers that an ansatz can use."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterable, Mapping

import xarray as xr

from symid.errors import InputError

TIME, RUN = "t", "run"
STORED_AS = "stored_as"  # the attribute that holds a field's name in its file
MEANINGLESS_NAMES = ("__xarray_dataarray_variable__", "data", "value", "values")
MAX_NAME_LENGTH = 64  # MATLAB's own limit is 63
_LONGEST_LABEL = 256  # room for a name and its unit; a longer text would only slow the search for one
_NAMES_IN_A_MESSAGE = 12  # more would bury the advice

_AXIS_WORDS = {
    **dict.fromkeys(("time", "times", "timestamp", "date", "datetime", "frame", "frames"), TIME),
    **dict.fromkeys(("position", "pos", "distance"), "x"),
    "radius": "r",
}
_AXIS_LETTER = re.compile(
    r"([txyzr])(?:\1|s|_?(?:grid|vec|vals|values|axis|coords?|span|star|array|list|points|eval))?"
)
_TEMPERATURE_UNIT = re.compile(r"(?:[°º]|deg(?:rees?)?[ _.]?)? ?[cfk]|[℃℉]|kelvin|celsius")
_UNIT = re.compile(r"(.+?)\s*(?:\((.*)\)|\[(.*)\]|\s/\s*(\S+)|\sin\s+(\S+))")
# "T5cm", "T_5cm_Avg (K)", "Temp @ 0.5 m" or "TC1 (5 cm)"
PROBE_AT = re.compile(
    r"([^\W\d_][^\W\d]*?(?: [^\W\d]+?)*?)(?:\d+(?= ?[(\[@]))?(?: at |[ _@(\[]*)([-−]?\d+(?:[.,p]\d+)?)[ _]?"
    r"(km|m|cm|mm|um|[µμ]m|ft|in|CM)[)\]]?(_[A-Za-z]+)?(?: ?[(\[](.*)[)\]])?"
)


def place_of_probe(match: re.Match[str]) -> tuple[float, str]:
    """Return the position and its unit from a match of `PROBE_AT`."""
    return float(match[2].translate(str.maketrans(",p−", "..-"))), match[3].lower()


def split_unit(label: str) -> tuple[str, str]:
    """Split "x (mm)", "x [mm]", "x / mm" or "x in mm" into name and unit. The unit may be empty."""
    label = label.strip()[:_LONGEST_LABEL]
    match = _UNIT.fullmatch(label)
    if match is None:
        return label, ""
    return match[1], next(unit for unit in match.groups()[1:] if unit is not None).strip()


def axis_meant_by(label: str) -> str | None:
    """Return the axis (t, x, y, z or r) that a label such as "Time (s)" or "x_grid" stands for, if any."""
    name, unit = (part.lower() for part in split_unit(label))
    # "T (K)", "Ts (C)" and "T (5 cm)" are temperatures.
    if name.startswith(TIME) and (_TEMPERATURE_UNIT.fullmatch(unit) or PROBE_AT.fullmatch(label)):
        return None
    if match := _AXIS_LETTER.fullmatch(name):
        return match[1]
    return _AXIS_WORDS.get(name)


def axis_name(label: str) -> str:
    """Name the axis with this label: "t" for any name of time, or else the label as an identifier."""
    if axis_meant_by(label) == TIME:
        return TIME
    name = identifier(label, fallback="x").replace("_", "")  # an underscore starts a derivative
    return name.lower() if name in ("X", "Y", "Z") else name


def identifier(label: str, fallback: str = "u") -> str:
    """Spell a label as an ASCII identifier: "Dye conc. (mM)" as "Dye_conc", and "θ" as "theta"."""
    letters = "".join(map(_spelled_out, unicodedata.normalize("NFKD", split_unit(label)[0])))
    name = "_".join(re.findall(r"[A-Za-z0-9]+", letters)) or fallback
    if name[0].isdigit():
        name = fallback + name
    return name + "0" if keyword.iskeyword(name) else name[:MAX_NAME_LENGTH].rstrip("_")


def _spelled_out(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek is None:
        return character
    return greek[2].lower() if greek[1] == "SMALL" else greek[2].capitalize()


def field_names(labels: Iterable[str], axes: Iterable[str]) -> list[str]:
    """Make distinct identifiers for fields, none of which reads as an axis or a derivative (u_x is ux)."""
    axes = tuple(axes)
    names: list[str] = []
    for label in labels:
        stem = identifier(label)
        while match := re.fullmatch(rf"(.+)_((?:{'|'.join((*axes, 'time'))})+)", stem):
            stem = match[1] + match[2]
        name, copy = stem, 1
        while name in names or name in axes or keyword.iskeyword(name):
            copy += 1
            name = f"{stem}{copy}"
        names.append(name)
    return names


def default_field_names(count: int) -> list[str]:
    """Name fields that have no labels u, v and w, or if there are more u1, u2 and so on."""
    return [*"uvw"[:count]] if count <= len("uvw") else [f"u{number + 1}" for number in range(count)]


def is_stored_derivative(label: str, others: Iterable[str]) -> bool:
    """Return whether a label names a derivative (u_x, u_xx, dudt) of one of the other arrays."""
    return any(re.fullmatch(rf"{name}_[txyzr]+|d{name}_?d[txyzr]", label) for name in map(re.escape, others))


def listed(names: Iterable[object]) -> str:
    """Join names from a file for a message: on one line, printable, and cut short if there are many."""
    shown = [excerpt(name) for name in names]
    hidden = len(shown) - _NAMES_IN_A_MESSAGE
    return ", ".join(shown[:_NAMES_IN_A_MESSAGE]) + (f" and {hidden} more" if hidden > 0 else "")


def note_left_out(notes: list[str], names: Iterable[object]) -> None:
    if text := listed(names):
        notes.append(f"Left out: {text}.")


def excerpt(name: object) -> str:
    """Shorten a name or a cell from a file for a message, with spaces for its control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in str(name)[:MAX_NAME_LENGTH])


def name_lone_field(chosen: Mapping[str, str | None]) -> dict[str, str | None]:
    """Complete a map from labels to new names: a lone field with a label such as "data" is called u."""
    is_nameless = len(chosen) == 1 and next(iter(chosen)).lower() in MEANINGLESS_NAMES
    return {label: name or ("u" if is_nameless else None) for label, name in chosen.items()}


def rename_variables(
    stored: Mapping[str, xr.Variable], new_names: Mapping[str, str | None], axes: Container[object]
) -> dict[str, xr.Variable]:
    """Copy variables under their new names (None keeps the label), and record each label that changes."""
    fields = {}
    for label, variable in stored.items():
        name = new_names[label] or label
        if name in fields:
            raise InputError(f"Two fields would be called {name}. Name them apart: --field u=ONE,v=OTHER.")
        fields[name] = variable.copy(deep=False)
        if name != label and not label.startswith("__"):
            fields[name].attrs[STORED_AS] = label
    if clash := [name for name in fields if name in axes]:
        raise InputError(f"{listed(clash)} names both a field and an axis. Rename the field: --field u=NAME.")
    return fields


def numbered_families(labels: Iterable[str]) -> dict[str, dict[int, str]]:
    """Group by stem the labels that differ in a last number alone: "TC" has TC1, TC2 and "TC3 (K)"."""
    families: dict[str, dict[int, str]] = {}
    for label in labels:
        if match := re.fullmatch(r"(.*?[^\W\d_])[ _#.-]{0,2}(\d{1,9})", split_unit(label)[0]):
            families.setdefault(match[1], {})[int(match[2])] = label
    return {stem: dict(sorted(family.items())) for stem, family in families.items() if len(family) > 1}


def _as_lone_probe(data: xr.Dataset, text: str) -> xr.Dataset:
    """Read a lone series with a label such as "C30cm" as C at x = 30 cm, if a text has that axis."""
    name = next(map(str, data)) if len(data) == 1 and set(data.dims) == {TIME} else ""
    match = name and PROBE_AT.fullmatch(str(data[name].attrs.get(STORED_AS, name)))
    if not match or not re.search(r"(\b|_)x+\b", text):
        return data
    if name == identifier(match[0]) and name not in text:
        data = data.rename({name: identifier(match[1])})
    place, unit = place_of_probe(match)
    return data if "x" in data.coords else data.assign_coords(x=((), place, {"units": unit}))


def called_as_in(data: xr.Dataset, text: str) -> xr.Dataset:
    """Name a field as a text does, such as an ansatz, if that does not use its present name.

    The field u gets its stored name back. A lone field becomes the one that an ansatz evolves, or else u.
    """
    data = _as_lone_probe(data, text)
    axes = "|".join(re.escape(str(axis)) for axis in (TIME, *data.dims, *data.coords))

    def is_used(name: object) -> bool:
        return bool(re.search(rf"\b{re.escape(str(name))}(_({axes})+)?\b", text))

    if "u" in data.data_vars and not is_used("u"):
        stored = identifier(str(data.variables["u"].attrs.get(STORED_AS, "u")).rpartition("/")[2])
        if is_used(stored) and stored not in data.variables:
            return data.rename(u=stored)
    # A text without an equation lists a model's fields, for which no other field must pass.
    if len(data) != 1 or is_used(old := next(iter(data))) or not re.search(r"=|\bEq\(", text):
        return data
    new, *others = set(re.findall(rf"\b([^\W\d]\w*?)_{TIME}+\b", text)) or {"u"}
    if others or not is_used(new) or new in data.variables:
        return data
    return data.assign({old: data[old].assign_attrs({STORED_AS: old} | data[old].attrs)}).rename({old: new})
