import keyword

from hypothesis import given, settings
from hypothesis import strategies as st

from symid.data.names import axis_name, field_names


def test_field_names():
    labels = ["Dye conc. (mM)", "θ", "u", "u_x", "lambda", "2nd", "x", "température"]
    expected = ["Dye_conc", "theta", "u", "ux", "lambda0", "u2nd", "x2", "temperature"]
    assert field_names(labels, ["t", "x"]) == expected


def test_axis_names():
    assert list(map(axis_name, ["Time (s)", "X [mm]", "depth", "cell_row"])) == ["t", "x", "depth", "cellrow"]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text("aZ9_ .θé温()[]/'\n", max_size=80) | st.text("utx_ (", max_size=6), max_size=4))
def test_any_labels_become_distinct_stable_identifiers(labels):
    names = field_names(labels, ["t", "x"])
    assert len({*names, "t", "x"}) == len(labels) + 2
    assert all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in names)
    assert field_names(names, ["t", "x"]) == names
