"""Runs `discover` in a new process, so that its cores, caches and peak memory are its own."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from measuring import Unavailable, timed

import symid

KIB_PER_MIB = 1024


@dataclass
class Outcome:
    """Seconds for each call of `discover`, its answer, and the peak resident memory of the whole process."""

    cpu: list[float] = field(default_factory=list)
    wall: list[float] = field(default_factory=list)
    terms: dict[str, float] = field(default_factory=dict)
    status: str = ""
    validation: str = ""
    validation_wall: float = 0.0
    discovery_peak_mib: float = 0.0
    peak_mib: float = 0.0


def require_cores(cores: int) -> None:
    if not hasattr(os, "sched_setaffinity"):
        raise Unavailable("pinning a process to cores needs Linux")
    if len(os.sched_getaffinity(0)) < cores:
        raise Unavailable(f"this needs {cores} cores")


def discover_apart(source: Any, *, cores: int = 1, calls: int = 1, validate: bool = False) -> Outcome:
    """Discover from a path or Dataset `calls` times on that many cores. Importing symid is not timed."""
    require_cores(cores)
    with ProcessPoolExecutor(1, get_context("spawn"), _pin, (cores,)) as process:
        return process.submit(_discover, source, calls, validate).result()


def _pin(cores: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def _peak_mib() -> float:
    # The peak that getrusage reports includes that of the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / KIB_PER_MIB


def _discover(source: Any, calls: int, validate: bool) -> Outcome:
    outcome, discover = Outcome(), symid.discover
    for _ in range(calls):
        start = time.perf_counter()
        seconds, model = timed(discover, source)
        outcome.wall.append(time.perf_counter() - start)
        outcome.cpu.append(seconds)
    outcome.terms = {term["term"]: term["coefficient"] for term in model.to_dict()["equations"][0]["terms"]}
    outcome.status, outcome.discovery_peak_mib = model.status, _peak_mib()
    if validate:
        start = time.perf_counter()
        outcome.validation = model.validate(source).status
        outcome.validation_wall = time.perf_counter() - start
    outcome.peak_mib = _peak_mib()
    return outcome
