"""The two output streams. All text passes through here, so no control character reaches a terminal."""

import json
import os
import shutil
from dataclasses import dataclass
from typing import Any, TextIO

from symid.errors import InputError
from symid.printable import WIDTH, printable

# Prose is hard to read in shorter lines, whatever the terminal's width.
NARROWEST = 40


@dataclass
class Console:
    """With `json_only`, text for people goes to `err`, so that `out` holds the JSON alone."""

    out: TextIO
    err: TextIO
    json_only: bool = False
    lines: int = 0  # how many were printed

    @property
    def width(self) -> int:
        return min(max(shutil.get_terminal_size((WIDTH, 0)).columns, NARROWEST), WIDTH)

    def say(self, *blocks: str) -> None:
        """Print each block of lines, with an empty line before all but the first."""
        for block in filter(None, blocks):
            self.add(*[""] * bool(self.lines), block)

    def add(self, *lines: str) -> None:
        """Continue the last block."""
        text = "".join(f"{line}\n" for line in lines)
        _write(self.err if self.json_only else self.out, text)
        self.lines += text.count("\n")

    def complain(self, message: str) -> None:
        _write(self.err, f"symid: {message}\n")

    def emit(self, record: dict[str, Any]) -> None:
        """Print strict JSON, if that was asked for. Numbers that are not finite become null."""
        if self.json_only:
            strict = json.loads(json.dumps(record), parse_constant=lambda _: None)
            _write(self.out, json.dumps(strict, indent=1, allow_nan=False) + "\n")

    def flush(self) -> None:
        _write(self.out, "")


def _write(stream: TextIO, text: str) -> None:
    """If the reader has left, as `head` does, the run goes on in silence and still writes its files."""
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(printable(text, keep="\n").encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        with open(os.devnull, "w") as nowhere:  # or Python's own flush at exit would fail again
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(
                f"Cannot write the output: {error.strerror}. Send it to another place."
            ) from None
