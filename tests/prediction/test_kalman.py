import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

from symid.prediction.line.kalman import KalmanFilter, linear_recurrence


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 3))
def test_the_blocked_recurrence_equals_the_plain_loop(count, columns):
    random = np.random.default_rng(count)
    matrix, drives = random.normal(size=(4, 4)) / 3, random.normal(size=(count, columns, 4))
    states = [random.normal(size=(columns, 4))]
    for drive in drives:
        states.append(states[-1] @ matrix.T + drive)
    assert linear_recurrence(matrix, states[0], drives) == pytest.approx(np.array(states))


@pytest.mark.parametrize("is_steady", [False, True])
def test_filter_and_smoother_equal_the_dense_gaussian_posterior(is_steady):
    random, frames, size = np.random.default_rng(1), 60, 3
    transitions = [random.normal(size=(size, size)) / 2 for _ in range(frames)]
    designs = [random.normal(size=(2, size)) for _ in range(frames)]
    if is_steady:
        transitions, designs = transitions[:1] * frames, designs[:1] * frames
    first, drives, samples = (random.normal(size=s) for s in (size, (frames, size), (frames, 2)))
    covariance, noise = 4 * np.eye(size), np.diag([0.5, 0.0, 0.1])

    # All states at once: (I - shifted transitions) x = (first, drives) + noise.
    steps = np.eye(frames * size)
    steps[size:, :-size] -= block_diag(*transitions[:-1])
    spread, design = np.linalg.inv(steps), block_diag(*designs)
    mean = spread @ np.append(first, drives[:-1])
    prior = spread @ block_diag(covariance, *[noise] * (frames - 1)) @ spread.T
    total, errors = design @ prior @ design.T + np.eye(2 * frames), samples.ravel() - design @ mean

    kalman = KalmanFilter(designs, transitions, np.ones(size, bool), covariance, noise)
    given_data = first[None], lambda cut: samples[cut, None], lambda cut: drives[cut, None]
    misfit = sum(np.sum(innovations**2) for _, _, innovations in kalman.run(*given_data))
    assert (len(kalman.gains) < frames / 2) == is_steady
    assert misfit == pytest.approx(errors @ np.linalg.solve(total, errors), rel=1e-4)
    assert kalman.log_determinant == pytest.approx(np.linalg.slogdet(total)[1], rel=1e-4)
    posterior = mean + prior @ design.T @ np.linalg.solve(total, errors)
    assert kalman.smooth(*given_data).ravel() == pytest.approx(posterior, abs=1e-3)


def test_a_frame_without_samples_only_carries_the_covariance_on():
    designs = [np.eye(1), np.zeros((0, 1)), np.zeros((0, 1)), np.eye(1)]
    kalman = KalmanFilter(designs, [np.eye(1)] * 4, np.ones(1, bool), np.eye(1), np.eye(1))
    # The first sample halves the variance, and three steps then add 1 each.
    assert kalman.log_determinant == pytest.approx(np.log(2) + np.log(1 + 0.5 + 3))
