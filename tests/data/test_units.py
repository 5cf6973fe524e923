import pytest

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
