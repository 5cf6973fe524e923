import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from symid.observation.noise import estimate_noise
from symid.observation.run import Run

X, T = np.linspace(0, 10, 300), np.linspace(0, 5, 200)
SIGNAL = 2 + np.sin(2 * X - 3 * T[:, None]) + np.tanh(4 * (X - 3 - T[:, None]))
NOISE = np.random.default_rng(0).normal(size=SIGNAL.shape)
EVEN = [None, None]


@pytest.mark.parametrize("std", [1e-4, 0.01, 3.0])
def test_white_noise_is_measured_beside_a_front(std):
    noise = estimate_noise(SIGNAL + std * NOISE, EVEN)
    assert noise.std == pytest.approx(std, rel=0.03)
    assert (noise.correlation_filter, noise.variance_functions) == (((1.0,), (1.0,)), ((1.0,),))


@pytest.mark.parametrize("values", [SIGNAL, 0 * SIGNAL])
def test_clean_data_has_none(values):
    assert estimate_noise(values, EVEN).std < 1e-8


@pytest.mark.parametrize("shape", [(8000,), (3, 80, 80), (12, 20, 20, 20)])
def test_a_series_three_frames_and_a_volume_are_measured(shape):
    values = np.sin(sum(np.indices(shape)) / 10) + 0.02 * np.random.default_rng(0).normal(size=shape)
    assert estimate_noise(values, [None] * len(shape)).std == pytest.approx(0.02, rel=0.06)


def test_correlation_along_one_axis_is_found():
    kernel = np.array([1, 3, 1]) / np.sqrt(11)
    noise = estimate_noise(SIGNAL + 0.1 * ndimage.convolve1d(NOISE, kernel, axis=1), EVEN)
    middle = len(noise.correlation_filter[1]) // 2
    assert noise.std == pytest.approx(0.1, rel=0.05)
    assert noise.correlation_filter[0] == (1.0,)
    assert noise.correlation_filter[1][middle - 1 : middle + 2] == pytest.approx(kernel, abs=0.03)


def test_noise_that_grows_with_the_value_gets_its_law():
    noise, values = estimate_noise(SIGNAL * (1 + 0.05 * NOISE), EVEN), np.array([1.0, 2.0, 3.5])
    assert np.sqrt(noise.variances_at(values)[0]) == pytest.approx(0.05 * values, rel=0.1)


def test_rounding_counts_as_noise():
    assert estimate_noise(np.round(20 * SIGNAL), EVEN).variance == pytest.approx(1 / 12, rel=0.1)


def test_the_parts_of_a_complex_field_are_measured_apart():
    values = np.exp(1j * SIGNAL) + 0.1 * NOISE + 0.05j * np.random.default_rng(1).normal(size=NOISE.shape)
    assert np.sqrt(estimate_noise(values, EVEN).variances_at(values)) == pytest.approx([0.1, 0.05], rel=0.05)


def test_levels_of_a_dataset_allow_for_uneven_points_and_holes():
    holed = SIGNAL + 0.03 * NOISE
    holed[50:90, 100:160] = np.nan
    data = xr.Dataset({"u": (("t", "x"), SIGNAL + 0.01 * NOISE), "v": (("t", "x"), holed)}, {"t": T, "x": X})
    uneven = data.isel(x=np.sort(np.random.default_rng(0).choice(len(X), 200, replace=False)))
    assert list(map(Run.of(uneven).measurement.level, "uv")) == pytest.approx([0.01, 0.03], rel=0.05)


def test_each_part_of_a_complex_field_has_the_variance_of_its_own_counts():
    real, imaginary = np.random.default_rng(0).poisson([100 * (1 + SIGNAL), 400 * (5 - SIGNAL[::-1])])
    noise = estimate_noise(real + 1j * imaginary + NOISE, EVEN)
    found = noise.scatter_at(np.array([200 + 800j, 400 + 1600j]))
    assert np.ravel([part.variance for part in found]) == pytest.approx([200, 400, 800, 1600], rel=0.1)


def smooth_noise(widths, shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), widths, mode="wrap")
    return noise / noise.std()


@pytest.mark.parametrize("white", [0, 0.04])
@pytest.mark.parametrize("widths", [(0, 6), (6, 0), (0, 5, 5)])
def test_noise_that_is_smooth_in_space_or_in_time_is_measured(widths, white):
    shape = SIGNAL.shape if len(widths) == 2 else (60, 80, 80)
    values = np.sin(sum(np.indices(shape)) / 10) + 0.05 * smooth_noise(widths, shape)
    values += white * np.random.default_rng(2).normal(size=shape)
    noise = estimate_noise(values, [None] * len(shape))
    assert noise.std == pytest.approx(np.hypot(0.05, white), rel=0.06) and not noise.patterns
    for width, weights in zip(widths, noise.correlation_filter, strict=True):
        exact = np.exp(-(8**2) / (4 * width**2)) * 0.05**2 / (0.05**2 + white**2) if width else 0
        assert np.dot(weights[8:], weights[:-8]) == pytest.approx(exact, abs=0.08)


@pytest.mark.parametrize("regressor", [SIGNAL, np.gradient(SIGNAL, axis=1)], ids=["gain", "shift"])
@pytest.mark.parametrize("factors", [NOISE[:, :1], NOISE[:1]], ids=["frames", "pixels"])
def test_errors_of_frames_or_pixels_are_not_taken_for_smooth_noise(regressor, factors):
    noise = estimate_noise(SIGNAL + 0.05 * factors * regressor + 0.002 * NOISE[::-1, ::-1], EVEN)
    assert max(map(len, noise.correlation_filter)) < 30
