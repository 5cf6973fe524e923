"""Accuracy and trust on records that need a latent field."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sparse_records as records
import xarray as xr
from flawed import FAR
from measuring import timed
from public_files import example, path_of
from tables import Bench, Row, count, percent, share, tally

import symid
from symid import systems
from symid.systems.scoring import Score, score

FISHER = "u_t = D*u_xx + r*u*(1 - u/K)"

Maker = Callable[[Path | None, int], Any]


def _of_file(name: str, samples: int, level: float) -> Maker:
    return lambda folder, seed: records.random_samples(
        example(folder, name), samples, level, np.random.default_rng(seed)
    )


def _hundred_samples(folder: Path | None, _: int) -> xr.Dataset:
    places, values = (np.load(path_of(folder, f"few_samples/{name}train_burgersp1_0.2.npy")) for name in "xy")
    table = pd.DataFrame(np.hstack([places, values]), columns=["x", "t", "u"])
    return symid.load(table).assign_attrs(equation="u_t = -u*u_x + 0.1*u_xx")


# Each case's maker, its ansatz, and whether another seed gives another record.
CASES: dict[str, tuple[Maker, str | None, bool]] = {
    "burgers.mat, 250 samples at 10%": (_of_file("burgers.mat", 250, 0.1), None, True),
    "burgers.mat, 1,000 at 10%": (_of_file("burgers.mat", 1000, 0.1), None, True),
    "burgers.mat, 4,000 at 100%": (_of_file("burgers.mat", 4000, 1.0), None, True),
    "kdv.mat, 2,000 at 20%": (_of_file("kdv.mat", 2000, 0.2), None, True),
    "Kuramoto-Sivashinsky, 4,000 at 20%": (
        lambda _, seed: records.random_samples(
            records.short_chaos(seed), 4000, 0.2, np.random.default_rng(seed)
        ),
        None,
        True,
    ),
    "few_samples": (_hundred_samples, None, False),
    "scratch assay, Fisher's ansatz": (lambda _, seed: records.scratch_assay(seed), FISHER, True),
    "scratch assay": (lambda _, seed: records.scratch_assay(seed), None, True),
    "a step in 5 frames, terms given": (lambda *_: records.spreading_step(), "u_t = D*u_xx", False),
    "24 probes on their own clocks, terms given": (
        lambda _, s: records.buried_probes(s),
        "u_t = D*u_zz",
        True,
    ),
    "35 wells, terms given": (lambda _, seed: records.wells(seed), "c_t = a*c_x + b*c_xx + d*c_yy", True),
    "kdv.mat at 100%, periodic, refined": (
        lambda folder, seed: systems.add_noise(example(folder, "kdv.mat"), 1.0, seed=seed),
        None,
        True,
    ),
}


class Trial(NamedTuple):
    status: str
    score: Score
    seconds: float
    validation: str = ""

    @property
    def is_false(self) -> bool:
        return self.status == "identified" and not (self.score.right and max(self.score.distances) <= FAR)


def _scored(model: symid.Model, truth: str) -> Score:
    return Score(False, 1.0, []) if model.curves else score(model.to_dict(), truth)


def _case(folder: Path | None, name: str, _varies: bool, seed: int) -> Trial:
    make, ansatz, _ = CASES[name]
    data = make(folder, seed)
    if name.endswith("refined"):
        seconds, model = timed(lambda: symid.discover(data, ansatz, periodic="x").refine(data))
    else:
        seconds, model = timed(symid.discover, data, ansatz)
    return Trial(
        model.status, _scored(model, (data[0] if isinstance(data, list) else data).equation), seconds
    )


def sparse_cases(bench: Bench) -> Iterator[Row]:
    """Few frames, few probes and scattered samples, with no options unless the terms are given."""
    cases = [(bench.data, name, varies) for name, (*_, varies) in CASES.items()]
    for (_, name, _), trials in bench.trials(_case, cases, level=2):
        yield {
            "record": name,
            "right terms": count([trial.score.right for trial in trials]),
            "median error": percent(np.median([trial.score.error for trial in trials])),
            "intervals that hold the truth": count([hit for trial in trials for hit in trial.score.covered]),
            "falsely identified": str(sum(trial.is_false for trial in trials)),
            "status": tally(trial.status for trial in trials),
            "seconds": f"{np.median([trial.seconds for trial in trials]):.1f}",
        }


def generated_trial(record: records.SparseRecord) -> Trial:
    try:
        seconds, model = timed(symid.discover, record.data)
        scored = _scored(model, record.data.equation)
        return Trial(
            model.status, scored, seconds, model.validate(record.data).status if scored.right else ""
        )
    except symid.InputError:
        return Trial("refused", Score(False, 1.0, []), 0.0)
    except Exception as error:  # a fault is an outcome, and must not cost the rest of the suite
        print(f"{record.family} from {record.sampling}: {error!r}", file=sys.stderr)
        return Trial("crashed", Score(False, 1.0, []), 0.0)


def _generated(family: str, turn: int) -> list[tuple[str, Trial]]:
    return [(record.sampling, generated_trial(record)) for record in records.sparse_records(family, turn)]


def sparse_trust(bench: Bench) -> Iterator[Row]:
    """Generated sparse problems.

    Targets: intervals cover 90 to 99%, and at most 2% are falsely identified.
    """
    futures = [bench.pool.submit(_generated, f, turn) for f in records.REAL_FAMILIES for turn in bench.rounds]
    every = [pair for future in futures for pair in future.result()]
    for sampling in (*records.SAMPLINGS, "all"):
        trials = [trial for kind, trial in every if sampling in (kind, "all")]
        right = [trial for trial in trials if trial.score.right]
        yield {
            "sampling": sampling,
            "right terms": count([trial.score.right for trial in trials]),
            "intervals that hold the truth": share([hit for trial in right for hit in trial.score.covered]),
            "identified, of right": share([trial.status == "identified" for trial in right]),
            "false, of identified": share(
                [trial.is_false for trial in trials if trial.status == "identified"]
            ),
            "agrees, of right": share([trial.validation == "agrees" for trial in right]),
            "refused; crashed": "; ".join(
                str(sum(trial.status == s for trial in trials)) for s in ("refused", "crashed")
            ),
            "median seconds": f"{np.median([trial.seconds for trial in trials]):.1f}",
        }
