"""Curves inside sympy expressions: fitted splines, derivatives of curves, and convolution."""

from __future__ import annotations

import copyreg
import itertools
import keyword
import math
import weakref
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef, FunctionClass

from symid.errors import InputError

if TYPE_CHECKING:
    from scipy.interpolate import NdBSpline

MAX_CURVE_ARGUMENTS = 2  # a tensor spline in three has more coefficients than a movie can settle


class convolve(sympy.Function):  # in lower case, as sympy prints a function by the name of its class
    """``convolve(K(x), u)`` is the integral of K(s) u(x - s) ds. A spline K is zero outside its support."""

    nargs = 2

    def _eval_derivative(self, variable: sympy.Symbol) -> sympy.Expr:
        kernel, signal = self.args
        # A coordinate inside the kernel stands for the variable of integration.
        if any(variable in call.args for call in signal.atoms(AppliedUndef)):
            return self.func(kernel, signal.diff(variable))
        changes = [(kernel.diff(variable), signal), (kernel, signal.diff(variable))]
        return sympy.Add(*[self.func(*pair) for pair in changes if 0 not in pair])


class SplineClass(FunctionClass):
    """The type of spline functions. It exists so that pickle can rebuild them from their data."""


class SplineFunction(sympy.Function, metaclass=SplineClass):
    """A spline, or a derivative of one, applied to arguments. `spline_function` makes the subclasses.

    Attributes:
        name: The curve's name, which its derivatives share.
        spline: The undifferentiated spline.
        orders: How often it is differentiated by each argument.
        support: The (low, high) of each argument, beyond which the curve continues linearly.
    """

    name: str
    spline: NdBSpline
    orders: tuple[int, ...]
    support: tuple[tuple[float, float], ...]

    @classmethod
    def evaluate(cls, *arguments: ArrayLike) -> np.ndarray:
        """Evaluate the spline at real arguments, which are broadcast against each other."""
        points = np.stack(np.broadcast_arrays(*map(np.real, arguments)), axis=-1, dtype=float)
        shape, points = points.shape[:-1], points.reshape(-1, len(arguments))
        nearest = np.clip(points, *np.transpose(cls.support))
        values = cls._inside(nearest, cls.orders)
        outside = np.flatnonzero((points != nearest).any(axis=1))
        if outside.size:
            values[outside] = cls._continued(nearest[outside], points[outside] - nearest[outside])
        return values.reshape(shape)

    @classmethod
    def _inside(cls, points: np.ndarray, orders: Sequence[int]) -> np.ndarray:
        if any(order > degree for order, degree in zip(orders, cls.spline.k, strict=True)):
            return np.zeros(len(points), dtype=cls.spline.c.dtype)
        return cls.spline(points, nu=orders)

    @classmethod
    def _continued(cls, edge: np.ndarray, excess: np.ndarray) -> np.ndarray:
        """Continue the spline, or its derivative, by its multilinear Taylor expansion about the edge."""
        per_argument = [
            [(0, 1.0), (1, beyond)] if order == 0 else [(order, (beyond == 0) | (order == 1))]
            for order, beyond in zip(cls.orders, excess.T, strict=True)
        ]
        choices = (zip(*choice, strict=True) for choice in itertools.product(*per_argument))
        terms = [math.prod(weights, start=cls._inside(edge, orders)) for orders, weights in choices]
        return np.sum(terms, axis=0)

    @classmethod
    def differentiated(cls, orders: Sequence[int]) -> type[SplineFunction]:
        """Return the spline function that is differentiated this often more by each argument."""
        total = tuple(old + new for old, new in zip(cls.orders, orders, strict=True))
        return _spline_class(cls.name, cls.spline, total)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        """Return the derivative by one argument, counted from 1, for sympy's chain rule."""
        return self.differentiated([int(i + 1 == argindex) for i in range(len(self.args))])(*self.args)

    def _eval_evalf(self, precision: int) -> sympy.Expr | None:
        if not all(argument.is_number and argument.is_real for argument in self.args):
            return None
        value = complex(self.evaluate(*map(float, self.args)))
        return sympy.Float(value.real) + sympy.I * value.imag

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return curve_latex(printer, self.name, self.orders, self.args) + (f"^{{{exp}}}" if exp else "")

    def _as_call(self, printer: Any) -> str:
        return f"{type(self).__name__}({', '.join(printer._print(argument) for argument in self.args)})"

    # Without these, sympy's printers would take a curve named gamma or beta for the special function.
    _sympystr = _numpycode = _pythoncode = _lambdacode = _mpmathcode = _as_call


# Equal splines share one class, so that a model equals its saved or pickled copy.
_SPLINE_CLASSES: weakref.WeakValueDictionary[tuple, type[SplineFunction]] = weakref.WeakValueDictionary()


def _spline_class(name: str, spline: NdBSpline, orders: tuple[int, ...]) -> type[SplineFunction]:
    key = (name, orders, spline.c.tobytes(), spline.c.shape, *(knots.tobytes() for knots in spline.t))
    if (known := _SPLINE_CLASSES.get(key)) is not None:
        return known
    support = tuple((float(t[k]), float(t[-k - 1])) for t, k in zip(spline.t, spline.k, strict=True))
    attributes = {"name": name, "spline": spline, "orders": orders, "support": support, "nargs": len(orders)}
    # lambdify writes the class's name into source code, so each derivative needs a legal name of its own.
    plain = not any(orders) and not keyword.iskeyword(name)
    identifier = name if plain else f"{name}_d{'_'.join(map(str, orders))}"
    function: Any = SplineClass(identifier, (SplineFunction,), attributes)
    function._imp_ = staticmethod(function.evaluate)
    _SPLINE_CLASSES[key] = function
    return function


def _reduce_spline_class(function: Any) -> Any:
    if function is SplineFunction:
        return function.__name__
    return _spline_class, (function.name, function.spline, function.orders)


copyreg.pickle(SplineClass, _reduce_spline_class)


def spline_function(name: str, spline: NdBSpline) -> type[SplineFunction]:
    """Wrap a spline as a sympy function that works through diff, latex, lambdify, evalf and pickle."""
    if not name.isidentifier():
        raise InputError(f"{name!r} cannot name a curve: use letters, digits and underscores.")
    if not 1 <= len(spline.t) <= MAX_CURVE_ARGUMENTS:
        raise InputError(
            f"The curve {name} has {len(spline.t)} arguments, but only one or two are supported."
        )
    return _spline_class(name, spline, (0,) * len(spline.t))


@cache
def _slot(index: int) -> sympy.Dummy:
    """Return the bound variable for an argument. With fresh ones, equal nested `Subs` would be unequal."""
    return sympy.Dummy("xi")


def curve_derivative(function: Any, orders: Sequence[int], arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    """Differentiate an unknown or spline curve by its arguments, as sympy's chain rule would write it."""
    if issubclass(function, SplineFunction):
        return function.differentiated(orders)(*arguments)
    slots, substitutions = list(arguments), {}
    for index, argument in enumerate(arguments):
        others = [*arguments[:index], *arguments[index + 1 :]]
        if orders[index] and (not argument._diff_wrt or any(other.has(argument) for other in others)):
            slots[index] = _slot(index)
            substitutions[slots[index]] = argument
    counts = [(slot, order) for slot, order in zip(slots, orders, strict=True) if order]
    call = sympy.Derivative(function(*slots), *counts) if counts else function(*slots)
    return sympy.Subs(call, tuple(substitutions), tuple(substitutions.values())) if substitutions else call


def split_curve(expression: sympy.Basic) -> tuple[Any, tuple[int, ...], tuple[sympy.Expr, ...]] | None:
    """Invert `curve_derivative`: return (function, orders, arguments), or None for anything else.

    A field is an undefined function too, so it is split like a curve.
    """
    if isinstance(expression, SplineFunction):
        return spline_function(expression.name, expression.spline), expression.orders, expression.args
    if isinstance(expression, AppliedUndef):
        return expression.func, (0,) * len(expression.args), expression.args
    if not isinstance(expression, sympy.Subs | sympy.Derivative):
        return None
    if (inner := split_curve(expression.expr)) is None:
        return None
    function, orders, arguments = inner
    if isinstance(expression, sympy.Subs):
        points = dict(zip(expression.variables, expression.point, strict=True))
        filled = [a.xreplace(points) if a.free_symbols & points.keys() else a for a in arguments]
        return function, orders, tuple(filled)
    variables = expression.variables
    # A variable that also hides inside another argument makes this a total derivative, not a partial one.
    if any(v not in arguments or sum(v in a.free_symbols for a in arguments) > 1 for v in variables):
        return None
    added = [variables.count(a) if a not in arguments[:i] else 0 for i, a in enumerate(arguments)]
    return function, tuple(old + new for old, new in zip(orders, added, strict=True)), arguments


def curve_latex(printer: Any, name: str, orders: Sequence[int], arguments: Sequence[sympy.Expr]) -> str:
    """Write a curve or its derivative in LaTeX: g''(u), or h^{(1,0)}(u, v) with two arguments."""
    head = printer._print(sympy.Symbol(name))
    if len(orders) == 1:
        head += "'" * orders[0]
    elif any(orders):
        head = f"{{{head}}}^{{({','.join(map(str, orders))})}}"
    return rf"{head}{{\left({', '.join(printer._print(argument) for argument in arguments)}\right)}}"
