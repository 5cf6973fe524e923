"""What each name, call and power in an ansatz means. Text and users' sympy are both read through this."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic import limits
from symid.symbolic.curves import convolve, curve_derivative, split_curve
from symid.symbolic.products import is_about_origin
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import VECTOR_OPERATORS, Operator, grad, vector

CONSTANTS = {"I": sympy.I, "pi": sympy.pi}
_SYMPY_NAMES = (
    "exp log sqrt sin cos tan cot sec csc asin acos atan acot atan2 sinh cosh tanh coth sech csch "
    "asinh acosh atanh erf erfc Abs sign conjugate re im arg Max Min Heaviside DiracDelta"
)
# A familiar spelling that was missing here would silently become an unknown curve.
_OTHER_SPELLINGS = {
    "abs": "Abs",
    "max": "Max",
    "min": "Min",
    "ln": "log",
    "conj": "conjugate",
    "heaviside": "Heaviside",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
}
KNOWN_FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    **{name: getattr(sympy, name) for name in _SYMPY_NAMES.split()},
    **{spelling: getattr(sympy, name) for spelling, name in _OTHER_SPELLINGS.items()},
    "log10": lambda value: sympy.log(value, 10),
}
OPERATORS = ("diff", "Derivative", "convolve", *VECTOR_OPERATORS)
# As unknown curves, these would fit something else than was meant.
_UNSUPPORTED_OPERATORS = (
    "nabla",
    "Laplacian",
    "laplace",
    "Integral",
    "integrate",
    "rot",
    "divergence",
    "gradient",
)


class Vocabulary:
    """Builds canonical sympy for one ansatz, and sees to it that each unknown is used in one way only.

    Errors give the cause alone; the caller adds the term in which it arose. `unmeasured` has the names that
    were differentiated, though the data lacks them.
    """

    def __init__(self, scope: Scope, curves: Mapping[str, Any] | None = None) -> None:
        self.scope = scope
        self._curves = dict(curves or {})
        self._arities: dict[str, int] = {}
        self.unmeasured: list[str] = []

    def name(self, name: str) -> sympy.Expr:
        """Read a bare name: a field or its derivative, a coordinate, a control, I, pi or an unknown."""
        _check_spelling(name)
        if axis := self.scope.axis_named(name):
            return sympy.Symbol(axis)
        if self.scope.read_field(name):
            return self.call(name, self.scope.coordinates)
        if name in self.scope.controls:
            return sympy.Symbol(name)
        if name in CONSTANTS:
            return CONSTANTS[name]
        if name in OPERATORS or name in self._curves:
            raise InputError(f"{name} needs an argument, as in {name}(...)")
        self._declare_unknown(name, 0)
        return sympy.Symbol(name)

    def is_reduction(self, name: str) -> bool:
        """Return whether a call of this name is `mean` or `at`, and no field or fitted curve."""
        return name in ("mean", "at") and name not in self._curves and name not in self.scope.names

    def call(self, name: str, arguments: Sequence[sympy.Expr], orders: Sequence[int] = ()) -> sympy.Expr:
        """Read a name with arguments. `orders` says how often a curve is differentiated by each of them."""
        _check_spelling(name)
        if not 1 <= len(arguments) <= limits.MAX_ARGUMENTS:
            raise InputError(f"{name}(...) needs between 1 and {limits.MAX_ARGUMENTS} arguments")
        if self.scope.axis_named(name):
            raise InputError(f"{name} is a coordinate, not a function; write {name}*(...) for a product")
        if name in self.scope.controls:
            raise InputError(f"{name} is a control, not a function; write {name}*(...) for a product")
        # A PIV file may well have a field called div or curl.
        is_operator = name in VECTOR_OPERATORS and arguments[0].has(AppliedUndef)
        field = None if is_operator else self.scope.read_field(name)
        if not (field or name in KNOWN_FUNCTIONS or name in OPERATORS):
            return self._curve(name, arguments, orders)
        if any(orders):
            raise InputError(f"only a curve takes a prime; write a derivative of {name} with diff(..., x)")
        if field:
            limits.check_order(field[1].total())
            return self.scope.derivative(self._shifted_field(field[0], arguments), field[1])
        if name in VECTOR_OPERATORS:
            return self._operator(VECTOR_OPERATORS[name], arguments)
        if name == "convolve":
            return self._convolve(arguments)
        if name in OPERATORS:
            return self.diff(arguments[0], _count_variables(arguments[1:]))
        return _known_function(name, arguments)

    def diff(self, expression: sympy.Expr, counts: Mapping[sympy.Expr, int]) -> sympy.Expr:
        """Build an unevaluated derivative along axes, or the derivative of a curve by its own arguments."""
        limits.check_order(sum(counts.values()) + derivative_order(expression))
        if set(counts) <= set(self.scope.coordinates):
            if not all(expression.has(variable) for variable in counts):
                raise self._nothing_to_differentiate(expression)
            return self.scope.differentiated(expression, {axis.name: n for axis, n in counts.items()})
        if along_axes := {v: n for v, n in counts.items() if v in self.scope.coordinates}:
            by_arguments = {v: n for v, n in counts.items() if v not in along_axes}
            return self.diff(self.diff(expression, by_arguments), along_axes)
        curve = split_curve(expression)
        if curve and curve[0].name not in self.scope.fields and set(counts) <= set(curve[2]):
            function, orders, arguments = curve
            added = [order + counts.get(a, 0) for order, a in zip(orders, arguments, strict=True)]
            return curve_derivative(function, added, arguments)
        stranger = next(variable for variable in counts if variable not in self.scope.coordinates)
        raise InputError(f"the data has no axis {stranger} (its axes: {', '.join(self.scope.axes)})")

    def _operator(self, kind: type[Operator], arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        if kind is not vector and len(arguments) not in kind.nargs:
            raise InputError(f"{kind.__name__} takes {'one argument' if kind.order else 'two arguments'}")
        if not self.scope.space:
            raise InputError("the data has no space axis")
        if kind.order:
            if not arguments[0].has(*self.scope.coordinates[:-1]):
                raise self._nothing_to_differentiate(arguments[0], may_be_unmeasured=kind is grad)
            self.scope.geometry.metric(self.scope.space)
            limits.check_order(kind.order + derivative_order(arguments[0]))
        return kind(*arguments)

    def _nothing_to_differentiate(self, expression: sympy.Expr, may_be_unmeasured: bool = True) -> InputError:
        fields, advice = ", ".join(self.scope.names), ""
        if expression.is_Symbol and expression not in self.scope.coordinates:
            self.unmeasured += [expression.name] * may_be_unmeasured
            advice = f'; if it is a vector, say so with vectors={{"{expression}": [...]}} (--vectors)'
        return InputError(
            f"{expression} does not vary in that direction (the data's fields: {fields})"
            + advice * (len(self.scope.space) > 1)
        )

    def _convolve(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        fields = [sympy.Function(name) for name in self.scope.fields]
        if len(arguments) == 2:
            kernel, signal = arguments
            if kernel.has(*self.scope.coordinates) and not kernel.has(*fields) and signal.has(*fields):
                return convolve(kernel, signal)
        raise InputError("convolve takes a kernel of the coordinates and then a field: convolve(K(x), u)")

    def _shifted_field(self, name: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        """Return a field at a point given by any of its arguments, in any order, each as axis + constant."""
        coordinates = self.scope.coordinates
        point: dict[sympy.Symbol, sympy.Expr] = {}
        for argument in arguments:
            axis = next((axis for axis in coordinates if argument.has(axis)), None)
            if axis is None or axis in point or (argument - axis).has(*coordinates):
                raise InputError(
                    f"each argument of the field {name} must be one of its axes "
                    f"({', '.join(self.scope.axes)}) plus a constant, as in {name}(t - 2); "
                    f"write {name}*(...) for a product"
                )
            point[axis] = argument
        return sympy.Function(name)(*[point.get(axis, axis) for axis in coordinates])

    def _curve(self, name: str, arguments: Sequence[sympy.Expr], orders: Sequence[int]) -> sympy.Expr:
        if name in _UNSUPPORTED_OPERATORS:
            raise InputError(
                f"{name} is not in the notation; use diff, grad, div, curl, laplacian or convolve"
            )
        if name in CONSTANTS:
            raise InputError(f"{name} is a number, not a function; write {name}*(...) for a product")
        self._declare_unknown(name, len(arguments))
        function = self._curves.get(name) or sympy.Function(name)
        if len(arguments) not in function.nargs:
            raise InputError(f"the curve {name} does not take {len(arguments)} argument(s)")
        if not any(orders):
            return function(*arguments)
        if len(orders) != len(arguments):
            raise InputError(f"give one order for each argument, as in {name}'(u) or {name}[1, 0](u, v)")
        limits.check_order(sum(orders))
        return curve_derivative(function, orders, arguments)

    def _declare_unknown(self, name: str, arity: int) -> None:
        if name not in self._arities:
            self._refuse_mistyped_derivative(name)
        if (earlier := self._arities.setdefault(name, arity)) != arity:
            roles = [f"a curve of {n} argument(s)" if n else "a constant" for n in (earlier, arity)]
            raise InputError(f"{name} is used both as {roles[0]} and as {roles[1]}; rename one of them")

    def _refuse_mistyped_derivative(self, name: str) -> None:
        """Keep u_z without an axis z, or w_x without a field w, from passing as unknown constants."""
        stem, _, subscript = name.rpartition("_")
        advice = f"if {name} is meant as an unknown, write it without the underscore"
        if subscript.isalpha() and self.scope.read_field(stem):
            axes = ", ".join(self.scope.axes)
            if not self.scope.space:
                advice = f"one curve needs its place, as in --at {subscript[0]}=30 (at=); {advice}"
            raise InputError(f"the subscript {subscript} is not made of the data's axes ({axes}); {advice}")
        if stem and self.scope.read_subscript(subscript):
            self.unmeasured.append(stem)
            fields = ", ".join(self.scope.fields)
            raise InputError(f"the data has no field {stem} (its fields: {fields}); {advice}")


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Return ``base**exponent``, or refuse one beyond the limits."""
    if is_about_origin(exponent) and (base.is_Float or isinstance(base, sympy.exp)):
        # An exponential about an origin. With such a base, sympy never works out a huge exact number.
        return sympy.Pow(base, exponent, evaluate=False)
    limits.check_exponent(exponent)
    limits.check_hidden_powers(exponent)
    raised = base**exponent
    for factor in sympy.Mul.make_args(raised):
        if factor.is_Pow:  # sympy has merged nested powers by now
            limits.check_exponent(factor.exp)
    limits.check_numbers(raised)
    return raised


def derivative_order(expression: sympy.Basic) -> int:
    """Return the highest order of derivative that would appear if all outer ones were carried out."""
    if isinstance(expression, sympy.Derivative):
        return int(expression.derivative_count) + derivative_order(expression.expr)
    outer = expression.order if isinstance(expression, Operator) else 0
    return outer + max(map(derivative_order, expression.args), default=0)


def _check_spelling(name: str) -> None:
    # lambdify writes names into source code, so anything but an identifier could run.
    if not name.isidentifier() or len(name) > limits.MAX_NAME_LENGTH:
        raise InputError(
            f"a name consists of at most {limits.MAX_NAME_LENGTH} letters, digits and underscores"
        )


def _known_function(name: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    if name == "exp":
        limits.check_hidden_powers(arguments[0])
    if name == "sqrt" and len(arguments) > 1:  # sympy would take the second for an option
        raise InputError("sqrt takes one argument")
    try:
        call = KNOWN_FUNCTIONS[name](*arguments)
    except (TypeError, ValueError):
        raise InputError(f"{name} cannot take these arguments") from None
    limits.check_numbers(call)
    return call


def _count_variables(arguments: Sequence[sympy.Expr]) -> Counter[sympy.Expr]:
    """Read the orders after the first argument of diff: ``x, 2, y`` is twice by x and once by y."""
    counts: Counter[sympy.Expr] = Counter()
    previous = None
    for argument in arguments:
        if not argument.is_number:
            counts[argument] += 1
            previous = argument
        elif previous is not None and argument.is_Integer and argument > 0:
            counts[previous] += int(argument) - 1
            previous = None
        else:
            raise InputError("an order is a positive whole number after its axis, as in diff(u, x, 2)")
    if not counts:
        raise InputError("diff needs an axis, as in diff(u, x)")
    return counts
