"""The result of fitting one closed form."""

from dataclasses import dataclass

import sympy

# Real, so that Abs and Max differentiate cleanly.
ARGUMENT = sympy.Symbol("u", real=True)


@dataclass(frozen=True)
class Form:
    """A closed form with fitted parameters.

    Attributes:
        name: The kind of shape, in plain words.
        expression: The formula, in `ARGUMENT` and the parameters.
        values: The value of each parameter.
        misfit: The misfit to the evidence, in chi-square units.
        complexity: The number of parameters, plus a surcharge for an unusual shape.
        score: misfit + penalty*complexity. Lower is better.
    """

    name: str
    expression: sympy.Expr
    values: dict[sympy.Symbol, float]
    misfit: float
    complexity: float
    score: float
