"""What a user sees of long work: a clock beside the present stage, and no warnings of libraries."""

import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from symid.printable import printable
from symid.threads import one_blas_thread

Job = TypeVar("Job")

# In seconds: shorter work needs no clock, which then shows whole seconds.
DELAY, TICK = 1.0, 0.5

# The stages that are under way, from the outermost.
_stages: list[str] = []


def _title() -> str:
    return printable(": ".join(dict.fromkeys(_stages[:1] + _stages[-1:])))


def with_bar(jobs: Iterable[Job], doing: str, count: int | None = None, unit: str = "it") -> Iterable[Job]:
    """The same jobs, which a terminal counts off in a bar."""
    if sys.stderr is None or not sys.stderr.isatty():
        return jobs
    from tqdm import tqdm

    return tqdm(jobs, doing, count, leave=False, unit=unit)


def _show_clock(tqdm: Any, done: threading.Event) -> None:
    if done.wait(DELAY):
        return
    with tqdm(desc=_title(), bar_format="{desc} ... {elapsed}", file=sys.stderr, leave=False) as line:
        line.start_t -= DELAY
        while not done.is_set():
            line.set_description_str(_title())
            done.wait(TICK)


@contextmanager
def stage(doing: str) -> Iterator[None]:
    """Name the work of a block. A terminal or a notebook shows it with a clock, and wipes it afterwards."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    clock, done = None, threading.Event()
    _stages.append(doing)
    if is_watched and len(_stages) == 1:
        from tqdm import tqdm  # here, since a thread that competes with a fit takes seconds to import it

        tqdm.get_lock()  # which imports multiprocessing
        clock = threading.Thread(target=_show_clock, args=[tqdm, done], daemon=True)
        clock.start()
    try:
        yield
    finally:
        done.set()
        if clock:
            clock.join()
        _stages.remove(doing)


@contextmanager
def entry_point(doing: str) -> Iterator[None]:
    """Run a public function as a stage, on one BLAS thread, and without the warnings of libraries.

    symid issues no warnings itself: what a user should know is in a result's status and notes.
    """
    with stage(doing), one_blas_thread(), warnings.catch_warnings(action="ignore"):
        yield
