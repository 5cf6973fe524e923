"""The samples of all windows as one function of the unknowns, with its Jacobian."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy
from scipy.interpolate import NdBSpline

from symid.experiment.balance import Balances, size_symbol
from symid.experiment.formula import Parameters
from symid.experiment.forward import Simulator
from symid.experiment.meshing import bases_of
from symid.experiment.residuals import Layout
from symid.experiment.unknowns import Unknowns
from symid.experiment.windows import Window
from symid.inference.choices import FORWARD_DIFFERENCE

# A simulation that needs more steps between two switches is given up.
MOST_STEPS = 20_000
# No measurement asks for a smaller error of a step, and on graded meshes rounding would not allow it.
FINEST_TOLERANCE = 2e-6


def known_parameters(balances: Balances, window: Window, sizes: Mapping[str, float]) -> Parameters:
    """The controls, the size of each field, and the splines that come from the data or were declared."""
    constants = {sympy.Symbol(name): value for name, value in window.controls.items()}
    constants |= {size_symbol(name): sizes[name] for name in balances.fields}
    splines = {name: function.spline for name, function in balances.known_splines.items()}
    splines |= {**window.inputs, **window.tables}
    return Parameters(
        {symbol: np.array([value]) for symbol, value in constants.items()},
        {name: NdBSpline(s.t, s.c[..., None], s.k) for name, s in splines.items()},
    )


@dataclass(frozen=True, eq=False)
class Shooting:
    """Each window is simulated from its own start, on a mesh that was laid out for the unknowns `design`.

    Attributes:
        sizes: Of each field, to which the `tolerance` of a step is relative.
        correction: What a finer simulation adds to the samples, at some nearby unknowns.
    """

    balances: Balances
    windows: Sequence[Window]
    sizes: Mapping[str, float]
    design: Unknowns
    tolerance: float
    refinement: float = 1.0
    most_steps: int = MOST_STEPS
    correction: np.ndarray | float = field(default=0.0, repr=False)

    @cached_property
    def _known(self) -> list[Parameters]:
        return [known_parameters(self.balances, window, self.sizes) for window in self.windows]

    def parameters(self, unknowns: Unknowns, window: int, batch: np.ndarray | None = None) -> Parameters:
        return unknowns.parameters(
            unknowns.z[:, None] if batch is None else batch, window, self._known[window]
        )

    @cached_property
    def simulators(self) -> list[Simulator]:
        return [
            Simulator(
                self.balances,
                window,
                bases_of(self.balances, window, self.parameters(self.design, n), self.refinement),
            )
            for n, window in enumerate(self.windows)
        ]

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.windows)

    @property
    def size(self) -> int:
        """The unknowns of all meshes."""
        return sum(simulator.space.size for simulator in self.simulators)

    @property
    def work(self) -> int:
        """The unknowns times the steps of the last simulation."""
        return sum(simulator.space.size * simulator.step_count for simulator in self.simulators)

    def refined(self, unknowns: Unknowns, factor: float) -> Self:
        """With cells and steps that are shorter by this factor."""
        return replace(
            self,
            design=unknowns,
            refinement=self.refinement * factor,
            tolerance=max(self.tolerance / factor**4, FINEST_TOLERANCE),
            correction=0.0,
        )

    def matched(self, unknowns: Unknowns, samples: np.ndarray, tolerance: float) -> Self:
        """The same meshes at this tolerance or less, corrected to give these samples at these unknowns."""
        matched = replace(self, correction=0.0, tolerance=min(tolerance, self.tolerance))
        matched.__dict__.update(simulators=self.simulators, layout=self.layout)
        matched.__dict__.update(correction=samples - matched.predict(unknowns))
        return matched

    def _batch(self, unknowns: Unknowns, window: int, columns: np.ndarray) -> np.ndarray:
        batch = np.tile(unknowns.z[:, None], 1 + len(columns))
        batch[columns, 1 + np.arange(len(columns))] += FORWARD_DIFFERENCE
        parameters = self.parameters(unknowns, window, batch)
        return self.simulators[window].predict(parameters, self.tolerance, self.most_steps)

    def predict(self, unknowns: Unknowns) -> np.ndarray:
        """The samples of all windows. Raises `Diverged` if a simulation fails."""
        parts = [self._batch(unknowns, window, np.zeros(0, int))[:, 0] for window in range(len(self.windows))]
        return np.concatenate(parts) + self.correction

    def linearise(self, unknowns: Unknowns) -> tuple[np.ndarray, np.ndarray]:
        """The samples, and their derivatives (samples, unknowns) by z."""
        predicted, first = np.zeros(len(self.layout.values)), 0
        jacobian = np.zeros((len(predicted), len(unknowns.z)), np.float32)
        for window in range(len(self.windows)):
            batch = self._batch(unknowns, window, columns := unknowns.columns(window))
            rows, first = slice(first, first + len(batch)), first + len(batch)
            predicted[rows], jacobian[rows, columns] = (
                batch[:, 0],
                (batch[:, 1:] - batch[:, :1]) / FORWARD_DIFFERENCE,
            )
        return predicted + self.correction, jacobian
