"""Checks, and the one rule by which they give a status."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct

Status = Literal["identified", "ambiguous", "approximate", "none"]
# From best to worst.
STATUSES: tuple[Status, ...] = get_args(Status)


class Check(Struct, frozen=True, omit_defaults=True):
    """One test of a law, and how it came out.

    Attributes:
        code: A short name that does not change.
        status: The best status that a law can have if it fails.
        text: The objection if it failed, the cause if it was not run, and otherwise what was confirmed.
        p_value, effect: The chance of such a result under a true law, and its size, where those are defined.
    """

    code: str
    outcome: Literal["passed", "failed", "not run"]
    status: str
    text: str
    p_value: float | None = None
    effect: float | None = None

    @property
    def has_failed(self) -> bool:
        return self.outcome == "failed"

    def __str__(self) -> str:
        pairs = ("p", self.p_value), ("size", self.effect)
        figures = ", ".join(f"{name} = {number:.2g}" for name, number in pairs if number is not None)
        return f"{self.code}: {self.outcome}{f' ({figures})' if figures else ''}. {self.text}"


def failed_codes(checks: Iterable[Check]) -> set[str]:
    return {check.code for check in checks if check.has_failed}


class Criterion(NamedTuple):
    """What a check confirms, as a sentence, and the `status` to which its failure lowers a law."""

    code: str
    status: str
    claim: str

    def result(self, objection: object, p_value: float | None = None, effect: float | None = None) -> Check:
        """The check, which has failed if there is an `objection`. That is a sentence, or anything false."""
        outcome: Any = "failed" if objection else "passed"
        figures = (float(n) if n is not None and abs(n) < float("inf") else None for n in (p_value, effect))
        return Check(self.code, outcome, self.status, str(objection or self.claim), *figures)

    def not_run(self, cause: str) -> Check:
        return Check(self.code, "not run", self.status, cause)


class Verdict(NamedTuple):
    status: Any
    reason: str


IDENTIFIED = Verdict(
    "identified", "This law explains the record up to its noise, and no other that was tried does as well."
)


def verdict_of(
    checks: Iterable[Check], statuses: Sequence[str] = STATUSES, approval: Verdict = IDENTIFIED
) -> Verdict:
    """The status of the gravest failed check with the reason of the first such, or else the `approval`.

    `statuses` run from best to worst. Every status of a law or of a validation is set here.
    """
    objections = [Verdict(check.status, check.text) for check in checks if check.has_failed]
    return max([approval, *objections], key=lambda verdict: statuses.index(verdict.status))


def overall(verdicts: Mapping[str, Verdict]) -> Verdict:
    """The verdict on a system, from those of its equations by their left sides: the worst stands."""
    lhs, worst = max(verdicts.items(), key=lambda pair: STATUSES.index(pair[1].status))
    if all(verdict == worst for verdict in verdicts.values()):
        return worst
    return Verdict(worst.status, f"In the equation for {lhs}: {worst.reason}")
