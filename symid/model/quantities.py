"""The units of a model's numbers and curves."""

from collections.abc import Callable

import sympy
from msgspec.structs import replace

from symid.model.dimensions import Dimension, Dimensions, combined
from symid.model.schema import Coefficient, Equation, ModelRecord, Parameter
from symid.symbolic.constants import constants_in
from symid.symbolic.parser import parse_written
from symid.symbolic.scope import TIME, Scope

Parser = Callable[[str], sympy.Expr]


def stated_units(record: ModelRecord) -> dict[str, str]:
    return {axis: own.units for axis, own in record.grid.items()} | record.units


def ansatz_of(record: ModelRecord) -> tuple[list[sympy.Eq], Scope]:
    """The equations as they were declared, and the scope with the sums of fields that were measured."""
    scope = record.scope.with_eliminated
    scope = scope.with_fields(tuple(dict.fromkeys([*scope.fields, *record.measured])))
    sides = [[parse_written(side, scope) for side in text.split(" = ", 1)] for text in record.ansatz]
    return [sympy.Eq(*pair, evaluate=False) for pair in sides], scope


def dimensions_of(record: ModelRecord, parse: Parser) -> Dimensions:
    """With what the ansatz and the closed forms demand of each constant and curve."""
    ansatz, scope = ansatz_of(record)
    values = {one.name: one.value for e in record.equations for one in e.parameters}
    values |= {one.symbol: one.value for e in record.equations for one in e.symbols}
    dimensions = Dimensions(scope, stated_units(record), values | record.fixed)
    for equation in ansatz if dimensions.stated else ():
        dimensions.demand(equation)
    for own in record.equations if dimensions.stated else ():
        left = parse(own.lhs)
        # The ansatz alone has the last word on its own constants.
        summands = sympy.Add.make_args(parse(own.conservation_form or "0"))
        others = [one for one in summands if not any(one.has(*constants_in(e, scope)) for e in ansatz)]
        dimensions.demand(sympy.Eq(left, sympy.Add(*others), evaluate=False))
        for curve in (curve for curve in own.curves if not curve.term.startswith(f"{curve.name}({own.lhs}")):
            term = sympy.Add.make_args(parse_written(curve.term, scope))[0]
            dimensions.equate(dimensions.of(term), dimensions.of(left))
    return dimensions


def with_units(record: ModelRecord, parse: Parser) -> ModelRecord:
    if not any(stated_units(record).values()):
        return record
    dimensions = dimensions_of(record, parse)

    def of_text(text: str) -> Dimension:
        return dimensions.of(parse_written(text, dimensions.scope))

    def terms(lhs: str, every: list[Coefficient]) -> list[Coefficient]:
        return [
            replace(
                one,
                units=None
                if "'" in one.term
                else dimensions.text(combined((of_text(lhs), 1), (of_text(one.term), -1))),
            )
            for one in every
        ]

    def parameter(one: Parameter, own: Equation) -> Parameter:
        name, _, suffix = one.name.rpartition(": ")[2].partition(".")
        if suffix == "origin":
            name = next((curve.argument for curve in own.curves if curve.name == name), name)
        elif suffix.isidentifier():
            name = next((s.symbol for s in own.symbols if s.name == one.name), "unknown")
        else:
            name = one.name
        return replace(one, units=dimensions.text(of_text(name)))

    def equation(own: Equation) -> Equation:
        curves = [
            replace(
                c,
                units=dimensions.text(dimensions.named(c.name)),
                argument_units=dimensions.text(of_text(c.argument)),
            )
            for c in own.curves
        ]
        if force := own.random_force:
            cell = [(dimensions.named(axis), 0.5) for axis in (TIME, *record.axes)]
            flux = [(dimensions.named(axis), 1.0) for axis in record.axes[: force.conserved]]
            force = replace(force, units=dimensions.text(combined((of_text(own.lhs), 1), *cell, *flux)))
        parameters = [parameter(one, own) for one in own.parameters]
        return replace(
            own, terms=terms(own.lhs, own.terms), parameters=parameters, curves=curves, random_force=force
        )

    statements = [replace(one, terms=terms(one.lhs, one.terms)) for one in record.statements]
    return replace(record, equations=list(map(equation, record.equations)), statements=statements)
