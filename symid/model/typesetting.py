"""A model in LaTeX, for a paper. It needs amsmath alone, and users' text is escaped."""

import re
from collections.abc import Sequence
from math import isclose

import sympy

from symid.data.units import with_degree_signs
from symid.model.derivation import plus_minus
from symid.model.findings import reported_forces
from symid.model.law_constants import LawConstant
from symid.model.quantities import dimensions_of
from symid.model.schema import Coefficient, ModelRecord, Parameter
from symid.model.textbook import Line
from symid.symbolic.escaping import escaped
from symid.symbolic.printing import Digits, to_latex

_POWER = re.compile(r"\^\(?(-?[\d.]+(?:/\d)?)\)?(?=[ /)]|$)")


def units_latex(units: str | None) -> str:
    """Typeset a unit for math mode, and a pure number as nothing."""
    if units in (None, "", "1"):
        return ""
    pieces = _POWER.split(re.sub(r"^1/([^\W\d]+)$", r"\1^-1", with_degree_signs(units or "")))
    return "".join(
        f"^{{{p}}}" if n % 2 else rf"\text{{{escaped(p)}}}" for n, p in enumerate(pieces) if p or n == 0
    )


def _format_number(
    value: float, interval: Sequence[float], units: str | None = None, is_factor: bool = False
) -> str:
    centre, half_width, power = plus_minus(value, interval)
    text, unit = rf"{centre} \pm {half_width}" if half_width else centre, units_latex(units)
    text = f"({text})" if half_width and (power or unit or is_factor) else text
    return text + (rf" \times 10^{{{power}}}" if power else "") + (rf"\,{unit}" if unit else "")


def align_equations(lines: Sequence[str]) -> str:
    """Stack equations, aligned at their equals signs."""
    if len(lines) == 1:
        return lines[0]
    rows = r" \\ ".join(line.replace(" = ", " &= ", 1) for line in lines)
    return rf"\begin{{aligned}} {rows} \end{{aligned}}"


def _format_name(name: str, record: ModelRecord) -> str:
    """Typeset the name of a parameter: K, a*b, or f.a for one of the curve f."""
    scope = record.law_scope
    owner, dot, member = name.rpartition(": ")[2].rpartition(".")
    if dot and owner.isidentifier() and member.isidentifier():
        stem, index = (owner, "0") if member == "origin" else (member, owner)
        return f"{{{to_latex(sympy.Symbol(stem), scope)}}}_{{{to_latex(sympy.Symbol(index), scope)}}}"
    return to_latex(sympy.Symbol(name) if name.isidentifier() else record.parse_written(name), scope)


def _fixed_parameters(record: ModelRecord) -> list[Parameter]:
    dimensions = dimensions_of(record)
    return [Parameter(n, v, [v, v], 1, dimensions.text(dimensions.named(n))) for n, v in record.fixed.items()]


def format_values(record: ModelRecord, parameters: Sequence[Parameter]) -> list[str]:
    """Typeset each parameter, and then each fixed constant, with its half-width and its unit."""
    return [
        f"{_format_name(p.name, record)} = {_format_number(p.value, p.interval, p.units)}"
        for p in [*parameters, *_fixed_parameters(record)]
    ]


def with_uncertainties(
    record: ModelRecord, lines: Sequence[Line], digits: Digits, has_law: bool = True
) -> list[str]:
    """Typeset lines with each coefficient's half-width and unit, and then the other parameters.

    If they are the law, and not only its curves, they get its random forces.
    """
    scope, typeset, shown = record.law_scope, [], set[float]()
    parameters = record.parameters.values()
    # A parameter inside a formula stands there under its name, and has its value below.
    inside = {abs(p.value): _format_name(p.name, record) for p in parameters if p.value > 0}
    for equation, terms in lines:
        by_size = {abs(term.coefficient): _format_magnitude(term) for term in terms}
        typeset.append(to_latex(equation, scope, digits, inside | by_size))
        shown |= by_size.keys()
    for place, force in enumerate(equation.random_force for equation in record.equations):
        if force and has_law and len(record.statements) in (0, len(record.equations)):
            noise = r"\nabla\cdot\boldsymbol{\xi}" if force.conserved else r"\xi"
            typeset[place] += (
                rf" + {_format_number(force.strength, force.interval, force.units, True)}\,{noise}"
            )
    forces = [] if has_law else reported_forces(record)
    strengths = [
        rf"\text{{{escaped(f.name)}}} = {_format_number(f.value, f.interval, f.units)}" for f in forces
    ]
    others = [p for p in parameters if not any(isclose(abs(p.value), size) for size in shown)]
    return typeset + format_values(record, others) + strengths


def _format_magnitude(term: Coefficient) -> str:
    interval = term.interval if term.coefficient >= 0 else [-term.interval[1], -term.interval[0]]
    return _format_number(abs(term.coefficient), interval, term.units, is_factor=True)


def tabular(columns: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Typeset rows of LaTeX as a table with rules. `columns` has the alignment of each, as in "lrr"."""
    header, *body = (" & ".join(row) + r" \\" for row in (head, *rows))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def parameter_table(
    record: ModelRecord,
    lines: Sequence[Line],
    constants: Sequence[LawConstant],
    digits: Digits,
    extra: Sequence[Parameter],
) -> str:
    """Tabulate the constants, any `extra` quantities, and the coefficient of each term of `lines`."""
    scope = record.law_scope
    rows = [(f"${_format_name(p.name, record)}$", p) for p in (*record.parameters.values(), *extra)]
    rows += [(f"${_format_name(p.name, record)}$ (fixed)", p) for p in _fixed_parameters(record)]
    for equation, terms in lines:
        where = f" in ${to_latex(equation.lhs, scope)}$" * (len(record.equations) > 1)
        for term in terms:
            if named := next((c for c in constants if c.term is term and c.meaning), None):
                symbol = _format_name(named.number.name, record)
                rows.append((f"{named.meaning.capitalize()} ${symbol}$", named.number))
            elif not any(isclose(abs(term.coefficient), abs(p.value)) for p in record.parameters.values()):
                typeset = to_latex(record.parse_written(term.term), scope, digits)
                title = "Constant term" if term.term == "1" else f"Coefficient of ${typeset}$"
                rows.append((title + where, term.called(term.term)))
    cells = [
        [
            title,
            f"${_format_number(p.value, p.interval)}$",
            f"${unit}$" if (unit := units_latex(p.units)) else "",
        ]
        for title, p in rows
    ]
    head = ["Parameter", r"Value (95\% interval)"] + ["Unit"] * any(row[2] for row in cells)
    return tabular("l" * len(head), head, [row[: len(head)] for row in cells])
