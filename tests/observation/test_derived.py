import numpy as np
import pytest

from symid import systems
from symid.observation.observations import Observations

CLEAN = systems.heat()
NOISY = systems.add_noise(CLEAN.assign(v=CLEAN.u.roll(x=40)), 0.01)
U, V = NOISY.u, NOISY.v


@pytest.mark.parametrize("w", [U.differentiate("x") - V, U * V + 300, 1 - U, abs(U + 1j * V) ** 2])
def test_a_field_that_repeats_the_noise_of_others_is_derived(w):
    assert Observations.of(NOISY.assign(w=w.astype(np.float32))).without_derived(()).derived == ("w",)


def test_fields_with_noise_of_their_own_are_not():
    measured = systems.add_noise(CLEAN.assign(v=2 * CLEAN.u, w=CLEAN.u.differentiate("x")), 0.01)
    assert not Observations.of(measured).without_derived(()).derived
