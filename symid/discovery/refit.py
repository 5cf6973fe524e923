"""From a proposed law to a model, by the error of its prediction."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import xarray as xr
from msgspec.structs import replace

from symid.discovery.finishing import dropped_terms, finished
from symid.discovery.proposals import Proposal
from symid.discovery.provenance import provenance_of_problem
from symid.evidence.problem import Problem
from symid.latent.sampling import is_coarsely_sampled
from symid.model.model import Model
from symid.model.refitted import record_of_prediction
from symid.observation.observations import Observations
from symid.prediction.assessment import Assessment
from symid.prediction.choices import LEAST_NOISE
from symid.prediction.dynamics import Diverged
from symid.prediction.probes import report_errors
from symid.prediction.reading import has_few_frames, segments_of
from symid.prediction.reconstruction import reconstructions
from symid.prediction.redesign import STEADY_WALLS, finish, fit_law, without_confounded_errors
from symid.prediction.segments import Segment, Unpredictable, affordable_parts
from symid.prediction.selection import cost_of, drop_negligible, grow, grow_at_once, prune, transport_terms
from symid.prediction.starts import starts_for
from symid.symbolic.library import NO_CONSTANTS
from symid.symbolic.parametric import Values


@dataclass(frozen=True, eq=False)
class Refit:
    """A proposal that was fitted to the samples of a problem, with the `decisions` that led to its terms."""

    problem: Problem
    proposal: Proposal
    assessment: Assessment
    decisions: Sequence[str]

    @property
    def experiment(self) -> Observations:
        return self.problem.observations

    @property
    def frame_counts(self) -> tuple[int, int]:
        """How many frames were fitted, and how many there are. Only those of a movie are thinned."""
        segments, count = self.assessment.fit.segments, sum(run.sizes["t"] for run in self.experiment.records)
        return sum(len(segment.times) for segment in segments) if segments[0].is_box else count, count

    @cached_property
    def reconstructions(self) -> list[xr.Dataset]:
        """For each run, the simulated fields, each with its standard deviation as in `u_std`."""
        return reconstructions(self.assessment.fit, self.assessment.uncertainty.covariance)

    def _notes(self) -> Iterator[str]:
        fit, system = self.assessment.fit, self.problem.system
        yield "The constants were fitted by simulating the law."
        first, scope = fit.segments[0], fit.law.scope
        whole = self.experiment.runs[first.run].domain.points[1:]
        for name, axis, points in zip(scope.space, first.axes, whole, strict=False):
            # Binning takes less than two of its steps off the length.
            if np.ptp(axis.places) * (1 + 2 / len(axis.places)) < np.ptp(points):
                yield "Only the places from {} = {:.4g} to {:.4g} were fitted.".format(
                    name, *axis.places[[0, -1]]
                )
            if any(axis.steady_orders):
                low, high = (STEADY_WALLS.get(orders, "moving") for orders in axis.steady_orders)
                ends = "both ends of {}" if low == high else "the low end of {}, and {} at the other"
                yield f"The walls were found to be {low} at {ends.format(name, high)}."
        if operator.lt(*self.frame_counts):
            yield "To save time, {} of the {} frames were fitted.".format(*self.frame_counts)
        yield from system.notes if system else self.experiment.notes
        if scatters := list(dict.fromkeys(self.assessment.uncertainty.scatters)):
            between = " and between ".join(scatters)
            yield f"The law is only roughly true, so its intervals are the scatter between {between}."
        free = fit.free_columns(fit.regression)
        for constant, column in zip(fit.law.constants, fit.regression.constants, strict=True):
            if column not in free:
                yield f"{constant} lies at its bound, so all intervals are rough."

    def model(self, earlier: Model | None = None, solve: Callable[[], object] | None = None) -> Model:
        """The model, after the decisions of an `earlier` one. `solve` gives the fit of a source on demand."""
        fit, system, proposed = self.assessment.fit, self.problem.system, self.proposal.law
        scope, step, segment = fit.law.scope, fit.last_step, fit.segments[0]
        has_hidden = bool(fit.law.hidden)
        known = provenance_of_problem(
            self.problem,
            scope,
            system.constants if system else NO_CONSTANTS,
            fit.law.sums if has_hidden else {},
        )
        white = segment.noise * np.sqrt(np.minimum(step.variances.weights.outer, step.variances.total))
        white = np.where(
            white > 2 * LEAST_NOISE * segment.spread, white, np.minimum(white, segment.measured_noise)
        )
        fields = [
            m.segment.joined(
                {f: z @ (m.segment.sampler @ m.space.coefficients(f)).T for f in m.space.layouts}
            )
            for m, z in zip(fit.models, step.iterate.states, strict=True)
        ]
        ranges = {
            name: [float(end([end(part[name]) for part in fields])) for end in (np.min, np.max)]
            for name in fields[0].keys() - segment.complex_fields
        }
        noise = segment.joined(dict(zip(segment.variables, white, strict=True)))
        provenance = replace(
            known,
            geometry=earlier.record.geometry
            if earlier
            else "cartesian"
            if known.geometry == "radial"
            else known.geometry,
            noise={name: float(level.real) for name, level in noise.items()},
            ranges=dict(sorted(ranges.items())),
            notes=list(self._notes()),
            evidence="prediction",
            instrument=[
                *known.instrument,
                *report_errors(
                    fit.models[0], fit.probe_columns[0], fit.probe_errors, step.probe_coefficients
                ),
            ],
            decisions=[*(earlier.record.decisions if earlier else ()), *self.decisions],
        )
        dropped = dropped_terms(proposed, fit.law)

        record = record_of_prediction(
            self.assessment, provenance, self.proposal.names, dropped, self.proposal.curves
        )
        return Model(finished(record), earlier.proposal if earlier else None, self, solve)


class Refitter:
    """Fits proposals to a problem's samples, which it reads once. It may raise `Unpredictable`."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._segments = problem, dict[tuple, list[Segment]]()

    def segments(self, proposal: Proposal) -> list[Segment]:
        """Those of the variables that a proposal predicts."""
        law = proposal.law
        if (key := (law.variables, law.inputs)) not in self._segments:
            self._segments[key] = segments_of(self.problem.observations, law, self.problem.walls)
        # A part of the record is better than what a source makes of the whole only if that is little.
        segments = self._segments[key]
        is_needed = law.hidden or (segments[0].is_box and has_few_frames(self.problem.observations))
        return affordable_parts(segments, len(law.rates)) if is_needed else segments

    def _starts(self, proposal: Proposal) -> Iterator[Values]:
        """The values of another fit, and then those from the data, so that no single bad start decides."""
        if is_whole := proposal.values.keys() >= set(proposal.law.constants):
            yield proposal.values
        starts = starts_for(proposal.law, self.segments(proposal))
        yield from chain(
            ({**start, **proposal.values} for start in starts[: bool(proposal.values) and not is_whole]),
            starts,
        )

    def __call__(self, proposal: Proposal, selects: bool, needs_white: bool = False) -> Refit:
        """If it `selects`, a declared law loses its negligible terms, and any other starts a search.

        A law that `needs_white` residuals to be of any use starts none without them.
        """
        is_declared, decisions = self.problem.system is not None, list[str]()
        is_near = not is_declared and proposal.values.keys() >= set(proposal.law.constants)
        try:
            fit = fit_law(proposal.law, self._starts(proposal), self.segments(proposal), is_near)
        except Diverged:
            raise Unpredictable("The law could not be simulated from any start.") from None
        decisions.append(f"Fitted {', '.join(map(fit.law.term_text, fit.law.coefficients))} by prediction.")
        with np.errstate(all="ignore"):
            if selects and is_declared:
                fit = drop_negligible(fit, decisions.append)
            elif selects and (fit.last_step.variances.is_white or not needs_white):
                terms = transport_terms(fit.law.scope)
                fit = prune(fit, cost_of(len(terms)), decisions.append)
                # On a fine grid, a source has searched far more terms than these.
                observations = self.problem.observations
                if (
                    not proposal.is_searched
                    or is_coarsely_sampled(observations)
                    or has_few_frames(observations)
                ):
                    fit = grow_at_once(grow(fit, terms, decisions.append), terms, decisions.append)
            if fit.law is not proposal.law and len(decisions) > 1:
                with suppress(Diverged):
                    fit = finish(fit)
            plain = without_confounded_errors(fit)
        assessment = Assessment(plain, is_declared or not selects, [fit] * (plain is not fit))
        return Refit(self.problem, proposal, assessment, decisions)
