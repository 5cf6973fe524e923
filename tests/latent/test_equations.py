"""The Jacobian of the collocation residual, against central differences of that residual."""

import numpy as np
import pandas as pd
import pytest

from symid.inference.prior import prior_of, whole_support
from symid.latent.equations import Equations
from symid.latent.evidence import LatentEvidence
from symid.latent.field import LatentField
from symid.latent.grid import Grid, Line
from symid.latent.inverse_problem import InverseProblem, joined
from symid.observation.observations import Observations
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.parser import parse_equations

STEP = 1e-5
# An ansatz, its fields and its space axes.
LAWS = {
    "a nonlinear flux": ("u_t = a*u*u_x + b*div(u**2*grad(u)) + c*u_x**2 + e*x*sin(u)", "u", "x"),
    "a free curve": ("u_t = D*u_xx + f(u)", "u", "x"),
    "second order in time": ("u_tt = c*u_xx + g*u**2*u_t + s*sin(u) + h*u_xxt", "u", "x"),
    "two fields": ("u_t = a*u_xx + b*div(u*grad(v)) + c*u*v; v_t = d*v_xx + e*u**2*v_x", "uv", "x"),
    "a plane": ("u_t = a*laplacian(u) + b*u*u_y + c*u_x*u_y + d*u_xxyy", "u", "xy"),
}


def pose(ansatz, fields, space, random):
    """The inverse problem, its features, and coefficients that give every term of the ansatz a part."""
    table = pd.DataFrame(random.uniform(0, 1, (60, 1 + len(space))), columns=["t", *space])
    table = table.assign(**{name: np.sin(table.sum(axis=1) + n) for n, name in enumerate(fields)})
    observations = Observations.of(table)
    library = joined(libraries_from(parse_equations(ansatz, observations.scope), observations.scope))
    problem = InverseProblem.of(observations, library, {name: {name: 1.0} for name in fields}, {})
    dictionary = LatentEvidence(LatentField.smooth(problem)).dictionary()
    prior = prior_of(dictionary, None)
    directions = prior.directions(whole_support(dictionary))
    return problem, dictionary.features, prior.fixed + directions @ random.uniform(1, 2, directions.shape[1])


@pytest.mark.parametrize("law", LAWS)
def test_the_jacobian_is_the_derivative_of_the_columns(law):
    random, (ansatz, fields, space) = np.random.default_rng(0), LAWS[law]
    problem, features, coefficients = pose(ansatz, fields, space, random)
    lines = [Line(0, 9, 7, 2, periodic=axis == "y") for axis in space]
    grid = Grid(np.array([0, 0.4, 1.5]), lines)
    state, change = random.uniform(0.2, 0.8, (2, len(grid.times), len(problem.components), grid.size))

    def residual(state):
        equations = Equations(problem, grid, state)
        rows = equations.columns(features, coefficients[:, None])[..., 0]
        rows[:, len(fields) :] = equations.definitions()
        return rows

    local, mass = (
        np.sum(part * change[:, None, None], axis=(3, 4))
        for part in Equations(problem, grid, state).jacobian(features, coefficients)
    )
    differences = (residual(state + STEP * change) - residual(state - STEP * change)) / (2 * STEP)
    assert differences.any(axis=(0, 2)).all()
    np.testing.assert_allclose(local[1:] + grid.rate(mass), differences, atol=1e-6 * abs(differences).max())
