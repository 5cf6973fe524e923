"""The weak form under one design of windows and stencils: its dictionaries, moments and checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from symid.errors import InputError
from symid.evidence.source import SAMPLING, Findings
from symid.inference.choices import FOLDS, NOISIEST_RATE
from symid.inference.diagnostics import Diagnostics
from symid.inference.dictionary import Dictionary
from symid.inference.estimate import Estimate
from symid.inference.gmm import Gram
from symid.inference.moments import Moments
from symid.inference.nuisance import NuisanceBlock, Scales
from symid.inference.omissions import OmittedVariables
from symid.inference.posterior import Posterior
from symid.inference.prior import Support
from symid.inference.verdict import Check, Criterion
from symid.instrument.detector import Flicker, Gains, Offsets, Positions
from symid.instrument.effect import EffectRecord
from symid.observation.divergence import SOLENOIDAL
from symid.observation.measurement import Measurement
from symid.observation.summary import Summary
from symid.observation.variogram import UNDERSAMPLED, is_undersampled_in_time
from symid.printable import percent
from symid.symbolic.library import Library, Term, as_ansatz_text
from symid.symbolic.solenoidal import tested_features
from symid.weakform.block import NotFiniteError
from symid.weakform.design import STRIDE_PER_WIDTH
from symid.weakform.iterated_gmm import GriddedEvidence
from symid.weakform.knots import KnotPlacer
from symid.weakform.omissions import omitted_variables
from symid.weakform.prewhitening import prewhiteners
from symid.weakform.resolution import unresolved_axes
from symid.weakform.streaming import GramRequest, stream
from symid.weakform.truncation import discretisation_of, truncations

DIVERGENCE = Criterion(
    "divergence", "approximate", "Each flow has as little divergence in the data as in the law."
)


def _report_patterns(measurement: Measurement) -> Iterator[EffectRecord]:
    for name, noise in measurement.noise.items():
        spread, of_pixels = measurement.spreads[name] or 1.0, np.sqrt(noise.patterns.of_pixels).tolist()
        levels, flicker = np.sqrt((*noise.patterns.of_frames, 0, 0)[:2]).tolist()
        flicker = flicker or levels / max(abs(measurement.means[name]), spread)
        sizes = [*zip((Offsets, Gains, Positions), of_pixels, strict=False), (Flicker, flicker)]
        yield from (effect.report_pattern(name, size, spread) for effect, size in sizes if size)


@dataclass(frozen=True, eq=False)
class WeakEvidence(GriddedEvidence):
    """Observations integrated against windows.

    Attributes:
        effect_scales: For an undeclared effect of the instrument, the scale under which terms are selected.
            Naming an effect here gives it columns.
        window_trend: The factor by which the windows last changed, if they have.
    """

    effect_scales: Scales = field(default_factory=dict)
    window_trend: float | None = None

    def dictionary(self, library: Library) -> Dictionary:
        return Dictionary(library, KnotPlacer(self.assembler, library), self._resolves, self.levels(library))

    def _resolves(self, term: Term) -> bool:
        """Whether a term can be fitted. A declared Phi0 cannot if the smoothed rate is largely noise."""
        if not term.transforms_lhs:
            return True
        rate = term.parts[0].arguments[0]
        _, gain = self.assembler.blocks[0].derivative(rate, smooth=True)
        noise = np.sqrt(gain) * self.assembler.noise_std(rate.field)
        return bool(noise <= NOISIEST_RATE * np.std(self.assembler.sample(rate)))

    def effect_blocks(self, dictionary: Dictionary, pilot: np.ndarray) -> list[NuisanceBlock]:
        """The instrument's columns. A solver's output and the paper's method get only the declared ones."""
        requirements, instrument = self.assembler.requirements, self.assembler.observations.instrument
        is_measured = requirements.windows and not (requirements.accuracy or dictionary.functions_of_lhs)
        law = [piece for term in dictionary.weighted_pieces(pilot) for piece in term]
        wanted = [
            effect for effect in instrument.effects if effect.is_routine or effect.name in self.effect_scales
        ]
        sampling = self.sampling._replace(found=[name for name, scale in self.effect_scales.items() if scale])
        blocks = (effect.nuisance(law, sampling) for effect in wanted)
        return [
            block._replace(scale=self.effect_scales.get(block.name, block.scale))
            for block in blocks
            if block and (is_measured or block.mean)
        ]

    def request(self, dictionary: Dictionary, pilot: np.ndarray | None) -> GramRequest:
        """The columns whose Gram is needed: the dictionary's, and with a pilot law its nuisance columns."""
        designs, library, nuisance = self.assembler.designs, dictionary.library, []
        if pilot is not None:
            nuisance = [error.feature for error in truncations(dictionary, pilot, designs)]
            nuisance += [
                feature for block in self.effect_blocks(dictionary, pilot) for feature in block.features
            ]
            pilot = np.append(pilot, np.zeros(len(nuisance)))
        features = tested_features(dictionary.features + nuisance, library.scope)
        return GramRequest(
            designs, self.assembler.requirements, features, self.assembler.weights(library), pilot
        )

    def moments(self, dictionary: Dictionary, pilot: np.ndarray | None = None) -> Moments:
        request = self.request(dictionary, pilot)
        try:
            gram = self.assembler.gram(request.features, request.weights, request.pilot)
        except NotFiniteError as error:
            term = as_ansatz_text(error.args[0].factor, dictionary.library.scope)
            raise InputError(
                f"The term {term} is infinite or undefined on this data. Crop the data, or change the term."
            ) from None
        return self._moments_of(dictionary, gram, pilot)

    def _moments_of(self, dictionary: Dictionary, gram: Gram, pilot: np.ndarray | None) -> Moments:
        designs, requirements = self.assembler.designs, self.assembler.requirements
        # Along each axis, overlapping windows are as far apart in widths as they are worth one row.
        overlap = STRIDE_PER_WIDTH ** sum(axis.width > 0 for axis in designs[0].axes)
        moments = Moments(
            dictionary,
            gram,
            effective_rows=max(gram.rows / overlap, 1.0),
            pilot=np.zeros(dictionary.size) if pilot is None else pilot,
            is_weighed=pilot is not None,
            variance_inflation=max(n.variance_inflation for design in designs for n in design.noise.values()),
        )
        if pilot is None:
            return moments
        errors, solver = discretisation_of(
            moments, designs, bool(requirements.accuracy or requirements.stencils)
        )
        return replace(
            moments, discretisation=errors, nuisance=(solver, *self.effect_blocks(dictionary, pilot))
        )

    def reweighted(self, estimate: Estimate, supports: Sequence[Support]) -> list[Moments]:
        return add_other_tiles([(self, moments) for moments in super().reweighted(estimate, supports)])[0]

    def omitted_variables(self, estimate: Estimate) -> OmittedVariables | None:
        """The Gram for the score tests, on the pilot tiles. Rows that are single points have none."""
        if not self.assembler.requirements.windows:
            return None
        request = self.request(estimate.dictionary, estimate.moments.pilot)
        return omitted_variables(self.assembler.blocks, request.features, request.weights, estimate)

    def folds(self, estimate: Estimate) -> np.ndarray:
        """The Grams of a law's fixed part and of each of its atoms, over stretches of the pilot tiles."""
        prior, (_, _, features, weights, _) = estimate.prior, self.request(estimate.dictionary, None)
        directions, grams = np.column_stack([prior.fixed, prior.directions(estimate.support)]), []
        for block in self.assembler.blocks:
            columns = block.on_rows(block.columns(features, weights) @ directions)
            for name, whitener in prewhiteners(block, weights).items():
                columns[list(weights).index(name)] = whitener(columns[list(weights).index(name)])
            for part in np.array_split(columns, min(FOLDS, columns.shape[2]), axis=2):
                rows = np.moveaxis(part, 1, 0).reshape(part.shape[1], -1)
                grams.append((rows.conj() @ rows.T).real)
        return np.array(grams)

    def _coarse_axes(self, moments: Moments) -> list[str]:
        library = moments.dictionary.library
        if not (fields := [lhs.field for lhs in library.lhs if any(lhs.orders)]):
            return []
        coarse = unresolved_axes(moments).union(*map(self.assembler.sparse_axes, fields))
        # Data that obeys a solver's stencil is fitted exactly, however coarse its grid.
        exact = dict(self.assembler.requirements.stencils)
        return [library.scope.array_axes[axis] for axis in sorted(coarse - exact.keys())]

    def checks(self, diagnostics: Diagnostics) -> Iterator[Check]:
        moments = diagnostics.estimate.moments
        for flow in (vector for vector in moments.dictionary.library.scope.vectors if vector.is_solenoidal):
            share = self.assembler.observations.slopes.divergence(flow)
            yield DIVERGENCE.result(
                share > SOLENOIDAL
                and f"div({flow.name}) is not zero in the data, but {percent(share)} of its summands. "
                "Check the order and the signs of the components and the scale of each axis. A plane through "
                "a flow in space has such a divergence too.",
                effect=share,
            )
        axes = self._coarse_axes(moments)
        yield SAMPLING.result(
            axes
            and f"The samples in {axes[0]} are too few or too far apart for its derivatives, which shifts "
            f"coefficients and makes false terms. Sample {axes[0]} more closely, or crop the record and "
            "fit it through a latent field."
        )

    def _notes(self, posterior: Posterior) -> Iterator[str]:
        dictionary = posterior.estimate.dictionary
        for axis in self._coarse_axes(posterior.estimate.moments):
            yield (
                f"The sampling in {axis} is too coarse: there are few samples, or features that span "
                "fewer than about six. Derivatives along it, and terms of high order, are unreliable."
            )
        for term, is_selectable in zip(dictionary.terms, dictionary.is_selectable, strict=True):
            if term.transforms_lhs and not is_selectable:
                yield (
                    f"The rate is too noisy to show a bend of {term.name}, "
                    "which was taken to be the identity."
                )
        fields = self.assembler.runs[0].first_tile.fields.values()
        if not posterior.diagnostics.is_law and any(map(is_undersampled_in_time, fields)):
            yield UNDERSAMPLED

    def findings(self, posterior: Posterior) -> Findings:
        requirements, axes = self.assembler.requirements, self.sampling.scope.array_axes
        accuracy = {axes[axis]: order for axis, order in requirements.stencils}
        return self.grid_findings()._replace(
            notes=list(self._notes(posterior)),
            effects=list(_report_patterns(self.assembler.runs[0].measurement)),
            accuracy=dict.fromkeys(axes[1:], requirements.accuracy) if requirements.accuracy else accuracy,
        )


def add_other_tiles(pairs: Sequence[tuple[WeakEvidence, Moments]]) -> tuple[list[Moments], Summary]:
    """Complete the pilot tiles' weighted moments by one reading of all other tiles, and summarise all."""
    assembler = pairs[0][0].assembler
    observations = assembler.observations
    if not (observations.other_runs or any(run.recording.other_regions for run in assembler.runs)):
        return [moments for _, moments in pairs], assembler.summary
    for evidence, _ in pairs:
        evidence.assembler.release()
    rest = stream(
        observations, [evidence.request(moments.dictionary, moments.pilot) for evidence, moments in pairs]
    )
    completed = [
        evidence._moments_of(moments.dictionary, moments.gram + gram, moments.pilot)
        for (evidence, moments), gram in zip(pairs, rest.grams, strict=True)
    ]
    return completed, assembler.summary + rest.summary
