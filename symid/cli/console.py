"""The two output streams. All text passes through here, so no control character reaches a terminal."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TextIO

from symid.errors import InputError
from symid.printable import printable

# The clock beside a stage shows whole seconds.
TICK_SECONDS = 0.5


@dataclass
class Console:
    """With `json_only`, text for people goes to `err`, so that `out` holds the JSON alone."""

    out: TextIO
    err: TextIO
    json_only: bool = False

    def say(self, *blocks: str) -> None:
        """Print each block of lines, and an empty line after it."""
        _write(self.err if self.json_only else self.out, "".join(f"{block}\n\n" for block in blocks if block))

    def complain(self, message: str) -> None:
        _write(self.err, f"symid: {message}\n")

    def emit(self, record: dict[str, Any]) -> None:
        """Print strict JSON, if that was asked for. Numbers that are not finite become null."""
        if self.json_only:
            strict = json.loads(json.dumps(record), parse_constant=lambda _: None)
            _write(self.out, json.dumps(strict, indent=1, allow_nan=False) + "\n")

    def flush(self) -> None:
        _write(self.out, "")

    @contextmanager
    def stage(self, doing: str) -> Iterator[None]:
        """In a terminal, show what is being done and for how long, and wipe that afterwards."""
        if not self.err.isatty():
            yield
            return
        from tqdm import tqdm  # the bar of the block loop then places itself below this line

        done = threading.Event()
        with tqdm(
            desc=printable(doing), bar_format="{desc} ... {elapsed}", file=self.err, leave=False
        ) as line:

            def tick() -> None:
                while not done.wait(TICK_SECONDS):
                    line.refresh()

            clock = threading.Thread(target=tick, daemon=True)
            clock.start()
            try:
                yield
            finally:
                done.set()
                clock.join()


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
