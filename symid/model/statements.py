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
    """Return the pressure and steady force terms in the equation of a vector, or of one of its components."""
    if not (vector := scope.vector_of(name)) or not (vector.pressure or vector.force):
        return sympy.S.Zero
    terms = [-grad(scope.field(vector.pressure))] if vector.pressure else []
    total = sympy.Add(*terms, scope.field(vector.force) if vector.force else 0)
    if name == vector.name:
        return total
    axis = vector.components.index(name)
    return vector.signs[axis] * components(total, scope.with_eliminated)[axis]


def _shift_origins(term: sympy.Expr, origins: dict[str, sympy.Expr]) -> sympy.Expr:
    """Subtract its origin from each field in a term, except where a derivative would remove it."""
    if not origins:
        return term
    derivatives = [node for node in term.atoms(Operator, sympy.Derivative) if getattr(node, "order", 1)]
    bare = {node: node for node in derivatives if isinstance(node.args[0], AppliedUndef)}
    moved = {call: call - origins[call.name] for call in term.atoms(AppliedUndef) if call.name in origins}
    return replaced(term, moved | bare)


def _expand_shape(expansion: Expansion, shape: Shape, written: sympy.Expr) -> Summands:
    """Put a fitted shape into its written term: as a summand for each power, or whole as a closed form."""
    law, term = expansion.law, expansion.law.dictionary.terms[shape.term]
    origins = {name: expansion.numeric(origin) for name, origin in expansion.origins_of(shape).items()}
    symbols, curve = expansion.symbols[law.place(shape)], sympy.Function(term.name)
    if isinstance(shape, Polynomial) and not (term.arity and law.dictionary.library.declared):
        powers = [
            written.replace(curve, lambda *arguments, e=e: sympy.Mul(*map(sympy.Pow, arguments, e)))
            for e in shape.exponents
        ]
        return {_shift_origins(power, origins): symbol for power, symbol in zip(powers, symbols, strict=True)}
    form = expansion.numeric(expansion.unknowns[shape])

    def applied(*arguments: sympy.Expr) -> sympy.Expr:
        shifted = (_shift_origins(argument, origins) for argument in arguments)
        return replaced(form, dict(zip(placeholders(term.arity), shifted, strict=True)))

    return {written.replace(curve, applied): sympy.S.One}


def _as_laplacian(term: sympy.Expr, scope: Scope) -> sympy.Expr:
    """Write an even derivative on a straight line, such as u_xx, as an iterated Laplacian."""
    is_line = len(scope.space) == 1 and not scope.geometry.is_curved
    if not (is_line and isinstance(term, sympy.Derivative) and set(term.variables) == {scope.coordinates[0]}):
        return term
    return term if term.derivative_count % 2 else iterated_laplacian(term.expr, term.derivative_count // 2)


class Statements:
    """Writes the equations of one law in vector calculus. `scope` has the geometry that was found."""

    def __init__(self, expansion: Expansion, scope: Scope) -> None:
        self.expansion, self.law, self.scope = expansion, expansion.law, scope

    def _written(self, field: str, name: str) -> dict[Shape | None, sympy.Expr]:
        """Collect a field's terms as they are written for `name`: by shape, or under None if known."""
        terms, written = self.law.dictionary.terms, {}
        for shape in dict.fromkeys(shape for _, shape in self.law.right_side(field)):
            term = terms[shape.term] if shape else None
            spellings = dict(term.written if term else self.law.dictionary.library.written)
            if name in spellings and (term.geometry if term else None) in (None, self.scope.geometry):
                written[shape] = spellings[name]
        return written

    def name_of(self, field: str) -> str:
        """Name the field's vector if all its components' terms are of vectors, or else the field."""
        vector = self.scope.vector_of(field)
        if not vector or not set(vector.components) <= set(self.law.dictionary.library.fields):
            return field
        is_whole = all(
            shape in self._written(component, vector.name)
            for component in vector.components
            for _, shape in self.law.right_side(component)
        )
        return vector.name if is_whole else field

    def has_nablas(self, field: str) -> bool:
        return self.name_of(field) != field or bool(self._written(field, field))

    def left(self, lhs: FieldDerivative) -> sympy.Expr:
        if (name := self.name_of(lhs.field)) == lhs.field:
            return to_fields(lhs, self.scope)
        return self.scope.derivative(self.scope.field(name), {TIME: lhs.orders[0]})

    def summands(self, field: str) -> Summands:
        """Return the right side for a field, or for its vector, as summands with their coefficients."""
        name, total = self.name_of(field), Summands()
        fields = self.scope.vector_of(name).components if name != field else (field,)  # type: ignore[union-attr]
        written = reduce(dict.__or__, (self._written(component, name) for component in fields))
        plain = self.expansion.terms(field, written) if name == field else {}
        pairs = [(_as_laplacian(to_fields(term, self.scope), self.scope), c) for term, c in plain.items()]
        for shape, term in written.items():
            pairs += _expand_shape(self.expansion, shape, term).items() if shape else [(term, sympy.S.One)]
        for term, coefficient in [*pairs, (eliminated_terms(name, self.scope), sympy.S.One)]:
            number, rest = term.as_coeff_Mul()
            total[rest] = total.get(rest, 0) + number * coefficient
        return {term: coefficient for term, coefficient in total.items() if coefficient != 0}
