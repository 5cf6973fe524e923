"""Runs `discover` in a new process, so that its cores, caches and peak memory are its own."""

import io
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from measuring import Unavailable, timed

import symid
from symid.cli import main

KIB_PER_MIB = 1024


@dataclass
class Outcome:
    """Seconds for each call, the model's record, and the peak resident memory of the whole process."""

    cpu: list[float]
    wall: list[float]
    record: dict[str, Any]
    peak_mib: float

    @property
    def terms(self) -> dict[str, float]:
        return {term["term"]: term["coefficient"] for term in self.record["equations"][0]["terms"]}


def require_cores(cores: int) -> None:
    if not hasattr(os, "sched_setaffinity"):
        raise Unavailable("pinning a process to cores needs Linux")
    if len(os.sched_getaffinity(0)) < cores:
        raise Unavailable(f"this needs {cores} cores")


def discover_apart(source: Any, *, cores: int = 1, calls: int = 1, ansatz: str | None = None) -> Outcome:
    """Discover from a path or Dataset `calls` times on that many cores. Importing symid is not timed."""
    return _apart(cores, _discover, source, calls, ansatz)


def command_apart(path: Path, *options: str, cores: int) -> Outcome:
    """The command `symid discover`, with its imports and its validation."""
    return _apart(cores, _command, ["discover", str(path), "--json", *options])


def _apart(cores: int, job: Callable[..., Outcome], *arguments: Any) -> Outcome:
    require_cores(cores)
    with ProcessPoolExecutor(1, get_context("spawn"), _pin, (cores,)) as process:
        return process.submit(job, *arguments).result()


def _pin(cores: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def _peak_mib() -> float:
    # The peak that getrusage reports includes that of the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / KIB_PER_MIB


def _measured(call: Callable[[], dict[str, Any]], calls: int) -> Outcome:
    cpu, wall = [], []
    for _ in range(calls):
        start = time.perf_counter()
        seconds, record = timed(call)
        wall.append(time.perf_counter() - start)
        cpu.append(seconds)
    return Outcome(cpu, wall, record, _peak_mib())


def _discover(source: Any, calls: int, ansatz: str | None) -> Outcome:
    discover = symid.discover
    return _measured(lambda: discover(source, ansatz).to_dict(), calls)


def _command(arguments: list[str]) -> Outcome:
    def call() -> dict[str, Any]:
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as complaints:
            if main(arguments):
                raise RuntimeError(complaints.getvalue())
        return json.loads(printed.getvalue())

    return _measured(call, 1)
