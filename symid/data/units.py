"""The units that data states: their spellings, and the way from one to another."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import xarray as xr

from symid.data.names import MAX_NAME_LENGTH, excerpt

if TYPE_CHECKING:
    import pint

# What an axis is measured in when no spacing is known.
CELLS, FRAMES = "cells", "frames"
COUNTS = (CELLS, FRAMES)

_TIMES = {
    "ns": ("nanosecond",),
    "us": ("\u00b5s", "\u03bcs", "usec", "microsecond"),
    "ms": ("msec", "millisecond"),
    "s": ("sec", "second"),
    "min": ("min", "minute"),
    "h": ("hr", "hour"),
    "d": ("day",),
}
_LENGTHS = {
    "nm": ("nanometer", "nanometre"),
    "um": ("\u00b5m", "\u03bcm", "micron", "micrometer", "micrometre"),
    "mm": ("millimeter", "millimetre"),
    "cm": ("centimeter", "centimetre"),
    "m": ("meter", "metre"),
    "km": ("kilometer", "kilometre"),
}
_OTHERS = {
    "degC": ("°c", "ºc", "℃", "deg c", "deg_c", "degc", "celsius", "degree_celsius", "degrees_celsius"),
    "degF": ("°f", "ºf", "℉", "deg f", "deg_f", "degf", "fahrenheit"),
    "K": ("kelvin",),
    CELLS: ("px", "pixel", "cell"),
    FRAMES: ("frame",),
}
TIME_UNITS = tuple(_TIMES)
_SYMBOLS = {
    word + plural: unit
    for unit, words in (_TIMES | _LENGTHS | _OTHERS).items()
    for word in words
    for plural in ("", "s")
}
_COMPASS = re.compile(r"degrees?_?(north|east|N|E)")
_TOKEN = re.compile(
    r"\s*(?:(?P<name>[^\W\d]+|°[CF]?|%|\))(?:(?:\^|\*\*)?(?P<power>-?\d|\(-?\d(?:/[1-9])?\)))?(?!\d)"
    r"|(?P<sign>[(/*·.]|1(?![\d.])))"
)
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_HIGHEST_POWER = 12  # no unit of a law has more, and the factor of a huge power takes hours to compute


def units_of(values: xr.DataArray) -> str:
    """The stated units, or "" if there are none."""
    return excerpt(values.attrs.get("units", "")).strip()


def symbol_of(unit: str) -> str:
    """One spelling for each common unit: "h" for "Hours". Any other text is returned as it is."""
    is_micro = len(unit) == 2 and unit[0] in "\u00b5\u03bc"  # µM is no µm
    return _SYMBOLS.get(unit if is_micro else unit.lower(), unit)


def is_common_unit(text: str) -> bool:
    return symbol_of(text) in _SYMBOLS.values()


def units_differ(one: str, other: str) -> bool:
    """Are both stated, and more than two spellings of one unit?"""
    return bool(one and other) and symbol_of(one) != symbol_of(other)


@cache
def unit_registry() -> "pint.UnitRegistry[Any]":
    """Made on first use, as it takes longer than reading most files."""
    import pint

    return pint.UnitRegistry()


def parse_unit(text: str) -> "pint.Unit | None":
    """The unit that a text such as "µm²/s", "m s-1" or "1/(mm h)" spells. None for counts and unknown texts.

    pint's own parser does the arithmetic that a text asks for, so it is given single names alone.
    """
    text = symbol_of(text.strip())
    if not 0 < len(text) <= MAX_NAME_LENGTH:
        return None
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    tokens = list(_TOKEN.finditer(text))
    if "".join(token[0] for token in tokens) != text or text.count("(") != text.count(")"):
        return None
    from pint import PintError

    try:
        powers = _powers(iter(tokens), False, _pint_name)
    except (PintError, ValueError):
        return None
    if any(abs(power) > _HIGHEST_POWER for power in powers.values()):
        return None
    registry = unit_registry()
    return registry.Unit(registry.UnitsContainer({name: own for name, own in powers.items() if name and own}))


def powers_in(text: str) -> dict[str, float]:
    """The power of each name in a unit such as "cells/mm²". Free text, such as "arb. units", is one name."""
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\u03bc", "\u00b5")
    tokens = list(_TOKEN.finditer(plain[:MAX_NAME_LENGTH]))
    is_formula = "".join(token[0] for token in tokens) == plain and plain.count("(") == plain.count(")")
    if is_formula and re.search(r"[/*·\d]", plain) and "." not in plain:
        with suppress(ValueError):
            powers = _powers(iter(tokens), False, _common_name)
            return {name: power for name, power in powers.items() if power}
    return {} if text.lower() in ("-", "none", "dimensionless") else {_common_name(text): 1}


def _common_name(word: str) -> str:
    return (
        word
        if symbol_of(word) in COUNTS
        else symbol_of(word).replace("um", "µm")
        if is_common_unit(word)
        else word
    )


def _powers(
    tokens: Iterator[re.Match[str]], enclosed: bool, name_of: Callable[[str], str]
) -> dict[str, float]:
    """The power of each name, up to the end or, if enclosed, the closing bracket and its power."""
    powers: dict[str, float] = {}
    sign = 1
    for token in tokens:
        above, _, below = (token["power"] or "1").strip("()").partition("/")
        power = int(above) / int(below) if below else int(above)
        if token["name"] == ")":
            if not enclosed:
                raise ValueError("A bracket closes that was not opened.")
            return {name: own * power for name, own in powers.items()}
        if token["name"]:
            factor = {name_of(token["name"]): power}
        elif token["sign"] == "(":
            factor = _powers(tokens, True, name_of)
        else:
            sign = -1 if token["sign"] == "/" else 1
            continue
        for name, own in factor.items():
            powers[name] = powers.get(name, 0) + sign * own
        sign = 1
    return powers


def _pint_name(word: str) -> str:
    if symbol_of(word) in COUNTS:
        raise ValueError("A count has no size.")
    word = word.replace("\u03bc", "\u00b5")
    word = "degree" if word == "°" or _COMPASS.fullmatch(word) else symbol_of(word)
    return unit_registry().get_name("percent" if word == "%" else word)


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The factor and the offset that take values from one unit to another. None if no such two exist."""
    if not units_differ(source, target):
        return 1.0, 0.0
    one, other = parse_unit(source), parse_unit(target)
    if one is None or other is None:
        return None
    from pint import PintError

    try:
        offset, at_one, at_two = (unit_registry().convert(value, one, other) for value in (0.0, 1.0, 2.0))
    except (PintError, ArithmeticError):
        return None
    factor = at_one - offset
    return (factor, offset) if math.isclose(at_two - at_one, factor) else None  # decibels are not linear


def is_length_of(length: str, velocity: str) -> bool:
    """Return whether a unit of velocity is this unit of length over a time, as m/s is for m but not mm."""
    from pint.util import to_units_container

    return len(to_units_container(parse_unit(velocity) / parse_unit(length))) == 1  # type: ignore[operator]


def with_units_of(result: xr.Dataset, record: xr.Dataset) -> xr.Dataset:
    """`result`, whose variables and coordinates are given the units of their namesakes in `record`.

    A standard deviation, as u_std is, gets those of its field.
    """
    for name in result.variables:
        own = name if name in record.variables else str(name).removesuffix("_std")
        if own in record.variables and "units" in record[own].attrs:
            result[name].attrs["units"] = record[own].attrs["units"]
    return result


def displayed(units: str | None) -> str:
    """For a reader: "µm²/s", and nothing for a pure number."""
    raised = re.sub(r"\^(\d+)(?![\d.])", lambda power: power[1].translate(_SUPERSCRIPTS), units or "")
    return "" if raised == "1" else raised
