"""The units that data states: their spellings, and the way from one to another."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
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
# The seconds in each unit of time.
TIME_UNITS = dict(zip(_TIMES, (1e-9, 1e-6, 1e-3, 1, 60, 3600, 86400), strict=True))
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
    """Return the stated unit, or "" if there is none."""
    return excerpt(values.attrs.get("units", "")).strip()


def unit_attrs(unit: str) -> dict[str, str]:
    """Return the attributes that state a unit, which may be empty."""
    return {"units": unit} if unit else {}


def with_stated_unit(name: str, unit: str) -> str:
    """Write a label such as "x (mm)", or the bare name if there is no unit."""
    return f"{name} ({unit})" if unit else name


def symbol_of(unit: str) -> str:
    """Return the symbol of a common unit, as "h" for "Hours", and any other text as it is."""
    is_micro = len(unit) == 2 and unit[0] in "\u00b5\u03bc"  # µM is no µm
    return _SYMBOLS.get(unit if is_micro else unit.lower(), unit)


def is_common_unit(text: str) -> bool:
    return symbol_of(text) in _SYMBOLS.values()


def is_unit(text: str) -> bool:
    """Return whether a text is made of units that pint knows, and of counts: "cells/mm²", but not "5 cm"."""
    return is_common_unit(text) or all(is_common_unit(name) or parse_unit(name) for name in powers_in(text))


def units_differ(first: str, second: str) -> bool:
    """Return whether both units are stated, and are not two spellings of the same one."""
    return bool(first and second) and symbol_of(first) != symbol_of(second)


@cache
def unit_registry() -> "pint.UnitRegistry[Any]":
    """Create pint's registry on first use, as that takes longer than reading most files."""
    import pint

    return pint.UnitRegistry()


def parse_unit(text: str) -> "pint.Unit | None":
    """Parse a unit such as "µm²/s", "m s-1" or "1/(mm h)". Return None for counts and unknown texts.

    pint's own parser does the arithmetic that a text asks for, so it is given single names alone.
    """
    from pint import PintError

    try:
        powers = _parse_powers(_tokenise(symbol_of(text.strip())), _pint_name)
    except (PintError, ValueError):
        return None
    if any(abs(power) > _HIGHEST_POWER for power in powers.values()):
        return None
    registry = unit_registry()
    return registry.Unit(registry.UnitsContainer({name: power for name, power in powers.items() if name}))


def powers_in(text: str) -> dict[str, float]:
    """Return the power of each name in a unit such as "cells/mm²". Free text ("arb. units") is one name."""
    if re.search(r"[/*·\d]", unicodedata.normalize("NFKC", text)) and "." not in text:
        with suppress(ValueError):
            return _parse_powers(_tokenise(text), _common_name)
    return {} if text.lower() in ("-", "none", "dimensionless") else {_common_name(text): 1}


def _tokenise(text: str) -> Iterator[re.Match[str]]:
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\u03bc", "\u00b5")
    tokens = list(_TOKEN.finditer(plain[:MAX_NAME_LENGTH]))
    if not plain or "".join(token[0] for token in tokens) != plain or plain.count("(") != plain.count(")"):
        raise ValueError("This is no product of powers of names.")
    return iter(tokens)


def _common_name(word: str) -> str:
    is_measure = is_common_unit(word) and symbol_of(word) not in COUNTS
    return symbol_of(word).replace("um", "µm") if is_measure else word


def _parse_powers(
    tokens: Iterator[re.Match[str]], name_of: Callable[[str], str], enclosed: bool = False
) -> dict[str, float]:
    """Sum the powers of each name, up to the end or, if enclosed, up to the closing bracket and its power."""
    powers: dict[str, float] = {}
    sign = 1
    for token in tokens:
        numerator, _, denominator = (token["power"] or "1").strip("()").partition("/")
        exponent = int(numerator) / int(denominator) if denominator else int(numerator)
        if token["name"] == ")":
            if not enclosed:
                raise ValueError("A bracket closes that was not opened.")
            return {name: power * exponent for name, power in powers.items()}
        if token["name"]:
            factor = {name_of(token["name"]): exponent}
        else:
            factor = _parse_powers(tokens, name_of, enclosed=True) if token["sign"] == "(" else {}
        for name, power in factor.items():
            powers[name] = powers.get(name, 0) + sign * power
        sign = -1 if token["sign"] == "/" else 1
    return {name: power for name, power in powers.items() if power}


def _pint_name(word: str) -> str:
    if symbol_of(word) in COUNTS:
        raise ValueError("A count has no size.")
    word = "degree" if word == "°" or _COMPASS.fullmatch(word) else symbol_of(word)
    return unit_registry().get_name("percent" if word == "%" else word)


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """Return the factor and the offset that convert values between two units, or None if there are none."""
    if not units_differ(source, target):
        return 1.0, 0.0
    old, new = parse_unit(source), parse_unit(target)
    if old is None or new is None:
        return None
    from pint import PintError

    try:
        offset, at_one, at_two = (unit_registry().convert(value, old, new) for value in (0.0, 1.0, 2.0))
    except (PintError, ArithmeticError):
        return None
    factor = at_one - offset
    return (factor, offset) if math.isclose(at_two - at_one, factor) else None  # decibels are not linear


def is_length_of(length: str, velocity: str) -> bool:
    """Return whether a unit of velocity is this unit of length over a time, as m/s is for m but not mm."""
    from pint.util import to_units_container

    return len(to_units_container(parse_unit(velocity) / parse_unit(length))) == 1  # type: ignore[operator]


def with_units_of(result: xr.Dataset, source: xr.Dataset | Mapping[str, str]) -> xr.Dataset:
    """Give the variables of `result` the units of their namesakes in `source`, and u_std those of u."""
    units = (
        {n: v.attrs.get("units") for n, v in source.variables.items()}
        if isinstance(source, xr.Dataset)
        else source
    )
    for name in map(str, result.variables):
        if unit := units.get(name, units.get(name.removesuffix("_std"))):
            result[name].attrs["units"] = unit
    return result


def displayed(units: str | None) -> str:
    """Format a unit for a reader: as "µm²/s", and as nothing for a pure number."""
    raised = re.sub(r"\^(\d+)(?![\d.])", lambda power: power[1].translate(_SUPERSCRIPTS), units or "")
    return "" if raised == "1" else with_degree_signs(raised)


def with_degree_signs(units: str) -> str:
    """Spell pint's degC and degF as °C and °F."""
    return re.sub(r"\bdeg(?=[CF]\b)", "°", units)
