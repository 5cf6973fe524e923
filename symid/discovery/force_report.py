"""A random force, as a model keeps it and says it."""

from collections.abc import Iterator, Sequence
from math import prod

from msgspec.structs import replace

from symid.discovery.driver import Solution
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.model.schema import ModelRecord, RandomForce
from symid.printable import percent
from symid.stochastic.force import Force
from symid.stochastic.rows import LATTICE
from symid.stochastic.source import Increments


def _stored(force: Force) -> RandomForce:
    half_width = DEVIATIONS_FOR_95 * force.error
    return RandomForce(
        force.strength,
        [force.strength - half_width, force.strength + half_width],
        force.is_conserved,
        force.length,
        force.is_additive,
        force.levels.tolist(),
        force.amplitudes.tolist(),
        (force.amplitudes - force.half_widths).clip(0).tolist(),
        (force.amplitudes + force.half_widths).tolist(),
        force.offset,
        force.unconserved,
    )


def _sentences(name: str, force: Force) -> Iterator[str]:
    yield (
        f"A {'conserved ' * force.is_conserved}random force of strength {force.strength:.3g} ± "
        f"{DEVIATIONS_FOR_95 * force.error:.2g} acts on {name}, in Itô's sense."
    )
    yield (
        f"It is correlated over a length of {force.length:.2g}." if force.length else "It is white in space."
    )
    if not force.is_additive:
        (low, *_, high), (first, *_, last) = force.levels, force.amplitudes
        yield f"Its strength goes from {first:.2g} at {name} = {low:.3g} to {last:.2g} at {high:.3g}."
    if force.unconserved:
        yield f"A part of strength {force.unconserved:.2g} is not conserved."
    if force.offset:
        yield f"Slopes finer than the grid add {force.offset:.2g} to the mean of {name}_t."


def _on_scale(source: Increments, whole: int) -> Iterator[str]:
    experiment, design = source.assembler.experiment, source.assembler.designs[0]
    steps = [
        f"{own.step:.3g} in {axis}"
        for axis, own in zip(experiment.scope.array_axes, design.axes, strict=True)
    ]
    if particles := experiment.particles:
        tracers = " Their own steps sharpen the diffusivity." * bool(source.diffusivities)
        yield f"u is the number density of about {particles.count:.0f} particles.{tracers}"
    yield f"The coefficients hold at the scale of the grid, whose step is {', '.join(steps)}."
    used = sum(
        prod(map(len, t.domain.points)) for run in source.assembler.runs for t in run.recording.pilot_tiles
    )
    if used < whole:
        yield f"Only {percent(used / whole)} of this large record was fitted."


def with_forces(record: ModelRecord, solutions: Sequence[Solution], points: int) -> ModelRecord:
    """`points` are those of the whole record. Without a force, the model is returned as it is."""
    if not isinstance(source := solutions[0].source, Increments):
        return record
    every = {name: force for one in solutions for name, force in one.forces.items()}
    clear = {name: force for name, force in every.items() if force.is_clear}
    forces = {f"{name}_t": _stored(force) for name, force in clear.items()}
    is_lattice = source.errors is not None and source.is_lattice(source.errors)
    return replace(
        record,
        equations=[replace(one, random_force=forces.get(one.lhs)) for one in record.equations],
        accuracy=dict.fromkeys(record.axes, LATTICE) if is_lattice else {},
        noise=record.noise | {name: force.noise for name, force in every.items()},
        evidence="increments",
        notes=[
            *(" ".join(_sentences(*one)) for one in clear.items()),
            *_on_scale(source, points),
            *record.notes,
        ],
    )
