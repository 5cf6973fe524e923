"""A model in LaTeX, for a paper. It needs amsmath alone, and users' text is escaped."""

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import sympy

from symid.model.derivation import plus_minus
from symid.model.quantities import Parser, dimensions_of
from symid.model.schema import Coefficient, ModelRecord, Parameter
from symid.symbolic.escaping import escaped
from symid.symbolic.printing import Digits, to_latex
from symid.symbolic.scope import Scope

_POWER = re.compile(r"\^\(?(-?[\d.]+(?:/\d)?)\)?(?=[ /)]|$)")


def units_latex(units: str | None) -> str:
    """For math mode. Nothing for a pure number."""
    if units in (None, "", "1"):
        return ""
    pieces = _POWER.split(re.sub(r"^1/([^\W\d]+)$", r"\1^-1", units or ""))
    return "".join(
        f"^{{{p}}}" if n % 2 else rf"\text{{{escaped(p)}}}" for n, p in enumerate(pieces) if p or n == 0
    )


def _number(
    value: float, interval: Sequence[float], units: str | None = None, is_factor: bool = False
) -> str:
    centre, half_width, power = plus_minus(value, list(interval))
    text, unit = rf"{centre} \pm {half_width}" if half_width else centre, units_latex(units)
    text = f"({text})" if half_width and (power or unit or is_factor) else text
    return text + (rf" \times 10^{{{power}}}" if power else "") + (rf"\,{unit}" if unit else "")


def aligned(lines: Sequence[str]) -> str:
    if len(lines) == 1:
        return lines[0]
    rows = r" \\ ".join(line.replace(" = ", " &= ", 1) for line in lines)
    return rf"\begin{{aligned}} {rows} \end{{aligned}}"


def _name(name: str, scope: Scope, parse: Parser) -> str:
    """Of a parameter: K, a*b, or f.a for one of the curve f."""
    owner, dot, own = name.rpartition(": ")[2].rpartition(".")
    if dot and owner.isidentifier() and own.isidentifier():
        stem, index = (owner, "0") if own == "origin" else (own, owner)
        return f"{{{to_latex(sympy.Symbol(stem), scope)}}}_{{{to_latex(sympy.Symbol(index), scope)}}}"
    return to_latex(sympy.Symbol(name) if name.isidentifier() else parse(name), scope)


def parameters_of(record: ModelRecord) -> list[Parameter]:
    return list({one.name: one for equation in record.equations for one in equation.parameters}.values())


def _fixed(record: ModelRecord, parse: Parser) -> list[Parameter]:
    dimensions = dimensions_of(record, parse)
    return [Parameter(n, v, [v, v], 1, dimensions.text(dimensions.named(n))) for n, v in record.fixed.items()]


def _values(parameters: Sequence[Parameter], scope: Scope, parse: Parser) -> list[str]:
    return [
        f"{_name(one.name, scope, parse)} = {_number(one.value, one.interval, one.units)}"
        for one in parameters
    ]


def with_uncertainties(
    record: ModelRecord, written: Sequence[sympy.Eq], digits: Digits, parse: Parser
) -> list[str]:
    """Each coefficient with its half-width and unit, and then the parameters that are none of those."""
    scope, lines, shown = record.scope.with_eliminated, [], set[float]()
    owners: Sequence[Any] = record.statements or record.equations
    parameters = list(parameters_of(record))
    # A parameter inside a formula stands there under its name, and has its value below.
    inside = {abs(one.value): _name(one.name, scope, parse) for one in parameters if one.value > 0}
    for equation, terms in zip_longest(written, [own.terms for own in owners], fillvalue=list[Coefficient]()):
        by_size = {
            abs(one.coefficient): _number(abs(one.coefficient), _mirrored(one), one.units, True)
            for one in terms
        }
        lines.append(to_latex(equation, scope, digits, inside | by_size))
        shown |= by_size.keys()
    for place, force in enumerate(equation.random_force for equation in record.equations):
        if force and len(owners) == len(record.equations):
            noise = r"\nabla\cdot\boldsymbol{\xi}" if force.conserved else r"\xi"
            lines[place] += rf" + {_number(force.strength, force.interval, force.units, True)}\,{noise}"
    return lines + _values([one for one in parameters if abs(one.value) not in shown], scope, parse)


def _mirrored(term: Coefficient) -> list[float]:
    return term.interval if term.coefficient >= 0 else [-term.interval[1], -term.interval[0]]


def in_symbols(
    record: ModelRecord,
    equations: Sequence[sympy.Eq],
    scope: Scope,
    values: Sequence[Parameter],
    parse: Parser,
) -> list[str]:
    fixed = _fixed(record, parse) if values else []
    return [to_latex(equation, scope) for equation in equations] + _values([*values, *fixed], scope, parse)


def tabular(columns: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [" & ".join(row) + r" \\" for row in (head, *rows)]
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            lines[0],
            r"\hline",
            *lines[1:],
            r"\hline",
            r"\end{tabular}",
        ]
    )


def parameter_table(
    record: ModelRecord,
    digits: Digits,
    parse: Parser,
    parse_term: Callable[[str], sympy.Expr],
    extra: Sequence[Parameter],
) -> str:
    """The user's constants or, if there are none, the coefficient of each term."""
    scope, owners = record.scope.with_eliminated, list[Any](record.statements or record.equations)
    rows = [
        (f"${_name(p.name, scope, parse)}$", p.value, p.interval, p.units)
        for p in (*parameters_of(record), *extra)
    ]
    rows += [
        (f"${_name(p.name, scope, parse)}$ (fixed)", p.value, p.interval, p.units)
        for p in _fixed(record, parse)
    ]
    for own in () if record.ansatz and parameters_of(record) else owners:
        where = f" in ${to_latex(parse_term(own.lhs), scope)}$" * (len(owners) > 1)
        rows += [
            (
                f"Coefficient of ${to_latex(parse_term(t.term), scope, digits)}${where}",
                t.coefficient,
                t.interval,
                t.units,
            )
            for t in own.terms
        ]
    cells = [
        [name, f"${_number(value, ends)}$", f"${unit}$" if (unit := units_latex(units)) else ""]
        for name, value, ends, units in rows
    ]
    count = 2 + any(row[2] for row in cells)
    return tabular(
        "lll"[:count], ["Parameter", r"Value (95\% interval)", "Unit"][:count], [row[:count] for row in cells]
    )
