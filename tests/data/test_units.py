import pytest

import symid
from symid.data import as_runs


def table(path, time="h", places=("0 mm", "0.125 mm", "0.25 mm")):
    path.write_text(f"Time ({time}),{','.join(places)}\n0,1,2,3\n1,4,5,6\n2,7,8,9\n")
    return path


def test_headers_may_be_measures(tmp_path):
    data = symid.load(table(tmp_path / "a.csv"))
    assert (data.x.values.tolist(), data.x.units, data.t.units) == ([0, 0.125, 0.25], "mm", "h")
    assert data.u.values[1].tolist() == [4, 5, 6]
    with pytest.raises(symid.InputError, match="mix the units mm, cm"):
        symid.load(table(tmp_path / "b.csv", places=("0 mm", "5 mm", "1 cm")))


def test_runs_need_the_same_units_in_any_spelling(tmp_path):
    first = table(tmp_path / "a.csv")
    assert len(as_runs([first, table(tmp_path / "b.csv", "Hours")])) == 2
    with pytest.raises(symid.InputError, match=r"t is in h in .*a\.csv, but in min in .*c\.csv"):
        as_runs([first, table(tmp_path / "c.csv", "min")])
