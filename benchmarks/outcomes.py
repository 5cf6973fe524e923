"""What `discover` gives on one problem, scored against the truth, as plain data."""

from dataclasses import dataclass
from typing import Any

from measuring import timed
from problems import Problem, problems

import symid
from symid.systems.scoring import curve_error, score

# A reaction that is no polynomial counts as found if its curve error is under this.
CURVE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Outcome:
    """`terms` has the coefficient and the ends of its interval for each term, `covered` whether each true
    one holds the truth. `right` is None where the truth is unknown.
    """

    family: str
    turn: int
    noise: float
    status: str
    terms: dict[str, list[float]]
    right: bool | None
    covered: list[bool]
    error: float
    truth_is_rival: bool
    seconds: float


def _is_among_rivals(record: dict[str, Any], truth: str) -> bool:
    sides = [rival.split(" = ") for equation in record["equations"] for rival in equation["rivals"]]
    return any(
        score(record | {"equations": [{"lhs": lhs, "rhs": rhs, "terms": []}]}, truth).right
        for lhs, rhs in sides
        if lhs in ("u_t", "u_tt") and "'" not in rhs
    )


def outcome_of(problem: Problem, turn: int, ansatz: str | None = None) -> Outcome:
    try:
        seconds, model = timed(symid.discover, problem.data, ansatz)
    except Exception:  # a fault is an outcome, and must not cost the rest of the suite
        return Outcome(problem.name, turn, problem.noise, "crashed", {}, False, [], 1.0, False, 0.0)
    record = model.to_dict()
    terms = {
        f"{equation['lhs']}: {term['term']}": [term["coefficient"], *term["interval"]]
        for equation in record["equations"]
        for term in equation["terms"]
    }
    right, covered, error, truth_is_rival = None, [], 0.0, False
    if problem.truth:
        scored = score(record, problem.truth)
        right, covered, error = scored.right, scored.covered, scored.error
        truth_is_rival = _is_among_rivals(record, problem.truth)
    if problem.reaction:
        error = curve_error(record, "f", problem.reaction)
        derivatives = [term for term in terms if "u_x" in term]
        right = error < CURVE_TOLERANCE and derivatives == ["u_t: u_xx"]
    return Outcome(
        problem.name, turn, problem.noise, model.status, terms, right, covered, error, truth_is_rival, seconds
    )


def outcomes_of(name: str, turn: int) -> list[Outcome]:
    return [outcome_of(problem, turn) for problem in problems(name, turn)]
