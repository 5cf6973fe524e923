"""Sympy expressions as numpy functions. No name that a user chose for a symbol reaches the generated code."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial, reduce

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy.printing.numpy import SciPyPrinter

from symid.symbolic.curves import SplineFunction

Values = Mapping[sympy.Symbol, np.ndarray]

# Cells along each argument, by the number of arguments. Linear interpolation errs by 1 / (8 cells**2)
# of the curvature over the support: 5e-10 for a curve and 5e-7 for a surface.
TABLE_CELLS = {1: 16384, 2: 512}
# Cells beyond each end of the support. The outermost lies wholly on the spline's straight
# continuation, so extrapolating from it continues the spline too.
_BEYOND = 2
# Tables that are kept: a validation compiles the same splines several times.
_CACHED_TABLES = 32


def compiled(
    arguments: Sequence[sympy.Symbol], expression: sympy.Expr | list[sympy.Expr], *, optimise: bool = False
) -> Callable[..., np.ndarray]:
    """Compile an expression, or a list of them, to a numpy function that broadcasts its arguments.

    `optimise` is for a function that is called thousands of times: common subexpressions are computed
    once, and splines are read from a `SplineTable`.
    """
    dummies = [sympy.Dummy() for _ in arguments]
    body = sympy.Tuple(*expression) if isinstance(expression, list) else sympy.sympify(expression)
    functions: dict[str, Callable[..., np.ndarray]] = {"whole_power": _whole_power}
    for index, spline in enumerate({call.func for call in body.atoms(SplineFunction)}):
        functions[f"curve_{index}"] = _tabulated(spline) if optimise else spline.evaluate
        body = body.replace(spline, sympy.Function(f"curve_{index}"))
    body = body.xreplace(dict(zip(arguments, dummies, strict=True)))
    if optimise:
        # A solver takes a density a little below zero, where its powers have no value.
        functions["positive_part"] = partial(np.maximum, 0)
        body = body.replace(
            lambda node: node.is_Pow and node.exp.is_Float and node.exp > 0 and float(node.exp) % 1 > 0,
            lambda node: sympy.Function("positive_part")(node.base) ** node.exp,
        )
    printer = _Printer({"fully_qualified_modules": False, "inline": True, "allow_unknown_functions": True})
    return sympy.lambdify(
        dummies,
        list(body) if isinstance(expression, list) else body,
        [functions, "scipy", "numpy"],
        printer,
        use_imps=False,
        cse=optimise,
        docstring_limit=0,
    )


def value_of(expression: sympy.Expr, values: Values) -> np.ndarray:
    """Evaluate an expression at these values of its symbols, with NaN or infinity where it has no value."""
    if expression.is_Symbol:
        return values[expression]
    symbols, function = _function_of(expression)
    with np.errstate(all="ignore"):
        return np.asarray(function(*[values[symbol] for symbol in symbols]))


@cache
def _function_of(expression: sympy.Expr) -> tuple[list[sympy.Symbol], Callable[..., np.ndarray]]:
    symbols = sorted(expression.free_symbols, key=str)
    return symbols, compiled(symbols, expression)


class _Printer(SciPyPrinter):
    """Prints conditions that broadcast, unlike sympy's `logical_and.reduce`, and fast whole powers."""

    def _print_And(self, expression: sympy.And) -> str:
        return self._folded("numpy.logical_and", expression.args)

    def _print_Or(self, expression: sympy.Or) -> str:
        return self._folded("numpy.logical_or", expression.args)

    def _folded(self, function: str, operands: Sequence[sympy.Basic]) -> str:
        name = self._module_format(function)
        return reduce(lambda left, right: f"{name}({left}, {right})", map(self._print, operands))

    def _print_Pow(self, expression: sympy.Pow, rational: bool = False) -> str:
        if expression.exp.is_Integer and expression.exp > 2:
            return f"whole_power({self._print(expression.base)}, {expression.exp})"
        return super()._print_Pow(expression, rational)


def _whole_power(base: np.ndarray, exponent: int) -> np.ndarray:
    """Raise to a power by repeated squaring, as numpy's power of a negative base is many times slower."""
    if exponent == 1:
        return base
    even = _whole_power(base * base, exponent // 2)
    return even * base if exponent % 2 else even


class SplineTable:
    """A spline of one or two arguments, interpolated linearly between close samples.

    It is read about ten times faster than a B-spline is evaluated.
    """

    def __init__(self, spline: type[SplineFunction]) -> None:
        cells = TABLE_CELLS[len(spline.support)]
        self._size = cells + 2 * _BEYOND + 1
        steps = [(high - low) / cells for low, high in spline.support]
        self._axes = [
            (low - _BEYOND * step, step) for (low, _), step in zip(spline.support, steps, strict=True)
        ]
        points = [origin + step * np.arange(self._size) for origin, step in self._axes]
        self._values = spline.evaluate(*np.meshgrid(*points, indexing="ij")).ravel()

    def __call__(self, *arguments: ArrayLike) -> np.ndarray:
        (cell, share), *others = map(self._locate, arguments, self._axes)
        if not others:
            return self._along(cell, share)
        corner = cell * self._size + others[0][0]
        low, high = self._along(corner, others[0][1]), self._along(corner + self._size, others[0][1])
        return low + share * (high - low)

    def _locate(self, argument: ArrayLike, axis: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        place = (np.real(argument) - axis[0]) * (1 / axis[1])
        # Unlike clip, these turn NaN into a valid cell; the NaN lives on in the share.
        cell = np.fmin(np.fmax(place, 0), self._size - 2).astype(np.intp)
        return cell, place - cell

    def _along(self, index: np.ndarray, share: np.ndarray) -> np.ndarray:
        low = self._values.take(index)
        return low + share * (self._values[1:].take(index) - low)


_tabulated = lru_cache(_CACHED_TABLES)(SplineTable)
