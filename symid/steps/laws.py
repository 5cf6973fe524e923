"""A law in the user's constants as a motion, and its fit to the motion of the steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from scipy.optimize import least_squares
from sympy.core.function import AppliedUndef

from symid.inference.choices import FEW
from symid.operators.covariance import inverse_of
from symid.prediction.segments import Unpredictable
from symid.steps.likelihood import DIFFUSION
from symid.steps.motion import PER_AXIS, Motion
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, unit_orders
from symid.symbolic.numeric import compiled
from symid.symbolic.parametric import ParametricLaw

# Below this share of its estimate, a diffusivity's logarithm continues as a straight line.
LEAST_RATIO = 0.2
_LIMIT = "The steps take a law with a constant diffusivity, and a drift that is linear along each axis."


def _of_density(law: ParametricLaw, centres: Sequence[float]) -> list[sympy.Expr]:
    """For u_t = Σ D u_xx - ((v - k x) u)_x + r u."""
    ((lhs, right),), places = law.rates.items(), list(map(sympy.Symbol, law.scope.space))
    u = FieldDerivative.of(lhs.field, (0,) * (1 + len(places)))
    slopes = [u.derived(unit) for unit in unit_orders(1 + len(places))[1:]]
    bends = [slope.derived(slope.orders) for slope in slopes]
    if right.xreplace(dict.fromkeys([u, *slopes, *bends], sympy.S.Zero)).expand() != 0:
        raise Unpredictable(_LIMIT)
    rows, growth = [], right.diff(u)
    for place, centre, slope, bend in zip(places, centres, slopes, bends, strict=True):
        velocity = -right.diff(slope)
        rows += [right.diff(bend), velocity.subs(place, centre), -velocity.diff(place)]
        growth -= rows[-1]
    return [*rows, growth]


def _of_series(
    law: ParametricLaw, centres: Sequence[float], diffusivities: Sequence[sympy.Expr]
) -> list[sympy.Expr]:
    """For u_t = v - k u, in each of the fields."""
    rows = []
    rates = sorted(law.rates.items(), key=lambda pair: pair[0].field)
    for (lhs, right), centre, diffusivity in zip(rates, centres, diffusivities, strict=True):
        u = FieldDerivative.of(lhs.field, (0,))
        rows += [diffusivity, right.subs(u, centre), -right.diff(u)]
    return [*rows, sympy.S.Zero]


def motion_of(
    law: ParametricLaw, centres: Sequence[float], diffusivities: Sequence[sympy.Expr]
) -> list[sympy.Expr]:
    """The values of a `Motion` in the law's constants, with D for its logarithm.

    Only series take the `diffusivities`. Raises `Unpredictable` for a law that is no such motion.
    """
    if len(law.rates) != len(law.scope.fields) or any(lhs.orders[0] != 1 for lhs in law.rates):
        raise Unpredictable(_LIMIT)
    rows = _of_density(law, centres) if law.scope.space else _of_series(law, centres, diffusivities)
    rows = [sympy.expand(row) for row in rows]
    known = {*law.constants, *diffusivities}
    is_plain = all(row.free_symbols <= known and not row.atoms(AppliedUndef) for row in rows)
    if not is_plain or derivatives_in(*rows) or any(row == 0 for row in rows[DIFFUSION:-1:PER_AXIS]):
        raise Unpredictable(_LIMIT)
    return rows


@dataclass(frozen=True, eq=False)
class LawFit:
    """The constants of a law that come nearest to a motion. Its members may raise `Unpredictable`."""

    law: ParametricLaw
    motion: Motion

    @staticmethod
    def check(law: ParametricLaw) -> None:
        """Raise `Unpredictable` for a law that is no motion, before any steps are fitted."""
        motion_of(
            law, [1.0] * len(law.scope.space or law.scope.fields), [sympy.S.One] * len(law.scope.fields)
        )

    @cached_property
    def unknowns(self) -> list[sympy.Symbol]:
        """The law's constants, and then the D of each series, which is half the variance of its force."""
        return [
            *self.law.constants,
            *(sympy.Dummy() for _ in self.law.scope.fields if not self.law.scope.space),
        ]

    @cached_property
    def _rows(self) -> list[sympy.Expr]:
        return motion_of(self.law, self.motion.centres.tolist(), self.unknowns[len(self.law.constants) :])

    @cached_property
    def _functions(self) -> tuple[Callable, Callable]:
        slopes = [row.diff(unknown) for row in self._rows for unknown in self.unknowns]
        return compiled(self.unknowns, self._rows), compiled(self.unknowns, slopes)

    def _sizes(self) -> np.ndarray:
        """The constants at which each summand is as large as the value that it adds to."""
        sizes = np.hypot(self.motion.values, np.sqrt(np.diag(self.motion.covariance)))
        sizes[DIFFUSION:-1:PER_AXIS] = np.exp(self.motion.values[DIFFUSION:-1:PER_AXIS])
        powers, targets = [], []
        for row, size in zip(self._rows, sizes, strict=True):
            # A sum of several may nearly cancel, as about a far centre, and so says little of their sizes.
            weight = 1 if len(summands := sympy.Add.make_args(row)) == 1 else 1e-3
            for summand in filter(None, summands):
                exponents = [sympy.S(summand.as_powers_dict().get(unknown, 0)) for unknown in self.unknowns]
                powers.append([weight * float(power) if power.is_number else 0.0 for power in exponents])
                targets.append(weight * np.log(size / abs(float(summand.as_coeff_Mul()[0]))))
        return np.exp(np.linalg.lstsq(np.reshape(powers, (len(targets), -1)), np.array(targets))[0])

    def _linearised(self, constants: np.ndarray, least: float = LEAST_RATIO) -> tuple[np.ndarray, np.ndarray]:
        """The law's values and their derivatives."""
        values, slopes = (np.array(function(*constants), float) for function in self._functions)
        slopes, logs = slopes.reshape(len(values), -1), slice(DIFFUSION, -1, PER_AXIS)
        floors = least * np.exp(self.motion.values[logs])
        above = np.maximum(values[logs], floors) if least < 1 else floors
        values[logs], slopes[logs] = np.log(above) + values[logs] / above - 1, slopes[logs] / above[:, None]
        return values, slopes

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        """The constants, and the values at which they aim."""
        whitener, constants = self.motion.whitener, self._sizes()
        low, high = np.c_[self.law.bounds, np.tile([[0], [np.inf]], len(constants) - len(self.law.constants))]
        # Gauss-Newton steps, with D in the place of its logarithm, find the size of each constant.
        for _ in range(FEW):
            values, slopes = self._linearised(constants := constants.clip(low, high), 1.0)
            columns = whitener @ slopes
            constants = constants + inverse_of(columns.T @ columns) @ columns.T @ whitener @ (
                self.motion.values - values
            )
        constants = constants.clip(low, high)
        target = self.motion.unbiased(self._linearised(constants)[1])
        if not len(constants):
            return constants, target
        fit = least_squares(
            lambda c: whitener @ (self._linearised(c)[0] - target),
            constants,
            lambda c: whitener @ self._linearised(c)[1],
            (low, high),
            x_scale="jac",
        )
        return fit.x, target

    @property
    def constants(self) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return self._solution[0]
        except (ValueError, np.linalg.LinAlgError):
            raise Unpredictable("The constants of the law could not be fitted to the steps.") from None

    @cached_property
    def values(self) -> np.ndarray:
        """Those of the law's own motion."""
        return self._linearised(self.constants)[0]

    @cached_property
    def directions(self) -> np.ndarray:
        return self._linearised(self.constants)[1]

    @property
    def scaled_directions(self) -> np.ndarray:
        """Whitened, and each of unit length."""
        columns = self.motion.whitener @ self.directions
        return columns / np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)

    @cached_property
    def covariance(self) -> np.ndarray:
        columns = self.motion.whitener @ self.directions
        return inverse_of(columns.T @ columns)

    @cached_property
    def misfit(self) -> float:
        """The chi-square."""
        return float(np.sum((self.motion.whitener @ (self.values - self._solution[1])) ** 2))
