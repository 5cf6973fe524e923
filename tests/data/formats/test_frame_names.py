import imageio.v3 as imageio
import numpy as np
import pytest

import symid

CLOCK = ["cam_100050", "cam_100055", "cam_100100", "cam_100105"]


@pytest.fixture
def folder(tmp_path):
    def write(names):
        for level, name in enumerate(names):
            imageio.imwrite(tmp_path / f"{name}.png", np.full((5, 6), 10 * level, np.uint8))
        return tmp_path

    return write


def test_channels_in_names_are_fields(folder):
    path = folder([f"t{frame:02}_c{channel}" for frame in range(3) for channel in (1, 2)])
    data = symid.load(path, field="u=channel1,v=channel2")
    assert data.u.values[:, 0, 0].tolist() == [0, 20, 40]
    assert data.v.values[:, 0, 0].tolist() == [10, 30, 50]
    assert list(symid.load(path)) == ["channel1", "channel2"]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["t0_z1", "t0_z2", "t1_z1", "t1_z2"], "More than one number varies"),
        (["t0_c1", "t0_c2", "t1_c1"], "not every frame"),
        (CLOCK, "cam_100055 to cam_100100, which may be a clock"),
        (["235950", "235955", "000000", "000005"], "midnight"),
    ],
)
def test_unsettled_names_are_refused(folder, names, words):
    with pytest.raises(symid.InputError, match=words):
        symid.load(folder(names))


@pytest.mark.parametrize(
    ("names", "spacing", "times"),
    [
        (CLOCK, "t=5", [0, 5, 10, 15]),
        (CLOCK, "t=0:15", [0, 5, 10, 15]),
        (["a0", "a1", "a2", "a4"], "t=5", [0, 5, 10, 15]),
        (["a0", "a1", "a2", "a4"], "t=0:20", [0, 5, 10, 20]),
        (["a0_0.0s", "a1_0.5s", "a2_1.0s"], None, [0, 0.5, 1]),
        (["50s", "1m", "1m30s", "2h", "before"], None, [50, 60, 90, 7200]),
        (["100ms_1", "100ms_2", "100ms_3"], None, [0, 1, 2]),
    ],
)
def test_times(folder, names, spacing, times):
    assert symid.load(folder(names), spacing=spacing).t.values.tolist() == times


@pytest.mark.parametrize("spelling", ["2024-01-31_12-00-{}", "20240131T1200{}", "a_20240131_12h00m{}s"])
def test_a_date_and_a_clock_give_seconds(folder, spelling):
    times = symid.load(folder([spelling.format(second) for second in (10, 20, 40)])).t
    assert (times.values.tolist(), times.units) == ([0, 10, 30], "s")


@pytest.mark.parametrize("spelling", ["a2000x10y12z03w01t{:02}", "a_20240131_{:06}"])
def test_a_count_that_only_looks_like_a_date_and_a_clock_gives_frames(folder, spelling):
    assert symid.load(folder([spelling.format(frame) for frame in range(3)])).t.units == "frames"


def test_a_clock_of_twelve_hours_is_not_sorted_as_one_of_twenty_four(folder):
    with pytest.raises(symid.InputError):
        symid.load(folder([f"2024-01-31 {clock}" for clock in ("11.00.00 AM", "12.30.00 PM", "01.00.00 PM")]))
