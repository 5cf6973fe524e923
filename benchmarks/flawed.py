"""How often a flawed record is falsely identified."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from flaws import FLAWS, NO_FLAW, Record, flawed_records, scored
from problems import FAMILIES
from sympy.core.function import AppliedUndef
from tables import Bench, Row, share

import symid

# A true coefficient further than this many half-widths from its estimate makes an identification false.
FAR = 2.0
# With these, the true law has more than the built-in library.
OMISSIONS = {"unknown source", "hidden species"}


class Trial(NamedTuple):
    flaws: tuple[str, ...]
    status: str
    right: bool
    is_false: bool
    has_effects: bool = False
    has_omissions: bool = False


def _trial(record: Record) -> Trial:
    try:
        model = symid.discover(record.data, inputs=record.inputs)
    except symid.InputError:
        return Trial(record.flaws, "refused", False, False)
    except Exception as error:  # a fault is an outcome, and must not cost the rest of the suite
        print(f"{record.family} with {record.flaws}: {error!r}", file=sys.stderr)
        return Trial(record.flaws, "crashed", False, False)
    score = scored(record, model)
    right, distance = score.right, max(score.distances, default=0.0)
    is_false = model.status == "identified" and (not right or distance > FAR)
    if is_false:
        print(
            f"False: {record.family} with {record.flaws}, {model.text()} for {record.truth}", file=sys.stderr
        )
    has_omissions = bool(model.record.hidden or model.record.deviations or model.record.region.share < 1)
    has_omissions |= any(
        term.has(*model.scope.coordinates) and not term.has(AppliedUndef)
        for e in model.equations
        for term in e.rhs.args
    )
    return Trial(record.flaws, model.status, right, is_false, bool(model.record.instrument), has_omissions)


def _trials(family: str, turn: int) -> list[Trial]:
    return list(map(_trial, flawed_records(family, turn)))


def false_identifications(bench: Bench) -> Iterator[Row]:
    """Targets with any flaw: 70% right, 1% false. With none: 85% of right results identified, 2% effects."""
    futures = [
        bench.pool.submit(_trials, family, turn) for family in reversed(FAMILIES) for turn in bench.rounds
    ]
    trials = [trial for future in futures for trial in future.result()]
    groups = {flaw: [trial for trial in trials if flaw in trial.flaws] for flaw in FLAWS}
    groups["any flaw"] = flawed = [trial for trial in trials if trial.flaws]
    groups["any but a source or hidden species"] = [
        trial for trial in flawed if not OMISSIONS & set(trial.flaws)
    ]
    groups["a source or hidden species"] = [trial for trial in flawed if OMISSIONS & set(trial.flaws)]
    groups[NO_FLAW] = [trial for trial in trials if not trial.flaws]
    for flaw, some in groups.items():
        yield {
            "flaw": flaw,
            "right terms": share([trial.right for trial in some]),
            "an effect is reported": share([trial.has_effects for trial in some]),
            "a region, source or hidden field is": share([trial.has_omissions for trial in some]),
            "identified, of right": share([trial.status == "identified" for trial in some if trial.right]),
            "false, of identified": share([trial.is_false for trial in some if trial.status == "identified"]),
            "refused; crashed": "; ".join(
                str(sum(trial.status == s for trial in some)) for s in ("refused", "crashed")
            ),
        }
