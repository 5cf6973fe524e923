import numpy as np
import pytest
import xarray as xr

import symid
from symid.data import as_runs
from symid.data.units import parse_unit


def table(path, time="h", places=("0 mm", "0.125 mm", "0.25 mm")):
    path.write_text(f"Time ({time}),{','.join(places)}\n0,1,2,3\n1,4,5,6\n2,7,8,9\n")
    return path


def test_headers_may_be_measures(tmp_path):
    data = symid.load(table(tmp_path / "a.csv"))
    assert (data.x.values.tolist(), data.x.units, data.t.units) == ([0, 0.125, 0.25], "mm", "h")
    assert data.u.values[1].tolist() == [4, 5, 6]
    with pytest.raises(symid.InputError, match="mix the units mm, cm"):
        symid.load(table(tmp_path / "b.csv", places=("0 mm", "5 mm", "1 cm")))


def test_runs_are_converted_to_the_units_of_the_first(tmp_path):
    first = table(tmp_path / "a.csv")
    assert len(as_runs([first, table(tmp_path / "b.csv", "Hours")])) == 2
    converted = as_runs([first, table(tmp_path / "c.csv", "min", ("0 cm", "1 cm", "2 cm"))])[1]
    assert converted.t.values == pytest.approx([0, 1 / 60, 2 / 60]) and converted.t.units == "h"
    assert converted.x.values == pytest.approx([0, 10, 20]) and "converted from min" in converted.understood
    with pytest.raises(symid.InputError, match=r"t is in h in .*a\.csv, but in kg in .*d\.csv"):
        as_runs([first, table(tmp_path / "d.csv", "kg")])


def test_a_temperature_is_converted_with_its_offset(wave):
    runs = as_runs([wave.assign(u=wave.u.assign_attrs(units=unit)) for unit in ("K", "°C")])
    assert runs[1].u.values == pytest.approx(wave.u.values + 273.15)


@pytest.mark.parametrize("text", ["10**10**10", "m**99", "__import__('os')", "m" * 100])
def test_a_unit_is_never_evaluated(text):
    assert parse_unit(text) is None


def test_units_are_named_where_the_file_states_none(tmp_path):
    (path := tmp_path / "a.csv").write_text("t (s),x,u\n0,0,1\n0,2,2\n1,0,3\n1,2,4\n")
    data = symid.load(path, units="x=mm,u=cells/mm²")
    assert (data.x.values.tolist(), data.x.units, data.t.units, data.u.units) == (
        [0, 2],
        "mm",
        "s",
        "cells/mm²",
    )
    with pytest.raises(symid.InputError, match="states t in s"):
        symid.load(path, units={"t": "h"})


def in_units(data, **units):
    """State a unit for each name, and multiply its values by the factor that is given with it."""
    for name, (unit, factor) in units.items():
        data = data.assign({name: (data[name].dims, data[name].values * factor, {"units": unit})})
    return data


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("mm m m/s m/s", "m m m/s m/s"),
        ("mm m K K", "mm mm K K"),
        ("mm cm km/h m/s", "mm mm km/h km/h"),
        ("m m mm/s m/s", "m m m/s m/s"),
        ("mm m mm/s m/s", "mm mm mm/s mm/s"),
        ("mm mm m/s m/s", "mm mm m/s m/s"),
        ("km degrees m/s K", "km degrees m/s K"),
        ("cells mm cells/s mm/s", "cells mm cells/s mm/s"),
        ("widths mm widths/s mm/s", "widths mm widths/s mm/s"),
    ],
)
def test_lengths_and_velocities_each_get_one_unit(stated, expected):
    values = ("t", "x", "y"), np.ones((2, 3, 4))
    data = xr.Dataset({"v": values, "u": values}, {"t": [0, 1], "x": range(3), "y": range(4)})
    data = in_units(data, **{name: (unit, 1) for name, unit in zip("xyuv", stated.split(), strict=True)})
    (run,) = as_runs(data)
    assert [run[name].units for name in "xyuv"] == expected.split()
    assert ("was converted" in run.understood) == (stated != expected)
    assert [symid.load(data)[name].units for name in "xyuv"] == stated.split()
    xr.testing.assert_identical(as_runs(run)[0], run)


def test_scattered_samples_get_one_unit_of_length():
    t, x, y, c = np.random.default_rng(0).random((4, 50))
    columns = {"t": np.sort(t), "x (cm)": x, "y (m)": y, "c": c}
    (run,) = as_runs(xr.Dataset({label: ("row", values) for label, values in columns.items()}))
    assert run.y.units == "cm" and run.y.values == pytest.approx(100 * y)


def test_a_flow_in_mixed_units_gives_the_law_that_it_gives_in_one():
    flow = symid.systems.navier_stokes(points=48, modes=3, frames=25, duration=2)
    flow = in_units(
        symid.systems.add_noise(flow, 0.01), t=("s", 1), x=("m", 1), y=("m", 1), u=("m/s", 1), v=("m/s", 1)
    )
    mixed = in_units(flow, x=("mm", 1000), v=("cm/s", 100))
    assert "x was converted from mm to m." in as_runs(mixed)[0].understood
    expected, actual = (symid.discover(data, vectors={"V": ["u", "v"]}) for data in (flow, mixed))
    for first, second in zip(expected.record.equations, actual.record.equations, strict=True):
        assert first.terms and [(t.term, t.units) for t in second.terms] == [
            (t.term, t.units) for t in first.terms
        ]
        assert [t.coefficient for t in second.terms] == pytest.approx(
            [t.coefficient for t in first.terms], rel=1e-4
        )


def test_a_laplacian_is_refused_over_axes_that_cannot_be_converted():
    movie = symid.systems.heat(dimensions=2, points=32)
    with pytest.raises(symid.InputError, match="its axes are in mm and widths"):
        symid.discover(movie, "u_t = D*laplacian(u)", units="x=widths,y=mm")
