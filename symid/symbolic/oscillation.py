"""The constants inside sines and cosines, whose fit has many optima."""

from collections.abc import Callable
from functools import partial

import sympy

_WAVES = (sympy.sin, sympy.cos)


def phases_in(*expressions: sympy.Expr) -> list[sympy.Expr]:
    """The argument of each sine and cosine."""
    return sorted({wave.args[0] for expression in expressions for wave in expression.atoms(*_WAVES)}, key=str)


def oscillating_constants(*expressions: sympy.Expr) -> set[sympy.Symbol]:
    """Every symbol inside a sine or a cosine."""
    return {symbol for phase in phases_in(*expressions) for symbol in phase.free_symbols}


def phase_constants(*expressions: sympy.Expr) -> set[sympy.Symbol]:
    """The symbols that are merely added inside a sine or a cosine, beside what varies."""
    summands = (s for phase in phases_in(*expressions) if phase.is_Add for s in phase.args)
    return {symbol for s in summands if type(symbol := s.as_coeff_Mul()[1]) is sympy.Symbol}


def _power_law(factor: float, exponent: float, frequency: float) -> float:
    return (frequency / factor) ** (1 / exponent)


def frequency_laws(variable: sympy.Symbol, *expressions: sympy.Expr) -> dict[sympy.Symbol, Callable]:
    """For each constant that sets a wave's angular frequency along `variable`, its value at a frequency.

    That frequency must be a number times a power of the constant, as in w*t, 2*pi*f*t or 2*pi*t/T.
    """
    laws: dict[sympy.Symbol, Callable] = {}
    for frequency in (phase.diff(variable) for phase in phases_in(*expressions)):
        if len(symbols := frequency.free_symbols) == 1 and variable not in symbols:
            factor, exponent = frequency.as_coeff_exponent(constant := symbols.pop())
            if factor.is_number and exponent:
                laws.setdefault(constant, partial(_power_law, abs(float(factor)), float(exponent)))
    return laws
