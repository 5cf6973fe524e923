import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from symid.prediction.exponential import ExponentialStep, matrix_phi_functions


@pytest.mark.parametrize("size", [1e-6, 1.0, 300.0])
def test_phi_functions_are_blocks_of_an_augmented_exponential(size):
    random = np.random.default_rng(0)
    scales = 10.0 ** np.arange(-2, 3)
    matrix = size * (random.normal(size=(5, 5)) - 3 * np.eye(5)) * scales[:, None] / scales
    augmented = np.eye(20, k=5)
    augmented[:5, :5] = matrix
    for phi, block in zip(matrix_phi_functions(matrix), np.hsplit(expm(augmented)[:5], 4), strict=True):
        assert phi * scales / scales[:, None] == pytest.approx(block * scales / scales[:, None], abs=1e-10)


def test_a_step_is_of_fourth_order():
    matrix, start = np.array([[-3.0, 1], [-1, -0.5]]), np.array([1.0, 0.5])

    def remainder(times, states):
        return np.sin(states[:, ::-1]) + np.cos(2 * times)[:, None]

    def rate(time, state):
        return matrix @ state + remainder(np.array([time]), state[None])[0]

    exact, errors = solve_ivp(rate, (0, 1), start, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1], []
    for count in 10, 20:
        step, states = ExponentialStep(matrix, 1 / count), start[None]
        for index in range(count):
            states = step(remainder, np.array([index / count]), states)
        errors.append(np.abs(states[0] - exact).max())
    assert 13 < errors[0] / errors[1] < 20
