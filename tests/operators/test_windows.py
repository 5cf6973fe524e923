import numpy as np
import pytest

from symid.operators.windows import signal_band, window_matrix


def test_a_window_has_unit_area_and_the_asked_width():
    windows = window_matrix(120, range(120), 4.0, 6, 2, periodic=True).dense()
    assert windows.sum(axis=1) == pytest.approx(np.ones(20))
    offsets = np.arange(120) - windows[10].argmax()
    assert np.sqrt(windows[10] @ offsets**2) == pytest.approx(4, rel=1e-3)


def test_bounded_windows_cover_the_inside_and_nothing_else():
    windows = window_matrix(80, range(5, 72), 3.0, 4, 2, periodic=False).dense()
    assert np.flatnonzero(windows.sum(axis=0)).tolist() == list(range(5, 72))


def test_width_zero_picks_points():
    assert window_matrix(9, range(2, 7), 0, 1, 1, periodic=False).dense() == pytest.approx(np.eye(9)[2:7])


@pytest.mark.parametrize("highest", [10, 40])
def test_the_band_ends_at_the_shortest_wave(highest):
    random, x = np.random.default_rng(0), 2 * np.pi * np.arange(256) / 256
    waves = sum(np.sin(k * x + random.uniform(0, 7, (50, 1))) for k in range(1, highest + 1))
    band = signal_band(waves + 0.5 * random.normal(size=waves.shape), 1, 0.25)
    assert band * 256 / (2 * np.pi) == pytest.approx(highest, abs=2)


@pytest.mark.parametrize("periods", [(900,), (300, 700, 1500)], ids=["one line", "three lines"])
def test_the_band_reaches_lines_that_have_only_noise_below_them(periods):
    x = 2 * np.pi * np.arange(20_000) / 20_000
    values = sum(np.sin(k * x) for k in periods) + 0.1 * np.random.default_rng(0).normal(size=x.shape)
    assert signal_band(values, 0, 0.01) * len(x) / (2 * np.pi) == pytest.approx(max(periods), rel=0.02)
