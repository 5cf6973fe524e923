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


@dataclass(frozen=True)
class Uncertain:
    """A number with the half-width of its 95% interval. Changed alone by `slack`, it would spoil the law."""

    value: float
    half_width: float
    slack: float = np.inf

    @property
    def interval(self) -> list[float]:
        return [self.value - self.half_width, self.value + self.half_width]

    def _digits_to_resolve(self, step: float) -> int:
        if not (self.value and step > 0):
            return MAX_DIGITS
        return (
            math.floor(math.log10(abs(self.value))) - math.floor(math.log10(min(step, abs(self.value)))) + 1
        )

    @property
    def digits(self) -> int:
        """Down to the first digit that the interval changes, and further where terms nearly cancel."""
        supported = min(max(self._digits_to_resolve(self.half_width), MIN_DIGITS), MAX_DIGITS)
        return min(max(supported, self._digits_to_resolve(self.slack)), ALL_DIGITS)


class SymbolNames:
    """Hands out names that an ansatz reads as constants, each once."""

    def __init__(self, scope: Scope, taken: set[str]) -> None:
        self._scope, self._taken = scope, taken | KNOWN_FUNCTIONS.keys()

    def _is_free(self, name: str) -> bool:
        try:
            meaning = Vocabulary(self._scope).name(name)
        except InputError:
            return False
        return (
            name not in self._taken
            and meaning.is_Symbol
            and name not in (*self._scope.axes, *self._scope.controls)
        )

    def new(self, wish: str = "") -> str:
        """The wish if that can be had, or else the next of c1, c2, ..."""
        name = next(filter(self._is_free, chain([wish], (f"c{number}" for number in count(1)))))
        self._taken.add(name)
        return name


class FittedNumbers:
    """The named functions of one law's parameters. Each is a row of the model's covariance."""

    def __init__(self, expansion: Expansion, names: SymbolNames) -> None:
        self._expansion, self._law, self._names = expansion, expansion.law, names
        self._gradients: dict[str, np.ndarray] = {}
        # For a parameter, a named number that is a multiple of it: the name, the multiple, and a wish.
        self._multiples: dict[sympy.Expr, tuple[str, sympy.Expr, str]] = {}
        self._symbols: dict[sympy.Symbol, tuple[FreeSymbol, sympy.Expr]] = {}

    def add(self, name: str, expression: sympy.Expr, symbol: str = "") -> Uncertain:
        """Name a function of the parameters. `symbol` is what it would be called in the conservation form."""
        gradient = self._gradients[name] = self._expansion.gradient(expression)
        multiple, rest = expression.as_coeff_Mul()
        self._multiples.setdefault(rest, (name, multiple, symbol))
        return self._along(gradient, expression)

    def uncertain(self, expression: sympy.Expr) -> Uncertain:
        return self._along(self._expansion.gradient(expression), expression)

    def _along(self, gradient: np.ndarray, expression: sympy.Expr) -> Uncertain:
        variance = gradient @ self._law.parameters.covariance @ gradient
        slack = np.min(np.abs(gradient) * self._law.slack, where=gradient != 0, initial=np.inf)
        half_width = DEVIATIONS_FOR_95 * math.sqrt(max(variance, 0))
        return Uncertain(float(self._expansion.numeric(expression)), half_width, float(slack))

    def add_linear(self, names: Sequence[str], place: slice, matrix: np.ndarray) -> None:
        """Name the rows of `matrix` times the parameters at `place`."""
        gradients = np.zeros((len(names), len(self._expansion.symbols)))
        gradients[:, place] = matrix
        self._gradients |= zip(names, gradients, strict=True)

    def _symbol(self, parameter: sympy.Symbol, own_names: set[str]) -> tuple[FreeSymbol, sympy.Expr]:
        """A parameter is written through a number that is named already, or else becomes one."""
        name, multiple, wish = self._multiples.get(parameter, ("", sympy.S.One, ""))
        text = wish if wish in own_names else self._names.new(wish)
        value = self.add(name or text, multiple * parameter).value
        return FreeSymbol(text, name or text, value), sympy.Symbol(text) / multiple

    def in_symbols(self, expression: sympy.Expr) -> tuple[sympy.Expr, list[FreeSymbol]]:
        """The expression with a readable symbol for each parameter, and those symbols."""
        declared = {term.name for term in self._law.dictionary.terms if term.name.isidentifier()}
        # In the order in which they were named, which is that of the printed equation.
        ordered = dict.fromkeys([*self._multiples, *self._expansion.symbols])
        present = [parameter for parameter in ordered if parameter in expression.free_symbols]
        for parameter in present:
            if parameter not in self._symbols:
                self._symbols[parameter] = self._symbol(parameter, declared)
        spelled = expression.xreplace({parameter: self._symbols[parameter][1] for parameter in present})
        return spelled, [self._symbols[parameter][0] for parameter in present]

    @property
    def covariance(self) -> tuple[list[str], np.ndarray]:
        gradients = np.reshape(
            list(self._gradients.values()), (len(self._gradients), len(self._expansion.symbols))
        )
        matrix = gradients @ self._law.parameters.covariance @ gradients.T
        return list(self._gradients), (matrix + matrix.T) / 2


def joint_covariance(numbers: Sequence[FittedNumbers], delays: Sequence[DelayProfile]) -> Covariance:
    """Libraries are fitted apart, and delays before them, so the covariance between these is left zero."""
    blocks = [own.covariance for own in numbers]
    blocks += [([one.name], np.array([[(one.half_width / DEVIATIONS_FOR_95) ** 2]])) for one in delays]
    names = [name for own, _ in blocks for name in own]
    matrices = [matrix for _, matrix in blocks if matrix.size]
    return Covariance(names, block_diag(*matrices).tolist() if matrices else [])
