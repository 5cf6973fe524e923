import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from symid.data import load
from symid.errors import InputError

QUICK = settings(
    max_examples=80,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def read(tmp_path):
    def write_and_load(text, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return load(tmp_path / "table.csv", **options)

    return write_and_load


@pytest.fixture
def frame(wave):
    return wave.to_dataframe().reset_index()


@pytest.fixture
def text(frame):
    return frame.to_csv(index=False, lineterminator="\n")


@QUICK
@given(
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    header=st.sampled_from(
        [("t", "x", "u"), ("T", "X", "U"), ("Time (s)", "x [mm]", "u (m/s)"), ("time_s", "x_mm", "value")]
    ),
    columns=st.permutations(range(3)),
    title=st.sampled_from(["", "\ufeff", "Run 7\n\n", "# by hand, 2024\n", "Gain,2\nDate,2024-01-05\n"]),
    footer=st.sampled_from(["", "\n\n", "End of data\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    seed=st.integers(0, 9),
)
def test_long_table_as_people_save_it(
    wave, frame, read, style, header, columns, title, footer, newline, seed
):
    table = frame.set_axis(header, axis=1).iloc[:, list(columns)].sample(frac=1, random_state=seed)
    body = table.to_csv(index=False, sep=style[0], decimal=style[1], lineterminator="\n")
    xr.testing.assert_equal(read((title + body + footer).replace("\n", newline)), wave)


LONG = {
    "index column": lambda frame: frame.to_csv(),
    "aligned": lambda frame: frame.to_string(index=False),
    "savetxt": lambda frame: (
        "# t x u\n" + frame.to_csv(index=False, header=False, sep=" ", float_format="%.18e")
    ),
    "units row": lambda frame: "t,x,u\ns,mm,K\n" + frame.to_csv(index=False, header=False),
    "tecplot": lambda frame: (
        'TITLE="a"\nVARIABLES="t","x","u"\n' + frame.to_csv(index=False, header=False, sep="\t")
    ),
    "numbers above": lambda frame: "points,7,12\n" + frame.to_csv(index=False),
    "remarks": lambda frame: frame.assign(remark="fine", site="north", by="me").to_csv(index=False),
    "quoted commas": lambda frame: frame.to_csv(index=False, decimal=","),
    "appended": lambda frame: frame[:40].to_csv(index=False) + frame[30:].to_csv(index=False),
    "fortran": lambda frame: frame.to_csv(index=False, float_format="%.8E").replace("E", "D"),
    "dates": lambda frame: frame.assign(
        t=pd.Timestamp("2024-03-01") + pd.to_timedelta(frame.t, "s")
    ).to_csv(),
    "clock": lambda frame: frame.assign(t=frame.t.map("12:00:{:05.2f}".format)).to_csv(),
}


@pytest.mark.parametrize("spell", LONG.values(), ids=LONG)
def test_long_table_spellings(wave, frame, read, spell):
    xr.testing.assert_equal(read(spell(frame)), wave)


MATRICES = {
    "t\\x": lambda matrix: matrix.to_csv(index_label="t\\x"),
    "x/t": lambda matrix: matrix.T.to_csv(index_label="x (mm)/t (s)", sep=";", decimal=","),
    "rows named": lambda matrix: "Run 7\n" + matrix.T.to_csv(sep="\t"),
    "u(x=)": lambda matrix: matrix.rename(columns="u(x={})".format).to_csv(),
    "x_": lambda matrix: matrix.rename(columns="x_{}".format).to_csv(),
    "measures, tabs": lambda matrix: "Run 7\n" + matrix.rename(columns="{} µm".format).to_csv(sep="\t"),
    "time last, remarks": lambda matrix: (
        matrix.rename(columns="{} mm".format).reset_index().iloc[:, ::-1].assign(by="me").to_csv(index=False)
    ),
    "x=": lambda matrix: matrix.rename(columns="x={}".format).to_csv(),
}


@pytest.mark.parametrize("spell", MATRICES.values(), ids=MATRICES)
def test_matrix_that_names_its_edges(wave, read, spell):
    xr.testing.assert_equal(read(spell(wave.u.to_pandas())), wave)


@pytest.mark.parametrize(("corner", "delimiter"), [("", ","), ("", " "), ("0", ","), ("nan", " ")])
def test_matrix_with_a_blank_corner_needs_dims(wave, read, corner, delimiter):
    text = corner + wave.u.to_pandas().T.to_csv(sep=delimiter).removeprefix("x")
    with pytest.raises(InputError, match="--dims t,x"):
        read(text)
    xr.testing.assert_equal(read(text, dims="x,t"), wave)


def test_tables_with_no_header(wave, frame, read):
    xr.testing.assert_equal(read(frame.to_csv(index=False, header=False), dims="t,x"), wave)
    matrix = wave.u.to_pandas()
    xr.testing.assert_equal(read(matrix.to_csv(header=False), dims="t,x", spacing="x=1:6.5"), wave)
    xr.testing.assert_equal(
        read(matrix.to_csv(header=False, index=False), dims="t,x", spacing="x=1:6.5,t=.25"), wave
    )
    assert read("1.5\n2.5\n2\n").u.values.tolist() == [1.5, 2.5, 2]


def test_series(read):
    assert read("level\n1,5\n2,5\n2\n").level.values.tolist() == [1.5, 2.5, 2]
    assert list(read("t,x,y,z\n0,1,2,3\n1,2,3,4\n")) == ["x", "y", "z"]
    assert read("tc,Tr\n0,5\n2,6\n", dims="t=tc", field="T=Tr")["T"].sel(t=2) == 6


def test_capital_t_beside_time_is_a_field(read):
    assert list(read("time,x,T\n0,0,5\n0,1,6\n1,0,7\n1,1,8\n")) == ["T"]


def test_a_temperature_is_never_time(read):
    data = read("T [s],x,t [°C]\n0,0,5\n0,1,6\n2,0,7\n2,1,8\n", field="u=t [°C]")
    assert (data.t.values.tolist(), data.u.values.tolist()) == ([0, 2], [[5, 6], [7, 8]])


def test_remarks_may_look_like_measures(read):
    assert read("t,u,well\n0,5,1a\n1,6,1b\n").u.values.tolist() == [5, 6]


def test_dates_saved_as_numbers_get_a_note(read):
    data = read("date,u\n45301,5\n45302,6\n")
    assert data.t.values.tolist() == [45301, 45302]
    assert "not read as dates" in data.attrs["understood"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_units_beyond_ascii(read, encoding):
    data = read("t,x [µm],T [°C]\n0,0,5\n0,1,6\n1,0,7\n1,1,8\n", encoding)
    assert (data.x.attrs["units"], data["T"].attrs["units"]) == ("µm", "°C")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize(
    "content",
    [
        "Run 7\nt,x [µm],u\n0,0,5\n0,1,6\n",
        "# t T(°C)\n0 5\n1 6\n",
        "t;Höhe\n0;5\n1;6\n",
        "t\\x (µm),0,1,2\n0,5,6,7\n1,6,7,8\n",
        "t,0 µm,1 µm,2 µm\n0,5,6,7\n1,6,7,8\n",
        "t;u\n0;1\u00a0234,5\n1;6,5\n2;7,5\n",
        "t,u\n0,5\n1,–\n2,7\n",
    ],
)
def test_excels_encodings_read_as_utf8_does(read, content, encoding):
    xr.testing.assert_identical(read(content).load(), read(content, encoding))


def test_a_code_page_does_no_harm_in_titles_and_remarks(wave, frame, read):
    text = "Gel at 25 °C\n# 5 µl\n" + frame.assign(Prüfer="Zoë").to_csv(index=False)
    xr.testing.assert_equal(read(text, "cp1252"), wave)


def test_holes(read):
    data = read("t,x,u\n0,0,\n0,1,N/A\n0,2,3\n1,0,4\n1,2,6\n")
    np.testing.assert_array_equal(data.u, [[np.nan, np.nan, 3], [4, np.nan, 6]])


def test_thousands(read):
    assert read("t;u\n0;1.234,5\n1;2.000\n").u.values.tolist() == [1234.5, 2000]
    assert read('t,u\n0,"1,234.5"\n1,"2,000"\n').u.values.tolist() == [1234.5, 2000]


def test_dates_whose_order_is_settled(read):
    for first, second in [
        ("12/01/2024", "13/01/2024"),
        ("01/12/2024", "01/13/2024"),
        ("01.02.24", "02.02.24"),
    ]:
        assert read(f"date,u\n{first},1\n{second},2\n").t.values.tolist() == [0, 86400]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t,x,u\n0,0,1\n0,1,oops\n1,0,2\n1,1,3\n", "Line 3 has 'oops'"),
        ("t,x,u\n0,0,1\n0,1,2\n1,0,2\n1,1", "Line 5 has 2 cells"),
        ("t,x,u\n0,0,1\n0,1,2,5\n1,0,2\n1,1,3\n", "Line 3 has 4 cells"),
        ("t,x,u\n0,0,1\n0,,2\n1,0,2\n1,1,3\n", "Line 3 has no value of x"),
        ("t,x,u\n0,0,1\n0,1,2\n0,1,3\n", "Lines 3 and 4"),
        ("t,depth,u\n0,0,1\n0,1,2\n", "--dims"),
        ("a,b\n0,1\n1,2\n", "--dims t=a"),
        ("t,u,u\n0,1,2\n1,2,3\n", "Several columns are called u"),
        ("t;u\n0;1,234\n1;2,345\n", "1,234 on line 2"),
        ("t;u\n0;1,5\n1;2.5\n", "decimal comma"),
        ("t,u\n01/02/2024,1\n02/02/2024,2\n", "d/m/y .2024-02-01. or m/d/y .2024-01-02"),
        ("t,x,u\n", "no rows of numbers"),
        ("t,x,T\n0 s,0,1\n0 s,1,2\n1 s,0,3\n1 s,1,4\n", "Line 2 has '0 s'"),
        ("t,x,u\n0,0mm,1\n0,1mm,2\n1,0mm,3\n1,1mm,4\n", "Line 2 has '0mm'"),
        ("t,x,u\n0,0,1 °C\n0,1,2 °C\n1,0,3 °C\n1,1,4 °C\n", "Line 2 has '1 °C'"),
        ("depth,T (K)\n0,280\n1,290\n", "is called t or time"),
        ("t,x,u\n#DIV/0!,0,1\n0,1,2\n1,0,2\n1,1,3\n", "Line 2 has '#DIV/0!'"),
        ("t/x,0,oops,2,3\n0,5,6,7,8\n1,6,7,8,9\n", "Line 1 has 'oops'"),
        ("1," * 50_000, "20000 columns"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_table_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@QUICK
@given(st.integers(0, 1200), st.integers(0, 30), st.text(',;"\n\t -.e1x#', max_size=6))
def test_damaged_table_loads_or_gets_a_message_of_its_own(text, read, start, length, insert):
    try:
        read(text[:start] + insert + text[start + length :])
    except InputError as error:
        assert "Cannot read it" not in str(error)


def test_sheets_are_fields(wave, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame([["gain", 2]]).to_excel(book, sheet_name="notes")
        wave.u.to_pandas().to_excel(book, sheet_name="u")
        (2 * wave.u).to_pandas().to_excel(book, sheet_name="v")
    with pytest.raises(InputError, match="--field u"):
        load(tmp_path / "book.xlsx")
    xr.testing.assert_allclose(load(tmp_path / "book.xlsx", field="u,v"), wave.assign(v=2 * wave.u))


def test_a_logger_has_the_places_of_its_probes_in_its_headers(tmp_path):
    rows = "".join(f"Fargo,10/{day}/14 12:00,{day},{2 * day},{3 * day}\n" for day in (12, 13, 14))
    (tmp_path / "soil.csv").write_text("station,clock,T5cm,T10cm,T22.5cm\n" + rows)
    data = load(tmp_path / "soil.csv")
    assert (data.x.values.tolist(), data.x.units, data.t.values.tolist()) == (
        [5, 10, 22.5],
        "cm",
        [0, 86400, 172800],
    )
    assert data["T"].values[1].tolist() == [13, 26, 39]


def test_two_columns_without_a_header_are_a_series(tmp_path):
    (tmp_path / "scope.csv").write_text("#timebase=1(ps)\n,#voltbase=5(uV)\n0.1,3\n0.2,5\n0.3,4\n")
    data = load(tmp_path / "scope.csv")
    assert data.t.values.tolist() == pytest.approx([0.1, 0.2, 0.3]) and data.u.values.tolist() == [3, 5, 4]


@pytest.mark.parametrize("count", [20, 2000])
def test_a_data_frame_reads_as_the_file_that_it_would_be_saved_as(tmp_path, count):
    t, x = (mesh.ravel() for mesh in np.meshgrid(np.arange(count), np.arange(3) / 4))
    dates = pd.Timestamp("2024-01-31") + pd.to_timedelta(t, "min")
    frame = pd.DataFrame({"time": dates, "x (mm)": x, "u": t + x, "remark": "fine", "empty": np.nan})
    frame.loc[count + 3, ["u", "remark"]] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    data, saved = load(frame), load(tmp_path / "a.csv")
    assert data.equals(saved) and data.understood == saved.understood and data.u.isnull().sum() == 1
    frame.loc[count + 5, "x (mm)"] = np.nan
    with pytest.raises(InputError, match=f"Line {count + 7} has no value of x"):
        load(frame)


def test_a_long_data_frame_in_single_precision_keeps_its_grid():
    t, x = (mesh.ravel() for mesh in np.meshgrid(np.arange(1500) / 10, np.arange(4) / 4))
    data = load(pd.DataFrame({"t": t, "x": x, "u": np.sin(x - t)}, dtype="float32"))
    assert dict(data.sizes) == {"t": 1500, "x": 4} and data.u.notnull().all()


def test_a_logger_keeps_a_chosen_series_beside_its_probes(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("time (s),T1cm,T2cm,Tw (K)\n0,1,2,7\n1,3,4,8\n2,5,6,9\n")
    data = load(path, field="T,Tw")
    assert data["T"].values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (data.Tw.values[:, 0].tolist(), data.Tw.attrs["constant_along"]) == ([7, 8, 9], "x")


@pytest.mark.parametrize(
    "spelling",
    ["0{} MAR 2024", "2024-03-0{} 12:00:00 CET", "2024-03-0{} 11:00 PM EST", "Mar 0{} 2024 12:00 PST"],
)
def test_only_a_word_after_a_clock_is_a_zone(tmp_path, spelling):
    rows = "".join(f"{spelling.format(day)},{day**2}\n" for day in (1, 2, 3, 4))
    (path := tmp_path / "a.csv").write_text(f"time,u\n{rows}")
    assert load(path).t.values.tolist() == [86400 * day for day in range(4)]
