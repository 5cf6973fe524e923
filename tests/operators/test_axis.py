import numpy as np
import pytest

from symid.operators.axis import AxisDesign, AxisOperator, AxisOperators

SPACING = 0.05
EVEN = SPACING * np.arange(200)
UNEVEN = EVEN + np.pad(np.random.default_rng(0).uniform(-0.02, 0.02, 198), 1)


def axis_on(points, periodic=False, **changes):
    plan = {"accuracy": 8, "margins": (12, 12), "width": 4.0, "stride": 6, "taper": 4, "smoothing": 0}
    return AxisOperators(points, periodic, AxisDesign(step=SPACING, even=points is EVEN, **plan | changes))


@pytest.mark.parametrize("points", [EVEN, UNEVEN], ids=["even", "uneven"])
@pytest.mark.parametrize(("order", "shift"), [(1, 0), (2, 0), (4, 0), (0, -0.15), (0, 0.123), (1, -0.07)])
def test_a_windowed_step_equals_the_window_of_the_exact_result(points, order, shift):
    axis = axis_on(points)
    exact = 1.5**order * np.sin(1.5 * (points + shift) + order * np.pi / 2)
    filtered = axis.weak(AxisOperator(order, shift)).dense() @ np.sin(1.5 * points)
    assert filtered == pytest.approx(
        axis.weak(AxisOperator()).dense() @ exact, abs=1e-7 if points is EVEN else 1e-3
    )


def test_a_kernel_is_convolved_and_not_correlated():
    axis, wavenumber = axis_on(EVEN, periodic=True, kernel_reach=99), 2 * np.pi / 5
    step = AxisOperator(kernel=lambda lag: np.exp(-2 * (lag - 0.5) ** 2))
    exact = np.sqrt(np.pi / 2) * np.exp(-(wavenumber**2) / 8) * np.sin(wavenumber * (EVEN - 0.5))
    assert axis.pointwise(step, np.arange(200)).dense() @ np.sin(wavenumber * EVEN) == pytest.approx(
        exact, abs=1e-9
    )


@pytest.mark.parametrize("points", [EVEN, UNEVEN], ids=["even", "uneven"])
def test_smoothing_keeps_a_quintic_up_to_the_ends_and_damps_noise(points):
    matrix = axis_on(points, smoothing=15).smoothing(np.arange(200)).dense()
    assert matrix @ (points - 4) ** 5 == pytest.approx((points - 4) ** 5, abs=1e-7)
    assert np.sum(matrix[100] ** 2) < 0.2


@pytest.mark.parametrize("points", [EVEN, UNEVEN], ids=["even", "uneven"])
def test_the_footprint_holds_every_sample_that_a_row_reads(points):
    axis = axis_on(points)
    reads, footprint = (m.dense() for m in (axis.weak(AxisOperator(4, 0.2)), axis.footprint()))
    assert (footprint[reads != 0] > 0).all()
