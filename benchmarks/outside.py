"""The benchmarks by which the field compares itself, with no options."""

from collections.abc import Iterator

import numpy as np
import odebench
import outside_pdes
import sympy
import xarray as xr
from measuring import timed
from odebench import Outcome
from tables import Bench, Row, count, share

import symid
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.numeric import value_of
from symid.symbolic.parametric import pointwise
from symid.symbolic.parser import parse_equations
from symid.systems.scoring import score

# A coefficient that is a function counts as right within this share.
CURVE_TOLERANCE = 0.03
OF_CURVES = ("sorption", "division by x", "varying Burgers")


def _has_right_curves(model: symid.Model, clean: xr.Dataset) -> bool:
    """Whether a law that is linear in its derivatives has the true coefficient for each, and nothing else."""
    (truth,), (law,) = parse_equations(clean.equation, model.scope), model.equations
    true, fitted = (pointwise(equation.rhs.doit(), model.scope) for equation in (truth, law))
    derived = [{d for d in derivatives_in(right) if any(d.orders)} for right in (true, fitted)]
    if law.lhs != truth.lhs or derived[0] != derived[1]:
        return False
    columns = clean.isel(x=slice(2, -2), t=slice(1, None)).to_dataframe().reset_index()
    known = {sympy.Symbol(axis): columns[axis].values for axis in "xt"}
    known |= dict.fromkeys(derivatives_in(true, fitted), columns["u"].values) | dict.fromkeys(derived[0], 0.0)
    pairs = [[value_of(right, known | {d: 1.0}) for right in (true, fitted)] for d in derived[0]]
    is_close = all(np.sqrt(np.mean((a - b) ** 2) / np.mean(a**2)) < CURVE_TOLERANCE for a, b in pairs)
    return is_close and not np.any(value_of(fitted, known))


def pde_outcome(name: str, noise: float, seed: int) -> Outcome:
    """MDBench's noise is proportional to the value. That of the others is a share of the spread."""
    clean, random = outside_pdes.generated(name), np.random.default_rng(seed)
    scales = clean if name in outside_pdes.MDBENCH else clean.std()
    data = clean + noise * scales * clean.map(
        lambda field: field.copy(data=random.standard_normal(field.shape))
    )
    seconds, model = timed(symid.discover, data.drop_attrs())
    is_covered = True
    if name in OF_CURVES:
        is_right = _has_right_curves(model, clean)
    else:
        scored = score(model.to_dict(), clean.equation)
        is_right, is_covered = scored.right, max(scored.distances, default=0) <= 2
    is_false = model.status == "identified" and not (is_right and is_covered)
    return Outcome(is_right, model.status, is_false, seconds, "; ".join(model.text()))


def _row(suite: str, noise: float, outcomes: dict[object, Outcome]) -> Row:
    identified = [outcome for outcome in outcomes.values() if outcome.status == "identified"]
    seconds = [outcome.seconds for outcome in outcomes.values()]
    return {
        "Suite": suite,
        "Noise": f"{noise:.0%}",
        "Right": share([outcome.is_right for outcome in outcomes.values()]),
        "Falsely identified": count([outcome.is_false for outcome in identified]),
        "Seconds: median, most": f"{np.median(seconds):.1f}, {max(seconds):.0f}",
        "Missed": ", ".join(str(case) for case, outcome in outcomes.items() if not outcome.is_right),
    }


def outside_benchmarks(bench: Bench) -> Iterator[Row]:
    """One draw of the noise, whose seed is the first round."""
    suites = [
        ("MDBench's PDEs", pde_outcome, list(outside_pdes.MDBENCH), 0.1),
        ("ODEBench, odd", odebench.outcome, list(odebench.SYSTEMS)[::2], 0.1),
        ("ODEBench, even", odebench.outcome, list(odebench.SYSTEMS)[1::2], 0.1),
        ("Nine other laws", pde_outcome, list(outside_pdes.OTHERS), 0.01),
    ]
    for suite, job, cases, level in suites:
        for noise in (0.0, level):
            futures = {case: bench.pool.submit(job, case, noise, bench.rounds[0]) for case in cases}
            yield _row(suite, noise, {case: future.result() for case, future in futures.items()})
