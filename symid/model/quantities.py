"""The units of a model's numbers and curves."""

import sympy
from msgspec.structs import replace

from symid.model.conditions import conditions_of
from symid.model.dimensions import Dimensions, combined
from symid.model.schema import Coefficient, Curve, Equation, ModelRecord, Parameter
from symid.symbolic.constants import constants_in
from symid.symbolic.parser import parse_written
from symid.symbolic.scope import TIME


def dimensions_of(record: ModelRecord) -> Dimensions:
    """Solve for the units that the ansatz and the closed forms demand of each constant and curve."""
    ansatz, scope = record.declared
    values = {name: parameter.value for name, parameter in record.parameters.items()}
    values |= {symbol.name: value for symbol, value in record.values.items()}
    dimensions = Dimensions(scope, record.stated_units, values | record.fixed)
    if not dimensions.stated:
        return dimensions
    for declared in ansatz:
        dimensions.demand(declared)
    for condition in conditions_of(record):
        # A number in a wall or an initial state has the unit that its place needs.
        dimensions.demand(condition.equation)
    # The ansatz alone settles the units of its constants.
    constants = [constant for declared in ansatz for constant in constants_in(declared, scope)]
    for equation in record.equations:
        left, summands = (
            record.parse(equation.lhs),
            sympy.Add.make_args(record.parse(equation.conservation_form or "0")),
        )
        others = [summand for summand in summands if not summand.has(*constants)]
        dimensions.demand(sympy.Eq(left, sympy.Add(*others), evaluate=False))
        for curve in equation.curves:
            if not curve.term.startswith(f"{curve.name}({equation.lhs}"):
                term = sympy.Add.make_args(parse_written(curve.term, scope))[0]
                dimensions.equate(dimensions.of(term), dimensions.of(left))
    return dimensions


def _namesake(parameter: Parameter, equation: Equation) -> str:
    """Return the ansatz text that has a parameter's unit. For f.origin, that is the argument of f."""
    owner, _, suffix = parameter.name.rpartition(": ")[2].partition(".")
    if suffix == "origin":
        return next((curve.argument for curve in equation.curves if curve.name == owner), owner)
    if suffix.isidentifier():
        return next((s.symbol for s in equation.symbols if s.name == parameter.name), "unknown")
    return parameter.name


def with_units(record: ModelRecord) -> ModelRecord:
    """Fill in the units of every coefficient, parameter, curve and random force that the data settles."""
    if not any(record.stated_units.values()):
        return record
    dimensions = dimensions_of(record)

    def unit(*factors: tuple[str, float]) -> str | None:
        """Spell the unit of a product of texts, each raised to its power."""
        parsed = ((parse_written(text, dimensions.scope), power) for text, power in factors)
        return dimensions.text(combined(*((dimensions.of(node), power) for node, power in parsed)))

    def curve_unit(curve: Curve) -> str | None:
        if curve.name.endswith("'"):
            return unit((f"{curve.name}({curve.argument})", 1))
        return dimensions.text(dimensions.named(curve.name))

    def label_terms(lhs: str, terms: list[Coefficient]) -> list[Coefficient]:
        return [replace(t, units=None if "'" in t.term else unit((lhs, 1), (t.term, -1))) for t in terms]

    def label_equation(equation: Equation) -> Equation:
        curves = [
            replace(c, units=curve_unit(c), argument_units=unit((c.argument, 1))) for c in equation.curves
        ]
        if force := equation.random_force:
            cell = [(axis, 0.5) for axis in (TIME, *record.axes)]
            flux = [(axis, 1) for axis in record.axes[: force.conserved]]
            force = replace(force, units=unit((equation.lhs, 1), *cell, *flux))
        parameters = [replace(p, units=unit((_namesake(p, equation), 1))) for p in equation.parameters]
        terms = label_terms(equation.lhs, equation.terms)
        return replace(equation, terms=terms, parameters=parameters, curves=curves, random_force=force)

    statements = [replace(s, terms=label_terms(s.lhs, s.terms)) for s in record.statements]
    return replace(record, equations=list(map(label_equation, record.equations)), statements=statements)
