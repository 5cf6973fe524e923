"""Whether validation tells right laws from wrong ones, over the families of generated problems."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy
import xarray as xr
from problems import FAMILIES, as_recorded
from tables import Bench, Row, percent, share

import symid
from symid.simulation import simulate
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope
from symid.systems.scoring import score
from symid.validation import validate

NOISE_LEVELS = (0.0, 0.01, 0.02)
FACTORS = (0.5, 2.0)
TRUE, FITTED, WRONG = "true laws", "fitted models with the right terms", "a term doubled or halved"


@dataclass(frozen=True)
class Trial:
    """A noisy record, its law, and wrong laws that move the record by more than its noise."""

    data: xr.Dataset
    noise: float
    truth: list[sympy.Eq]
    wrong: list[list[sympy.Eq]]


def _with_one_term_off(equations: list[sympy.Eq], random: np.random.Generator) -> Iterator[list[sympy.Eq]]:
    for index, equation in enumerate(equations):
        for term in equation.rhs.as_ordered_terms():
            changed = sympy.Eq(equation.lhs, equation.rhs + (float(random.choice(FACTORS)) - 1) * term)
            yield [*equations[:index], changed, *equations[index + 1 :]]


def _moves(run: xr.Dataset, record: xr.Dataset, level: float) -> bool:
    """Whether a run differs from a clean record by more than noise of this level, or ends before it."""
    if run.sizes["t"] < record.sizes["t"]:
        return True
    return any(np.sqrt((abs(run[f] - record[f]) ** 2).mean()) > level * record[f].std() for f in record)


def trials(name: str, turn: int) -> Iterator[Trial]:
    """One round of a family, at each level of noise."""
    random = np.random.default_rng([turn, *name.encode()])
    clean = FAMILIES[name](lambda low, high: round(random.uniform(low, high), 3), turn)
    scope = Scope(tuple(map(str, clean)), ("x",))
    truth = [sympy.Eq(e.lhs, e.rhs.doit().expand()) for e in parse_equations(clean.attrs["equation"], scope)]
    wrong = list(_with_one_term_off(truth, random))
    runs = [simulate(law, clean, clean["t"], periodic="x", tolerance=1e-4) for law in wrong]
    for level in NOISE_LEVELS:
        record = as_recorded(clean, random)
        seen = [run.reindex_like(record).dropna("t") for run in runs]
        felt = [law for law, run in zip(wrong, seen, strict=True) if _moves(run, record, level)]
        yield Trial(
            symid.systems.add_noise(record, level, seed=int(random.integers(2**31))), level, truth, felt
        )


def agreements(name: str, turn: int) -> list[tuple[float, str, bool]]:
    """The noise, the kind of law, and whether validation agrees, for each law of one round."""
    rows = []
    for trial in trials(name, turn):
        run = symid.Experiment.of(trial.data)
        laws = [(TRUE, trial.truth), *((WRONG, law) for law in trial.wrong)]
        checks = [(kind, validate(law, run.runs[0])) for kind, law in laws]
        model = symid.discover(run)
        if score(model.to_dict(), trial.data.attrs["equation"]).right:
            checks.append((FITTED, model.validate(run)))
        rows += [(trial.noise, kind, check.status == "agrees") for kind, check in checks]
    return rows


def forecasts(bench: Bench) -> Iterator[Row]:
    """How often validation agrees. Targets: with at least 95% of right laws and at most 5% of wrong ones."""
    futures = [bench.pool.submit(agreements, name, turn) for name in FAMILIES for turn in bench.rounds]
    rows = [row for future in futures for row in future.result()]
    for title, levels in (
        {percent(level): [level] for level in NOISE_LEVELS} | {"all": NOISE_LEVELS}
    ).items():
        yield {"noise": title} | {
            column: share([agrees for level, kind, agrees in rows if kind == column and level in levels])
            for column in (TRUE, FITTED, WRONG)
        }
