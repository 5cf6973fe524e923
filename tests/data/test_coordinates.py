import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from symid.data import as_dataset, even_step
from symid.data.coordinates import snap_to_grid


def test_even_step():
    assert even_step(np.cumsum(np.full(1000, 0.1))) == pytest.approx(0.1)
    assert even_step(1.7e9 + np.arange(100) * 1e-3) == pytest.approx(1e-3, rel=1e-4)
    assert even_step([0, 1, 2.001]) is None
    assert even_step([1.0]) is None


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.floats(-10, 10).map(lambda start: round(start, 12)),
    st.floats(0.03, 3),
    st.integers(32, 300),
    st.sampled_from([lambda x: round(x, 2), lambda x: float(f"{x:.5g}"), lambda x: float(np.float32(x))]),
)
def test_rounded_grid_is_recovered(start, step, count, rounding):
    points = snap_to_grid(np.array([rounding(start + step * index) for index in range(count)]))
    assert even_step(points) == pytest.approx(step, abs=0.02 / count)
    np.testing.assert_array_equal(snap_to_grid(points), points)


@pytest.mark.parametrize(
    "points",
    [
        np.delete(np.arange(100.0), 50),
        np.delete(np.arange(20) * 0.2, 10).round(1),
        np.linspace(1, 2, 50) ** 1.01,
        np.arange(50) + np.random.default_rng(0).uniform(-0.01, 0.01, 50),
        np.array([0, 0.2, 0.5]),
    ],
)
def test_uneven_grid_is_left_alone(points):
    np.testing.assert_array_equal(snap_to_grid(points), points)


def test_spacing_keeps_gaps_and_mends_a_broken_coordinate():
    series = xr.DataArray(np.arange(4.0), {"t": [10, 11, 12, 14]})
    assert as_dataset(series, spacing={"t": 0.5}).t.values.tolist() == [0, 0.5, 1, 2]
    assert as_dataset(series.assign_coords(t=[0] * 4), spacing="t=2").t.values.tolist() == [0, 2, 4, 6]


def test_descending_range_flips_the_axis():
    data = as_dataset(np.array([[1, 2, 3]]), dims="t,y", spacing={"y": (4, 0)})
    assert (data.y.values.tolist(), data.u.values.tolist()) == ([0, 2, 4], [[3, 2, 1]])


def test_range_does_not_mirror_a_descending_coordinate():
    source = xr.DataArray([[1, 2, 3]], {"t": [0], "y": [2, 1, 0]})
    assert as_dataset(source, spacing="y=4:0").u.values.tolist() == [[3, 2, 1]]


@pytest.mark.parametrize(
    ("units", "calendar", "stamps", "days"),
    [
        ("day as %Y%m%d.%f", "360_day", [20200229.5, 20200230.5, 20200301.75], [0, 1, 2.25]),
        ("month as %Y%m.%f", "standard", [202011.51, 202012.51, 202101.51], [0, 30, 61]),
    ],
)
def test_the_absolute_times_of_cdo_follow_their_calendar(units, calendar, stamps, days):
    time = "time", stamps, {"units": units, "calendar": calendar}
    data = as_dataset(xr.Dataset({"u": ("time", [1.0, 2, 4])}, {"time": time}))
    assert (data.t / 86400).values.tolist() == days
