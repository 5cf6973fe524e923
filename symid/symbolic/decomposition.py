"""Takes canonical equations apart into terms, and refuses those that cannot be fitted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.curves import MAX_CURVE_ARGUMENTS, convolve
from symid.symbolic.field_derivatives import (
    FieldDerivative,
    Orders,
    add_orders,
    derivatives_in,
    flattened,
    summands,
    to_fields,
    total_derivative,
    unit_orders,
    with_derivative,
)
from symid.symbolic.flux_form import as_flux
from symid.symbolic.library import NO_CONSTANTS, Constants, Library, Part, Term, describe
from symid.symbolic.printing import to_text
from symid.symbolic.products import split_number
from symid.symbolic.scope import Scope
from symid.symbolic.solenoidal import with_transport
from symid.symbolic.vector_calculus import in_components
from symid.symbolic.written import written_terms


class _Outer(sympy.Function):
    """An outer derivative while an equation is taken apart: (operand, *orders)."""


class _Decomposer:
    """Takes the right side of one equation apart."""

    def __init__(self, field: str, scope: Scope) -> None:
        self.field, self.scope = field, scope
        self.coordinates = scope.known_symbols

    def flatten(self, expression: sympy.Expr) -> sympy.Expr:
        """Replace fields and their derivatives by flat symbols, and other derivatives by `_Outer`."""
        return flattened(expression, self.scope, lambda operand, orders: _Outer(operand, *orders))

    def refuse(self, summand: sympy.Expr, advice: str) -> NoReturn:
        restored = summand.replace(
            _Outer,
            lambda operand, *orders: with_derivative(to_fields(operand, self.scope), orders, self.scope),
        )
        raise InputError(
            f"Cannot fit the term {to_text(to_fields(restored, self.scope), self.scope)}: {advice}"
        )

    def varies(self, expression: sympy.Expr) -> bool:
        return any(isinstance(s, FieldDerivative) or s in self.coordinates for s in expression.free_symbols)

    def constants_in(self, *expressions: sympy.Expr) -> set[sympy.Symbol]:
        symbols = {symbol for expression in expressions for symbol in expression.free_symbols}
        return {symbol for symbol in symbols - self.coordinates if not isinstance(symbol, FieldDerivative)}

    def without_outer(self, expression: sympy.Expr) -> sympy.Expr:
        return expression.replace(
            _Outer, lambda operand, *orders: total_derivative(operand, tuple(map(int, orders)), self.scope)
        )

    def is_weighted(self, summand: sympy.Expr, flux: sympy.Expr) -> bool:
        """Return whether a summand is a flux times a control, or a curve's flux times coordinates."""
        weight = summand / flux
        if not isinstance(flux, _Outer) or derivatives_in(weight):
            return False
        return not weight.has(*self.scope.coordinates) or (
            flux.has(AppliedUndef) and not weight.has(AppliedUndef)
        )

    def by_parts(self, weight: sympy.Expr, flux: sympy.Expr) -> sympy.Expr:
        """Move a weight c into a flux by the product rule along its first axis a: c G_a = (c G)_a - c_a G."""
        operand, *orders = flux.args
        axis = next(index for index, order in enumerate(orders) if order)
        step = unit_orders(len(orders))[axis]
        rest = [order - taken for order, taken in zip(orders, step, strict=True)]
        inner = _Outer(operand, *rest) if any(rest) else operand
        return _Outer(weight * inner, *step) - weight.diff(sympy.Symbol(self.scope.array_axes[axis])) * inner

    def read(self, expression: sympy.Expr, outer: Orders) -> list[tuple[sympy.Expr, Part]]:
        """Split an expression into pairs of an unknown (1, constants or a function class) and its part."""
        pairs = []
        for summand in summands(expression):
            factors = sympy.Mul.make_args(summand)
            varying = [factor for factor in factors if self.varies(factor)]
            fluxes = [factor for factor in varying if factor.has(_Outer)]
            if len(varying) == 1 and isinstance(varying[0], _Outer):
                operand, *orders = varying[0].args
                pairs += self.read(summand / varying[0] * operand, add_orders(outer, tuple(map(int, orders))))
            elif len(fluxes) == 1 and self.is_weighted(summand, fluxes[0]):
                pairs += self.read(self.by_parts(summand / fluxes[0], fluxes[0]), outer)
            elif any(node.has(AppliedUndef) for node in summand.atoms(_Outer)):
                self.refuse(
                    summand, "a flux of an unknown curve can only be multiplied by what is not a field."
                )
            elif summand.has(_Outer):
                pairs += self.read(self.without_outer(summand), outer)
            elif summand != 0:
                pairs.append(self.read_product(summand, outer))
        return pairs

    def read_product(self, product: sympy.Expr, outer: Orders) -> tuple[sympy.Expr, Part]:
        factors = sympy.Mul.make_args(product)
        curves = [f for f in factors if isinstance(f, AppliedUndef | convolve)]
        others = [f for f in factors if f not in curves]
        known, unknown = sympy.sift(others, lambda f: bool(f.is_number or self.varies(f)), binary=True)
        factor, constant = sympy.Mul(*known), sympy.Mul(*unknown)
        if len(curves) > 1 or factor.has(AppliedUndef, convolve):
            self.refuse(
                product,
                "an unknown curve must enter once, as a plain factor. Write one curve in its place, such as "
                "f(u) or h(u, v). For a flux, write diff(g(u), x) and leave the derivative unevaluated.",
            )
        if inside := self.constants_in(factor):
            self.refuse(
                product,
                f"it is not linear in {', '.join(sorted(map(str, inside)))}. Write an unknown curve such as "
                "f(u) in its place, or fix these constants.",
            )
        for symbol in constant.free_symbols if factor.is_number and not curves else ():
            for field in self.scope.fields:
                meant = f"{field}_{symbol.name.removeprefix(field)}"
                if symbol.name.startswith(field) and self.scope.read_field(meant):
                    self.refuse(product, f"{symbol} is not in the data. Did you mean {meant}?")
        if not curves:
            return constant, Part(self.field, outer, factor)
        if isinstance(curves[0], convolve):
            return self.read_convolution(product, curves[0], constant * factor, outer)
        if constant != 1:
            self.refuse(product, f"the curve would absorb {constant}. Leave {constant} out.")
        arguments = curves[0].args
        if any(a.has(AppliedUndef) or not self.varies(a) for a in arguments) or self.constants_in(*arguments):
            self.refuse(
                product, "the argument of an unknown curve must be known. Use fields and coordinates."
            )
        if len(arguments) > MAX_CURVE_ARGUMENTS or len(set(arguments)) < len(arguments):
            self.refuse(
                product,
                f"a curve takes at most {MAX_CURVE_ARGUMENTS} different arguments. Split it into a sum.",
            )
        return curves[0].func, Part(self.field, outer, factor, arguments)

    def read_convolution(
        self, product: sympy.Expr, convolution: sympy.Expr, factor: sympy.Expr, outer: Orders
    ) -> tuple[sympy.Expr, Part]:
        kernel, operand = convolution.args
        lags = {sympy.Symbol(axis) for axis in self.scope.space}
        is_kernel = isinstance(kernel, AppliedUndef) and set(kernel.args) <= lags
        is_known = not (operand.has(AppliedUndef) or self.constants_in(operand, factor))
        if not (is_kernel and is_known) or len(kernel.args) > MAX_CURVE_ARGUMENTS:
            self.refuse(
                product, "write convolve(K(x), u), with an unknown kernel in space and a known operand."
            )
        number, multiplier = split_number(factor)
        part = Part(self.field, outer, number * operand, kernel.args, kernel=True, multiplier=multiplier)
        return kernel.func, part


def _read_lhs(lhs: sympy.Expr, scope: Scope) -> tuple[FieldDerivative, Term | None]:
    """Return the derivative on a left side, and the term of its transformation if it has one."""
    flat = _Decomposer("", scope).flatten(lhs)
    declared = flat if isinstance(flat, AppliedUndef) and len(flat.args) == 1 else None
    derivative = declared.args[0] if declared is not None else flat
    if isinstance(derivative, FieldDerivative) and not any(derivative.orders[1:] + derivative.shifts[1:]):
        is_rate = derivative.orders[0] in (1, 2) and derivative.shifts[0] == 0
        if is_rate or (derivative.orders[0] == 0 and derivative.shifts[0] > 0):
            if declared is None:
                return derivative, None
            part = Part(derivative.field, (0,) * len(derivative.orders), sympy.S.One, (derivative,))
            return derivative, Term(declared.name, (part,), transforms_lhs=True)
    name = (*scope.fields, "u")[0]
    raise InputError(
        f"The left side {to_text(lhs, scope)} must hold {name}_t, {name}_tt or {name}(t + 1) of one field, "
        f"with a constant coefficient, or be a transformation of one, such as Phi0({name}_t)."
    )


def _with_controls_inside(part: Part, scope: Scope) -> Part:
    """Write P*u*u_x as d/dx (P*u**2/2), since a control P is constant to every derivative."""
    controls = set(map(sympy.Symbol, scope.controls))
    weight, rest = part.factor.as_independent(*part.factor.free_symbols - controls, as_Add=False)
    in_arguments = {symbol for argument in part.arguments for symbol in argument.free_symbols}
    if not (weight.free_symbols or in_arguments) or in_arguments - controls or part.carrier:
        return part
    outer, flux = as_flux(rest, part.outer)
    return replace(part, outer=outer, factor=weight * flux)


def _conservative_parts(parts: Sequence[Part], scope: Scope) -> tuple[Part, ...]:
    """Collect the parts of one unknown, each in the form that is least sensitive to noise."""
    merged = _collect(parts)
    if not (scope.vectors or scope.controls):
        return merged
    return _collect([_with_controls_inside(part, scope) for part in with_transport(merged, scope)])


def parts_of(written: sympy.Expr, name: str, scope: Scope) -> tuple[Part, ...]:
    """Return the parts of a term with at most one unknown, in the equation of the field or vector `name`."""
    parts = []
    for equation in in_components(sympy.Eq(scope.field(name), written, evaluate=False), scope):
        reader = _Decomposer(equation.lhs.name, scope)
        parts += [part for _, part in reader.read(reader.flatten(equation.rhs), (0,) * len(scope.axes))]
    return _conservative_parts(parts, scope)


def _check_causal(lhs: FieldDerivative, parts: Sequence[Part], scope: Scope) -> None:
    for part in parts:
        for derivative in derivatives_in(part.factor, *part.arguments):
            order = derivative.orders[0] + part.outer[0]
            repeats_lhs = (
                order >= lhs.orders[0]
                and derivative.shifts[0] >= lhs.shifts[0]
                and derivative.field == lhs.field
                and not (order == lhs.orders[0] > 0 and any(add_orders(derivative.orders, part.outer)[1:]))
            )
            if repeats_lhs or derivative.shifts[0] > lhs.shifts[0]:
                term = describe(Term("f", (part,)), scope)
                raise InputError(
                    f"The term {term} holds the left side, "
                    f"{to_text(to_fields(lhs, scope), scope)}, or something later than it. "
                    "The right side may only use the present, the past, and derivatives of "
                    "the left side in space."
                )


def _collect(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Add up parts that differ only in a number, and order them whatever the order of writing."""
    weights: dict[Part, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    for part in parts:
        number, rest = part.factor.as_coeff_Mul()
        weights[replace(part, factor=rest)] += number
    return tuple(sorted((replace(p, factor=p.factor * w) for p, w in weights.items() if w != 0), key=repr))


def _with_independent_constants(terms: Sequence[Term]) -> list[Term]:
    """Fold each constant term that is a sum of others into their coefficients.

    In r u (1 - u/K)(u - a), both r and a r/K multiply u², so the data gives only r + a r/K.
    """
    constant = sorted((term for term in terms if term.constant is not None), key=lambda t: len(t.parts))
    weights = [
        {
            replace(part, factor=rest): number
            for part in t.parts
            for number, rest in [part.factor.as_coeff_Mul()]
        }
        for t in constant
    ]
    rows = dict.fromkeys(part for term in weights for part in term)
    if len(rows) == sum(map(len, weights)):
        return list(terms)
    matrix = sympy.Matrix([[sympy.Rational(str(term.get(part, 0))) for term in weights] for part in rows])
    echelon, pivots = matrix.rref()
    sums = echelon * sympy.Matrix([term.constant for term in constant])
    kept = [
        replace(constant[p], name=str(total), constant=total) for p, total in zip(pivots, sums, strict=False)
    ]
    return [term for term in terms if term.constant is None] + kept


def _connected_groups(links: list[set[str]], fields: list[str]) -> list[set[str]]:
    """Partition the fields into the connected components that the `links` make."""
    groups = [{field} for field in fields]
    for touched in links:
        joined = set().union(*(group for group in groups if group & touched))
        groups = [group for group in groups if not group & touched] + [joined]
    return sorted(groups, key=lambda group: min(map(fields.index, group)))


def libraries_from(
    equations: Sequence[sympy.Eq],
    scope: Scope,
    written: Sequence[sympy.Eq] = (),
    constants: Constants = NO_CONSTANTS,
) -> list[Library]:
    """Split canonical equations into a library for each set of them that shares unknowns.

    `written` are the same equations in vector calculus.
    """
    spellings, formulas = written_terms(written, scope), constants.formulas
    left: dict[str, FieldDerivative] = {}
    terms: list[Term] = []
    parts: dict[sympy.Expr, list[Part]] = defaultdict(list)
    for equation in equations:
        lhs, transformation = _read_lhs(equation.lhs, scope)
        if lhs.field in left:
            raise InputError(f"The ansatz has two equations for {lhs.field}. Keep one.")
        left[lhs.field] = lhs
        terms += [transformation] if transformation else []
        reader = _Decomposer(lhs.field, scope)
        pairs = reader.read(reader.flatten(equation.rhs), (0,) * len(scope.array_axes))
        _check_causal(lhs, [part for _, part in pairs], scope)
        for unknown, part in pairs:
            parts[unknown].append(part)
    known = _conservative_parts(parts.pop(sympy.S.One, []), scope)
    for unknown, places in parts.items():
        roles = {(len(part.arguments), part.kernel) for part in places}
        if len(roles) > 1 or any(term.name == str(unknown) for term in terms):
            raise InputError(
                f"The ansatz uses {unknown} in two different ways. Give each use a name of its own."
            )
        if merged := _conservative_parts(places, scope):
            constant = None if merged[0].arguments else unknown
            terms.append(Term(str(unknown), merged, written=spellings.get(unknown, ()), constant=constant))
    terms = _with_independent_constants(terms)
    links = [term.fields for term in terms]
    links += filter(None, (left.keys() & vector.components for vector in scope.vectors))
    sharing: dict[str, set[str]] = defaultdict(set)
    for term in terms:
        symbols = term.constant.free_symbols if term.constant else set()
        for name in formulas[term.name].names if term.name in formulas else map(str, symbols):
            sharing[name] |= term.fields
    links += sharing.values()
    terms.sort(key=lambda term: (term.arity, repr(term.parts), term.name))
    return [
        Library(
            scope,
            tuple(derivative for field, derivative in left.items() if field in group),
            tuple(part for part in known if part.field in group),
            tuple(term for term in terms if term.parts[0].field in group),
            written=spellings.get(sympy.S.One, ()),
            constants=constants,
        )
        for group in _connected_groups(links, list(left))
    ]
