"""The entry points: `fit`, and `discover`, which takes every step."""

from typing import Any

from symid.discovery.decision import decide
from symid.discovery.described import DescribedFit, DescribedProblem, observed, pose
from symid.discovery.fit import with_remedies_tried
from symid.discovery.options import split_options
from symid.discovery.routing import solve
from symid.discovery.templates import Templates
from symid.evidence.problem import Problem
from symid.model.model import Model
from symid.progress import entry_point


@entry_point("Fitting")
def fit(data: Any, ansatz: Any = None, **options: Any) -> Any:
    """Estimate the transformation of every term of an ansatz.

    Args:
        data: A path, Dataset, DataArray or DataFrame, a list of them for several runs of one system, or an
            `Experiment`.
        ansatz: A sympy equation, a list of them, or text. None takes the built-in ansatz, of first or,
            if that fails, second order in time.

    Keyword Args:
        periodic: Space axes that wrap around. Without it, a few points are lost at their ends.
        inputs: With the built-in ansatz, fields that get no equation of their own.
        constants: A number for each that is fixed, and a pair for each that is bounded: {"K": 1, "m": (0,
            4)}.
        vectors: The components of each, as in {"V": ["u", "v"]}. With no ansatz, a flow is found by itself.
        geometry: "polar" or "spherical" along a radius, "sphere" in latitude and longitude, or "cartesian".
        steady_force: Allow for a force of unknown shape on the first vector, which does not change in time.
        pointwise: The paper's method: plain stencils, with no windows and no correction for noise.
        accuracy: The accuracy of the stencils, instead of the one that the data chooses.
        evidence: "weak", "increments" or "latent", to name the only source. `discover` also takes
            "prediction" or "cells", to fit by simulation alone, "steps" and "series". By default the data
            decides.
        boundary: Walls that are known, by their kind as for `simulate`, or as equations with unknown
            constants: {"x": ("u_x = -q", "u = 0")}.
        initial: The state at t = 0: text, a number or a DataArray, or a dict of those by field.
        domain: The ends of each space axis, if they lie beyond the samples: {"x": (0, 60)}.
        instrument: What is known of it, as in {"blur": 1.5} or {"dark": frame}. Its ordinary flaws are tried
            anyway.
        where: The part of the record that counts: a condition such as "t > 1 and x < 30", a boolean
            DataArray, or the file of a mask. By default a bleach or a background is found. True takes all.
        beside: Other ansätze whose terms serve as instruments, as in `compare`.
        field, dims, spacing, at: As for `load`.

    Returns:
        A `Fit`, or for a described experiment a `DescribedFit`, which has the same steps to a model.
    """
    problem = read_problem(data, ansatz, **options)
    return DescribedFit.of(problem) if isinstance(problem, DescribedProblem) else solve(problem)


def read_problem(data: Any, ansatz: Any, **options: Any) -> Problem | DescribedProblem:
    """Read the data, and check the options of `fit` against it."""
    of_law, reading = split_options(options)
    return pose(observed(data, [ansatz], of_law, reading), ansatz, **of_law)


@entry_point("Fitting")
def discover(data: Any, ansatz: Any = None, *, templates: Templates = (), **options: Any) -> Model:
    """Find the equation behind the data, as `fit(data, ansatz, ...).select().closed_form(templates)` does.

    It is faster where a simulation settles the law by itself, as the transformations are then not fitted.
    """
    problem = read_problem(data, ansatz, **options)
    if isinstance(problem, DescribedProblem):
        return DescribedFit.of(problem).select().closed_form(templates)

    def propose(posed: Problem) -> Model:
        return solve(posed).select().proposed_model(templates)

    return with_remedies_tried(decide(problem, propose, has_templates=bool(templates)), problem)
