"""The nonlinear functions of a law, each as one curve: r*u and -r*u**2/K are one rate of growth."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import sympy

from symid.inference.choices import DEVIATIONS_FOR_95
from symid.inference.moments import CURVE_POINTS
from symid.model.quantities import Parser, dimensions_of
from symid.model.schema import Curve, Equation, ModelRecord
from symid.symbolic.curves import SplineFunction
from symid.symbolic.numeric import value_of
from symid.symbolic.printing import to_text
from symid.symbolic.products import replaced

# Enough to recognise a formula in a title.
FORM_DIGITS = 4
# A curve that bends by less than this share of its size is a straight line.
STRAIGHT = 1e-9


def _groups(rhs: sympy.Expr, field: sympy.Expr, constants: set[sympy.Symbol]) -> dict[tuple, sympy.Expr]:
    """By their outer derivative and their other factors, the sum of the functions of one field."""
    groups: dict[tuple, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for summand in sympy.Add.make_args(rhs):
        number, rest = summand.as_independent(*field.args, as_Add=False)
        is_flux = isinstance(rest, sympy.Derivative)
        inner, outer = (rest.expr, tuple(rest.variable_count)) if is_flux else (rest, ())
        own = [
            factor
            for factor in sympy.Mul.make_args(inner)
            if not factor.has(sympy.Derivative, SplineFunction)
            and factor.xreplace({field: sympy.Symbol(field.name)}).free_symbols
            <= {sympy.Symbol(field.name), *constants}
        ]
        if number.free_symbols <= constants and not number.has(sympy.I):
            groups[outer, inner / sympy.Mul(*own)] += number * sympy.Mul(*own)
    return groups


def _sums(record: ModelRecord, equation: Equation, parse: Parser) -> Iterator[Curve]:
    values = {sympy.Symbol(one.symbol): sympy.Float(one.value) for one in equation.symbols}
    covariance = record.covariance.of([one.name for one in equation.symbols]) if record.covariance else None
    rhs, scope, argument = (
        parse(equation.conservation_form or "0"),
        record.scope.with_eliminated,
        sympy.Dummy(real=True),
    )
    for name, ends in record.ranges.items() if covariance is not None else ():
        field, at = scope.field(name), np.linspace(ends[0], ends[1], CURVE_POINTS)
        for (outer, factor), total in _groups(rhs, field, set(values)).items():
            term = (
                sympy.Derivative(factor * sympy.Function("F")(field), *outer)
                if outer
                else factor * sympy.Function("F")(field)
            )
            formula = total.xreplace({field: argument})
            if (
                (outer and len(sympy.Add.make_args(total)) < 2)
                or not formula.has(*values)
                or not formula.is_polynomial(argument)
            ):
                continue
            value, *slopes = (
                value_of(own.xreplace(values), {argument: at}) + 0 * at
                for own in (formula, *map(formula.diff, values))
            )
            if abs(np.diff(value, 1 + (factor == 1))).max() <= STRAIGHT * abs(value).max() or (
                factor != 1 and not total.is_Add
            ):
                continue
            half_width = DEVIATIONS_FOR_95 * np.sqrt(
                np.maximum(np.sum(slopes * (covariance @ np.array(slopes)), axis=0), 0)
            )
            dimensions = dimensions_of(record, parse)
            yield Curve(
                "F",
                name,
                f"{to_text(term, scope)} in {equation.lhs}",
                "polynomial",
                to_text(replaced(total, values), scope, FORM_DIGITS),
                list(ends),
                at.tolist(),
                value.tolist(),
                (value - half_width).tolist(),
                (value + half_width).tolist(),
                [],
                dimensions.text(dimensions.of(total)),
                dimensions.text(dimensions.of(field)),
            )


def _is_bent(curve: Curve) -> bool:
    """A straight line still counts where it is a coefficient, as in D(u)*u_xx."""
    is_summand = curve.term == f"{curve.name}({curve.argument})"
    return (
        len(curve.value) > 2
        and abs(np.diff(curve.value, 1 + is_summand)).max() > STRAIGHT * np.abs(curve.value).max()
    )


def functions_of(record: ModelRecord, parse: Parser) -> list[Curve]:
    """The curves of the ansatz, and sums of its powers of a field that no such curve holds."""
    found: dict[tuple[str, str], Curve] = {}
    for equation in record.equations:
        curves = filter(_is_bent, equation.curves)
        sums = (curve for curve in _sums(record, equation, parse) if not _is_held(curve, equation))
        found |= {(curve.name, curve.term): curve for curve in (*curves, *sums)}
    return list(found.values())


def _is_held(curve: Curve, equation: Equation) -> bool:
    """A flux has many spellings, so any curve in a flux may hold one."""
    term = curve.term.rpartition(" in ")[0]
    spellings = [
        own.term.replace(f"{own.name}(", "F(") for own in equation.curves if own.argument == curve.argument
    ]
    return term in spellings or (
        term.startswith("diff(") and any(own != f"F({curve.argument})" for own in spellings)
    )
