"""What the weak form gives the inference: dictionaries, moments, and the coverage of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
import sympy

from symid.errors import InputError
from symid.inference.artefacts import Column, Lighting, blur_columns, lighting_columns
from symid.inference.choices import NOISIEST_RATE
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import ROUNDING, Coverage, Moments
from symid.inference.omissions import OmittedVariables
from symid.inference.prior import Support
from symid.inference.visited import level_of, marginals_of, states_of
from symid.observation.divergence import SOLENOIDAL
from symid.observation.experiment import Experiment
from symid.observation.summary import Summary
from symid.symbolic.flux_form import Feature
from symid.symbolic.library import Library, Term, spelled
from symid.symbolic.solenoidal import tested_features
from symid.weakform.assembler import Assembler
from symid.weakform.block import NotFiniteError
from symid.weakform.design import requirements_of
from symid.weakform.knots import KnotPlacer
from symid.weakform.omissions import omitted_variables
from symid.weakform.prewhitening import prewhiteners
from symid.weakform.resolution import unresolved_axes
from symid.weakform.streaming import GramRequest, stream
from symid.weakform.truncation import discretisation_of, truncations

# Overlapping windows make about this many rows, per axis, worth one independent row.
ROWS_PER_INDEPENDENT_ROW = 1.5
# Stretches of time in each tile. More would overlap through their windows.
FOLDS = 6


@dataclass(frozen=True, eq=False)
class WeakForm:
    """An experiment under one design of windows and stencils.

    It may be taken to be blurred, or unevenly lit.
    """

    assembler: Assembler
    is_blurred: bool = False
    lighting: Lighting | None = None

    @staticmethod
    def of(
        experiment: Experiment,
        libraries: Sequence[Library],
        windows: bool = True,
        accuracy: int | None = None,
        stretch: float = 1.0,
    ) -> "WeakForm":
        """Designed for these libraries. Without `windows`, each row is one point. `stretch` widens them."""
        asked = replace(requirements_of(libraries, windows, accuracy), stretch=stretch)
        return WeakForm(Assembler(experiment, asked))

    def dictionary(self, library: Library) -> Dictionary:
        return Dictionary(library, KnotPlacer(self.assembler, library), self._resolves, self._levels(library))

    def _levels(self, library: Library) -> dict[str, float]:
        """Zero for a field near zero, and a round number amid the values of a far field or coordinate."""
        experiment, runs = self.assembler.experiment, self.assembler.runs
        if not all(any(lhs.orders) for lhs in library.lhs) or experiment.complex_fields:
            return {}
        levels = {
            name: level_of(
                [(run.measurement.means[name].real, run.measurement.spreads[name]) for run in runs]
            )
            for name in library.scope.fields
            # An origin for one component would single out its axis.
            if not library.scope.vector_of(name)
        }
        for axis, name in enumerate(library.scope.array_axes):
            if level := level_of([(np.mean(p := run.domain.points[axis]), np.std(p)) for run in runs]):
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
        designs, library, errors = self.assembler.designs, dictionary.library, list[Feature]()
        if pilot is not None:
            errors += [error.feature for error in truncations(dictionary, pilot, designs)]
            errors += [feature for feature, _ in self._artefacts(dictionary, pilot)]
            pilot = np.append(pilot, np.zeros(len(errors)))
        features = tested_features(dictionary.features + errors, library.scope)
        return GramRequest(
            designs, self.assembler.requirements, features, self.assembler.weights(library), pilot
        )

    def _artefacts(self, dictionary: Dictionary, pilot: np.ndarray) -> list[Column]:
        """None for a solver's output, whose stencils were given, nor for the paper's points or Phi0."""
        asked = self.assembler.requirements
        is_measured = asked.windows and not (asked.accuracy or dictionary.functions_of_lhs)
        steps = [axis.step for axis in self.assembler.designs[0].axes]
        declared = self.assembler.experiment.instrument.deviations(dictionary.library.scope.array_axes)
        blurs = blur_columns(dictionary, pilot, steps, declared) if is_measured or any(declared) else []
        return blurs + (lighting_columns(dictionary, pilot, self.lighting) if self.lighting else [])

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
        artefacts = tuple(one for _, one in self._artefacts(dictionary, pilot))
        return replace(
            moments, discretisation=replace(errors, artefacts=artefacts), is_blurred=self.is_blurred
        )

    def omitted_variables(self, estimate: Estimate) -> OmittedVariables | None:
        """What a source, a hidden field or a flaw of the probes would add to a law, on the pilot tiles."""
        if not self.assembler.requirements.windows:
            return None
        request = self._request(estimate.dictionary, estimate.moments.pilot)
        return omitted_variables(self.assembler.noisy_blocks, request.features, request.weights, estimate)

    def folds(self, estimate: Estimate) -> np.ndarray:
        """The Grams of a law's fixed part and of each of its atoms, over stretches of the pilot tiles."""
        prior, (_, _, features, weights, _) = estimate.prior, self._request(estimate.dictionary, None)
        directions, found = np.column_stack([prior.fixed, prior.directions(estimate.support)]), []
        for block in self.assembler.blocks:
            columns = (block.columns(features, weights) @ directions).transpose(0, 2, 1)
            columns = columns.reshape(*columns.shape[:2], *block.row_mask.shape)
            for field, whitener in prewhiteners(block, weights).items():
                columns[list(weights).index(field)] = whitener(columns[list(weights).index(field)])
            for part in np.array_split(columns, min(FOLDS, columns.shape[2]), axis=2):
                rows = np.moveaxis(part, 1, 0).reshape(part.shape[1], -1)
                found.append((rows.conj() @ rows.T).real)
        return np.array(found)

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        return self.assembler.sample(expression)

    def weighed_for(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        """The moments of all the data, under the own weights of each of these supports."""
        pilots = [self.moments(estimate.dictionary, estimate.pilot_for(support)) for support in supports]
        return on_all_data([(self, moments) for moments in pilots])[0]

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
        scope, frame = dictionary.library.scope, self.assembler.designs[0].axes[0].step
        rate = max(
            fields[d.field].largest * self.assembler.weight(d.field, scope) / frame ** d.orders[0]
            for d in dictionary.library.lhs
        )
        return Coverage(
            {name: field.mean for name, field in fields.items()},
            {name: field.spread for name, field in fields.items()},
            tuple(axis for axis in dictionary.library.scope.space if axis not in summary.varying_axes),
            moments.gram.rows * (ROUNDING**2 * rate) ** 2,
            tuple(axis.step for axis in self.assembler.designs[0].axes),
            max(float(np.ptp(run.domain.points[0])) for run in self.assembler.runs),
            states_of(dictionary.library, self.sample),
            self._coarse_axes(moments),
            marginals_of(dictionary, self.sample),
            {
                vector.name: share
                for vector in scope.vectors
                if vector.is_solenoidal
                and (share := self.assembler.experiment.slopes.divergence(vector)) > SOLENOIDAL
            },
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
