import numpy as np
import pytest
import xarray as xr

from symid.prediction.dynamics import Diverged
from symid.prediction.forward_model import ForwardModel


@pytest.fixture
def shock(posed):
    """A travelling front of Burgers' equation that enters and leaves through the walls."""
    t, x = np.linspace(0, 1, 21), np.linspace(-1, 1.5, 60)
    u = 1 - np.tanh((x - t[:, None]) / 0.4)
    law, (segment,) = posed(xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x}), "u_t = D*u_xx - a*u*u_x")
    return ForwardModel(law, segment)


def linearised(model, states, D=0.2, a=1.0):
    values = dict(zip(model.law.constants, (D, a), strict=True))
    forcing = model.galerkin.forcing(list(map(model.law.slopes, values)), values)
    return model.scheme.dynamics(model.galerkin, values, states).linearise(8, forcing)


def test_each_frame_of_an_exact_solution_leads_to_the_next(shock):
    ends = linearised(shock, shock.first_guess).ends
    assert shock.predict(np.vstack([ends[:1], ends]))[1:] == pytest.approx(shock.segment.values[1:], abs=1e-3)


def test_sensitivities_equal_finite_differences(shock):
    states, step = shock.first_guess, 1e-5
    base = linearised(shock, states)
    for column, moved in enumerate([{"D": 0.2 + step}, {"a": 1 + step}]):
        difference = (linearised(shock, states, **moved).ends - base.ends) / step
        assert base.responses[:, column] == pytest.approx(difference, abs=0.01 * np.abs(difference).max())
    direction = np.random.default_rng(0).normal(size=states.shape[1]) * states.std(axis=0)
    difference = (linearised(shock, states + step * direction).ends - base.ends) / step
    assert np.array(base.transitions) @ direction == pytest.approx(difference, abs=2e-3)


def test_backward_diffusion_is_not_simulated(shock):
    with pytest.raises(Diverged):
        linearised(shock, shock.first_guess, D=-0.01)


def test_a_diffusivity_may_dip_below_zero_but_not_be_negative_over_much_of_the_range(posed):
    t, x = np.linspace(0, 1, 21), np.linspace(0, 1, 60)
    data = xr.Dataset({"u": (("t", "x"), x + 0.01 * t[:, None])}, {"t": t, "x": x})
    law, (segment,) = posed(data, "u_t = (D - a*u)*u_xx")
    model, (D, a) = ForwardModel(law, segment), law.constants
    model.scheme.dynamics(model.galerkin, {D: 0.95, a: 1}, model.first_guess)
    with pytest.raises(Diverged):
        model.scheme.dynamics(model.galerkin, {D: 0.6, a: 1}, model.first_guess)
