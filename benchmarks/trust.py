"""Whether intervals and verdicts can be believed, over the suite of generated problems."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache

from problems import NOISE_LEVELS, Problem, problems
from tables import Bench, Row, percent, share

import symid
from symid.systems.scoring import Score, score
from symid.workflow.verdict import STATUSES


@dataclass(frozen=True)
class Outcome:
    noise: float
    status: str
    score: Score


def _solved(problem: Problem) -> Outcome:
    model = symid.discover(problem.data)
    return Outcome(problem.noise, model.status, score(model.to_dict(), problem.truth))


@cache
def _outcomes(pool: Executor, rounds: range) -> dict[str, list[Outcome]]:
    """By noise level, and all together."""
    outcomes = list(pool.map(_solved, problems(len(rounds), rounds.start)))
    by_level = {percent(level): [one for one in outcomes if one.noise == level] for level in NOISE_LEVELS}
    return by_level | {"all": outcomes}


def coverage(bench: Bench) -> Iterator[Row]:
    """How often a 95% interval holds the true coefficient. Target: 90 to 99% in all."""
    for level, outcomes in _outcomes(bench.pool, bench.rounds).items():
        groups = {
            "in models with the right terms": [one for one in outcomes if one.score.right],
            "in identified models": [one for one in outcomes if one.status == "identified"],
            "in all models": outcomes,
        }
        shares = {
            title: share([hit for one in some for hit in one.score.covered]) for title, some in groups.items()
        }
        yield {"noise": level, "problems": str(len(outcomes)), **shares}


def verdicts(bench: Bench) -> Iterator[Row]:
    """Targets: 98% of identified results have the right terms, and 80% of right ones are identified."""
    for level, outcomes in _outcomes(bench.pool, bench.rounds).items():
        yield {
            "noise": level,
            "problems": str(len(outcomes)),
            **{status: str(sum(one.status == status for one in outcomes)) for status in STATUSES},
            "right, of identified": share(
                [one.score.right for one in outcomes if one.status == "identified"]
            ),
            "identified, of right": share(
                [one.status == "identified" for one in outcomes if one.score.right]
            ),
        }
