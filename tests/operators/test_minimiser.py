"""The trust-region minimiser, on Rosenbrock's valley."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from symid.operators.minimiser import Expansion, minimise


@dataclass
class Valley:
    z: np.ndarray
    highest: float = np.inf

    @property
    def residuals(self):
        return 100 * np.array([10 * (self.z[1] - self.z[0] ** 2), 1 - self.z[0]])

    def expanded(self):
        slopes = 100 * np.array([[20 * self.z[0], -10], [1, 0]])
        return self, Expansion(
            slopes.T @ slopes, self.residuals @ slopes, 1e-6, (-np.inf, self.highest - self.z)
        )

    def moved(self, step):
        trial = replace(self, z=self.z + step)
        return trial, np.sum(self.residuals**2 - trial.residuals**2)


@pytest.mark.parametrize(("highest", "best"), [(np.inf, [1, 1]), (0.5, [0.5, 0.25])])
def test_it_finds_the_minimum_within_its_bounds(highest, best):
    point, is_converged = minimise(Valley(np.array([-1.2, 0.4]), highest), 50)
    assert is_converged and np.allclose(point.z, best, atol=1e-4)


def test_it_says_when_its_steps_have_run_out():
    assert not minimise(Valley(np.array([-1.2, 0.4])), 2)[1]
