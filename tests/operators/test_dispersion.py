import numpy as np
import pytest

from symid.operators.dispersion import dispersion_roots, grows_without_bound


def scalar(lhs, terms):
    """The slopes of lhs = sum of terms, at one state."""
    return {orders: np.array([slope]) for orders, slope in {lhs: -1.0, **terms}.items()}


@pytest.mark.parametrize("step", [1e-3, 1.0])
@pytest.mark.parametrize(
    ("time_order", "terms", "is_ill_posed"),
    [
        pytest.param(1, {(0, 2): 1}, False, id="heat"),
        pytest.param(1, {(0, 2): -1}, True, id="backward heat"),
        pytest.param(1, {(0, 0): 5, (0, 1): 1}, False, id="growth and advection"),
        pytest.param(1, {(0, 2): -1, (0, 4): -1}, False, id="Kuramoto-Sivashinsky"),
        pytest.param(1, {(0, 2): 1, (0, 4): 1}, True, id="backward hyperdiffusion"),
        pytest.param(1, {(0, 1): -6, (0, 3): -1}, False, id="KdV"),
        pytest.param(1, {(0, 2): 1j}, False, id="Schroedinger"),
        pytest.param(1, {(0, 2): -1, (1, 2): 1}, False, id="backward heat that u_xxt bounds"),
        pytest.param(2, {(0, 2): 1}, False, id="waves"),
        pytest.param(2, {(0, 2): -1}, True, id="elliptic"),
        pytest.param(2, {(0, 2): 1, (1, 2): 0.1}, False, id="viscous waves"),
        pytest.param(2, {(0, 2): 1, (1, 2): -0.1}, True, id="waves with a negative viscosity"),
    ],
)
def test_one_equation_and_its_first_order_system_agree(time_order, terms, is_ill_posed, step):
    assert grows_without_bound(scalar((time_order, 0), terms), [step]).tolist() == [is_ill_posed]
    if all(order < time_order for order, _ in terms):
        system = {
            (0, space_order): np.zeros((1, time_order, time_order), complex) for space_order in range(5)
        }
        system[0, 0][0] = np.eye(time_order, k=1)
        for (order, space_order), slope in terms.items():
            system[0, space_order][0, -1, order] = slope
        assert grows_without_bound(system, [step]).tolist() == [is_ill_posed]


def test_each_state_and_direction_is_judged():
    slopes = {(1, 0, 0): -np.ones(3), (0, 2, 0): np.ones(3), (0, 0, 2): np.ones(3)}
    assert grows_without_bound(slopes | {(0, 1, 1): np.array([0, 3, -3])}, [1, 1]).tolist() == [0, 1, 1]


def test_cross_diffusion_can_outweigh_each_field_s_diffusion():
    diffusivities = np.array([[[1, 0.5], [0.5, 1]], [[1, 2], [2, 1]]])
    assert grows_without_bound({(0, 2): diffusivities}, [0.1]).tolist() == [False, True]


def test_slow_growth_can_be_passed_over():
    backward, waves = scalar((1, 0), {(0, 2): -1}), (1.0, 4.0)
    assert grows_without_bound(backward, [1.0], waves, harmless_rate=0.9).all()
    assert not grows_without_bound(backward, [1.0], waves, harmless_rate=1.1).any()


def test_an_equation_without_space_is_well_posed():
    assert not grows_without_bound(scalar((1,), {(0,): 3}), []).any()


def test_the_roots_are_those_of_the_dispersion_relation():
    rates = dispersion_roots(scalar((2, 0), {(0, 2): 9}), [0.5], 1.0)
    assert np.allclose(np.sort(rates.imag), [[[-6, 6], [0, 0], [-6, 6]]])
    assert np.allclose(rates.real, 0)
