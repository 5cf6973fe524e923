"""What the weak form gives the inference: dictionaries, moments, and the coverage of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import floor
from operator import add

import numpy as np
import sympy

from symid.errors import InputError
from symid.inference.choices import FAR_FROM_ZERO, NOISIEST_RATE
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import CURVE_POINTS, ROUNDING, Coverage, Marginal, Moments
from symid.inference.omissions import OmittedVariables
from symid.observation.experiment import Experiment
from symid.observation.summary import Summary
from symid.symbolic.field_derivatives import FieldDerivative, carried_out
from symid.symbolic.flux_form import Feature
from symid.symbolic.library import Library, Term, spelled
from symid.symbolic.origins import level_names
from symid.weakform.assembler import Assembler
from symid.weakform.block import NotFiniteError
from symid.weakform.blur import blur_columns
from symid.weakform.design import requirements_of
from symid.weakform.knots import KnotPlacer
from symid.weakform.lattice import GOLDEN_RATIO
from symid.weakform.omissions import omitted_variables
from symid.weakform.resolution import unresolved_axes
from symid.weakform.streaming import GramRequest, stream
from symid.weakform.truncation import discretisation_of, truncations

# Overlapping windows make about this many rows, per axis, worth one independent row.
ROWS_PER_INDEPENDENT_ROW = 1.5
# So many quantiles place the ends of the supported range, and a histogram of forty bins, within about 1%.
QUANTILES = 1001
# So many states show what holds in a tenth of them.
STATES = 64


def _level(by_run: Sequence[tuple[float, float]]) -> float:
    """From the mean and the spread in each run."""
    means, spreads = np.transpose(by_run)
    mean, spread = means.mean(), np.sqrt(means.var() + np.mean(spreads**2))
    return round(float(mean), 1 - floor(np.log10(spread))) if abs(mean) > FAR_FROM_ZERO * spread > 0 else 0.0


@dataclass(frozen=True, eq=False)
class WeakForm:
    """An experiment under one design of windows and stencils. It may be taken to be blurred."""

    assembler: Assembler
    is_blurred: bool = False

    @staticmethod
    def of(
        experiment: Experiment,
        libraries: Sequence[Library],
        windows: bool = True,
        accuracy: int | None = None,
    ) -> "WeakForm":
        """Designed for these libraries. Without `windows`, each row is one point."""
        return WeakForm(Assembler(experiment, requirements_of(libraries, windows, accuracy)))

    def dictionary(self, library: Library) -> Dictionary:
        return Dictionary(library, KnotPlacer(self.assembler, library), self._resolves, self._levels(library))

    def _levels(self, library: Library) -> dict[str, float]:
        """Zero for a field near zero, and a round number amid the values of a far field or coordinate."""
        experiment, runs = self.assembler.experiment, self.assembler.runs
        if not all(any(lhs.orders) for lhs in library.lhs) or experiment.complex_fields:
            return {}
        levels = {
            name: _level([(run.measurement.means[name].real, run.measurement.spreads[name]) for run in runs])
            for name in library.scope.fields
        }
        for axis, name in enumerate(library.scope.array_axes):
            if level := _level([(np.mean(p := run.domain.points[axis]), np.std(p)) for run in runs]):
                levels[name] = level
        return levels

    def _resolves(self, term: Term) -> bool:
        """A declared Phi0 stays the identity if the rate at a point, even smoothed, is largely noise."""
        if not term.transforms_lhs:
            return True
        rate = term.parts[0].arguments[0]
        _, gain = self.assembler.blocks[0].derivative(rate, smooth=True)
        noise = np.sqrt(gain) * self.assembler.noise_std(rate.field)
        return bool(noise <= NOISIEST_RATE * np.std(self.assembler.sample(rate)))

    def moments(self, dictionary: Dictionary, pilot: np.ndarray | None = None) -> Moments:
        """Of the pilot tiles. With a pilot law they have its covariance, and its truncation errors."""
        try:
            gram = self.assembler.gram(*self._request(dictionary, pilot)[2:])
        except NotFiniteError as error:
            term = spelled(error.args[0].factor, dictionary.library.scope)
            raise InputError(
                f"The term {term} is infinite or undefined on this data. Crop the data, or change the term."
            ) from None
        return self._from_gram(dictionary, gram, pilot)

    def _request(self, dictionary: Dictionary, pilot: np.ndarray | None) -> GramRequest:
        designs, weights = self.assembler.designs, self.assembler.weights(dictionary.library.fields)
        if pilot is None:
            return GramRequest(designs, self.assembler.requirements, dictionary.features, weights, None)
        errors: list[Feature] = [error.feature for error in truncations(dictionary, pilot, designs)]
        errors += [feature for feature, _ in self._blur_columns(dictionary, pilot)]
        return GramRequest(
            designs,
            self.assembler.requirements,
            dictionary.features + errors,
            weights,
            np.append(pilot, np.zeros(len(errors))),
        )

    def _blur_columns(self, dictionary: Dictionary, pilot: np.ndarray) -> list[tuple[Feature, float]]:
        """None for a solver's output, whose stencils were given, nor for the paper's points or Phi0."""
        asked = self.assembler.requirements
        is_measured = asked.windows and not (asked.accuracy or dictionary.functions_of_lhs)
        return blur_columns(dictionary, pilot, self.assembler.designs[0]) if is_measured else []

    def _from_gram(self, dictionary: Dictionary, gram: Gram, pilot: np.ndarray | None) -> Moments:
        designs = self.assembler.designs
        windowed = sum(axis.width > 0 for axis in designs[0].axes)
        moments = Moments(
            dictionary,
            gram,
            effective_rows=max(gram.rows / ROWS_PER_INDEPENDENT_ROW**windowed, 1.0),
            pilot=np.zeros(dictionary.size) if pilot is None else pilot,
            is_weighed=pilot is not None,
            variance_inflation=max(n.variance_inflation for design in designs for n in design.noise.values()),
        )
        if pilot is None:
            return moments
        asked = self.assembler.requirements
        errors = discretisation_of(moments, designs, is_decided=bool(asked.accuracy or asked.stencils))
        spreads = tuple(spread for _, spread in self._blur_columns(dictionary, pilot))
        return replace(
            moments, discretisation=replace(errors, blur_spreads=spreads), is_blurred=self.is_blurred
        )

    def omitted_variables(self, estimate: Estimate) -> OmittedVariables | None:
        """What a source, a hidden field or a flaw of the probes would add to a law, on the pilot tiles."""
        if not self.assembler.requirements.windows:
            return None
        request = self._request(estimate.dictionary, estimate.moments.pilot)
        return omitted_variables(self.assembler.noisy_blocks, request.features, request.weights, estimate)

    def samples_of(self, dictionary: Dictionary, index: int) -> list[np.ndarray]:
        """For each argument of a term, some of its values in the data. A constant's is its operator."""
        term, sample = dictionary.terms[index], self.assembler.sample
        if term.parts[0].kernel:
            lags = [np.linspace(*line.extent, CURVE_POINTS) for line in dictionary.curves[index].basis.lines]
            return [axis.ravel() for axis in np.meshgrid(*lags)]
        if term.arity:
            places = range(term.arity)
            return [np.concatenate([sample(p.arguments[i]).real for p in term.parts]) for i in places]
        values = sample(sum(carried_out(p.factor, p.outer, dictionary.library.scope) for p in term.parts))
        return [np.concatenate([values.real, values.imag]) if np.iscomplexobj(values) else values]

    def _states(self, library: Library) -> dict[str, np.ndarray]:
        none, scope = (0,) * len(library.scope.axes), library.scope
        used = level_names(*(e for part in library.parts for e in (part.factor, *part.arguments)))
        symbols = {name: FieldDerivative.of(name, none) for name in scope.fields}
        symbols |= {name: sympy.Symbol(name) for name in scope.axes if name in used}
        samples = {name: self.assembler.sample(symbol) for name, symbol in symbols.items()}
        return {
            name: values[(np.arange(STATES) * GOLDEN_RATIO % 1 * len(values)).astype(int)]
            for name, values in samples.items()
        }

    def _coarse_axes(self, moments: Moments) -> tuple[str, ...]:
        library = moments.dictionary.library
        if not (fields := [lhs.field for lhs in library.lhs if any(lhs.orders)]):
            return ()
        coarse = unresolved_axes(moments).union(*map(self.assembler.sparse_axes, fields))
        # Data that obeys a solver's stencil is fitted exactly, however coarse its grid.
        exact = dict(self.assembler.requirements.stencils)
        return tuple(library.scope.array_axes[axis] for axis in sorted(coarse - exact.keys()))

    @cached_property
    def pilot_summary(self) -> Summary:
        return reduce(
            add, (Summary.of(tile) for run in self.assembler.runs for tile in run.recording.pilot_tiles)
        )

    def coverage(self, moments: Moments, summary: Summary) -> Coverage:
        """`summary` is that of all the data."""
        dictionary, fields = moments.dictionary, summary.fields
        weights, frame = (
            self.assembler.weights(dictionary.library.fields),
            self.assembler.designs[0].axes[0].step,
        )
        rate = max(
            fields[d.field].largest * weights[d.field] / frame ** d.orders[0] for d in dictionary.library.lhs
        )
        marginals = {}
        for term in (term for term in dictionary.selectable_curves if dictionary.terms[term].arity == 1):
            ordered = np.sort(self.samples_of(dictionary, term)[0])
            places = np.linspace(0, len(ordered) - 1, QUANTILES)
            marginals[term] = Marginal(np.interp(places, np.arange(len(ordered)), ordered))
        return Coverage(
            {name: field.mean for name, field in fields.items()},
            {name: field.spread for name, field in fields.items()},
            tuple(axis for axis in dictionary.library.scope.space if axis not in summary.varying_axes),
            moments.gram.rows * (ROUNDING**2 * rate) ** 2,
            tuple(axis.step for axis in self.assembler.designs[0].axes),
            max(float(np.ptp(run.domain.points[0])) for run in self.assembler.runs),
            self._states(dictionary.library),
            self._coarse_axes(moments),
            marginals,
        )


def on_all_data(pairs: Sequence[tuple[WeakForm, Moments]]) -> tuple[list[Moments], Summary]:
    """Weighed moments of one experiment's pilot tiles, completed by one reading of all other tiles."""
    experiment = pairs[0][0].assembler.experiment
    runs = experiment.pilot_runs
    summary = pairs[0][0].pilot_summary
    if not (experiment.other_runs or any(run.recording.other_regions for run in runs)):
        return [moments for _, moments in pairs], summary
    for source, _ in pairs:
        source.assembler.release()
    rest = stream(
        experiment, [source._request(moments.dictionary, moments.pilot) for source, moments in pairs]
    )
    completed = [
        source._from_gram(moments.dictionary, moments.gram + gram, moments.pilot)
        for (source, moments), gram in zip(pairs, rest.grams, strict=True)
    ]
    return completed, summary + rest.summary
