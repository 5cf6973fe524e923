"""What the accuracy tables share: their settings, their trials, and their form in Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")
# Column titles to cells. All rows of a table have the same titles.
Row = dict[str, str]


@dataclass(frozen=True)
class Bench:
    """The workers, the folder of public files, the draws of noise, and the rounds of generated problems."""

    pool: Executor
    data: Path | None
    seeds: int
    rounds: range

    def trials(
        self, job: Callable[..., Result], cases: Iterable[tuple], *, level: int | None = None
    ) -> Iterator[tuple[tuple, list[Result]]]:
        """Each case, with the results of job(*case, seed) for all seeds.

        `level` is the place of the noise level in a case. Clean data needs no seeds, so it runs once.
        """
        waiting = []
        for case in cases:
            seeds = self.seeds if level is None or case[level] else 1
            waiting.append((case, [self.pool.submit(job, *case, seed) for seed in range(seeds)]))
        try:
            for case, futures in waiting:
                yield case, [future.result() for future in futures]
        finally:
            for future in (future for _, futures in waiting for future in futures):
                future.cancel()


def percent(share: float) -> str:
    """Three significant digits, without an exponent for ordinary sizes."""
    return f"{float(f'{100 * share:.3g}'):g}%"


def count(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


def share(outcomes: Sequence[bool]) -> str:
    return f"{percent(sum(outcomes) / len(outcomes))} ({count(outcomes)})" if outcomes else "no cases"


def tally(words: Iterable[str]) -> str:
    """ "agrees" if all words are that, else "agrees 2, diverged 1"."""
    counts = Counter(words).most_common()
    return counts[0][0] if len(counts) == 1 else ", ".join(f"{word} {times}" for word, times in counts)


def markdown(rows: Iterable[Row]) -> Iterator[str]:
    for index, row in enumerate(rows):
        if not index:
            yield f"| {' | '.join(row)} |\n{'|---' * len(row)}|"
        yield f"| {' | '.join(row.values())} |"
