import numpy as np
import pytest

from symid.operators.band import Band
from symid.operators.stencils import central_weights, half_width, weights_at


def derivative_matrix(size, step, order, accuracy, periodic):
    stencil = central_weights(order, accuracy) / step**order
    return (
        Band.picking(np.arange(size), size, periodic)
        .after_stencil(stencil, -half_width(order, accuracy))
        .dense()
    )


def test_weights_are_those_of_the_textbooks():
    assert central_weights(1, 4) == pytest.approx(np.array([1, -8, 0, 8, -1]) / 12)
    assert central_weights(4, 2) == pytest.approx([1, -4, 6, -4, 1])
    assert weights_at(1, (0, 1, 2)) == pytest.approx([-1.5, 2, -0.5])
    assert weights_at(0, (-1.5, -0.5, 0.5, 1.5)) == pytest.approx(np.array([-1, 9, 9, -1]) / 16)


@pytest.mark.parametrize("accuracy", [2, 4, 6, 8])
@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_the_error_falls_with_the_stated_power(order, accuracy):
    def error(size):
        x = np.linspace(0, 2 * np.pi, size, endpoint=False)
        derivative = derivative_matrix(size, x[1], order, accuracy, periodic=True) @ np.sin(2 * x)
        return np.abs(derivative - 2**order * np.sin(2 * x + order * np.pi / 2)).max()

    assert np.log2(error(24) / error(48)) == pytest.approx(accuracy, abs=0.3)


def test_a_bounded_axis_is_exact_inside_and_zero_at_its_ends():
    x, margin = 0.1 * np.arange(20), half_width(3, 4)
    derivative = derivative_matrix(20, 0.1, 3, 4, periodic=False) @ x**5
    assert derivative[margin:-margin] == pytest.approx(60 * x[margin:-margin] ** 2)
    assert not derivative[:margin].any()
    assert not derivative[-margin:].any()
