"""A table whose field is named like an axis, as the displacement of a string or the height of a wave is."""

import numpy as np
import pandas as pd
import pytest

import symid


@pytest.mark.parametrize(("name", "options"), [("y", {}), ("z", {}), ("y", {"field": "y"})])
def test_a_displacement_on_a_full_grid_is_a_field_and_no_tracks(name, options, tmp_path):
    t, x = np.meshgrid(np.arange(6.0), np.arange(9) / 8, indexing="ij")
    columns = {"time (s)": t, "x (m)": x, f"{name} (mm)": np.sin(3 * x - t)}
    pd.DataFrame({label: values.ravel() for label, values in columns.items()}).to_csv(tmp_path / "a.csv")
    field = symid.load(tmp_path / "a.csv", **options)[name]
    assert field.units == "mm" and field.values == pytest.approx(np.sin(3 * x - t))
