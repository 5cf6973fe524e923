import numpy as np
import pytest

from symid.prediction.basis import BSplineBasis, FourierBasis

UNEVEN = 2 * np.pi * np.linspace(0, 1, 9) ** 1.3


@pytest.mark.parametrize("basis", [FourierBasis(0.0, 2 * np.pi, 9), BSplineBasis(UNEVEN, (0, 2 * np.pi), 40)])
def test_a_wave_has_its_derivatives_and_its_mean_square(basis):
    coefficients, points = basis.from_nodes @ np.sin(2 * basis.nodes + 1), np.linspace(0.3, 6, 20)
    for order in range(5):
        exact = 2**order * np.sin(2 * points + 1 + order * np.pi / 2)
        assert basis.at(points, order) @ coefficients == pytest.approx(exact, abs=2**order * 1e-3)
    assert coefficients @ basis.mass @ coefficients == pytest.approx(0.5)


def test_modes_between_walls_are_cosines():
    basis = BSplineBasis(UNEVEN, (0, 2 * np.pi), 30)
    wavenumbers = np.sqrt(np.abs(np.diag(basis.modes.T @ basis.gram(1) @ basis.modes)))
    assert wavenumbers[:6] == pytest.approx(np.arange(6) / 2, abs=1e-5)
