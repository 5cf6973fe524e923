"""Record what `discover` gives on every suite and public file, or compare two such records.

    python benchmarks/snapshot.py record before.jsonl [--quick] [--suites plain,sparse] [--validate]
    python benchmarks/snapshot.py compare before.jsonl after.jsonl

Rounds from 40 on are kept out of development: record them only to confirm a finished change.
"""

import argparse
import json
import os
import resource
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from flawed import FAR
from measuring import timed
from speed import THREAD_VARIABLES
from suites import SUITES, Case, quick_sample
from tables import Row, markdown, share

import symid

# Errors below this are rounding, and would rule a geometric mean.
LEAST_ERROR = 1e-5


class Entry(NamedTuple):
    """One case's result. `terms` has the coefficient and the ends of the interval of each term.

    `right` is None where the truth is unknown. `distances` are those of `Score`. `mebibytes` is the peak of
    the process, which runs one batch. `validation` is the status of a fresh validation of an identified
    model, "refused", or empty if none was asked for.
    """

    key: list
    status: str
    reason: str = ""
    terms: dict[str, list[float]] = {}
    right: bool | None = False
    distances: list[float] = []
    error: float = 1.0
    seconds: float = 0.0
    mebibytes: float = 0.0
    validation: str = ""

    @property
    def is_false(self) -> bool:
        is_wrong = self.right is False or max(self.distances, default=0) > FAR
        return self.status == "identified" and is_wrong


def _validation(model: symid.Model, case: Case) -> str:
    """The status on the record itself, of a copy that keeps nothing of the fit's own validation."""
    try:
        return symid.Model.from_dict(model.to_dict()).validate(case.data).status
    except symid.InputError:
        return "refused"


def _entry(key: list, case: Case, validates: bool) -> Entry:
    try:
        seconds, model = timed(symid.discover, case.data, **case.options)
        scored = case.scorer and case.scorer(model)
        validation = _validation(model, case) if validates and model.status == "identified" else ""
    except symid.InputError as error:
        return Entry(key, "refused", str(error))
    except Exception:  # a fault is an outcome, and must not cost the rest of the suite
        return Entry(key, "crashed", traceback.format_exc())
    terms = {
        f"{equation['lhs']}: {term['term']}": [term["coefficient"], *term["interval"]]
        for equation in model.to_dict()["equations"]
        for term in equation["terms"]
    }
    right, distances, error = (scored.right, scored.distances, scored.error) if scored else (None, [], 0.0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Entry(key, model.status, model.reason, terms, right, distances, error, seconds, peak, validation)


def _batch(job: tuple[str, str, int, Path | None, bool]) -> list[Entry]:
    suite, family, turn, folder, validates = job
    cases = SUITES[suite].cases(family, turn, folder)
    return [_entry([suite, family, turn, case.name], case, validates) for case in cases]


def record(given: argparse.Namespace) -> None:
    rounds = range(given.first_round, given.first_round + given.rounds)
    jobs = [
        (name, family, turn, given.data, given.validate)
        for name in given.suites.split(",")
        if given.data or not SUITES[name].is_of_files
        for turn in ([0] if SUITES[name].is_of_files else rounds)
        for family in (quick_sample(name) if given.quick else SUITES[name].families)
        if not given.family or family in given.family
    ]
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # the workers inherit these
    context = get_context("forkserver")
    context.set_forkserver_preload(["suites", "symid.discovery.api"])
    with context.Pool(given.processes, maxtasksperchild=1) as pool, given.path.open("w") as file:
        for entries in pool.imap_unordered(_batch, jobs):
            print(*map(json.dumps, entries), sep="\n", file=file, flush=True)


def _read(path: Path) -> dict[tuple, Entry]:
    entries = [Entry(*json.loads(line)) for line in path.read_text().splitlines()]
    return {tuple(entry.key): entry for entry in entries}


def _half_width(entry: Entry) -> float:
    return max((abs((high - low) / (2 * value)) for value, low, high in entry.terms.values()), default=0.0)


def _mean_over_right(pairs: Sequence[tuple[Entry, ...]], side: int, of: Callable[[Entry], float]) -> str:
    """A geometric mean over the problems that both records get right, so that it compares like with like."""
    both = [pair[side] for pair in pairs if all(entry.right for entry in pair)]
    return f"{geometric_mean(max(of(entry), LEAST_ERROR) for entry in both):.3%}" if both else ""


def _among_validated(entries: Sequence[Entry], *statuses: str) -> str:
    validations = [entry.validation for entry in entries if entry.validation]
    return f"{sum(map(validations.count, statuses))} of {len(validations)}" if validations else ""


def _summary(pairs: Sequence[tuple[Entry, ...]], side: int) -> Row:
    entries = [pair[side] for pair in pairs]
    right = [entry for entry in entries if entry.right]
    return {
        "right": str(len(right)),
        "identified": str(sum(entry.status == "identified" for entry in entries)),
        "falsely": str(sum(entry.is_false for entry in entries)),
        "contradicted": _among_validated(entries, "disagrees", "diverged"),
        "not validated": _among_validated(entries, "refused"),
        "failed": str(sum(entry.status in ("refused", "crashed") for entry in entries)),
        "coverage": share([distance <= 1 for entry in right for distance in entry.distances]),
        "error": _mean_over_right(pairs, side, lambda entry: entry.error),
        "half-width": _mean_over_right(pairs, side, _half_width),
        "seconds": f"{sum(entry.seconds for entry in entries):.1f}",
        "MiB": f"{max(entry.mebibytes for entry in entries):.0f}",
    }


def _changes(pairs: Sequence[tuple[Entry, ...]]) -> Iterator[str]:
    """Problems whose status or terms differ. Numbers inside a formula may move."""

    def shown(entry: Entry) -> str:
        return f"{entry.status}, {({True: 'right', False: 'wrong', None: 'unknown'})[entry.right]}"

    def skeleton(entry: Entry) -> list[str]:
        return sorted(term if "." not in term else "formula" for term in entry.terms)

    for old, new in pairs:
        if (shown(old), skeleton(old)) != (shown(new), skeleton(new)):
            yield f"{', '.join(map(str, old.key))}: {shown(old)} -> {shown(new)}"


def compare(before: Path, after: Path) -> Iterator[str]:
    old, new = _read(before), _read(after)
    pairs = [(old[key], new[key]) for key in sorted(old) if key in new]
    groups = {name: [pair for pair in pairs if pair[0].key[0] == name] for name in SUITES}
    yield from markdown(
        {"problems": f"{len(some)} {name}", "record": path.stem, **_summary(some, side)}
        for name, some in groups.items()
        for side, path in enumerate((before, after))
        if some
    )
    yield from _changes(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recording, comparing = commands.add_parser("record"), commands.add_parser("compare")
    recording.add_argument("path", type=Path)
    recording.add_argument("--suites", default=",".join(SUITES), help="separated by commas (all)")
    recording.add_argument("--quick", action="store_true", help="only every third family of each suite")
    recording.add_argument("--family", action="append", help="only this family; may be repeated")
    recording.add_argument("--validate", action="store_true", help="validate each identified model afresh")
    recording.add_argument("--rounds", type=int, default=1, help="rounds of the generated problems (1)")
    recording.add_argument("--first-round", type=int, default=0, help="seed of the first round (0)")
    recording.add_argument("--processes", type=int, default=2, help="batches that run at once (2)")
    recording.add_argument("--data", type=Path, default=os.environ.get("SYMID_DATA"), help="public files")
    comparing.add_argument("paths", type=Path, nargs=2)
    given = parser.parse_args()
    if given.command == "record":
        record(given)
    else:
        print(*compare(*given.paths), sep="\n")


if __name__ == "__main__":
    main()
