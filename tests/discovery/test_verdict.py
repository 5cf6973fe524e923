import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

import symid
from symid import systems
from symid.systems import add_noise
from symid.systems.scoring import score


def rival_errors(model, truth):
    """The errors of those rivals that have the true terms."""
    scores = []
    for rival in model.rivals:
        lhs, rhs = rival.split(" = ")
        scores.append(score(model.to_dict() | {"equations": [{"lhs": lhs, "rhs": rhs, "terms": []}]}, truth))
    return [scored.error for scored in scores if scored.right]


@pytest.mark.parametrize("seed", range(3))
def test_white_noise_has_no_law(seed, sampled):
    model = symid.discover(sampled(lambda x, t: np.random.default_rng(seed).normal(size=x.shape)))
    assert model.status == "none"


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_constant_field_has_no_law(value, sampled):
    model = symid.discover(sampled(lambda x, t: np.full(x.shape, value)))
    assert model.status == "none"
    assert "does not change" in model.reason


def test_shuffled_frames_have_no_law(burgers):
    order = np.random.default_rng(0).permutation(burgers.sizes["t"])
    assert symid.discover(burgers.isel(t=order).assign_coords(t=burgers.t.values)).status == "none"


@pytest.mark.parametrize("level", [0, 0.05])
@pytest.mark.parametrize(
    ("solution", "length", "truth"),
    [
        (lambda x, t: np.exp(-0.4 * t) * np.sin(2 * x), 2 * np.pi, "u_t = 0.1*u_xx"),
        (lambda x, t: 2 / np.cosh(x - 6 - 4 * t) ** 2, 8 * np.pi, "u_t = -6*u*u_x - u_xxx"),
        (lambda x, t: 1 - np.tanh((x - 2 - t) / 0.4), 2 * np.pi, "u_t = -u*u_x + 0.2*u_xx"),
    ],
    ids=["decaying mode", "soliton", "front"],
)
def test_one_mode_or_wave_is_ambiguous_and_lists_the_true_law(solution, length, truth, level, sampled):
    model = symid.discover(add_noise(sampled(solution, length), level))
    assert model.status == "ambiguous"
    assert min(rival_errors(model, truth), default=1) < 0.05
    assert "another initial state" in model.reason
    assert all(rival in model.explain() for rival in model.rivals)


@pytest.mark.parametrize("level", [0, 0.05])
def test_an_ansatz_without_advection_is_not_identified_and_names_the_gap(level, burgers):
    model = symid.discover(add_noise(burgers, level), "u_t = f(u) + D*u_xx")
    assert model.status in ("approximate", "none")
    assert "diff(u**2, x)" in model.reason


@pytest.mark.slow
@pytest.mark.parametrize("level", [0, 0.05])
def test_a_saturating_law_forced_into_a_cubic_is_approximate(level):
    data = systems.reaction_diffusion(lambda u: 2 * u / (1 + 4 * u**2) - 0.5 * u)
    model = symid.discover(add_noise(data, level), "u_t = D*u_xx + a*u + b*u**2 + c*u**3")
    assert model.status == "approximate"
    assert model.to_dict()["equations"][0]["unexplained"] > 0.05


def test_a_known_equation_is_judged_without_any_unknown(burgers):
    assert symid.discover(burgers, "u_t = -u*u_x + 0.1*u_xx").status == "identified"
    assert symid.discover(burgers, "u_t = -u*u_x + 0.13*u_xx").status == "approximate"


def test_coarse_sampling_is_flagged_along_its_axis():
    data = systems.kuramoto_sivashinsky(duration=50, frames=201)
    assert symid.discover(data).to_dict()["notes"] == []
    (note,) = symid.discover(data.isel(x=slice(None, None, 6)), evidence="weak").to_dict()["notes"]
    assert "sampling in x is too coarse" in note


@pytest.mark.slow
def test_intervals_hold_the_truth_and_identified_laws_are_right():
    makers = (systems.heat, systems.advection_diffusion, systems.burgers, systems.kdv, systems.fisher)
    covered, outcomes = [], []
    for seed in range(3):
        for clean in (make(seed=seed) for make in makers):
            for turn, level in enumerate((0.02, 0.1, 0.3)):
                model = symid.discover(add_noise(clean, level, seed=3 * seed + turn))
                result = score(model.to_dict(), clean.attrs["equation"])
                covered += result.covered
                outcomes.append((result.right, model.status == "identified"))
    right, identified = np.transpose(outcomes)
    assert 0.9 <= np.mean(covered) <= 0.99
    assert right[identified].mean() >= 0.98
    assert identified[right].mean() >= 0.8


@pytest.mark.parametrize(
    ("rate", "start"),
    [(lambda u: u * (1 - u / 50) / 2 - 3 * u / (2 + u), 25), (lambda u: 2 - np.sqrt(u) + 9 / u, 20)],
)
def test_a_parabola_through_one_path_is_not_taken_for_its_law(rate, start):
    t = np.linspace(0, 6, 200)
    path = solve_ivp(lambda _, u: rate(u), (0, 6), [start], t_eval=t, rtol=1e-6).y[0]
    model = symid.discover(xr.Dataset({"u": ("t", path)}, {"t": t}))
    assert model.status == "ambiguous" and "another" in model.reason
