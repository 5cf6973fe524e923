"""What a sensor can make of a field in space: its mean over a region, or its value at one place."""

import sympy


class Reduction(sympy.Function):
    """An unevaluated functional of its first argument. sympy prints the name of the class."""

    is_number = False

    @classmethod
    def _should_evalf(cls, argument: sympy.Expr) -> int:
        return -1


class mean(Reduction):
    """``mean(c, r < 2)`` is the mean by volume over the part of the domain where the condition holds."""

    nargs = (1, 2)

    @property
    def region(self) -> sympy.Basic:
        return self.args[1] if len(self.args) > 1 else sympy.true


class at(Reduction):
    """``at(c_x, x, 0)``, which text spells at(c_x, x=0), is the value where these axes have these values."""

    @property
    def place(self) -> dict[sympy.Symbol, sympy.Expr]:
        return dict(zip(self.args[1::2], self.args[2::2], strict=True))
