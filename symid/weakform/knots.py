"""Where the knots of a curve go."""

import numpy as np

from symid.inference.dictionary import Knots
from symid.operators.splines import LineBasis, SplineBasis
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import lower
from symid.symbolic.library import Library, Term
from symid.weakform.assembler import Assembler
from symid.weakform.design import ROWS_PER_SPLINE_COLUMN, SPLINE_COLUMNS

# Knots closer than this many noise deviations would ask for detail that the noise has blurred away.
KNOT_SPACING_PER_NOISE = 2.0
# Forty cubic pieces follow a smooth curve to 1e-5 and a kink to 0.3%. A surface gets fewer along each side.
MIN_INTERVALS, MAX_INTERVALS = 3, (40, 6)
# A kernel's width is unknown, so its knots are sinh-spaced: ten times closer at lag zero than at its reach.
KERNEL_INTERVALS, KERNEL_STRETCH = (32, 12), 3.0
# Under noise, knots stop one deviation beyond all but this share of the denoised values.
TAIL_SHARE = 1e-3
# Knots crowd with the square root of the data's density, taken in so many bins and within these limits.
DENSITY_BINS, DENSITY_RANGE = 24, (0.1, 4.0)
# Rounding a noisy value to a sixteenth of the noise changes nothing, and lets the basis be a table.
LEVELS_PER_NOISE, MAX_LEVELS = 16, 8192


def _for_noise(truth: np.ndarray, blur: float, most: int) -> LineBasis:
    """Knots for a noisy argument: closer where the data is dense, and none in its far tails."""
    low, high = np.quantile(truth, [TAIL_SHARE, 1 - TAIL_SHARE]) + np.array([-blur, blur])
    counts, edges = np.histogram(truth, DENSITY_BINS, (low, high))
    density = np.convolve(np.pad(counts / counts.mean(), 1, "edge"), [0.25, 0.5, 0.25], "valid")
    knots = np.append(0, np.cumsum(np.sqrt(np.clip(density, *DENSITY_RANGE)) * np.diff(edges))) / (
        KNOT_SPACING_PER_NOISE * blur
    )
    intervals = int(np.clip(knots[-1], MIN_INTERVALS, most))
    breaks = np.interp(np.linspace(0, knots[-1], intervals + 1), knots, edges)
    return LineBasis(tuple(breaks.tolist()), levels=int(LEVELS_PER_NOISE * (high - low) / blur) + 2)


class KnotPlacer:
    """Gives each curve of a library its splines. Curves of the same arguments get the same ones."""

    def __init__(self, assembler: Assembler, library: Library, intervals: int = MAX_INTERVALS[0]) -> None:
        self._assembler = assembler
        curves = [term for term in library.terms if term.arity]
        fitted = max(1, sum(not term.instrument_only for term in curves))
        affordable = min(
            SPLINE_COLUMNS // max(1, len(curves)), assembler.rows // ROWS_PER_SPLINE_COLUMN // fitted
        )
        self._intervals = [max(min(affordable, most, intervals), MIN_INTERVALS) for most in MAX_INTERVALS]
        self._kernel_intervals = [min(most, 2 * intervals) for most in KERNEL_INTERVALS]
        self._lines: dict[tuple, LineBasis] = {}

    def __call__(self, term: Term) -> Knots:
        arguments = term.parts[0].arguments
        if term.parts[0].kernel:
            lines = tuple(self._for_kernel(lag.name, term.arity) for lag in arguments)
            return Knots(SplineBasis(lines), (0.0,) * term.arity)
        is_raw = not all(piece.integrand.smooth for piece in lower(term.parts))
        noise_std = self._assembler.noise_std
        blur = tuple(
            noise_std(a.field) if isinstance(a, FieldDerivative) and is_raw else 0.0 for a in arguments
        )
        return Knots(SplineBasis(tuple(self._for_argument(term, *pair) for pair in enumerate(blur))), blur)

    def _for_argument(self, term: Term, place: int, blur: float) -> LineBasis:
        arguments, most = tuple(part.arguments[place] for part in term.parts), self._intervals[term.arity - 1]
        if (key := (arguments, blur, term.arity)) not in self._lines:
            extents = [
                self._assembler.extent(piece.integrand.arguments[place]) for piece in lower(term.parts)
            ]
            low, high = float(np.min(extents)), float(np.max(extents))
            if 0 < high - low < blur * MAX_LEVELS / LEVELS_PER_NOISE:
                truth = np.concatenate(list(map(self._assembler.sample, arguments)))
                self._lines[key] = _for_noise(truth, blur, most)
            else:
                self._lines[key] = LineBasis.even(low, high, most)
        return self._lines[key]

    def _for_kernel(self, lag: str, arity: int) -> LineBasis:
        axis = self._assembler.observations.scope.array_axes.index(lag)
        reach = max(
            design.axes[axis].kernel_reach * design.axes[axis].step for design in self._assembler.designs
        )
        stretched = np.sinh(KERNEL_STRETCH * np.linspace(-1, 1, self._kernel_intervals[arity - 1] + 1))
        return LineBasis(tuple((reach * stretched / stretched[-1]).tolist()))
