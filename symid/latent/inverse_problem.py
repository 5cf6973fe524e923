"""The inverse problem, apart from any grid: the unknown fields, what was measured, and the priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symid.errors import InputError
from symid.evidence.problem import Walls
from symid.evidence.source import OptionError
from symid.inference.admissibility import space_order
from symid.inference.choices import FEW, LEVEL_UNCERTAINTY, NEGLIGIBLE_SHARE
from symid.latent.kriging import Process, process_of
from symid.latent.probes import probes_of
from symid.latent.walls import KnownWall, known_walls
from symid.observation.observations import Observations
from symid.observation.points import SampledRun
from symid.observation.samples import TILE_POINTS
from symid.symbolic.builtin import MAX_ORDER
from symid.symbolic.field_derivatives import FieldDerivative
from symid.symbolic.flux_form import lower
from symid.symbolic.library import Library, Term, describe
from symid.symbolic.solenoidal import eliminates

# For each measured variable, the weight of each field in it.
Sums = Mapping[str, Mapping[str, float]]

MAX_SPACE_AXES = 2
# Beyond this many, the samples no longer fit in memory beside their interpolation weights.
MAX_SAMPLES = 500_000
# The share by which a noise's variance may be off. A declared level is allowed as much, as two deviations.
NOISE_TOLERANCE = 2 * LEVEL_UNCERTAINTY


class TooLargeError(InputError):
    """The latent field would take more time or memory than its stated limit."""


class Component(NamedTuple):
    """A field, or its rate if its law is of second order in time."""

    field: str
    rate: int = 0


@dataclass(frozen=True)
class InverseProblem:
    """A library on the points of some observations.

    Attributes:
        sums: For every measured variable, the weight of each field in it.
        runs: The samples that are fitted.
        held_out: For each run, if any has them: samples that are not fitted, but must lie in the domain.
        is_quick: Whether it only seeks to better another source's law, and so gets a small budget.
    """

    library: Library
    observations: Observations
    sums: Sums
    runs: Sequence[SampledRun]
    walls: Sequence[Sequence[KnownWall]]
    held_out: Sequence[SampledRun] = ()
    is_quick: bool = False

    @staticmethod
    def of(observations: Observations, library: Library, sums: Sums, walls: Walls) -> "InverseProblem":
        """Pose the problem. Raises an `InputError` for terms or samples that a latent field cannot take."""
        check_terms(library)
        fields = [field for record in observations.records for field in record.values()]
        # A huge field is not read just to count its holes.
        count = sum(field.size if field.size > 2 * TILE_POINTS else int(field.count()) for field in fields)
        if count > MAX_SAMPLES:
            raise TooLargeError(
                f"The data has {count:,} samples, and a latent field takes {MAX_SAMPLES:,}. Crop or thin it."
            )
        runs = [{name: run.recording.points[name] for name in sums} for run in observations.runs]
        has_probes = any(probes_of(samples) for run in runs for samples in run.values())
        if observations.instrument.size("position_error") and not has_probes:
            raise OptionError("A position_error needs probes that stay in their places. Leave it out.")
        return InverseProblem(
            library, observations, sums, runs, [known_walls(walls, library, run) for run in runs]
        )

    def __post_init__(self) -> None:
        for run in self.runs:
            _check_samples(run, self.library.scope.array_axes)

    def places(self, run: int) -> np.ndarray:
        """(samples, axes): all that a run's domain must hold."""
        parts = [self.runs[run], *self.held_out[run : run + 1]]
        return np.concatenate([samples.places for part in parts for samples in part.values()])

    @cached_property
    def components(self) -> list[Component]:
        rates = [Component(lhs.field, 1) for lhs in self.library.lhs if lhs.orders[0] == 2]
        return [*map(Component, self.library.scope.fields), *rates]

    @property
    def hidden(self) -> list[str]:
        """The fields that were not measured on their own."""
        return [field for field in self.library.scope.fields if field not in self.sums]

    @cached_property
    def measured(self) -> dict[str, Process]:
        """The Gaussian process of each measured variable, with the declared noise if there is one."""
        processes, instrument = {}, self.observations.instrument
        for name in self.sums:
            runs = [run[name] for run in self.runs if len(run[name].values)]
            if sum(len(run.values) for run in runs) < FEW:
                raise InputError(f"{name} has under {FEW} samples. Record more, or leave it out of the data.")
            processes[name] = process = process_of(runs)
            if (noise := instrument.size("noise")) and not instrument.size("count"):
                processes[name] = replace(process, noise=noise, most_noise=(1 + NOISE_TOLERANCE) * noise)
        return processes

    @cached_property
    def priors(self) -> list[Process]:
        """The background of each component.

        A hidden field is like a measured one, at the size that a sum or a known term of the ansatz gives it.
        """
        fields = self.library.scope.fields
        priors = {field: process for field, process in self.measured.items() if field in fields}
        for name, weights in self.sums.items():
            for field in (field for field in weights if field not in priors):
                share, whole = 1 / (weights[field] * len(weights)), self.measured[name]
                priors[field] = _scaled(whole, 1 / abs(weights[field]), share * whole.mean)
        for piece in lower(self.library.known) * len(self.hidden):
            factor, driven = piece.integrand.factor, priors.get(piece.field)
            if driven and isinstance(factor, FieldDerivative) and factor.field not in priors:
                lhs = self.library.lhs[self.library.fields.index(piece.field)]
                orders = np.subtract([operator.order for operator in piece.operators], lhs.orders)
                size = np.prod(np.power(driven.lengths, orders)) / abs(piece.weight)
                priors[factor.field] = _scaled(driven, size)
        priors = dict.fromkeys(fields, _scaled(next(iter(priors.values())), 1.0)) | priors
        rates = [priors[component.field] for component in self.components if component.rate]
        return [*priors.values(), *(_scaled(prior, 1 / prior.lengths[0]) for prior in rates)]


def _scaled(process: Process, factor: float, mean: float = 0.0) -> Process:
    return replace(process, mean=mean, spread=factor * process.spread, amplitude=factor * process.amplitude)


def _check_samples(run: SampledRun, axes: Sequence[str]) -> None:
    places = np.concatenate([samples.places for samples in run.values()])
    if len(places) < FEW:
        raise InputError(f"A run has {len(places)} samples, and a law needs at least {FEW}. Record more.")
    for axis, points in zip(axes, places.T, strict=True):
        if not np.ptp(points):
            raise InputError(
                f"All samples of a run have {axis} = {points[0]:g}. Record at other values of {axis} too."
            )
    extents = np.linalg.svd((places - places.mean(axis=0)) / places.std(axis=0), compute_uv=False)
    if extents[-1] < NEGLIGIBLE_SHARE * extents[0]:
        raise InputError(
            f"The samples of a run all lie on one {'line' if len(axes) == 2 else 'plane'} in "
            f"{', '.join(axes)}, so a change along one of these cannot be told from a change along "
            "another. Add samples off it."
        )


def check_terms(library: Library) -> None:
    """Refuse what only the weak form can fit."""
    if len(library.scope.space) > MAX_SPACE_AXES:
        raise TooLargeError(
            f"A latent field has at most {MAX_SPACE_AXES} space axes. Select a plane of the data."
        )
    if eliminates(library.scope):
        raise InputError("A pressure or a steady force that was not measured needs the weak form, on a grid.")
    if not all(lhs.orders[0] for lhs in library.lhs):
        raise InputError("A map needs its data on a full grid, with every field measured.")
    rates = {lhs.field for lhs in library.lhs if lhs.orders[0] == 2}
    for term in [*library.terms, *(Term("f", (part,)) for part in library.known)]:
        pieces = lower(term.parts)
        inner = [derivative for piece in pieces for derivative in piece.integrand.derivatives]
        operators = [operator for piece in pieces for operator in piece.operators]
        is_shifted = any(o.shift for o in operators) or any(any(d.shifts) for d in inner)
        has_rate = any(d.orders[0] > (d.field in rates) for d in inner)
        has_rate |= any(piece.operators[0].order > 1 for piece in pieces)
        is_local = not (term.transforms_lhs or term.parts[0].kernel or is_shifted)
        if not is_local or has_rate or any(space_order(piece) > MAX_ORDER for piece in pieces):
            raise InputError(
                f"The term {describe(term, library.scope)} needs finely sampled data on a grid, with every "
                f"field measured. A latent field takes local terms with up to {MAX_ORDER} derivatives in "
                "space."
            )


def joined(libraries: Sequence[Library]) -> Library:
    """Join several libraries into one. Through the latent fields, every equation bears on every other."""
    lhs, known, terms = (
        tuple(entry for library in libraries for entry in getattr(library, key))
        for key in ("lhs", "known", "terms")
    )
    return replace(libraries[0], lhs=lhs, known=known, terms=terms)
