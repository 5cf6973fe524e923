"""What the numbers in the names of a folder's pictures say: the channel, and the time."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from symid.data.formats.suffixes import READERS
from symid.data.names import TIME, excerpt, listed, note_left_out
from symid.data.options import ReadOptions
from symid.data.units import FRAMES, TIME_UNITS, symbol_of
from symid.errors import InputError

_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_DURATION = re.compile(r"(?<![\d.])(?:\d+(?:\.\d+)?(?:d|h|hr|min|ms|m|sec|s)(?![a-z]))+(?!\d)")
# 2024-01-31_12-00-30, 20240131T120030 or 20240131_12h00m30, and perhaps a fraction of a second. Other letters
# number something else, as in 2000x10y12z03c01t05, and a clock with AM or PM is in another order.
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_. ]?(\d\d)[-_. ]?(\d\d)[-_. Tt]?(\d\d)[-_.: h]?(\d\d)[-_.: m]?(\d\d)"
    r"(?:\.(\d{1,6}))?(?!\d|[.\d]*[ _]?[AaPp][Mm](?![A-Za-z]))"
)
_CHANNEL = re.compile(r"(?<![a-z])(?:c|ch|chan|channel)[_ -]?(\d+)", re.IGNORECASE)
# A clock written as 100055 has two decimal places for each of its sixty seconds or minutes.
_PLACES, _SIXTY = 100, 60
_SHORTEST_CLOCK = 3  # digits, as in 959
# Written as hhmmss: a pause this long before a day's last hour is the day between two sides of midnight.
_HALF_A_DAY, _LAST_HOUR, _MIDNIGHT = 120_000, 230_000, 240_000


def frame_files(folder: Path, notes: list[str] | None = None) -> list[Path]:
    """List the files of a folder's commonest readable format, in natural order (2 before 10)."""
    visible = [file for file in folder.iterdir() if file.is_file() and not file.name.startswith(".")]
    kinds = Counter(READERS[suffix] for file in visible if (suffix := file.suffix.lower()) in READERS)
    if not kinds:
        raise InputError(
            "The folder holds no pictures, tables or other frames, and is no Zarr store. Pass a file."
        )
    files = [file for file in visible if READERS.get(file.suffix.lower()) == kinds.most_common(1)[0][0]]
    files = natsorted(files, key=lambda file: file.stem, alg=ns.FLOAT | ns.NOEXP | ns.IGNORECASE)
    timed = {file: seconds for file in files if (seconds := _duration(file.stem)) is not None}
    if 2 * len(timed) > len(files) and _seconds_in_names(list(timed)) is not None:
        files = sorted(timed, key=timed.__getitem__)
    if notes is not None:
        notes.append(f"The files run from {excerpt(files[0].name)} to {excerpt(files[-1].name)}.")
        note_left_out(notes, sorted(file.name for file in {*visible} - {*files}))
    return files


def _duration(stem: str) -> float | None:
    if stamp := _STAMP.search(stem):
        with suppress(ValueError):  # the digits are no date
            moment = datetime.strptime("".join(stamp.groups("0")), "%Y%m%d%H%M%S%f")
            return moment.replace(tzinfo=UTC).timestamp()
    if len(durations := _DURATION.findall(re.sub(r"(?<=\d)p(?=\d)", ".", stem))) != 1:
        return None
    sign = -1 if re.search(rf"(^|[_ =])-{re.escape(durations[0])}", stem) else 1
    parts = re.findall(r"([\d.]+)([a-z]+)", durations[0])
    return sign * sum(float(n) * TIME_UNITS["min" if unit == "m" else symbol_of(unit)] for n, unit in parts)


def _seconds_in_names(files: Sequence[Path]) -> NDArray[np.float64] | None:
    """Read seconds from names such as 50s, 1m30s or a date and a clock. An m alone could be metres."""
    seconds = np.array([_duration(file.stem) for file in files], dtype=float)
    is_metres = all(re.search(r"(?<![\d.])(?<!\d[dh])[\d.]+m(?![a-z\d])", file.stem) for file in files)
    if np.isnan(seconds).any() or is_metres or len(set(seconds)) < max(len(files), 2):
        return None
    if not _STAMP.search(files[0].stem):
        return seconds
    # After a date, 000001 to 000059 count the frames, and are no first minute of the day.
    return (seconds - seconds.min()).round(6) if (seconds % TIME_UNITS["d"]).max() >= _SIXTY else None


def channels_in_names(stems: list[str]) -> dict[str, list[int]]:
    """Group the indices of names such as t00_c1 and t00_c2 by channel. Other names are one group, ""."""
    matches = [match for stem in stems if (match := _CHANNEL.search(stem))]
    rests = [_CHANNEL.sub("", stem, count=1) for stem in stems]
    if len(matches) < len(stems) or len({match[1] for match in matches}) < 2 or len(set(rests)) < 2:
        return {"": list(range(len(stems)))}
    groups: dict[str, list[int]] = {}
    for place, match in enumerate(matches):
        groups.setdefault(f"channel{int(match[1])}", []).append(place)
    if len({tuple(rests[place] for place in places) for places in groups.values()}) > 1:
        raise InputError(
            f"The names tell of {listed(groups)}, but not every frame has each of them. "
            "Restore the missing pictures, or keep one channel in the folder."
        )
    return groups


def times_in_names(
    files: Sequence[Path], options: ReadOptions, notes: list[str]
) -> tuple[NDArray[np.float64] | None, str]:
    """Read the times of sorted files with their unit: seconds, or else frames, which are None if even."""
    if (seconds := _seconds_in_names(files)) is None:
        return _uneven_counts(files, options, notes), FRAMES
    notes.append("The times of the frames are those in their names.")
    return seconds, "s"


def _uneven_counts(files: Sequence[Path], options: ReadOptions, notes: list[str]) -> Any:
    stems, spacing = [file.stem for file in files], options.spacing.get(TIME)
    if not (written := _counter(stems)):
        return None
    counter = np.array(written, dtype=float)
    gaps = np.diff(counter)
    if gaps.min() == 0 or np.allclose(gaps, gaps[0]):
        return None
    is_clock = _could_be_clock(written, counter)
    if is_clock and _LAST_HOUR <= counter[-1] < _MIDNIGHT and gaps.max() > _HALF_A_DAY:
        raise InputError(
            "The names look like clock times that pass midnight, so they do not give the order of the "
            "frames. Rename the files with a frame number."
        )
    if spacing is not None and (is_clock or not isinstance(spacing, tuple)):
        advice = f" If frames were dropped, give the first and last time instead: --spacing {TIME}=0:10."
        notes.append(
            "The numbers in the file names are uneven, but the given spacing makes the frames even."
            + ("" if is_clock else advice)
        )
        return None
    if is_clock:
        widest = int(gaps.argmax())
        raise InputError(
            f"The names jump from {excerpt(stems[widest])} to {excerpt(stems[widest + 1])}, which may be "
            f"a clock time or dropped frames. If the frames are even, give their step: --spacing {TIME}=5 "
            "(spacing= in Python). Otherwise rename the files with their time since the first."
        )
    notes.append("The numbers in the file names have gaps, which were kept as gaps in time.")
    return (counter - counter[0]) / np.quantile(gaps, 0.5, method="lower")


def _could_be_clock(written: list[str], counter: NDArray[np.float64]) -> bool:
    """Return whether the numbers pass a hundred, with last two digits that never reach sixty."""
    is_long = all(len(number.partition(".")[0]) >= _SHORTEST_CLOCK for number in written)
    return is_long and bool(np.all(counter % _PLACES < _SIXTY) and np.ptp(counter // _PLACES) > 0)


def _counter(stems: list[str]) -> list[str]:
    """Extract the number that counts the frames, if any, as written. Refuse names of several movies."""
    parts = [_NUMBER.split(stem.lower()) for stem in stems]
    patterns = [tuple(part[::2]) for part in parts]
    usual = max(set(patterns), key=patterns.count)
    if len(set(patterns)) > 1 and patterns.count(usual) > 1:
        stray = next(stem for stem, pattern in zip(stems, patterns, strict=True) if pattern != usual)
        raise InputError(
            f"{excerpt(stray)} is not named like the frame {excerpt(stems[patterns.index(usual)])}. "
            "Keep only the frames of one movie in the folder."
        )
    if len(set(patterns)) > 1:
        return []
    written = np.array([part[1::2] for part in parts], dtype=str)
    varying = written[:, np.ptp(written.astype(float), axis=0) > 0]
    # Numbers that rise together, as a frame's number and its time do, are one count.
    rises = (np.diff(varying.astype(float), axis=0) > 0).all(axis=1)
    if varying.shape[1] > 1 and not rises.all():
        place = int(rises.argmin())
        raise InputError(
            f"More than one number varies in the names ({listed(stems[place : place + 3])}), so the folder "
            "may mix channels, depths or runs. Keep one movie in it, and let one number count its frames; "
            "channels may be marked c1, c2."
        )
    return varying[:, 0].tolist() if varying.size else []
