"""A text file or workbook to rows of text, one for each line, so that messages can name lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pandas as pd
from charset_normalizer import from_bytes

from symid.data.formats.tables.cells import is_hole, is_number, is_value
from symid.errors import InputError

Rows = list[list[str]]
Entry = TypeVar("Entry")

MAX_BYTES = 200_000_000  # reading takes five to twenty times the file's size in memory
MAX_COLUMNS = 20_000  # Excel stops at 16,384
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# Those that Excel saves in, and one that takes any bytes. The first that fits is taken.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
WHITESPACE = " "
_DELIMITERS = ("\t", ";", ",", "|", WHITESPACE)  # on a tie the earlier wins: it keeps empty cells
_ENOUGH_NUMBERS = 50  # to make a sheet one of data; a sheet of notes has a few numbers too
SAMPLE_SIZE = 100  # lines or cells, spread over the file: enough to outvote titles, footers and stray cells
_COMMENT_MARKS = ("#", "%", "//")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_SPACED_CELL = re.compile(r'"([^"]*)"|([^\s"]+(?:\s+[(\[][^\s)\]]*[)\]])?)')  # "x (mm)" is one cell


def check_size(path: Path) -> Path:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"The limit for a table is {MAX_BYTES // 10**6} MB. Save the data as netCDF or Zarr."
        )
    return path


def read_sheets(path: Path) -> dict[str, Rows]:
    """Read each sheet of a workbook that holds numbers, by name."""
    book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {str(name): [[str(cell).strip() for cell in row] for row in book[name].values] for name in book}
    numbers = {
        name: len(list(islice((cell for row in rows for cell in row if is_number(cell)), _ENOUGH_NUMBERS)))
        for name, rows in sheets.items()
    }
    return {name: rows for name, rows in sheets.items() if numbers[name] == max(numbers.values())}


def trim_row(row: list[str]) -> list[str]:
    """Drop the empty cells at the end of a row."""
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return row[:end]


def is_comment(row: list[str]) -> bool:
    return row[0].startswith(_COMMENT_MARKS) and not _SPREADSHEET_ERROR.fullmatch(row[0])


def subsample(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Take at least SAMPLE_SIZE evenly spread entries, or all of them."""
    return entries[:: max(1, len(entries) // SAMPLE_SIZE)]


def read_text(path: Path) -> str:
    """Decode a text file, and end each line with a plain newline."""
    fits = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    best = min(fits, key=lambda fit: min(map(_ENCODINGS.index, fit.could_be_from_charset)), default=None)
    if best is None or "\0" in (text := str(best)):
        raise InputError("It is not text. Save the table as CSV or as xlsx.")
    return text.removeprefix("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def detect_delimiter(lines: Sequence[str]) -> str:
    """Choose the delimiter that splits the most of a sample of lines into values."""
    filled = [line for line in lines if line.strip()]
    sample = subsample(filled)
    for line in sample:
        if len(re.split(r"\s*[,;|]\s*|\s+", line, maxsplit=2 * MAX_COLUMNS)) > 2 * MAX_COLUMNS:
            raise width_error()  # before the slow part; twice, as a decimal comma counts here too
    if sample and filled[0].strip().isidentifier() and all(is_number(line.strip()) for line in sample[1:]):
        return "\t"  # one named column, whose commas are decimal
    sample = [line for line in sample if not _is_tabbed_header(line)]
    return max(_DELIMITERS, key=lambda delimiter: _score_delimiter(sample, delimiter))


def width_error() -> InputError:
    return InputError(f"The limit for a table is {MAX_COLUMNS} columns. Save the data as netCDF or .npz.")


def split_lines(lines: Sequence[str], delimiter: str) -> Rows:
    if delimiter == WHITESPACE:
        return [
            [quoted or plain for quoted, plain in _SPACED_CELL.findall(line)]
            if '"' in line or "(" in line or "[" in line
            else line.split()
            for line in lines
        ]
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _score_delimiter(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """Score a delimiter: by the most lines split into values, then by the fewest words left in them.

    Only lines with their words in the same columns count together, so a title has no say.
    """
    try:
        rows = [row for row in split_lines(lines, delimiter) if len(row) > 1]
    except csv.Error:  # a wide line is one overlong cell under the wrong delimiter
        return 0, 0
    patterns = Counter(
        tuple(not is_value(cell) and not is_hole(cell) for cell in row)
        for row in rows
        if not any(map(_is_torn, row)) and sum(map(is_value, row)) > 1
    )
    return max(((count, -sum(are_words)) for are_words, count in patterns.items()), default=(0, 0))


def _is_tabbed_header(line: str) -> bool:
    """Recognise labels between tabs, such as "0.5 mm", which would pass for values if split at spaces."""
    cells = [cell.strip() for cell in line.split("\t")]
    return len(cells) > 2 and not any(is_value(cell) or _is_torn(cell) for cell in cells)


def _is_torn(cell: str) -> bool:
    """Return whether a cell is parts of several numbers, as "5;0" is of "0,5;0,1" split at its commas."""
    return not is_value(cell) and not is_hole(cell) and re.fullmatch(r'[-+\d.,;|\s"eE]+', cell) is not None
