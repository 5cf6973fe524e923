"""Whether intervals and verdicts can be believed, over the suite of generated problems."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cache

import awkward
from outcomes import Outcome, outcomes_of
from problems import FAMILIES, NOISE_LEVELS
from tables import Bench, Row, count, percent, share, tally

from symid.inference.verdict import STATUSES


def _solved(pool: Executor, names: list[str], rounds: range) -> list[Outcome]:
    futures = [pool.submit(outcomes_of, name, turn) for name in names for turn in rounds]
    return [outcome for future in futures for outcome in future.result()]


@cache
def _outcomes(pool: Executor, rounds: range) -> dict[str, list[Outcome]]:
    """Of the plain families: by noise level, and all together."""
    outcomes = _solved(pool, list(FAMILIES), rounds)
    by_level = {
        percent(level): [outcome for outcome in outcomes if outcome.noise == level] for level in NOISE_LEVELS
    }
    return by_level | {"all": outcomes}


def coverage(bench: Bench) -> Iterator[Row]:
    """How often a 95% interval holds the true coefficient. Target: 90 to 99% in all."""
    for level, outcomes in _outcomes(bench.pool, bench.rounds).items():
        groups = {
            "in models with the right terms": [outcome for outcome in outcomes if outcome.right],
            "in identified models": [outcome for outcome in outcomes if outcome.status == "identified"],
            "in all models": outcomes,
        }
        shares = {
            title: share([hit for outcome in some for hit in outcome.covered])
            for title, some in groups.items()
        }
        yield {"noise": level, "problems": str(len(outcomes)), **shares}


def verdicts(bench: Bench) -> Iterator[Row]:
    """Targets: 98% of identified results have the right terms, and 80% of right ones are identified."""
    for level, outcomes in _outcomes(bench.pool, bench.rounds).items():
        yield {
            "noise": level,
            "problems": str(len(outcomes)),
            **{status: str(sum(outcome.status == status for outcome in outcomes)) for status in STATUSES},
            "right, of identified": share(
                [outcome.right for outcome in outcomes if outcome.status == "identified"]
            ),
            "identified, of right": share(
                [outcome.status == "identified" for outcome in outcomes if outcome.right]
            ),
        }


def awkward_records(bench: Bench) -> Iterator[Row]:
    """Records that break an assumption. One wave or mode should be `ambiguous`, with the truth as a rival."""
    outcomes = _solved(bench.pool, list(awkward.FAMILIES), bench.rounds)
    for name in awkward.FAMILIES:
        some = [outcome for outcome in outcomes if outcome.family == name]
        yield {
            "family": name,
            "right terms": count([outcome.right for outcome in some]),
            "truth among the rivals": str(sum(outcome.truth_is_rival for outcome in some)),
            "wrong and identified": str(
                sum(outcome.status == "identified" and not outcome.right for outcome in some)
            ),
            "intervals that hold the truth": count(
                [hit for outcome in some if outcome.right for hit in outcome.covered]
            ),
            "status": tally(outcome.status for outcome in some),
        }
