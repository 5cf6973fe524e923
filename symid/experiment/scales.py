"""The orders of magnitude of an experiment's unknowns, by the method of dominant balance.

If all summands of every sum are alike in size, and the argument of every function is near 1, the logarithms
of the unknowns solve a linear system. Its right side has a length, a time and the size of the data. See
C. M. Bender and S. A. Orszag, Advanced Mathematical Methods for Scientists and Engineers (1978), section 3.4.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from symid.experiment.balance import Balances
from symid.experiment.formula import Parameters, Table
from symid.experiment.meshing import core_of, jumps_along, landmarks
from symid.experiment.windows import Window
from symid.inference.choices import FEW
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.oscillation import frequency_laws
from symid.symbolic.reductions import Reduction

# The columns that come before those of the unknowns: a number, and the shares by which the length and the
# time are shorter than the record's, and by which the data's size goes from its spread to its magnitude.
_NUMBER, _LENGTH, _TIME, _OFFSET, _GIVEN = range(5)
# An unknown that no balance holds is about 1.
_WEAK_PULL = 1e-3


@dataclass(frozen=True, eq=False)
class Scales:
    """The sizes that these windows suggest for each constant, curve and field."""

    balances: Balances
    windows: Sequence[Window]

    @cached_property
    def names(self) -> list[str]:
        setup = self.balances.setup
        return [*setup.constants, *setup.curves, *self.balances.fields]

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """The samples of each variable."""
        return {
            n: np.concatenate([w.samples[n].values for w in self.windows]) for n in self.windows[0].samples
        }

    @cached_property
    def spans(self) -> dict[str, tuple[float, float]]:
        """The range of each axis in which the experiment happens, and that of each variable."""
        balances, window = self.balances, self.windows[0]
        spans = {"t": (window.start, window.end if window.end > window.start else window.start + 1)}
        unit = Parameters(
            {sympy.Symbol(name): np.array([value]) for name, value in window.controls.items()}, {}
        )
        for axis, ends in balances.setup.domain.items():
            marks = landmarks(balances, window, axis)
            spans[axis] = core_of(np.r_[marks, jumps_along(balances, axis, marks, unit)], ends)
        return spans | {name: (values.min(), values.max()) for name, values in self.values.items()}

    def _unit(self, column: int | str, size: float = 1.0) -> np.ndarray:
        place = _GIVEN + self.names.index(column) if isinstance(column, str) else column
        return size * np.eye(1, _GIVEN + len(self.names), place)[0]

    def _of_number(self, number: float) -> np.ndarray:
        return self._unit(_NUMBER, np.log(abs(number) or 1.0))

    def _of_axis(self, axis: str) -> np.ndarray:
        return self._of_number(np.ptp(self.spans[axis])) + self._unit(_TIME if axis == "t" else _LENGTH)

    def _of_variable(self, name: str) -> np.ndarray:
        magnitude = abs(self.values[name]).max() or 1.0
        spread = np.ptp(self.values[name]) or magnitude
        return self._of_number(spread) + self._unit(_OFFSET, np.log(magnitude / spread))

    def _of_table(self, table: Table, equations: list[np.ndarray]) -> np.ndarray:
        balances, window = self.balances, self.windows[0]
        if variable := balances.responses.get(table.name):
            return self._of_variable(variable)
        arguments = np.array([self._of(argument, equations) for argument in table.arguments])
        if table.name in self.names:
            # The size of a monotone curve is that of its slope.
            size = self._unit(table.name) + arguments[0] * (balances.shape_of(table.name) == "monotone")
        else:
            spline = (
                window.inputs[table.name]
                if table.name in window.inputs
                else balances.known_splines[table.name].spline
            )
            size = self._of_number(abs(spline.c).max())
        return size - table.orders @ arguments

    def _alike(
        self, parts: Sequence[tuple[sympy.Expr, np.ndarray | int]], equations: list[np.ndarray]
    ) -> np.ndarray:
        """Equate the sizes of some summands, each with a factor. Return that of one which has a variable."""
        ranked = sorted(
            (p for p in parts if p[0] != 0), key=lambda p: (not derivatives_in(p[0]), p[0].is_number)
        )
        sizes = [self._of(part, equations) + factor for part, factor in ranked] or [self._of_number(1)]
        equations += [size - np.mean(sizes, axis=0) for size in sizes]
        return sizes[0]

    def _of(self, node: sympy.Basic, equations: list[np.ndarray]) -> np.ndarray:
        """The logarithm of an expression's size, as weights of the columns."""
        axes = self.balances.setup.scope.array_axes
        if isinstance(node, FieldDerivative):
            return self._unit(node.field) - node.orders @ np.array(list(map(self._of_axis, axes)))
        if node.is_Symbol and node.name in self.names:
            return self._unit(node.name)
        if node.is_Symbol:
            controls = [abs(window.controls.get(node.name, 0)) for window in self.windows]
            if node.name.startswith("size|"):
                return self._unit(node.name.partition("|")[2])
            return self._of_axis(node.name) if node.name in axes else self._of_number(max(controls))
        if isinstance(node, Table):
            return self._of_table(node, equations)
        if node.is_number or not node.args:
            return self._of_number(float(node) if node.is_number else 1)
        if node.is_Mul:
            return np.sum([self._of(factor, equations) for factor in node.args], axis=0)
        if node.is_Pow and node.exp.is_number:
            return float(node.exp) * self._of(node.base, equations)
        if node.is_Pow:
            equations.append(self._of(node.exp, equations))
            # An unknown exponent is near 1.
            power = node.exp.xreplace(dict.fromkeys(node.exp.free_symbols, sympy.S.One))
            return self._of(node.base, equations) * (
                float(power) if power.is_finite and not node.base.is_number else 0
            )
        if isinstance(node, Reduction):
            self._alike(
                [(side, 0) for relation in node.args[-1].atoms(sympy.Rel) for side in relation.args],
                equations,
            )
            return self._of(node.args[0], equations)
        if node.is_Add or isinstance(node, sympy.Abs | sympy.Max | sympy.Min | sympy.Piecewise):
            for relation in node.atoms(sympy.Rel) if node.is_Piecewise else ():
                self._alike([(side, 0) for side in relation.args], equations)
            return self._alike([(getattr(part, "expr", part), 0) for part in node.args], equations)
        argument = self._of(node.args[0], equations)
        if not isinstance(node, sympy.Heaviside | sympy.DiracDelta | sympy.sign):
            equations.append(argument)
        return -argument * isinstance(node, sympy.DiracDelta)

    @cached_property
    def _solution(self) -> np.ndarray:
        """The logarithm of each unknown's size, as weights of the given columns."""
        balances, setup, equations = self.balances, self.balances.setup, list[np.ndarray]()
        declared = [
            w
            for (name, axis, side), walls in balances.walls.items()
            if setup.walls[axis][name][side] != "data"
            for w in walls
        ]
        for balance in (*balances.laws.values(), *declared):
            sides = [(balance.storage, -self._of_axis("t")), (balance.source, self._of_number(1))]
            sides += [(flux, -self._of_axis(axis)) for axis, flux in balance.fluxes.items()]
            self._alike(
                [(part, factor) for side, factor in sides for part in sympy.Add.make_args(side)], equations
            )
        for name, state in balances.initial.items():
            self._alike([(balances.level(name), 0), (state, 0)] if state != 0 else [], equations)
        for name in self.values:
            # The data knows its own size better than any balance does.
            equations.append(10 * (self._of(balances.sensors[name], equations) - self._of_variable(name)))
        matrix = np.vstack([*equations, *(self._unit(name, _WEAK_PULL) for name in self.names)])
        return -np.linalg.lstsq(matrix[:, _GIVEN:], matrix[:, :_GIVEN])[0]

    def sizes(self, length: float = 1.0, time: float = 1.0, offset: float = 0.0) -> dict[str, float]:
        """For a pattern with these shares of the record's length and duration.

        `offset` runs from 0, where the data's spread counts, to 1, where its magnitude does.
        """
        logarithms = self._solution @ [1, np.log(length), np.log(time), offset]
        return dict(zip(self.names, np.exp(logarithms).tolist(), strict=True))

    def _differences(self) -> Iterator[sympy.Expr]:
        setup = self.balances.setup
        yield from setup.expressions.atoms(sympy.Add)
        yield from (
            relation.lhs - relation.rhs
            for relation in (*setup.expressions.atoms(sympy.Rel), *setup.conditions)
        )
        yield from (
            setup.scope.field(name) - state for name, state in setup.initial.items() if name in setup.laws
        )
        yield from (setup.scope.field(name) - sensor for name, sensor in setup.sensors.items())

    @cached_property
    def locations(self) -> Mapping[str, tuple[float, float]]:
        """The unknowns that are subtracted from an axis or a variable, each with the range of that."""
        locations: dict[str, tuple[float, float]] = {}
        for difference in sorted(self._differences(), key=str):
            weights = {getattr(part, "name", ""): w for part, w in difference.as_coefficients_dict().items()}
            for variable in sorted(weights.keys() & self.spans.keys()):
                for name in weights.keys() & {*self.balances.setup.constants, *self.balances.setup.curves}:
                    low, high = sorted(
                        -float(weights[variable] / weights[name]) * np.array(self.spans[variable])
                    )
                    locations |= {name: (low, high)} if high > low else {}
        return locations

    @cached_property
    def frequencies(self) -> dict[str, float]:
        """The constant in each sine of time, at the value of the samples' strongest rhythm."""
        laws = frequency_laws(self.balances.setup.scope.coordinates[-1], *self.balances.dynamics)
        return {c.name: law(self._strongest_pace) for c, law in laws.items() if c.name in self.names}

    @cached_property
    def _strongest_pace(self) -> float:
        """The angular frequency at which the Lomb-Scargle periodograms of the probes add up to most."""
        from scipy.signal import lombscargle  # it takes a third of a second to import

        samples = next(iter(self.windows[0].samples.values()))
        probes = np.unique(np.nan_to_num(samples.places[:, 1:]), axis=0, return_inverse=True)[1].ravel()
        paces = np.arange(4, 4 * np.bincount(probes).max() + 5) * np.pi / 4 / np.ptp(self.spans["t"])
        power = np.zeros(len(paces))
        for probe in range(0, probes.max() + 1, probes.max() // FEW + 1):
            times, values = samples.places[probes == probe, 0], samples.values[probes == probe]
            if len(np.unique(times)) > 2:
                power += lombscargle(times, values - np.polyval(np.polyfit(times, values, 1), times), paces)
        return float(paces[np.argmax(power)])
