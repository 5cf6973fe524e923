"""Canonical sympy to ansatz text and to LaTeX."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import sympy
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from symid.symbolic.curves import curve_latex, split_curve
from symid.symbolic.escaping import with_plain_letters
from symid.symbolic.products import is_about_origin
from symid.symbolic.reductions import Reduction, at
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator, curl, div, dot, grad, laplacian
from symid.symbolic.vocabulary import derivative_order

Digits = int | Callable[[float], int | None] | None


def to_text(expression: sympy.Basic, scope: Scope, digits: Digits = None) -> str:
    """Write an expression or equation as ansatz text, which by default parses back to exactly the same.

    `digits` sets the significant digits of floats: one count for all, or a function of the float's magnitude.
    A float without a count keeps its full precision.
    """
    return _TextPrinter(scope, digits).doprint(expression)


def to_latex(
    expression: sympy.Basic, scope: Scope, digits: Digits = None, numbers: Mapping[float, str] | None = None
) -> str:
    """Write an expression or equation as LaTeX, with derivatives as subscripts. `digits` is as in `to_text`.

    `numbers` has the LaTeX of some floats, by their magnitude.
    """
    printer = _LatexPrinter(scope, digits)
    printer.numbers = numbers or {}
    return with_plain_letters(printer.doprint(expression))


def format_float(value: float, digits: Digits = None) -> str:
    """Format a float to so many significant digits, with trailing zeros, since they tell the precision."""
    if callable(digits):
        digits = digits(abs(value))
    if digits is None:
        return repr(value)
    mantissa, _, exponent = f"{value:#.{max(digits, 1)}g}".partition("e")
    if exponent and 0 < int(exponent) < 4:  # 570, and not 5.7e2
        return f"{float(f'{mantissa}e{exponent}'):.0f}"
    return mantissa.rstrip(".") + (exponent and f"e{int(exponent)}")


class _Layout:
    """What text and LaTeX share: the order of terms, and telling fields, curves and fluxes apart.

    The methods named ``_print_<class>`` are the hooks of sympy's printers.
    """

    NABLAS: ClassVar[dict[type, str]]
    POWERS: ClassVar[tuple[str, str]]
    DOT: ClassVar[str]
    SQUARE: ClassVar[str]
    BRACKETS: ClassVar[str]
    CALL: ClassVar[str]
    # Each printer spells these in its own way.
    _field: Callable[..., str]
    _curve: Callable[..., str]
    _flux: Callable[..., str]
    _fraction: Callable[..., str]
    _listed: Callable[..., str]

    def __init__(self, scope: Scope, digits: Digits) -> None:
        super().__init__()
        self._scope = scope
        self._digits = digits
        self._texts: dict[sympy.Basic, str] = {}

    def _print(self, expression: Any, **options: Any) -> str:
        if isinstance(expression, Operator):
            return self._operator(expression)
        if isinstance(expression, Reduction):
            place = expression.place.items() if isinstance(expression, at) else ()
            where = [f"{self._print(axis)}={self._print(value)}" for axis, value in place]
            parts = list(map(self._print, expression.args[:1] if where else expression.args))
            return self.CALL.format(expression.func.__name__, ", ".join(parts + where))
        # Sorting by text prints each part several times.
        if options or not isinstance(expression, sympy.Derivative | AppliedUndef):
            return self._printed(expression, **options)
        if expression not in self._texts:
            self._texts[expression] = self._printed(expression)
        return self._texts[expression]

    def _printed(self, expression: Any, **options: Any) -> str:
        if curve := split_curve(expression):
            function, orders, arguments = curve
            if function.name in self._scope.names:
                counts = Counter(dict(zip(self._scope.axes, orders, strict=True)))
                return self._field(function.name, counts, arguments)
            along_axes = isinstance(expression, sympy.Derivative) and all(
                variable.is_Symbol for variable in expression.variables
            )
            if not along_axes:
                return self._curve(function.name, orders, arguments)
        return super()._print(expression, **options)  # type: ignore[misc]

    def _print_Derivative(self, derivative: sympy.Derivative) -> str:
        orders = Counter(variable.name for variable in derivative.variables if variable.is_Symbol)
        if self._scope.is_field(derivative.expr):
            return self._field(derivative.expr.name, orders, derivative.expr.args)
        # sympy merges the derivative of g'(u) along x into one Derivative by u and x.
        primes = [variable for variable in derivative.variables if not variable.is_Symbol]
        return self._flux(sympy.Derivative(derivative.expr, *primes) if primes else derivative.expr, orders)

    def _operator(self, node: Operator) -> str:
        first, *others = node.args
        if node.order:
            power = 1
            while isinstance(node, laplacian) and isinstance(first, laplacian) and power < 3:
                first, power = first.args[0], power + 1
            sign = self.NABLAS[node.func] if power == 1 else self.POWERS[power - 2]
            return sign + self._operand(first)
        if not isinstance(node, dot):
            return self._listed(node.func.__name__, [self._print(argument) for argument in node.args])
        if first == others[0] and self._is_name(first.args[0] if isinstance(first, grad) else first):
            return self.SQUARE.format(self._print(first))
        if self._is_name(first) and isinstance(others[0], grad):
            advection = self._print(first) + self.DOT + self.NABLAS[grad].strip()
            return self.BRACKETS.format(advection) + self._operand(others[0].args[0])
        return self.BRACKETS.format(self._operand(first) + self.DOT + self._operand(others[0]))

    def _bracketed(self, expression: sympy.Expr) -> str:
        return self.BRACKETS.format(self._print(expression))

    def _is_name(self, expression: sympy.Expr) -> bool:
        return self._scope.is_field(expression) and expression.args == self._scope.coordinates

    def _operand(self, operand: sympy.Expr) -> str:
        is_rate = isinstance(operand, sympy.Derivative) and self._is_name(operand.expr)
        is_plain = self._is_name(operand) or is_rate or (isinstance(operand, Operator) and operand.order)
        return self._print(operand) if is_plain else self._bracketed(operand)

    def _print_Add(self, total: sympy.Add) -> str:
        def rank(summand: sympy.Expr) -> tuple:
            return *summand_rank(summand, self._scope), self._print(summand.as_coeff_Mul()[1])

        return _join_summands([self._print(summand) for summand in sorted(total.args, key=rank)])

    def _print_Mul(self, product: sympy.Expr) -> str:
        coefficient, factors = product.as_coeff_mul(rational=False)
        size = abs(coefficient)
        numbers = size.as_numer_denom() if size.is_Rational else (size, sympy.S.One)
        above, below = ([] if number is sympy.S.One else [number] for number in numbers)
        for factor in sorted(
            factors,
            key=lambda f: (factor_rank(f, self._scope), f.is_Add and not is_about_origin(f), self._print(f)),
        ):
            if _is_reciprocal(factor):
                below.append(sympy.Pow(factor.base, -factor.exp))
            else:
                above.append(factor)
        return ("-" if coefficient < 0 else "") + self._fraction(above or [sympy.S.One], below)

    def _shifts(self, arguments: Sequence[sympy.Expr]) -> str:
        """Print the arguments of a field that are not just the coordinate: ``x - 1, t - tau``."""
        return ", ".join(
            _join_summands([self._print(axis), self._print(argument - axis)])
            for axis, argument in zip(self._scope.coordinates, arguments, strict=True)
            if argument != axis
        )


def _is_reciprocal(factor: sympy.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Number and factor.exp < 0)


def _join_summands(summands: Sequence[str]) -> str:
    return summands[0] + "".join(f" - {s[1:]}" if s.startswith("-") else f" + {s}" for s in summands[1:])


class _TextPrinter(_Layout, StrPrinter):
    NABLAS = {grad: "∇", div: "∇·", curl: "∇×", laplacian: "∇²"}
    POWERS, DOT, SQUARE, BRACKETS = ("∇⁴", "∇⁶"), "·", "|{}|²", "({})"
    CALL = "{}({})"

    def _listed(self, name: str, arguments: list[str]) -> str:
        return f"[{', '.join(arguments)}]" if name == "vector" else f"{name}({', '.join(arguments)})"

    def _print_Pow(self, power: sympy.Pow) -> str:
        if isinstance(power.base, Operator):  # a nabla binds less tightly than a power
            return f"({self._print(power.base)})**({self._print(power.exp)})"
        return super()._print_Pow(power)

    def _field(self, name: str, orders: Counter[str], arguments: Sequence[sympy.Expr]) -> str:
        orders = +orders
        spelling = f"{name}_{''.join(sorted(orders.elements()))}" if orders else name
        if self._scope.read_field(spelling) != (name, orders):  # axis names that run together
            return self._flux(sympy.Function(name)(*arguments), orders)
        shifts = self._shifts(arguments)
        return f"{spelling}({shifts})" if shifts else spelling

    def _curve(self, name: str, orders: Sequence[int], arguments: Sequence[sympy.Expr]) -> str:
        marks = "'" * sum(orders) if len(orders) == 1 or not any(orders) else str(list(orders))
        return f"{name}{marks}({self.stringify(arguments, ', ')})"

    def _flux(self, inner: sympy.Expr, orders: Counter[str]) -> str:
        axes = [axis if order == 1 else f"{axis}, {order}" for axis, order in sorted(orders.items())]
        return f"diff({self._print(inner)}, {', '.join(axes)})"

    def _fraction(self, above: list[sympy.Expr], below: list[sympy.Expr]) -> str:
        top, bottom = (
            "*".join(f"({self._print(f)})" if f.is_Add or f.is_Mul else self._print(f) for f in factors)
            for factors in (above, below)
        )
        return top if not below else f"{top}/{bottom}" if len(below) == 1 else f"{top}/({bottom})"

    def _print_Float(self, number: sympy.Float) -> str:
        return format_float(float(number), self._digits)

    def _print_Relational(self, relation: sympy.Rel) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"

    def doprint(self, expression: sympy.Basic) -> str:
        sides = expression.args if isinstance(expression, sympy.Eq) else [expression]
        return " = ".join(self._print(side) for side in sides)

    def _print_Exp1(self, _: sympy.Expr) -> str:
        return "exp(1)"  # E is an ordinary name

    def _print_ImaginaryUnit(self, _: sympy.Expr) -> str:
        return "sqrt(-1)" if "I" in self._scope.fields + self._scope.space else "I"

    def _print_Pi(self, _: sympy.Expr) -> str:
        return "acos(-1)" if "pi" in self._scope.fields + self._scope.space else "pi"


class _LatexPrinter(_Layout, LatexPrinter):
    NABLAS = {grad: r"\nabla ", div: r"\nabla\cdot ", curl: r"\nabla\times ", laplacian: r"\nabla^{2} "}
    POWERS, DOT, SQUARE = (r"\nabla^{4} ", r"\nabla^{6} "), r"\cdot ", r"\left|{}\right|^{{2}}"
    BRACKETS, CALL = r"\left({}\right)", r"\operatorname{{{}}}\left({}\right)"
    numbers: Mapping[float, str]

    def _listed(self, name: str, arguments: list[str]) -> str:
        if name == "cross" and arguments[0] == "1":
            return rf"\hat{{z}}\times {arguments[1]}"
        return self.BRACKETS.format((r",\ " if name == "vector" else r"\times ").join(arguments))

    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> str:
        """Set a name of several letters so that it is no product: vx as v_x, Du as D_u, and Br upright."""
        text = str(super()._print_Symbol(symbol, style))
        if len(text) < 2 or not text.isalpha():
            return text
        is_component = text[1:] in self._scope.space and text[0] not in self._scope.names
        is_of_field = text[1:] in self._scope.fields and text[0] in "DKkrv"  # Sc and Sh are numbers' names
        if is_component or (is_of_field and text not in self._scope.names):
            return f"{text[0]}_{{{self._print(sympy.Symbol(text[1:]))}}}"
        return rf"\mathrm{{{text}}}"

    def _field(self, name: str, orders: Counter[str], arguments: Sequence[sympy.Expr]) -> str:
        text = self._print(sympy.Symbol(name))
        if name not in self._scope.fields:
            text = rf"\mathbf{{{text}}}"
        if subscript := self._subscript(orders):
            text = f"{text if text.isalpha() else f'{{{text}}}'}_{{{subscript}}}"
        shifts = self._shifts(arguments)
        return rf"{text}{{\left({shifts}\right)}}" if shifts else text

    def _subscript(self, orders: Counter[str]) -> str:
        axes = sorted(orders.elements())
        gap = "" if all(len(axis) == 1 for axis in axes) else r"\,"
        return gap.join(self._print(sympy.Symbol(axis)) for axis in axes)

    def _curve(self, name: str, orders: Sequence[int], arguments: Sequence[sympy.Expr]) -> str:
        return curve_latex(self, name, orders, arguments)

    def _flux(self, inner: sympy.Expr, orders: Counter[str]) -> str:
        return rf"\partial_{{{self._subscript(orders)}}}\left({self._print(inner)}\right)"

    def _fraction(self, above: list[sympy.Expr], below: list[sympy.Expr]) -> str:
        def product(factors: list[sympy.Expr]) -> str:
            if below and len(factors) == 1:
                return self._print(factors[0])
            return r"\,".join(self._bracketed(f) if f.is_Add else self._print(f) for f in factors)

        return rf"\frac{{{product(above)}}}{{{product(below)}}}" if below else product(above)

    def _print_Pow(self, power: sympy.Pow) -> str:
        if _is_reciprocal(power):
            return self._fraction([sympy.S.One], [sympy.Pow(power.base, -power.exp)])
        if power.exp is sympy.S.Half:
            return rf"\sqrt{{{self._print(power.base)}}}"
        base = self._print(power.base)
        is_unit = power.base.is_Symbol or isinstance(power.base, sympy.Abs) or split_curve(power.base)
        if not is_unit or "^" in base:
            base = self._bracketed(power.base)
        return f"{base}^{{{self._print(power.exp)}}}"

    def _print_Float(self, number: sympy.Float) -> str:
        if abs(float(number)) in self.numbers:
            return "-" * bool(number < 0) + self.numbers[abs(float(number))]
        mantissa, _, exponent = format_float(float(number), self._digits).partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def _print_convolve(self, convolution: sympy.Expr) -> str:
        parts = [self._bracketed(part) if part.is_Add else self._print(part) for part in convolution.args]
        return rf"\left({parts[0]} \ast {parts[1]}\right)"


def in_order(terms: Iterable[sympy.Expr], scope: Scope) -> list[sympy.Expr]:
    """Sort terms as the summands of a printed equation are."""
    return sorted(terms, key=lambda term: (summand_rank(term, scope), str(term)))


def summand_rank(summand: sympy.Expr, scope: Scope) -> tuple[bool, int, float]:
    """Sort summands by order of derivative, then by degree. A negative constant goes last: ``u - 1``."""
    negative_constant = not summand.has(*scope.coordinates) and bool(summand.as_coeff_Mul()[0] < 0)
    return negative_constant, _order(summand, scope), _degree(summand, scope)


@lru_cache(maxsize=1024)
def factor_rank(factor: sympy.Expr, scope: Scope) -> tuple[int, int]:
    """Sort factors by order of derivative, then as number, constant, coordinate, curve, scalar, other."""
    base = factor.base if factor.is_Pow else factor
    kinds = (
        factor.is_number,
        not factor.has(*scope.coordinates),
        not _degree(factor, scope),
        not scope.is_field(base) and split_curve(base) is not None,
        isinstance(base, dot),
        scope.is_field(base) and base.name in scope.fields,
        True,
    )
    return _order(factor, scope), kinds.index(True)


@lru_cache(maxsize=1024)
def _order(expression: sympy.Expr, scope: Scope) -> int:
    """Return the order of derivative along the axes, not counting the primes on a curve."""
    if (curve := split_curve(expression)) and curve[0].name not in scope.names:
        return max(_order(argument, scope) for argument in curve[2])
    if isinstance(expression, sympy.Derivative | sympy.Subs | Operator):
        return derivative_order(expression)
    return max((_order(part, scope) for part in expression.args), default=0)


@lru_cache(maxsize=1024)
def _degree(expression: sympy.Expr, scope: Scope) -> float:
    """Return the degree in the fields, or for what is not a polynomial a rough stand-in."""
    if scope.is_field(expression):
        return 1
    if expression.is_Pow and expression.exp.is_Number:
        return _degree(expression.base, scope) * abs(float(expression.exp))
    degrees = [_degree(part, scope) for part in expression.args]
    return sum(degrees) if expression.is_Mul or isinstance(expression, dot) else max(degrees, default=0)
