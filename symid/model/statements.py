"""A law as people write it: in vector calculus, with its fluxes whole and its pressure as a gradient."""

from functools import reduce

import sympy
from sympy.core.function import AppliedUndef

from symid.inference.expansion import Expansion
from symid.inference.shapes import Polynomial, Shape
from symid.symbolic.field_derivatives import FieldDerivative, to_fields
from symid.symbolic.library import placeholders
from symid.symbolic.products import replaced
from symid.symbolic.scope import TIME, Scope
from symid.symbolic.vector_calculus import Operator, components, grad, iterated_laplacian

# Each summand of a right side, with its coefficient in the law's parameters.
Summands = dict[sympy.Expr, sympy.Expr]


def eliminated_terms(name: str, scope: Scope) -> sympy.Expr:
    """The pressure and the steady force in the equation of a vector, or in that of one of its components."""
    if not (vector := scope.vector_of(name)) or not (vector.pressure or vector.force):
        return sympy.S.Zero
    terms = [-grad(scope.field(vector.pressure))] if vector.pressure else []
    total = sympy.Add(*terms, scope.field(vector.force) if vector.force else 0)
    if name == vector.name:
        return total
    axis = vector.components.index(name)
    return vector.signs[axis] * components(total, scope.with_eliminated)[axis]


def _about(term: sympy.Expr, origins: dict[str, sympy.Expr]) -> sympy.Expr:
    """With each field less its origin, but where that is differentiated away."""
    if not origins:
        return term
    bare = {
        node: node
        for node in term.atoms(Operator, sympy.Derivative)
        if isinstance(node.args[0], AppliedUndef)
    }
    bare = {node: node for node in bare if getattr(node, "order", 1)}
    moved = {call: call - origins[call.name] for call in term.atoms(AppliedUndef) if call.name in origins}
    return replaced(term, moved | bare)


def _of_shape(expansion: Expansion, shape: Shape, written: sympy.Expr) -> Summands:
    law, term = expansion.law, expansion.law.dictionary.terms[shape.term]
    origins = {name: expansion.numeric(origin) for name, origin in expansion.origins_of(shape).items()}
    symbols, curve = expansion.symbols[law.place(shape)], sympy.Function(term.name)
    if isinstance(shape, Polynomial) and not (term.arity and law.dictionary.library.declared):
        powers = [
            written.replace(curve, lambda *arguments, e=e: sympy.Mul(*map(sympy.Pow, arguments, e)))
            for e in shape.exponents
        ]
        return {_about(power, origins): symbol for power, symbol in zip(powers, symbols, strict=True)}
    form = expansion.numeric(expansion.unknowns[shape])

    def applied(*arguments: sympy.Expr) -> sympy.Expr:
        own = (_about(argument, origins) for argument in arguments)
        return replaced(form, dict(zip(placeholders(term.arity), own, strict=True)))

    return {written.replace(curve, applied): sympy.S.One}


def _as_laplacian(term: sympy.Expr, scope: Scope) -> sympy.Expr:
    """On a straight line u_xx is the Laplacian, and beside other nablas it is written as one."""
    is_line = len(scope.space) == 1 and not scope.geometry.is_curved
    if not (is_line and isinstance(term, sympy.Derivative) and set(term.variables) == {scope.coordinates[0]}):
        return term
    return term if term.derivative_count % 2 else iterated_laplacian(term.expr, term.derivative_count // 2)


class Statements:
    """Those of one law. `scope` has the geometry that was found."""

    def __init__(self, expansion: Expansion, scope: Scope) -> None:
        self.expansion, self.law, self.scope = expansion, expansion.law, scope

    def _written(self, field: str, name: str) -> dict[Shape | None, sympy.Expr]:
        """By shape, or under None for the known terms."""
        terms, found = self.law.dictionary.terms, {}
        for shape in dict.fromkeys(shape for _, shape in self.law.right_side(field)):
            term = terms[shape.term] if shape else None
            spellings = dict(term.written if term else self.law.dictionary.library.written)
            if name in spellings and (term.geometry if term else None) in (None, self.scope.geometry):
                found[shape] = spellings[name]
        return found

    def name_of(self, field: str) -> str:
        """That of its vector, if the law has an equation for each component and all terms are of vectors."""
        vector = self.scope.vector_of(field)
        if not vector or not set(vector.components) <= set(self.law.dictionary.library.fields):
            return field
        is_whole = all(
            shape in self._written(own, vector.name)
            for own in vector.components
            for _, shape in self.law.right_side(own)
        )
        return vector.name if is_whole else field

    def has_nablas(self, field: str) -> bool:
        return self.name_of(field) != field or bool(self._written(field, field))

    def left(self, lhs: FieldDerivative) -> sympy.Expr:
        if (name := self.name_of(lhs.field)) == lhs.field:
            return to_fields(lhs, self.scope)
        return self.scope.derivative(self.scope.field(name), {TIME: lhs.orders[0]})

    def summands(self, field: str) -> Summands:
        name, total = self.name_of(field), Summands()
        fields = self.scope.vector_of(name).components if name != field else (field,)  # type: ignore[union-attr]
        written = reduce(dict.__or__, (self._written(own, name) for own in fields))
        plain = self.expansion.terms(field, written) if name == field else {}
        pairs = [(_as_laplacian(to_fields(term, self.scope), self.scope), c) for term, c in plain.items()]
        for shape, term in written.items():
            pairs += _of_shape(self.expansion, shape, term).items() if shape else [(term, sympy.S.One)]
        for term, coefficient in [*pairs, (eliminated_terms(name, self.scope), sympy.S.One)]:
            number, rest = term.as_coeff_Mul()
            total[rest] = total.get(rest, 0) + number * coefficient
        return {term: coefficient for term, coefficient in total.items() if coefficient != 0}
