import numpy as np
import pytest

from symid.systems.integrators import History, Schedule, etdrk4, euler, march, runge_kutta


@pytest.mark.parametrize(
    ("stepper", "order"),
    [
        (euler(lambda u, t: u - u**2), 1),
        (runge_kutta(lambda u, t: u - u**2), 4),
        (etdrk4(np.ones(1), lambda u, t: -(u**2)), 4),
    ],
)
def test_order_on_logistic_growth(stepper, order):
    exact = 1 / (1 + 4 * np.exp(-1))
    coarse, fine = (
        march(stepper, np.array([0.2]), Schedule(1.0, 2, step))[-1, 0] - exact for step in (0.04, 0.02)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


def test_a_delay_between_steps():
    """u' = -u(t - d) from u = 1 is 1 - t + (t - d)**2/2 for d < t < 2d."""
    past, delay = History(), 0.777
    stepper = past.recording(runge_kutta(lambda u, t: -past.at(t - delay)))
    end = march(stepper, np.ones(1), Schedule(1.5, 2, 0.01))[-1, 0]
    assert end == pytest.approx(1 - 1.5 + (1.5 - delay) ** 2 / 2, abs=1e-5)
