"""Each term's transformation, sampled over the data for a reader to look at."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import sympy

from symid.data.units import displayed
from symid.inference.law import Law
from symid.inference.moments import CURVE_POINTS, SUPPORTED
from symid.inference.shapes import Polynomial
from symid.inference.transformation import Transformation, function_of
from symid.inference.visited import Sampler, samples_of
from symid.model.dimensions import Dimensions, combined
from symid.symbolic.field_derivatives import to_fields, total_derivative, with_derivative
from symid.symbolic.library import Part, as_ansatz_text, describe
from symid.symbolic.printing import to_latex
from symid.symbolic.scope import Scope

# From the arguments to the values and their 95% half-widths.
Function = Callable[[list[np.ndarray]], tuple[np.ndarray, np.ndarray]]

# Enough for a smooth plot.
SURFACE_POINTS, HISTOGRAM_BINS = 41, 40
# So many values of the data give a mean and a slope within about 1% of the spread.
AVERAGED_POINTS = 6000


def _identity(arguments: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return arguments[0], np.zeros(len(arguments[0]))


def _sampled(
    function: Function,
    name: str,
    term: str,
    arguments: Sequence[sympy.Expr],
    samples: list[np.ndarray],
    scope: Scope,
) -> Transformation:
    """Its `scale` is its own standard deviation over the data."""
    at = tuple(
        np.linspace(s.min(), s.max(), CURVE_POINTS if len(samples) == 1 else SURFACE_POINTS) for s in samples
    )
    mesh = np.meshgrid(*at, indexing="ij")
    value, half_width = (
        values.reshape(mesh[0].shape) for values in function([axis.ravel() for axis in mesh])
    )
    some = [sample[:: len(sample) // AVERAGED_POINTS | 1] for sample in samples]
    on_data, centred = function(some)[0], some[0] - some[0].mean()
    return Transformation(
        name=name,
        term=term,
        arguments=tuple(as_ansatz_text(argument, scope) for argument in arguments),
        latex=tuple(to_latex(to_fields(argument, scope), scope) for argument in arguments),
        at=at,
        value=value,
        low=value - half_width,
        high=value + half_width,
        support=tuple(
            (float(low), float(high)) for low, high in (np.quantile(s, SUPPORTED) for s in samples)
        ),
        counts=np.histogramdd(samples, HISTOGRAM_BINS)[0],
        mean=float(on_data.mean()),
        slope=float(centred @ on_data / (centred @ centred or 1.0)),
        scale=float(on_data.std()) or 1.0,
    )


def _units(
    dimensions: Dimensions, lhs: sympy.Expr, arguments: Sequence[sympy.Expr], part: Part | None
) -> tuple[str, ...]:
    """`part` is where a curve stands. Without one, the function has the unit of the left side."""
    if not dimensions.stated:
        return ("",) * (len(arguments) + 1)
    scope = dimensions.scope
    around = (
        with_derivative(to_fields(part.factor, scope) * scope.field(part.field), part.outer, scope)
        / scope.field(part.field)
        if part
        else sympy.S.One
    )
    *of_arguments, left = (dimensions.of(to_fields(expression, scope)) for expression in (*arguments, lhs))
    value = {sympy.Dummy(): 1.0} if part and part.kernel else combined((left, 1), (dimensions.of(around), -1))
    return tuple(displayed(dimensions.text(dimension)) for dimension in (*of_arguments, value))


def transformations_of(law: Law, sample: Sampler, units: Mapping[str, str]) -> list[Transformation]:
    """The left side's transformation of each equation, then those of its terms."""
    dictionary, transformations = law.dictionary, []
    library, scope = dictionary.library, dictionary.library.scope
    dimensions = Dimensions(scope, units)
    for lhs in library.lhs:
        shapes = [shape for shape in law.shapes if dictionary.terms[shape.term].parts[0].field == lhs.field]
        declared, rate = law.transformation_of(lhs), as_ansatz_text(lhs, scope)
        name = next((t.name for t in dictionary.terms if t.transforms_lhs and lhs.field in t.fields), rate)
        label = rate if name == rate else f"{name}({rate})"
        function = partial(function_of, law, declared) if declared else _identity
        left = _sampled(function, name, label, (lhs,), [sample(lhs).real], scope)
        transformations.append(replace(left, left=True, units=_units(dimensions, lhs, [lhs], None)))
        for shape in (shape for shape in shapes if shape is not declared):
            term = dictionary.terms[shape.term]
            text = describe(term, scope)
            name = (
                term.name if library.declared or not isinstance(shape, Polynomial) else f"{text} in {label}"
            )
            arguments = term.parts[0].arguments or [
                sum(total_derivative(p.factor, p.outer, scope) for p in term.first_parts)
            ]
            samples = samples_of(dictionary, shape.term, sample)
            curve = _sampled(partial(function_of, law, shape), name, text, arguments, samples, scope)
            is_kept = shape.term in law.estimate.kept_terms
            curve = replace(
                curve, units=_units(dimensions, lhs, arguments, term.parts[0] if term.arity else None)
            )
            transformations.append(replace(curve, scale=left.scale, share=law.share(shape), kept=is_kept))
    return transformations
