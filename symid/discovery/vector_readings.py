"""Which fields are taken as vectors, with which signs, and whether as a flow."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from symid.discovery.libraries import MAX_BUILTIN_FIELDS
from symid.errors import InputError
from symid.evidence.source import Candidate
from symid.observation.divergence import SOLENOIDAL
from symid.observation.observations import Observations
from symid.symbolic.scope import Scope, Vector
from symid.symbolic.vector_calculus import dot, grad

_PRESSURES = ("p", "P", "pressure")


def with_signs_of_data(observations: Observations) -> Observations:
    """A vector that is a flow only with a component reversed, as in an image, is taken that way."""

    def signed(vector: Vector) -> Vector:
        if not observations.slopes.divergence(vector) > SOLENOIDAL:
            return vector
        return observations.slopes.solenoidal(vector.name, vector.components) or vector

    if not (observations.vectors and observations.has_slopes):
        return observations
    return replace(observations, vectors=tuple(map(signed, observations.vectors)))


def _as_flow(vector: Vector, scope: Scope) -> Vector:
    """A pressure that was measured is eliminated all the same."""
    measured = [name for name in _PRESSURES if name in scope.fields and not scope.vector_of(name)]
    return replace(vector, is_solenoidal=True, pressure=measured[0] if measured else scope.unused("p"))


def _is_potential(flow: Vector) -> bool:
    """Whether a plane flow lacks a divergence only with its components out of their names' order.

    In that order they have no curl, as in sound or a wave on water.
    """
    return len(flow.components) == 2 and flow.components[0] > flow.components[1] and -1 in flow.signs


def with_flows(observations: Observations) -> Observations:
    """For the built-in ansatz: each vector without divergence is solenoidal, and the first has a pressure."""
    scope, vectors = observations.scope, list(observations.vectors)
    if not observations.has_slopes or len(scope.fields) > MAX_BUILTIN_FIELDS:
        return observations
    if not vectors and (flow := observations.slopes.solenoidal(scope.unused("V"))):
        vectors = [flow.turned if _is_potential(flow) else flow]
    for place, vector in enumerate(vectors):
        if observations.slopes.divergence(vector) < SOLENOIDAL:
            has_pressure = any(other.pressure for other in vectors)
            vectors[place] = replace(vector, is_solenoidal=True) if has_pressure else _as_flow(vector, scope)
    return replace(observations, vectors=tuple(vectors)) if vectors else observations


def with_steady_force(observations: Observations) -> Observations:
    if not observations.vectors:
        raise InputError(
            "A steady force acts on a vector, but none was declared, and no fields are free of divergence. "
            'Give vectors={"V": ["u", "v"]} (--vectors V=u,v), or for a scalar an ansatz with s(x, y).'
        )
    first, *others = observations.vectors
    return replace(
        observations, vectors=(replace(first, force=first.force or observations.scope.unused("F")), *others)
    )


def other_readings(observations: Observations) -> Iterator[tuple[Vector, ...]]:
    """To be tried where no law fits: of the first vector, the likeliest first."""
    if not observations.vectors or observations.scope.geometry.is_curved:
        return
    first, *others = observations.vectors
    has_scalars = any(not observations.scope.vector_of(name) for name in observations.scope.fields)
    if first.is_solenoidal and has_scalars:
        # In shallow water a slight divergence is what moves the surface.
        yield replace(first, is_solenoidal=False, pressure=""), *others
    if not first.is_solenoidal and len(first.signs) == 2:
        yield tuple(
            replace(vector, signs=(vector.signs[0], -vector.signs[1])) for vector in observations.vectors
        )
    if not others and observations.has_no_curl(first):
        yield (_as_flow(first.turned, observations.scope),)
    if not first.force:
        yield with_steady_force(observations).vectors


def mirrored(observations: Observations, laws: Sequence[Candidate]) -> tuple[Vector, ...]:
    """Either axis of an image may be the reversed one.

    If the flow would carry itself upstream, it is the other.
    """
    if not (observations.vectors and (flow := observations.vectors[0]).pressure and -1 in flow.signs):
        return ()
    field = observations.scope.field(flow.name)
    for estimate in (law.estimate for law in laws):
        for atom in estimate.support.atoms:
            is_advection = (flow.name, dot(field, grad(field))) in estimate.dictionary.term_of(atom).written
            if (
                is_advection
                and estimate.coefficients[: estimate.dictionary.size] @ estimate.prior.atoms[:, atom] > 0
            ):
                return replace(flow, signs=tuple(-sign for sign in flow.signs)), *observations.vectors[1:]
    return ()


def notes_on_vectors(observations: Observations, is_declared: bool) -> Iterator[str]:
    samples, space = observations.runs[0].samples, observations.scope.space
    for vector in observations.vectors:
        pairs = list(zip(vector.components, vector.signs, space, strict=True))
        spelled = f"{vector.name} = ({', '.join('-' * (sign < 0) + name for name, sign, _ in pairs)})"
        if vector.is_solenoidal and not is_declared:
            pressure = f", with a pressure {vector.pressure} that is eliminated" * bool(vector.pressure)
            yield f"{spelled} has no divergence in the data, so it is taken as a flow{pressure}."
        for name, sign, axis in pairs:
            if sign < 0:
                yield f"{name} is counted against the axis {axis}, as where rows run downward: {spelled}."
            elif samples[axis].attrs.get("positive") == "down":
                yield f"The axis {axis} runs downward, and a positive {name} is taken to point down too."
        if vector.force:
            yield (
                f"A steady force {vector.force} of unknown shape is allowed for, so only what "
                "changes in time was fitted. model.force(data) recovers it."
            )
