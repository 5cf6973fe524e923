"""Users' own formulas for a curve, as the search for closed forms takes them."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.forms import ARGUMENT
from symid.symbolic.canonical import canonical
from symid.symbolic.parser import parse_expression
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope

Template: TypeAlias = str | sympy.Expr
Templates: TypeAlias = Template | Sequence[Template] | Mapping[str, Template | Sequence[Template]]


def _in_argument(template: Template, scope: Scope) -> sympy.Expr:
    if isinstance(template, str):
        formula = parse_expression(template, scope)
    elif isinstance(template, sympy.Expr):
        formula = canonical(sympy.Eq(sympy.Symbol(f"{scope.fields[0]}_t"), template, evaluate=False), scope)[
            0
        ].rhs
    else:
        raise InputError(f"A template is text or a sympy expression, not {type(template).__name__}.")
    variables: set[sympy.Expr] = set()
    rest = formula
    for kind in (sympy.Derivative, AppliedUndef, sympy.Symbol):
        atoms = {atom for atom in rest.atoms(kind) if kind is not sympy.Symbol or atom in scope.coordinates}
        variables, rest = variables | atoms, rest.xreplace(dict.fromkeys(atoms, sympy.Dummy()))
    if len(variables) != 1:
        raise InputError(
            f"The template {to_text(formula, scope)} must be a formula in one field or coordinate, "
            "with any other "
            f"names as its parameters, such as a*{scope.fields[0]}/(b + {scope.fields[0]})."
        )
    return formula.xreplace({variables.pop(): ARGUMENT})


def read_templates(
    templates: Templates, scope: Scope, curves: Sequence[str]
) -> dict[str | None, list[sympy.Expr]]:
    """Formulas by the name of their curve, or under None for every curve."""
    by_name: Mapping = templates if isinstance(templates, Mapping) else {None: templates}
    if unknown := [name for name in by_name if name is not None and name not in curves]:
        raise InputError(
            f"There is a template for {unknown[0]}, but the curves are: {', '.join(curves) or 'none'}."
        )
    return {
        name: [
            _in_argument(template, scope)
            for template in (given if isinstance(given, list | tuple) else [given])
        ]
        for name, given in by_name.items()
    }
