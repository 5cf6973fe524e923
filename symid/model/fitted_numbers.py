"""Every number that a model reports, with its interval and its covariance, by the delta method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
import sympy
from scipy.linalg import block_diag

from symid.errors import InputError
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.inference.delay_profile import DelayProfile
from symid.inference.expansion import Expansion
from symid.model.schema import ALL_DIGITS, Covariance, FreeSymbol
from symid.symbolic.scope import Scope
from symid.symbolic.vocabulary import KNOWN_FUNCTIONS, Vocabulary

# Fewer digits look like a guess, and more are seldom of use.
MIN_DIGITS, MAX_DIGITS = 2, 6


def delta_half_width(gradient: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the half-width of a 95% interval by the delta method, whose variance is gᵀ C g.

    The covariance C of the parameters is (p, p). The gradient g is (p,), or (p, n) for n functions.
    """
    variance = np.real(np.sum(gradient * (covariance @ gradient), axis=0))
    return DEVIATIONS_FOR_95 * np.sqrt(np.maximum(variance, 0))


@dataclass(frozen=True)
class Uncertain:
    """A number with the half-width of its 95% interval.

    `slack` is the change that would spoil the law if this number alone were changed.
    """

    value: float
    half_width: float
    slack: float = np.inf

    @property
    def interval(self) -> list[float]:
        return [self.value - self.half_width, self.value + self.half_width]

    def _digits_to_resolve(self, step: float) -> int:
        if not (self.value and step > 0):
            return MAX_DIGITS
        size = abs(self.value)
        return math.floor(math.log10(size)) - math.floor(math.log10(min(step, size))) + 1

    @property
    def digits(self) -> int:
        """The digits to print: to the first that the interval changes, and more where terms cancel."""
        supported = min(max(self._digits_to_resolve(self.half_width), MIN_DIGITS), MAX_DIGITS)
        return min(max(supported, self._digits_to_resolve(self.slack)), ALL_DIGITS)

    @property
    def stored(self) -> tuple[float, list[float], int]:
        """The value, interval and digits, as a saved parameter or coefficient has them."""
        return self.value, self.interval, self.digits


class SymbolNames:
    """Hands out names that an ansatz reads as constants, each once."""

    def __init__(self, scope: Scope, taken: set[str]) -> None:
        self._scope, self._taken = scope, {*taken, *KNOWN_FUNCTIONS, *scope.axes, *scope.controls}

    def _is_free(self, name: str) -> bool:
        try:
            return name not in self._taken and Vocabulary(self._scope).name(name).is_Symbol
        except InputError:
            return False

    def new(self, preferred: str = "") -> str:
        """Take the preferred name if it is free, or else the next of c1, c2, ..."""
        name = next(filter(self._is_free, chain([preferred], (f"c{number}" for number in count(1)))))
        self._taken.add(name)
        return name


class FittedNumbers:
    """The named functions of one law's parameters. Each is a row of the model's covariance."""

    def __init__(self, expansion: Expansion, names: SymbolNames) -> None:
        self._expansion, self._law, self._names = expansion, expansion.law, names
        self._gradients: dict[str, np.ndarray] = {}
        # For a parameter, a named number that is a multiple of it: its name, the multiple, and its symbol.
        self._multiples: dict[sympy.Expr, tuple[str, sympy.Expr, str]] = {}
        self._symbols: dict[sympy.Symbol, tuple[FreeSymbol, sympy.Expr]] = {}

    def add(self, name: str, expression: sympy.Expr, symbol: str = "") -> Uncertain:
        """Name a function of the parameters. `symbol` is what it would be called in the conservation form."""
        self._gradients[name] = self._expansion.gradient(expression)
        multiple, rest = expression.as_coeff_Mul()
        self._multiples.setdefault(rest, (name, multiple, symbol))
        return self._propagate(self._gradients[name], expression)

    def uncertain(self, expression: sympy.Expr) -> Uncertain:
        """Evaluate a function of the parameters with its interval, without naming it."""
        return self._propagate(self._expansion.gradient(expression), expression)

    def _propagate(self, gradient: np.ndarray, expression: sympy.Expr) -> Uncertain:
        slack = np.min(np.abs(gradient) * self._law.slack, where=gradient != 0, initial=np.inf)
        half_width = float(delta_half_width(gradient, self._law.parameters.covariance))
        return Uncertain(float(self._expansion.numeric(expression)), half_width, float(slack))

    def add_linear(self, names: Sequence[str], place: slice, matrix: np.ndarray) -> None:
        """Name the rows of `matrix` times the parameters at `place`."""
        gradients = np.zeros((len(names), len(self._expansion.symbols)))
        gradients[:, place] = matrix
        self._gradients |= zip(names, gradients, strict=True)

    def _symbol(self, parameter: sympy.Symbol, declared: set[str]) -> tuple[FreeSymbol, sympy.Expr]:
        """Write a parameter through a number that is named already, or else name the parameter itself."""
        name, multiple, preferred = self._multiples.get(parameter, ("", sympy.S.One, ""))
        text = preferred if preferred in declared else self._names.new(preferred)
        value = self.add(name or text, multiple * parameter).value
        return FreeSymbol(text, name or text, value), sympy.Symbol(text) / multiple

    def in_symbols(self, expression: sympy.Expr) -> tuple[sympy.Expr, list[FreeSymbol]]:
        """Rewrite an expression with a readable symbol for each parameter, and list those symbols."""
        declared = {term.name for term in self._law.dictionary.terms if term.name.isidentifier()}
        # In the order in which they were named, which is that of the printed equation.
        ordered = dict.fromkeys([*self._multiples, *self._expansion.symbols])
        present = [parameter for parameter in ordered if parameter in expression.free_symbols]
        for parameter in present:
            if parameter not in self._symbols:
                self._symbols[parameter] = self._symbol(parameter, declared)
        spelled = expression.xreplace({parameter: self._symbols[parameter][1] for parameter in present})
        return spelled, [self._symbols[parameter][0] for parameter in present]

    def in_known_symbols(self, expression: sympy.Expr) -> sympy.Expr | None:
        """Rewrite an expression in the symbols that were handed out, or return None if it needs another."""
        spelled = expression.xreplace({parameter: known[1] for parameter, known in self._symbols.items()})
        return None if spelled.has(*self._expansion.symbols) else spelled

    @property
    def covariance(self) -> tuple[list[str], np.ndarray]:
        shape = len(self._gradients), len(self._expansion.symbols)
        gradients = np.reshape(list(self._gradients.values()), shape)
        matrix = gradients @ self._law.parameters.covariance @ gradients.T
        return list(self._gradients), (matrix + matrix.T) / 2


def joint_covariance(numbers: Sequence[FittedNumbers], delays: Sequence[DelayProfile]) -> Covariance:
    """Assemble a model's covariance, which is block-diagonal as libraries and delays are fitted apart."""
    blocks = [library.covariance for library in numbers]
    blocks += [([delay.name], np.array([[(delay.half_width / DEVIATIONS_FOR_95) ** 2]])) for delay in delays]
    names = [name for rows, _ in blocks for name in rows]
    matrices = [matrix for _, matrix in blocks if matrix.size]
    return Covariance(names, block_diag(*matrices).tolist() if matrices else [])
