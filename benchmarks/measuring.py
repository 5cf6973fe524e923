"""What the speed benchmarks share: their settings, a clock, and a way to be skipped."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


class Unavailable(Exception):
    """A peer, a file or a feature of the machine is missing. The message says how to get it."""


@dataclass(frozen=True)
class Settings:
    """The folder of public files, the timed runs of each quick job, and the size of the large movie."""

    data: Path | None
    repeats: int
    points: int
    frames: int


def timed(job: Callable[..., Result], *arguments: object, **options: object) -> tuple[float, Result]:
    """The CPU seconds that a call takes, and its result. Other work on the machine changes these little."""
    start = time.process_time()
    result = job(*arguments, **options)
    return time.process_time() - start, result
