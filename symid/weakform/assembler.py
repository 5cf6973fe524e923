"""The pilot tiles under one design: the Grams of their columns, and samples of expressions on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import add

import numpy as np
import sympy

from symid.errors import InputError
from symid.inference.choices import MAX_ROUNDS
from symid.inference.gmm import Gram
from symid.observation.choices import NOTABLE_NOISE
from symid.observation.observations import Observations
from symid.observation.run import Run
from symid.observation.summary import Summary
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.flux_form import Feature, Integrand
from symid.symbolic.library import Library
from symid.symbolic.numeric import value_of
from symid.symbolic.scope import Scope
from symid.symbolic.solenoidal import rows_of
from symid.threads import on_threads
from symid.weakform.block import Block
from symid.weakform.design import WINDOW_STEP, Design, Requirements, design_for
from symid.weakform.propagation import NoisyBlock
from symid.weakform.resolution import sparse_axes

# A window that touches a hole is lost. Windows narrow, step by step, until this share of the data keeps one.
KEPT_BESIDE_HOLES = 0.4

Designer = Callable[[Run, Requirements], Design]


class Assembler:
    """Assembles Grams. `designs` has one design for each pilot run, and `blocks` one for each pilot tile."""

    def __init__(
        self, observations: Observations, requirements: Requirements, designer: Designer = design_for
    ) -> None:
        self.observations, self.runs = observations, observations.pilot_runs
        for _ in range(MAX_ROUNDS):
            self.requirements = requirements
            self.designs = [designer(run, requirements) for run in self.runs]
            self.blocks = [
                Block(tile, design)
                for run, design in zip(self.runs, self.designs, strict=True)
                for tile in run.recording.pilot_tiles
            ]
            if all(b.row_mask.mean() >= KEPT_BESIDE_HOLES * (1 - b.holes.mean()) for b in self.blocks):
                break
            requirements = replace(requirements, stretch=requirements.stretch / WINDOW_STEP)
        self.rows = sum(int(block.row_mask.sum()) for block in self.blocks)
        if not self.rows:
            raise InputError(
                "The holes in the data leave no patch large enough for a derivative. Fill or crop them."
            )
        self.noisy_blocks = [NoisyBlock(block) for block in self.blocks]
        self._restencilled: dict[tuple, Assembler] = {}
        self._sparse_axes: dict[str, frozenset[int]] = {}
        self._samples: dict[sympy.Expr, np.ndarray] = {}
        self._extents: dict[sympy.Expr, tuple[float, float]] = {}

    def with_stencils(self, stencils: Mapping[int, int]) -> "Assembler":
        """The same windows, with stencils of these accuracies by axis. Equal requests share them."""
        if (key := tuple({**dict(self.requirements.stencils), **stencils}.items())) not in self._restencilled:
            other = self._restencilled[key] = Assembler(
                self.observations, replace(self.requirements, stencils=key)
            )
            for block, same_windows in zip(other.blocks, self.blocks, strict=True):
                block.take_underived_from(same_windows)
        self.release()
        return self._restencilled[key]

    def with_windows(self, factor: float) -> "Assembler | None":
        """Windows wider by this factor, unless the axes leave no room for that."""
        other = Assembler(
            self.observations, replace(self.requirements, stretch=self.requirements.stretch * factor)
        )
        if [design.axes for design in other.designs] == [design.axes for design in self.designs]:
            return None
        # Of a large movie, the columns of two designs would not both fit in memory.
        self.release()
        return other

    @cached_property
    def summary(self) -> Summary:
        return reduce(add, (Summary.of(tile) for run in self.runs for tile in run.recording.pilot_tiles))

    def release(self) -> None:
        """Free the columns and noise products. They are made again when needed."""
        for block in self.noisy_blocks:
            block.release()

    def noise_std(self, field: str) -> float:
        return float(np.sqrt(np.mean([run.measurement.noise[field].variance for run in self.runs])))

    def sparse_axes(self, field: str) -> frozenset[int]:
        if field not in self._sparse_axes:
            self._sparse_axes[field] = sparse_axes(self.blocks[0], field)
        return self._sparse_axes[field]

    def is_noisy(self, fields: Iterable[str], share: float = NOTABLE_NOISE) -> bool:
        return any(run.measurement.is_noisy(field, share) for field in fields for run in self.runs)

    def weight(self, field: str, scope: Scope) -> float:
        """The factor that frees a field of its units. A vector has one for all its components."""
        names = vector.components if (vector := scope.vector_of(field)) else (field,)
        spreads = [np.mean([run.measurement.spreads[name] for run in self.runs]) for name in names]
        return 1 / (float(np.sqrt(np.mean(np.square(spreads)))) or 1.0)

    def weights(self, library: Library) -> dict[str, float]:
        """For each set of rows, the factor that gives it the units of a rate."""
        scope, (frame, *cells) = library.scope, (axis.step for axis in self.designs[0].axes)
        weights = {field: self.weight(field, scope) for field in rows_of(library.fields, scope)}
        for vector in scope.vectors:
            for field in weights.keys() & vector.components:
                weights[field] *= (float(np.mean(cells)) if vector.pressure else 1) * (
                    frame if vector.force else 1
                )
        return weights

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """A few thousand denoised values of an expression in field derivatives, spread over the tiles."""
        if expression not in self._samples:
            samples = [block.lattice.sample(expression) for block in self.noisy_blocks]
            self._samples[expression] = np.concatenate(samples)
        return self._samples[expression]

    def extent(self, expression: sympy.Expr) -> tuple[float, float]:
        """The lowest and highest value at which a basis of this argument will be evaluated."""
        if expression not in self._extents:
            derivatives = derivatives_in(expression)
            if expression.is_Symbol and not derivatives:
                values = [np.asarray(run.samples[expression.name]) for run in self.observations.runs]
            else:
                integrand = Integrand(expression, smooth=any(any(d.orders) for d in derivatives))
                values = [value_of(expression, b.inputs(integrand, b.interior)[0]).real for b in self.blocks]
            lows, highs = map(np.min, values), map(np.max, values)
            self._extents[expression] = float(min(lows)), float(max(highs))
        return self._extents[expression]

    def gram(
        self, features: Sequence[Feature], weights: Mapping[str, float], pilot: np.ndarray | None
    ) -> Gram:
        """The Gram of the pilot tiles."""
        return reduce(add, on_threads(lambda block: block.gram(features, weights, pilot), self.noisy_blocks))
