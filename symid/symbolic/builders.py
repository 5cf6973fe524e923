"""Shorthands for long ansatzes. They need no data, and give text that is read like any other ansatz."""

import itertools
from collections.abc import Iterable
from typing import TypeAlias

import sympy

from symid.errors import InputError
from symid.symbolic.limits import MAX_DERIVATIVE_ORDER
from symid.symbolic.printing import to_text
from symid.symbolic.scope import TIME_ALIAS, Scope

Operator: TypeAlias = str | sympy.Expr

# Printed without any known field, u(x, t) and its derivatives are spelled in full, which every scope reads.
_NO_DATA = Scope(fields=(), space=())


def derivatives(
    field: Operator, axes: Operator | Iterable[Operator], order: int, *, lowest: int = 0, mixed: bool = True
) -> list[str]:
    """List all derivatives of a field from order `lowest` up to `order`; order 0 is the field itself.

    `axes` is a string of one-letter names (``"xy"``), names between commas, or a list of names or symbols.

    >>> derivatives("u", "xy", 2)
    ['u', 'u_x', 'u_y', 'u_xx', 'u_xy', 'u_yy']
    """
    if not (
        isinstance(order, int) and isinstance(lowest, int) and 0 <= lowest <= order <= MAX_DERIVATIVE_ORDER
    ):
        raise InputError(
            f"Orders must be whole numbers from 0 to {MAX_DERIVATIVE_ORDER}, the lowest first; "
            f"got {lowest!r} to {order!r}."
        )
    text, names = _as_text(field), _axis_names(axes)
    return [
        _spell_derivative(text, path)
        for count in range(lowest, order + 1)
        for path in itertools.combinations_with_replacement(names, count)
        if mixed or len(set(path)) <= 1
    ]


def transformations(
    lhs: Operator, operators: Iterable[Operator], *, free_lhs: bool = False, name: str = "Phi"
) -> str:
    """Write the equation in which each operator has an unknown transformation of its own.

    With `free_lhs` the left side gets one too. Give each equation of a system its own `name`, since an
    unknown that is written twice is one unknown.

    >>> transformations("u_t", ["u", "u_xx"], free_lhs=True)
    'Phi0(u_t) = Phi1(u) + Phi2(u_xx)'
    """
    if isinstance(operators, Operator) or not (arguments := [_as_text(operator) for operator in operators]):
        raise InputError("Give the operators as a list with at least one entry, such as ['u', 'u_xx'].")
    if not name.isidentifier():
        raise InputError(f"{name!r} cannot name a curve: use letters, digits and underscores.")
    left = f"{name}0({_as_text(lhs)})" if free_lhs else _as_text(lhs)
    return f"{left} = " + " + ".join(f"{name}{i}({text})" for i, text in enumerate(arguments, start=1))


def _as_text(operator: Operator) -> str:
    if not isinstance(operator, Operator):
        raise InputError(f"An operator is text or a sympy expression, not {type(operator).__name__}.")
    return operator.strip() if isinstance(operator, str) else to_text(operator, _NO_DATA)


def _axis_names(axes: Operator | Iterable[Operator]) -> list[str]:
    if isinstance(axes, sympy.Expr) or axes == TIME_ALIAS:
        axes = [axes]
    elif isinstance(axes, str):
        axes = axes.replace(",", " ").split() if "," in axes or " " in axes else list(axes)
    names = sorted({_as_text(axis) for axis in axes})
    if not names or not all(name.isidentifier() for name in names):
        raise InputError(f"Give the axes as 'xy' or ['lat', 'lon'], not {names}.")
    return names


def _spell_derivative(field: str, path: tuple[str, ...]) -> str:
    if not path:
        return field
    if field.isalnum() and all(len(axis) == 1 for axis in path):
        return f"{field}_{''.join(path)}"
    return f"diff({field}, {', '.join(path)})"
