"""The fit by prediction in two and three space axes, against exact solutions."""

import numpy as np
import pytest
import xarray as xr

import symid
from symid.prediction.box.preconditioner import Preconditioner
from symid.prediction.box.states import INNER
from symid.prediction.forward_model import ForwardModel

HEAT = "u_t = D*laplacian(u)"


def holds(model, truth):
    return all(model.intervals[name][0] < value < model.intervals[name][1] for name, value in truth.items())


def record(field, t, *axes, noise=0.0, seed=0):
    names = ("t", "x", "y", "z")[: 1 + len(axes)]
    u = field(*np.meshgrid(t, *axes, indexing="ij"))
    u = u + noise * np.random.default_rng(seed).normal(size=u.shape)
    return xr.Dataset({"u": (names, u)}, dict(zip(names, (t, *axes), strict=True)))


def puff(t, *axes, D=0.05, velocity=(0, 0, 0)):
    """A point release at t = -0.4, which spreads through the walls of the unit box."""
    squares = sum((x - 0.4 - v * t) ** 2 for x, v in zip(axes, velocity, strict=False))
    return (0.4 / (t + 0.4)) ** (len(axes) / 2) * np.exp(-squares / (4 * D * (t + 0.4)))


def front(t, x, y):
    """The wave of Ablowitz and Zeppetella for u_t = laplacian(u) + u*(1 - u), at an angle."""
    return (1 + np.exp((0.6 * x + 0.8 * y) / np.sqrt(6) - 5 * t / 6)) ** -2


@pytest.fixture(scope="module")
def oblique(posed):
    data = record(front, np.linspace(0, 2, 9), np.linspace(-5, 6, 20), np.linspace(-4, 4, 18))
    law, (segment,) = posed(data, HEAT + " + r*u*(1 - u)")
    return ForwardModel(law, segment)


def linearised(model, states, D=1.0, r=1.0):
    values = dict(zip(model.law.constants, (D, r), strict=True))
    dynamics = model.scheme.dynamics(model.galerkin, values, states)
    return dynamics, *dynamics.linearise(
        6, model.galerkin.forcing(list(map(model.law.slopes, values)), values)
    )


def test_each_frame_of_an_exact_solution_leads_to_the_next(oblique):
    ends = linearised(oblique, oblique.first_guess)[1]
    predicted = oblique.predict(np.vstack([ends[:1], ends]))
    assert predicted[1:] == pytest.approx(oblique.segment.values[1:], abs=1e-4)


def test_sensitivities_equal_finite_differences(oblique):
    states, size = oblique.first_guess, 1e-5
    dynamics, ends, steps, responses = linearised(oblique, states)
    for column, moved in enumerate([{"D": 1 + size}, {"r": 1 + size}]):
        difference = (linearised(oblique, states, **moved)[1] - ends) / size
        assert responses[:, column] == pytest.approx(difference, abs=0.01 * np.abs(difference).max())
    change = np.random.default_rng(0).normal(size=states.shape[1]) * (oblique.space.kinds == INNER)
    difference = (linearised(oblique, states + size * change)[1] - ends)[3] / size
    assert dynamics.tangent(steps[3], change, 0.0) == pytest.approx(difference, abs=2e-3)


def test_the_adjoint_is_the_transpose_of_the_tangent(oblique):
    dynamics, _, steps, _ = linearised(oblique, oblique.first_guess)
    change, walls, adjoint = np.random.default_rng(0).normal(size=(3, oblique.space.size))
    by_change, by_walls = dynamics.adjoint(steps[0], adjoint)
    forward = adjoint @ dynamics.tangent(steps[0], change, walls)
    assert forward == pytest.approx(by_change @ change + by_walls @ walls)


def test_the_preconditioner_tames_a_few_large_eigenvalues_over_an_uneven_diagonal():
    random = np.random.default_rng(0)
    matrix = np.vstack([np.diag(np.geomspace(0.1, 10, 80)), 300 * random.normal(size=(5, 80))]).astype("f4")
    inverse = Preconditioner(lambda v: v @ matrix.T, lambda rows: rows @ matrix, len(matrix), 12)
    hessian = np.eye(80) + matrix.T.astype(float) @ matrix
    sizes = np.linalg.eigvals(inverse(hessian)).real
    assert np.linalg.cond(hessian) > 1e6 and sizes.max() / sizes.min() < 200


def test_five_pictures_give_the_constants_of_a_law():
    x = np.linspace(0, 1, 26)
    data = record(lambda *at: puff(*at, velocity=(0.3, 0)), np.linspace(0, 0.6, 5), x, x, noise=0.01)
    model = symid.discover(data, HEAT + " - v*u_x")
    assert model.record.evidence == "prediction" and model.status == "identified"
    assert holds(model, {"D": 0.05, "v": 0.3}) and np.ptp(model.intervals["D"]) < 0.005


@pytest.mark.slow
def test_the_search_finds_the_drift_in_a_plane():
    x = np.linspace(0, 1, 26)
    data = record(lambda *at: puff(*at, velocity=(0, 0.3)), np.linspace(0, 0.6, 6), x, x, noise=0.01)
    model = symid.discover(data)
    assert model.terms.keys() == {"u_xx", "u_yy", "u_y"} and model.status == "identified"
    assert [model.intervals[name][0] for name in ("u_xx", "u_y")] == pytest.approx([0.05, -0.3], rel=0.03)
    check = model.validate(data, span=(0.45, 0.6))
    assert check.status == "agrees" and float((check.simulated - check.observed).u.std()) < 0.012


@pytest.mark.slow
def test_declared_walls_hold_in_a_box():
    def cooling(t, x, y, z):
        rate = 0.05 * np.pi**2
        return 2 + np.sin(np.pi * y) * (
            np.exp(-2 * rate * t) * np.cos(np.pi * x) + np.exp(-5 * rate * t) * np.cos(2 * np.pi * z)
        )

    x = np.linspace(0, 1, 13)
    data = record(cooling, np.linspace(0, 1, 5), x, x, x, noise=0.02)
    model = symid.discover(data, HEAT, boundary={"x": "neumann", "y": "dirichlet=2", "z": "neumann"})
    assert model.status == "identified" and holds(model, {"D": 0.05})
    fields = model.reconstructions[0]
    truth = record(cooling, *(fields[name].values for name in "txyz"))
    assert 0.5 < float((fields.u - truth.u).std() / np.sqrt((fields.u_std**2).mean())) < 2


@pytest.mark.slow
def test_the_intervals_in_a_plane_are_those_of_repeated_experiments():
    x, scores = np.linspace(0, 1, 24), []
    for seed in range(12):
        model = symid.discover(record(puff, np.linspace(0, 0.6, 6), x, x, noise=0.02, seed=seed), HEAT)
        scores.append((model.parameters["D"] - 0.05) / np.ptp(model.intervals["D"]) * 3.92)
    assert abs(np.mean(scores)) < 0.9 and 0.6 < np.std(scores) < 1.5


@pytest.mark.slow
def test_a_few_counts_on_an_empty_background_are_no_outliers_and_give_the_law():
    x = np.linspace(-6, 22, 48)
    clean = record(front, np.linspace(0, 8, 5), x, x)
    data = clean.copy(data={"u": 1.0 * np.random.default_rng(0).poisson(20 * clean.u)})
    model = symid.discover(data, HEAT + " + r*u*(1 - u/K)")
    assert model.parameters == pytest.approx({"D": 1, "r": 1, "K": 20}, rel=0.2)
    assert not np.isnan(model.validate(data).observed.u.values[20 * clean.u.values < 3]).any()


@pytest.mark.slow
def test_large_pictures_are_binned():
    x = np.linspace(0, 1, 450)
    model = symid.discover(record(puff, np.linspace(0, 0.6, 4), x, x, noise=0.1), HEAT)
    assert model.status == "identified" and holds(model, {"D": 0.05})
    assert model.reconstructions[0].u.shape == (4, 150, 150) and not any("Only" in n for n in model.notes)
