"""Convolution kernels sampled on the grid."""

import numpy as np
import sympy
from scipy import fft

from symid.inference.choices import NEGLIGIBLE_SHARE
from symid.operators.rounding import ROUNDING
from symid.simulation.axes import SpaceAxis
from symid.symbolic import curves
from symid.symbolic.numeric import compiled


class ConvolutionKernel:
    """The integral of K(s) u(x - s) ds over the axes that K names, as a sum over grid points.

    Periodic axes wrap around; along the others u counts as zero outside the grid.

    Attributes:
        spectrum: the operator's multiplier in the FFT over the padded grid.
        reach: for each axis, the cells that the kernel spans on either side.
    """

    def __init__(self, kernel: sympy.Expr, axes: list[SpaceAxis]) -> None:
        symbols = [sympy.Symbol(axis.name) for axis in axes]
        self._shape = [len(axis.points) * (1 if axis.periodic else 2) for axis in axes]
        cells = np.meshgrid(*[np.rint(fft.fftfreq(size, 1 / size)) for size in self._shape], indexing="ij")
        distances = [count * axis.step for count, axis in zip(cells, axes, strict=True)]
        weights = compiled(symbols, _truncate_splines(kernel), optimise=True)(*distances) * np.ones(
            self._shape
        )
        for symbol, count, axis in zip(symbols, cells, axes, strict=True):
            spans = kernel.has(symbol) or not kernel.free_symbols
            weights = weights * (axis.step if spans else count == 0)
        is_significant = np.abs(weights) > NEGLIGIBLE_SHARE * np.abs(weights).max()
        self.reach = [int(np.abs(count[is_significant]).max(initial=0)) for count in cells]
        self.spectrum = fft.fftn(weights)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        convolved = fft.ifftn(self.spectrum * fft.fftn(values, self._shape))[tuple(map(slice, values.shape))]
        return convolved if np.iscomplexobj(values) else convolved.real


def _truncate_splines(kernel: sympy.Expr) -> sympy.Expr:
    """Make a kernel zero outside the support of its splines, which would continue linearly."""
    for spline in kernel.atoms(curves.SplineFunction):
        for argument, (low, high) in zip(spline.args, spline.support, strict=True):
            slack = ROUNDING * (high - low)
            kernel = sympy.Piecewise(
                (kernel, (argument >= low - slack) & (argument <= high + slack)), (0, True)
            )
    return kernel
