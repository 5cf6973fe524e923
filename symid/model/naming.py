"""Readable symbols for the anonymous parameters of a law that a source fitted."""

from collections.abc import Sequence
from itertools import chain, count

import numpy as np
import sympy

from symid.errors import InputError
from symid.inference.expansion import Expansion
from symid.model.fitted_numbers import FittedNumbers
from symid.model.schema import FreeSymbol
from symid.symbolic.scope import Scope
from symid.symbolic.vocabulary import KNOWN_FUNCTIONS, Vocabulary


class SymbolNames:
    """Hands out names that an ansatz reads as constants, each once."""

    def __init__(self, scope: Scope, taken: set[str]) -> None:
        self._scope, self._taken = scope, {*taken, *KNOWN_FUNCTIONS, *scope.axes, *scope.controls}

    def _is_free(self, name: str) -> bool:
        try:
            return name not in self._taken and Vocabulary(self._scope).name(name).is_Symbol
        except InputError:
            return False

    def new(self, *preferred: str) -> str:
        """Take the first preferred name that is free, or else the next of c1, c2, ..."""
        name = next(filter(self._is_free, chain(preferred, (f"c{number}" for number in count(1)))))
        self._taken.add(name)
        return name


class LawNumbers(FittedNumbers):
    """The functions of one law's parameters, which lend those their names."""

    def __init__(self, expansion: Expansion, names: SymbolNames) -> None:
        law, self._names = expansion.law, names
        values = dict(zip(expansion.symbols, law.parameters.mean, strict=True))
        super().__init__(values, law.parameters.covariance, law.slack)
        self._declared = {term.name for term in law.dictionary.terms if term.name.isidentifier()}
        # For a parameter, a named number that is a multiple of it: its name, the multiple, and its symbol.
        self._multiples: dict[sympy.Expr, tuple[str, sympy.Expr, str]] = {}
        self._symbols: dict[sympy.Symbol, tuple[FreeSymbol, sympy.Expr]] = {}

    def add(self, name: str, expression: sympy.Expr, symbol: str = "") -> tuple[float, list[float], int]:
        """Name a function of the parameters. `symbol` is what it would be called in the conservation form."""
        multiple, rest = expression.as_coeff_Mul()
        self._multiples.setdefault(rest, (name, multiple, symbol))
        return super().add(name, expression)

    def add_linear(self, names: Sequence[str], place: slice, matrix: np.ndarray) -> None:
        """Name the rows of `matrix` times the parameters at `place`."""
        gradients = np.zeros((len(names), len(self.values)))
        gradients[:, place] = matrix
        self.gradients |= zip(names, gradients, strict=True)

    def _symbol(self, parameter: sympy.Symbol) -> tuple[FreeSymbol, sympy.Expr]:
        """Write a parameter through a number that is named already, or else name the parameter itself."""
        name, multiple, preferred = self._multiples.get(parameter, ("", sympy.S.One, ""))
        text = preferred if preferred in self._declared else self._names.new(preferred)
        value = self.add(name or text, multiple * parameter)[0]
        return FreeSymbol(text, name or text, value), sympy.Symbol(text) / multiple

    def in_symbols(self, expression: sympy.Expr) -> tuple[sympy.Expr, list[FreeSymbol]]:
        """Rewrite an expression with a readable symbol for each parameter, and list those symbols."""
        # In the order in which they were named, which is that of the printed equation.
        present = [p for p in dict.fromkeys([*self._multiples, *self.values]) if p in expression.free_symbols]
        self._symbols |= {p: self._symbol(p) for p in present if p not in self._symbols}
        return self.in_known_symbols(expression), [self._symbols[parameter][0] for parameter in present]

    def in_known_symbols(self, expression: sympy.Expr) -> sympy.Expr | None:
        """Rewrite an expression in the symbols that were handed out, or return None if it needs another."""
        spelled = expression.xreplace({parameter: known[1] for parameter, known in self._symbols.items()})
        return None if spelled.has(*self.values) else spelled
