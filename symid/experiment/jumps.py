"""Steps and point sources: where they lie, and their smoothing over a small part of a cell."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from scipy.optimize import brentq

from symid.experiment.formula import Formula, Parameters, Table, formula_of
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.parametric import TINY, slope_of

# A function of one axis is tabulated, and its sign changes are sought, at so many points.
SCANNED_POINTS = 4097


def width_of(axis: sympy.Symbol) -> sympy.Symbol:
    """The symbol of the standard deviation over which a jump along this axis is smoothed."""
    return sympy.Symbol(f"width|{axis.name}")


def growth_of(axis: sympy.Symbol) -> sympy.Symbol:
    """The symbol of the slope of that width along its axis."""
    return sympy.Symbol(f"growth|{axis.name}")


def indicator(condition: sympy.Basic) -> sympy.Expr:
    """A condition as steps: 1 where it holds, and 0 elsewhere."""
    if isinstance(condition, sympy.And | sympy.Or):
        parts = list(map(indicator, condition.args))
        return (
            sympy.Mul(*parts) if isinstance(condition, sympy.And) else 1 - sympy.Mul(*(1 - p for p in parts))
        )
    if isinstance(condition, sympy.Not):
        return 1 - indicator(condition.args[0])
    if hasattr(condition, "gts"):
        return sympy.Heaviside(condition.gts - condition.lts)
    return sympy.Integer(condition == sympy.true or isinstance(condition, sympy.Ne))


def with_steps(expression: sympy.Expr, space: Sequence[sympy.Symbol]) -> sympy.Expr:
    """Write each sign and each choice by place as Heaviside's steps, which have derivatives."""

    def as_steps(choice: sympy.Piecewise) -> sympy.Expr:
        total = sympy.S.Zero
        for value, condition in reversed(choice.args):
            total = value * (holds := indicator(condition)) + total * (1 - holds)
        return total

    def is_by_place(node: sympy.Basic) -> bool:
        return node.has(*space) and not node.has(sympy.core.function.AppliedUndef)

    expression = expression.replace(
        lambda n: isinstance(n, sympy.sign) and is_by_place(n), lambda n: 2 * sympy.Heaviside(n.args[0]) - 1
    )
    return expression.replace(
        lambda n: isinstance(n, sympy.Piecewise) and is_by_place(sympy.Tuple(*(c for _, c in n.args))),
        as_steps,
    )


def mollified(
    expression: sympy.Expr, domain: Mapping[sympy.Symbol, tuple[float, float]], may_overshoot: bool = False
) -> sympy.Expr:
    """Convolve each step and point source in space with a narrow Gaussian, so that it can move smoothly.

    If it `may_overshoot`, the kernel is that of Gram and Charlier, which adds no variance. A point source
    is mirrored in the walls, so that one that lies on a wall counts whole.
    """

    def scaled(level: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """The level in units of its smoothing, and that unit."""
        unit = sympy.sqrt(sum((slope_of(level, axis) * width_of(axis)) ** 2 for axis in domain) + TINY)
        return level / unit, unit

    def gaussian(z: sympy.Expr) -> sympy.Expr:
        return sympy.exp(-(z**2) / 2) / sympy.sqrt(2 * sympy.pi)

    def step(level: sympy.Expr) -> sympy.Expr:
        z = scaled(level)[0]
        return sympy.erfc(-z / sympy.sqrt(2)) / 2 + int(may_overshoot) * z * gaussian(z) / 2

    def source(level: sympy.Expr) -> sympy.Expr:
        """The slope of the step, whose width changes along the mesh, so that the mass is exact."""
        z, unit = scaled(level)
        widening = sum(slope_of(level, axis) * width_of(axis) * growth_of(axis) for axis in domain) / unit
        return gaussian(z) * (1 + int(may_overshoot) * (1 - z**2) / 2) * (1 - z * widening) / unit

    def smooth(jump: sympy.Expr) -> sympy.Expr:
        level = jump.args[0]
        if isinstance(jump, sympy.Heaviside):
            return step(level)
        walls = [(axis, end) for axis, ends in domain.items() for end in ends if level.has(axis)]
        images = [level.xreplace({axis: 2 * end - axis}) for axis, end in walls if np.isfinite(end)]
        return sum(map(source, [level, *images]))

    def is_jump(node: sympy.Basic) -> bool:
        return (
            isinstance(node, sympy.Heaviside | sympy.DiracDelta)
            and node.has(*domain)
            and not derivatives_in(node)
        )

    return expression.replace(is_jump, smooth)


def switches(expressions: sympy.Basic, axis: sympy.Symbol) -> list[sympy.Expr]:
    """The functions of an axis, and of no field, at whose zeros some expression jumps or has a kink."""
    levels = {
        node.args[0] for node in expressions.atoms(sympy.Heaviside, sympy.DiracDelta, sympy.sign, sympy.Abs)
    }
    levels |= {node.args[0] - node.args[1] for node in expressions.atoms(sympy.Rel, sympy.Max, sympy.Min)}
    return sorted((s for s in levels if s.has(axis) and not derivatives_in(s) and not s.has(Table)), key=str)


def _roots(formula: Formula, axis: sympy.Symbol, scanned: np.ndarray, constants: Mapping) -> np.ndarray:
    """Where the first expression of a formula changes its sign between two scanned points."""

    def level(points: np.ndarray | float) -> np.ndarray:
        return formula({**constants, axis: np.atleast_1d(points)}, {})[0] + np.zeros_like(points)

    cells = np.flatnonzero(np.diff(level(scanned) > 0))
    return np.array(
        [brentq(lambda at: level(at)[0], *scanned[[c, c + 1]], xtol=TINY, disp=False) for c in cells]
    )


def zeros_of(
    levels: Sequence[sympy.Expr], axis: sympy.Symbol, scanned: np.ndarray, parameters: Parameters
) -> np.ndarray:
    """The zeros among the `scanned` points for each member, of shape (zeros, members), in ascending order.

    Other coordinates count as zero. The zeros of the members follow from the base's by one step of Newton's.
    """
    zeros = [np.zeros((0, parameters.members))]
    for level in levels:
        on_axis = level.xreplace(
            dict.fromkeys(level.free_symbols - {axis, *parameters.constants}, sympy.S.Zero)
        )
        formula = formula_of((on_axis, slope_of(on_axis, axis)))
        roots = _roots(formula, axis, scanned, parameters.base.constants)[:, None]
        with np.errstate(all="ignore"):
            steps = np.divide(*formula({**parameters.constants, axis: roots}, {}))
        zeros.append(roots - np.nan_to_num(steps, posinf=0, neginf=0) + np.zeros(parameters.members))
    every = np.concatenate(zeros)
    return every[np.argsort(every[:, 0])]
