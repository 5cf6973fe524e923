"""The states that the data visits, from any source of evidence that can sample an expression."""

from collections.abc import Callable, Sequence
from math import floor

import numpy as np
import sympy
from scipy.constants import golden_ratio

from symid.inference.choices import FAR_FROM_ZERO, NARROW_FIELD
from symid.inference.dictionary import Dictionary
from symid.inference.moments import CURVE_POINTS, Marginal
from symid.symbolic.field_derivatives import FieldDerivative, total_derivative
from symid.symbolic.library import Library
from symid.symbolic.origins import level_names

# Gives a few thousand denoised values of an expression in field derivatives, always at the same points.
Sampler = Callable[[sympy.Expr], np.ndarray]

# So many states show what holds in a tenth of them.
STATES = 64


def may_be_light(mean: float, spread: float) -> bool:
    """Whether a field with this mean and standard deviation could be an intensity, which is not narrow."""
    return 0 < NARROW_FIELD * mean < spread


def level_of(by_run: Sequence[tuple[float, float]]) -> float:
    """Centre a field's powers, by each run's mean and spread: at zero, or if far at a round number."""
    means, spreads = np.transpose(by_run)
    mean, spread = means.mean(), np.sqrt(means.var() + np.mean(spreads**2))
    return round(float(mean), 1 - floor(np.log10(spread))) if abs(mean) > FAR_FROM_ZERO * spread > 0 else 0.0


def samples_of(dictionary: Dictionary, index: int, sample: Sampler) -> list[np.ndarray]:
    """For each argument of a term, some of its values in the data. A constant's is its operator."""
    term = dictionary.terms[index]
    if term.parts[0].kernel:
        lags = [np.linspace(*line.extent, CURVE_POINTS) for line in dictionary.curves[index].basis.lines]
        return [axis.ravel() for axis in np.meshgrid(*lags)]
    if term.arity:
        return [np.concatenate([sample(p.arguments[i]).real for p in term.parts]) for i in range(term.arity)]
    values = sample(
        sum(total_derivative(p.factor, p.outer, dictionary.library.scope) for p in term.first_parts)
    )
    return [np.concatenate([values.real, values.imag]) if np.iscomplexobj(values) else values]


def states_of(library: Library, sample: Sampler) -> dict[str, np.ndarray]:
    """For each field, and each coordinate that a term has, its values at a few dozen points."""
    none, scope = (0,) * len(library.scope.axes), library.scope
    used = level_names(*(e for part in library.parts for e in (part.factor, *part.arguments)))
    symbols = {name: FieldDerivative.of(name, none) for name in scope.fields}
    symbols |= {name: sympy.Symbol(name) for name in (*scope.axes, *scope.controls) if name in used}
    samples = {name: sample(symbol) for name, symbol in symbols.items()}
    # Steps of the golden ratio never fall in time with a grid.
    return {
        name: values[(np.arange(STATES) * golden_ratio % 1 * len(values)).astype(int)]
        for name, values in samples.items()
    }


def marginals_of(dictionary: Dictionary, sample: Sampler) -> dict[int, Marginal]:
    """For each curve of one argument that may be selected, by its place among the terms."""
    curves = [term for term in dictionary.selectable_curves if dictionary.terms[term].arity == 1]
    return {term: Marginal(np.sort(samples_of(dictionary, term, sample)[0])) for term in curves}
