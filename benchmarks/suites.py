"""Every suite of problems in one form: batches of cases, each with its options and its way to be scored."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import awkward
import flaws
import laboratory
import problems
import public_files
import random_forces
import sparse_records
import vector_laws
from outcomes import CURVE_TOLERANCE

import symid
from symid import systems
from symid.systems.scoring import Score, curve_error, score

WRONG = Score(False, 1.0, [])
PUBLIC_LEVELS = (0.0, 0.2)
FORCED_IN_A_ROUND = 24


class Case(NamedTuple):
    """`scorer` compares a model with the truth. It is None for a measurement, whose law is unknown."""

    name: str
    data: Any
    scorer: Callable[[symid.Model], Score] | None
    options: Mapping[str, Any] = {}


def _against(truth: str, offsets: Mapping[str, float] | None = None) -> Callable[[symid.Model], Score]:
    return lambda model: score(model.to_dict(), truth, offsets)


def _against_polynomial(truth: str, offsets: Mapping[str, float] | None = None) -> Callable:
    return lambda model: WRONG if model.curves else score(model.to_dict(), truth, offsets)


def _against_reaction(reaction: awkward.Curve, model: symid.Model) -> Score:
    error = curve_error(record := model.to_dict(), "f", reaction)
    derivatives = [term["term"] for term in record["equations"][0]["terms"] if "u_x" in term["term"]]
    return Score(error < CURVE_TOLERANCE and derivatives == ["u_xx"], error, [])


def _generated(family: str, turn: int, _: Path | None) -> Iterator[Case]:
    for problem in problems.problems(family, turn):
        scorer = partial(_against_reaction, problem.reaction) if problem.reaction else _against(problem.truth)
        yield Case(f"{problem.noise:.1%} noise", problem.data, scorer)


def _flawed(family: str, turn: int, _: Path | None) -> Iterator[Case]:
    for index, record in enumerate(flaws.flawed_records(family, turn)):
        scorer = partial(flaws.scored, record)
        yield Case(f"{index} {', '.join(record.flaws)}", record.data, scorer, {"inputs": record.inputs})


def _sparse(family: str, turn: int, _: Path | None) -> Iterator[Case]:
    for record in sparse_records.sparse_records(family, turn):
        yield Case(record.sampling, record.data, _against_polynomial(record.data.equation))


def _vectors(name: str, turn: int, _: Path | None) -> Iterator[Case]:
    clean = (case := vector_laws.CASES[name]).source()
    for level in case.levels:
        data = systems.add_noise(clean, level, seed=turn)
        if case.is_scattered:
            data = data.to_dataframe().dropna().sample(vector_laws.SAMPLES, random_state=turn).reset_index()
        yield Case(f"{level:.0%} noise", data, _against(clean.equation), case.options)


def _forces(name: str, turn: int, _: Path | None) -> Iterator[Case]:
    laws = list(random_forces.FIELDS)
    for seed in range(FORCED_IN_A_ROUND * turn, FORCED_IN_A_ROUND * (turn + 1)):
        if laws[seed % len(laws)] == name:
            clean, level = random_forces.generated_field(name, seed)
            yield Case(f"seed {seed}", systems.add_noise(clean, level, seed=seed), _against(clean.equation))


def _tracks(name: str, turn: int, _: Path | None) -> Iterator[Case]:
    table, ansatz = random_forces.tracked_table(name, turn)
    yield Case("", table, lambda model: random_forces.tracks_score(name, model)[0], {"ansatz": ansatz})


def _public(name: str, _: int, folder: Path | None) -> Iterator[Case]:
    clean = public_files.example(folder, name)
    for level in PUBLIC_LEVELS:
        yield Case(f"{level:.0%} noise", systems.add_noise(clean, level), _against(clean.equation))


def _measured(name: str, _: int, folder: Path | None) -> Iterator[Case]:
    data, ansatz = laboratory.RECORDS[name](folder)
    yield Case("no ansatz", data, None)
    if ansatz:
        yield Case("declared", data, None, {"ansatz": ansatz})


class Suite(NamedTuple):
    """`cases(family, turn, folder)` makes one batch. A suite of files is the same in every round."""

    families: list[str]
    cases: Callable[[str, int, Path | None], Iterator[Case]]
    is_of_files: bool = False


SUITES = {
    "sparse": Suite(sparse_records.REAL_FAMILIES, _sparse),
    "measured": Suite(list(laboratory.RECORDS), _measured, True),
    "vectors": Suite(list(vector_laws.CASES), _vectors),
    "flawed": Suite(list(problems.FAMILIES), _flawed),
    "awkward": Suite(list(awkward.FAMILIES), _generated),
    "forces": Suite(list(random_forces.FIELDS), _forces),
    "tracks": Suite(list(random_forces.TRACKS), _tracks),
    "public": Suite(list(public_files.LAWS), _public, True),
    "plain": Suite(list(problems.FAMILIES), _generated),
}


def quick_sample(suite: str) -> list[str]:
    """Every third family of a suite, which together take about five minutes."""
    return SUITES[suite].families[::3]
