"""The layouts of loggers, PIV programs and solvers, read for their values, times and units."""

import numpy as np
import pandas as pd
import pytest

import symid

NIGHT = pd.date_range("2023-05-06 22:00", periods=12, freq="30min")
PLANE = [(x, y) for y in range(1, 5) for x in range(1, 6)]


@pytest.fixture
def read(tmp_path):
    def write_and_load(*lines, name="a.csv", **options):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return symid.load(tmp_path / name, **options)

    return write_and_load


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "day", ["%y.%m.%d ", "%m.%d.%y ", "%d.%m.%Y ", "%m/%d/%y ", "%d/%m/%Y ", "%y-%m-%d ", ""]
)
def test_midnight_is_one_step_in_any_order_of_dates_and_rows(read, day, direction):
    rows = [f"{time.strftime(day + '%H:%M:%S')},{n}" for n, time in enumerate(NIGHT)]
    data = read("time,u", *rows[::direction])
    assert np.diff(data.t).tolist() == [1800] * 11 and data.u.values.tolist() == list(range(12))


@pytest.mark.parametrize(("time_format", "days"), [("%d/%m/%Y", [0, 31, 60]), ("%m/%d/%Y", [0, 1, 2])])
def test_a_format_settles_two_even_readings(read, time_format, days):
    lines = "time,u", "01/01/2024,1", "01/02/2024,2", "01/03/2024,4"
    with pytest.raises(symid.InputError, match="--time-format"):
        read(*lines)
    assert (read(*lines, time_format=time_format).t / 86400).values.tolist() == days
    with pytest.raises(symid.InputError, match="No column has"):
        read(*lines, time_format="%H:%M")


def test_a_title_has_no_say_in_the_separator(read):
    rows = (f"{t}\t{x}\t{t + x}\t300" for t in range(4) for x in range(4))
    data = read("Exposure 5 ms, gain 2", "t (s)\tx (mm)\tdye conc (mM)\tT (K)", *rows)
    assert {name: field.units for name, field in data.items()} == {"dye_conc": "mM", "T": "K"}


@pytest.mark.parametrize(
    ("header", "places"),
    [
        ("T −10 cm,T 0 cm,T 10 cm", [-10, 0, 10]),
        ("TC1 (5 cm),TC2 (10 cm),TC3 (15 cm)", [5, 10, 15]),
        ("T (5 cm),T (7 cm),T (9 cm)", [5, 7, 9]),
    ],
)
def test_places_in_headers_are_no_units(read, header, places):
    (field,) = read(f"time (s),{header}", *(f"{t},{t},{2 * t},{3 * t}" for t in range(5))).values()
    assert field.x.values.tolist() == places and field.values[1].tolist() == [1, 2, 3]
    assert "units" not in field.attrs


def test_hobo_has_its_unit_after_a_comma(read):
    sensor = '"Temp, °C (LGR S/N: 1, SEN S/N: 1)"'
    rows = [f"{n + 1},{time:%m/%d/%y %I:%M:%S %p},{n},{2 * n}," for n, time in enumerate(NIGHT)]
    header = f'"#","Date Time, GMT+02:00",{sensor},{sensor},"Stopped (LGR S/N: 1)"'
    data = read('"Plot Title: bed"', header, *rows[:-1], rows[-1] + "Logged", positions="10,20")
    assert data.Temp.units == "°C" and data.Temp.values[-1].tolist() == [11, 22]


@pytest.mark.parametrize(
    ("names", "options"), [('"T_5cm_Min","T_20cm_Min"', {}), ('"T(1)","T(2)"', {"positions": "5,20"})]
)
def test_campbell_has_units_above_the_processing_and_a_counter(read, names, options):
    header = '"TOA5","Site","CR1000"', f'"TIMESTAMP","RECORD",{names}', '"TS","RN","Deg C","Deg C"'
    rows = (f'"{time}",{n},{n / 2},{n / 4}' for n, time in enumerate(NIGHT))
    (field,) = read(*header, '"","","Min","Min"', *rows, **options).values()
    assert (
        field.units == "Deg C" and field.x.values.tolist() == [5, 20] and field[4].values.tolist() == [2, 1]
    )


def test_a_depth_is_the_axis_only_beside_time_alone(read):
    rows = [f"{t},{x},{t + 10 * x}" for t in range(4) for x in range(3)]
    assert read("time [h],depth [m],T [K]", *rows)["T"].sel(t=1, x=2) == 21
    assert read("time [h],x [m],depth [m]", *rows).depth.sel(t=1, x=2) == 21


def test_an_empty_field_makes_no_tracks(read):
    with pytest.raises(symid.InputError, match="no field"):
        read("t,x,u", *(f"{t},{x}," for t in range(4) for x in range(3)))


def test_a_profile_whose_values_have_the_even_steps_is_a_question(read):
    lines = "X,place", *(f"{np.tanh(place)},{place}" for place in np.arange(8) / 4)
    with pytest.raises(symid.InputError, match="--dims x=place"):
        read(*lines)


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("# x\ty\tu\tv\tflags\tmask", "{}\t{}\t1.5\t2\t0\t0", "{}\t{}\t0\t0\t1\t0"),
        ("x [mm];y [mm];Velocity u [m/s];Velocity v [m/s]", "{};{};1.5;2", "{};{};0;-0"),
        ("# x y u v mask", "{} {} 1.5 2 0", "{} {} 7 7 1"),
        ('VARIABLES = "x", "y", "u", "v", "isNaN"\nZONE I=5, J=4', "{} {} 1.5 2 0", "{} {} 0 0 1"),
        (
            '#DaVis 8.1 2D-vector 32 4 5 "position" "mm" "position" "mm" "velocity" "m/s"',
            "{}\t{}\t1,5\t2",
            "{}\t{}\t0\t-0",
        ),
        (
            'TITLE="a" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", ZONE I=5, J=4, F=POINT',
            "{}, {}, 1.5, 2, 1",
            "{}, {}, 9.99e9, 9.99e9, -1",
        ),
    ],
)
def test_a_rejected_vector_is_a_hole(tmp_path, header, good, bad):
    rows = [(bad if point == (3, 2) else good).format(*point) for point in PLANE]
    for frame in range(3):
        (tmp_path / f"B{frame}.txt").write_text("\n".join([header, *rows]))
    u, v = symid.load(tmp_path).values()
    assert u.sel(x=3, y=2).isnull().all() and u.count() == v.count() == 3 * 19
    assert (u.mean(), v.mean()) == (1.5, 2)


def test_openfoam_probes_have_their_places_in_comments(read):
    places = (f"# Probe {n} ({n / 10} 0.5 0)" for n in range(3))
    rows = (f"  {t}  ({t} 1 0)  ({2 * t} 1 0)  (-1e+300 -1e+300 -1e+300)" for t in range(5))
    data = read(*places, "#  Time", *rows, name="U")
    np.testing.assert_array_equal(data.u.sel(t=2), [2, 4, np.nan])
    assert data.x.values.tolist() == [0, 0.1, 0.2] and "y" not in data.dims


def test_paraview_names_its_points_by_number(read):
    rows = (f"{t},{x},{10 * y},0,{x},{y},0" for t in range(3) for x, y in PLANE)
    data = read('"Time","U:0","U:1","U:2","Points:0","Points:1","Points:2"', *rows)
    assert {name: field.item() for name, field in data.sel(t=1, x=2, y=3).items()} == {"Ux": 2, "Uy": 30}


def test_a_folder_of_series_is_probes_or_stretches_of_time(tmp_path):
    for name, starts in {"{}mm": (0, 0, 0), "well{}": (0, 0, 0), "day{}": (0, 6, 12)}.items():
        (folder := tmp_path / name.format("")).mkdir()
        for number, start in zip((5, 10, 20), starts, strict=True):
            rows = (f"{t},{t + number}" for t in range(start, start + 6))
            (folder / f"{name.format(number)}.csv").write_text("\n".join(["t,u", *rows]))
    named = symid.load(tmp_path / "mm")
    assert named.u.sel(t=1, x=20) == 21 and named.x.units == "mm"
    with pytest.raises(symid.InputError, match="--positions"):
        symid.load(tmp_path / "well")
    assert symid.load(tmp_path / "well", positions="well20=1,well5=2,well10=3").u.sel(t=1, x=1) == 21
    assert symid.load(tmp_path / "day").t.values.tolist() == list(range(18))


@pytest.mark.parametrize("header", ["TIME (S),X (MM),U", "time （s）,x （mm）,u"])
def test_the_units_of_axes_survive_capitals_and_wide_brackets(read, header):
    data = read(header, *(f"{t},{x},{t + x}" for t in range(4) for x in range(3)))
    assert (data.t.units, data.x.units) == ("s", "mm")


def test_a_temperature_named_like_times_is_a_field(read):
    assert list(read("TIMESTAMP,Ts (C)", *(f"{time},{n}" for n, time in enumerate(NIGHT)))) == ["Ts"]


def test_an_empty_last_column_does_not_shift_a_header_that_starts_with_a_hash(read):
    data = read("#,time,Temp,RH,End", *(f"{n},{time},20,60," for n, time in enumerate(NIGHT)))
    assert {name: field.max().item() for name, field in data.items()} == {"Temp": 20, "RH": 60}


def test_daily_files_show_the_order_of_their_dates_together(tmp_path):
    for day in (4, 5, 6):
        rows = (f"03/{day:02}/2024 {hour:02}:00,{hour}" for hour in range(24))
        (tmp_path / f"day{day}.csv").write_text("\n".join(["time,u", *rows]))
    assert np.diff(symid.load(tmp_path).t).tolist() == [3600] * 71


def test_a_capital_t_beside_places_that_come_once_is_a_temperature(read):
    assert read("x,T,p", *(f"{x},{300 + x * x},{x % 3}" for x in range(8)))["T"].max() == 349
    assert read("T,x,p", *(f"{t},{x},{t + x}" for t in range(4) for x in range(3))).p.shape == (4, 3)


@pytest.mark.parametrize(("time_format", "cause"), [("%H%M%S", "as a clock"), ("%H:%M", "hours or minutes")])
def test_a_clock_in_a_given_format_passes_midnight(read, time_format, cause):
    lines = "time,u", *(f"{time.strftime(time_format)},{n}" for n, time in enumerate(NIGHT))
    with pytest.raises(symid.InputError, match=cause):
        read(*lines)
    data = read(*lines, time_format=time_format)
    assert np.diff(data.t).tolist() == [1800] * 11 and data.u.values.tolist() == list(range(12))


def test_a_clock_of_twelve_hours_needs_its_half_of_the_day(read):
    with pytest.raises(symid.InputError, match="AM and PM"):
        read("time,u", *(f"{time:%I:%M:%S},{n}" for n, time in enumerate(NIGHT)))


@pytest.mark.parametrize(
    ("header", "stamps"),
    [
        ("time", ["2024-01-31 23:00", "2024-01-31 24:00", "2024-02-01 01:00"]),
        ("time", ["2024-01-31 23:00 PST", "2024-02-01 00:00 PST", "2024-02-01 01:00 PST"]),
        ("Date,Hour", ["2024-01-31,23", "2024-01-31,24", "2024-02-01,1"]),
        ("time", ["31.12.68 23:00", "01.01.69 00:00", "01.01.69 01:00"]),
    ],
)
def test_spellings_of_three_hours_around_midnight(read, header, stamps):
    data = read(f"{header},u", *(f"{stamp},{n}" for n, stamp in enumerate(stamps)))
    assert data.t.values.tolist() == [0, 3600, 7200] and data.u.values.tolist() == [0, 1, 2]


def test_dates_in_the_names_of_frames_are_their_times(tmp_path):
    for n, name in enumerate(["20240131_235800", "20240131_235930", "20240201_000100.5"]):
        (tmp_path / f"cam2_{name}.csv").write_text("\n".join(["x,u", *(f"{x},{n}" for x in range(4))]))
    data = symid.load(tmp_path)
    assert data.t.values.tolist() == [0, 90, 180.5] and data.u.mean("x").values.tolist() == [0, 1, 2]


def test_pivlab_has_its_units_in_a_comment(read):
    header = (
        "# x [m] y [m] u [m/s] v [m/s] isNaN?",
        'VARIABLES = "x", "y", "u", "v", "isNaN"',
        "ZONE I=5, J=4",
    )
    data = read(*header, *(f"{x} {y} 1 2 0" for x, y in PLANE), name="a.dat")
    assert (data.x.units, data.v.units) == ("m", "m/s")


def test_probes_that_are_named_for_their_places_are_one_field(read):
    data = read("time,x1,x2,x3", *(f"{t},{t},{2 * t},{3 * t}" for t in range(5)), positions=[3, 9, 20])
    assert data.u.sel(t=2, x=9) == 4


def test_the_axis_of_a_folder_of_probes_can_be_named(tmp_path):
    for place in (100, 200, 400):
        (tmp_path / f"well{place}.txt").write_text("\n".join(f"{t} {t / place}" for t in range(6)))
    data = symid.load(tmp_path, positions="1m,2m,4m", dims="t,r")
    assert data.u.sel(t=4, r=2) == 0.02 and data.r.units == "m"
