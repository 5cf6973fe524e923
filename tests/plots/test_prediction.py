import numpy as np
import pytest
import xarray as xr

import symid
from symid.plots import plot_prediction
from symid.validation import Validation


def validation_of(times, places):
    t, x = np.linspace(0, 1, times), np.arange(places, dtype=float)
    simulated = xr.Dataset({"u": (("t", "x"), t[:, None] + x)}, {"t": t, "x": x})
    return Validation([], (0, 1), simulated + 0.25, simulated)


@pytest.mark.parametrize(
    ("times", "places", "curves", "along"), [(50, 3, 3, "t"), (4, 30, 4, "x"), (60, 30, 5, "x")]
)
def test_each_probe_or_frame_is_a_curve(times, places, curves, along):
    both, residual = plot_prediction(validation_of(times, places))
    assert len(both.lines) == 2 * curves and both.get_xlabel() == along
    dots, line = both.lines[-2:]
    np.testing.assert_allclose(dots.get_ydata() - line.get_ydata(), 0.25)
    np.testing.assert_allclose(residual.lines[0].get_ydata(), 0.25)


def test_a_movie_has_no_curves():
    frames = validation_of(5, 5).observed.expand_dims(y=[0.0, 1.0])
    with pytest.raises(symid.InputError, match="plot_validation"):
        plot_prediction(Validation([], (0, 1), frames, frames))
