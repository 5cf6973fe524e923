"""The checks of a fitted random force, and its description."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from symid.evidence.force import RandomForce
from symid.evidence.source import SAMPLING, Findings
from symid.inference.choices import DEVIATIONS_FOR_95
from symid.inference.verdict import Check, Criterion
from symid.observation.observations import Observations
from symid.observation.variogram import UNDERSAMPLED
from symid.printable import percent
from symid.stochastic.evidence import IncrementEvidence
from symid.stochastic.force import UNRESOLVED, Force
from symid.stochastic.rows import LATTICE

# Beyond this share of the way, a rate is nearer to a frame's first value than to its mean.
AHEAD = 0.5
# The output of a solver seems to have at most this much noise, in shares of the field's spread.
SLIGHT_NOISE = 0.025

FORCE = Criterion("force", "approximate", "A random force stands out of the noise.")
WHITE = Criterion("white-residual", "approximate", "The residual is white in time, as that of a force is.")
BEYOND_NOISE = Criterion("force-beyond-noise", "identified", "The force is more than fast modes could feign.")


def _check_sampling(evidence: IncrementEvidence, forces: Mapping[str, Force]) -> Check:
    """Detect dynamics below the scale of the grid, which look like noise and like a rate that runs ahead."""
    if evidence.is_lasting or any(
        force.is_clear and force.relaxation > UNRESOLVED for force in forces.values()
    ):
        return SAMPLING.result(UNDERSAMPLED)
    observations, spreads = evidence.assembler.observations, evidence.assembler.runs[0].measurement.spreads
    is_noisy = any(force.noise > SLIGHT_NOISE * spreads[name] for name, force in forces.items())
    is_gridded = observations.scope.space and not observations.particles
    return SAMPLING.result(
        is_gridded
        and is_noisy
        and evidence.errors[1] > AHEAD
        and "The field seems to fluctuate between the points too, which shifts the coefficients and bends "
        "the curves. They hold only at this spacing. Sample space more closely."
    )


def check_forces(
    evidence: IncrementEvidence, forces: Mapping[str, Force], of_system: Sequence[Force]
) -> Iterator[Check]:
    """Check the `forces` in some equations of a system. A density of particles is known to have one."""
    if not evidence.assembler.observations.particles:
        clearest = max(force.strength / (force.error or 1) for force in of_system)
        yield FORCE.result(
            not any(force.is_clear for force in of_system)
            and 'No random force stands out of the noise. Fit this record with evidence="weak".',
            effect=clearest,
        )
        yield WHITE.result(
            not all(force.is_white for force in forces.values())
            and "The residual is correlated in time, so it is an error of the law and no random force."
        )
        yield BEYOND_NOISE.result(
            not any(force.is_certain for force in of_system)
            and "Noise in modes that relax within a few frames could pass for a force of this size.",
            effect=clearest,
        )
    yield _check_sampling(evidence, forces)


def _record(force: Force) -> RandomForce:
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


def _describe_force(name: str, force: Force) -> Iterator[str]:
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


def _describe_scale(evidence: IncrementEvidence, observations: Observations) -> Iterator[str]:
    if particles := observations.particles:
        tracers = " Their own steps sharpen the diffusivity." * bool(evidence.diffusivities)
        yield f"u is the number density of about {particles.count:.0f} particles.{tracers}"
    steps = zip(evidence.sampling.steps, observations.scope.array_axes, strict=True)
    listed = ", ".join(f"{step:.3g} in {axis}" for step, axis in steps)
    yield f"The coefficients hold at the scale of the grid, whose step is {listed}."
    used = sum(prod(block.shape) for block in evidence.assembler.blocks)
    if used < (whole := sum(prod(record.sizes.values()) for record in observations.records)):
        yield f"Only {percent(used / whole)} of this large record was fitted."


def report_forces(
    evidence: IncrementEvidence, forces: Mapping[str, Force], observations: Observations
) -> Findings:
    """Each clear force, with the noise that the residuals show beside it."""
    clear = {name: force for name, force in forces.items() if force.is_clear}
    notes = [" ".join(_describe_force(name, force)) for name, force in clear.items()]
    return evidence.grid_findings()._replace(
        noise={name: force.noise for name, force in forces.items()},
        notes=[*notes, *_describe_scale(evidence, observations)],
        accuracy=dict.fromkeys(observations.scope.space, LATTICE) if evidence.is_lattice else {},
        forces={name: _record(force) for name, force in clear.items()},
    )
