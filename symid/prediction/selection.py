"""Which terms a law keeps: those that lower the error of prediction in most stretches of the record."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
import sympy

from symid.inference.choices import CHANCE_MARGIN, COST_PER_ORDER, MANY_PARAMETERS, MAX_ROUNDS, SMALL_TERM
from symid.prediction.choices import NEEDED_GAIN, STRETCHES
from symid.prediction.dynamics import Diverged
from symid.prediction.fitting import Extras, PredictionFit, converge
from symid.prediction.redesign import (
    PILOT_STEPS,
    TRIAL_FRAMES,
    find_probe_errors,
    has_enough_probes,
    warm_start,
)
from symid.prediction.regression import Regression
from symid.prediction.segments import Unpredictable
from symid.prediction.uncertainty import uncertainty_of
from symid.symbolic.parametric import ParametricLaw, pointwise, slope_of
from symid.symbolic.scope import Scope

Log = Callable[[str], None]


class Term(NamedTuple):
    """An `expression` that the equation of a `field` may gain. `order` counts powers and derivatives."""

    field: str
    expression: sympy.Expr
    order: int
    is_linear: bool


def transport_terms(scope: Scope) -> list[Term]:
    """The plain terms of up to second order in space, for each field. Diffusion comes first."""
    terms = []
    for name in scope.fields:
        u = scope.field(name)
        for power in (1, 2) if scope.space else ():
            slopes, bends = ([scope.derivative(u**power, {axis: n}) for axis in scope.space] for n in (1, 2))
            terms.append(Term(name, sympy.Add(*bends), power + 2, power < 2))
            terms += [Term(name, bend, 3, True) for bend in bends[:-1] if power == 1]  # anisotropy
            terms += [Term(name, slope, power + 1, power < 2) for slope in slopes]
        terms += [Term(name, u**power, power, power < 2) for power in range(4)]
    return terms


def with_terms(law: ParametricLaw, terms: Sequence[Term]) -> tuple[ParametricLaw, list[sympy.Symbol]]:
    """The law with a new constant times each term, and those constants."""
    names = (law.scope.unused(f"c{number}") for number in range(1, len(law.constants) + len(terms) + 1))
    constants = [symbol for symbol in map(sympy.Symbol, names) if symbol not in law.constants][: len(terms)]
    equations = []
    for equation, lhs in zip(law.equations, law.rates, strict=True):
        added = [
            c * term.expression for c, term in zip(constants, terms, strict=True) if term.field == lhs.field
        ]
        equations.append(sympy.Eq(equation.lhs, sympy.Add(equation.rhs, *added), evaluate=False))
    return replace(law, equations=tuple(equations)), constants


def absent_terms(law: ParametricLaw, terms: Sequence[Term]) -> list[Term]:
    """Those that no constant of a real law multiplies already, in the equations that it has."""
    rights = {lhs.field: right for lhs, right in law.rates.items()}
    present = {
        (field, slope_of(right, constant).as_content_primitive()[1] * sign)
        for field, right in rights.items()
        for constant in law.coefficients
        for sign in (1, -1)
    }

    def is_present(term: Term) -> bool:
        whole = pointwise(term.expression, law.scope)
        return any(
            all((term.field, part.as_content_primitive()[1]) in present for part in parts)
            for parts in ([whole], sympy.Add.make_args(whole))
        )

    return [term for term in terms if term.field in rights and not is_present(term)]


def columns_of(terms: Sequence[Term], scope: Scope) -> Extras:
    """A column of the regression for each of these terms."""
    additions = [{term.field: pointwise(term.expression, scope)} for term in terms]
    return lambda model, _: model.galerkin.forcing(additions, {})


def cost_of(count: int, order: int = 0) -> float:
    """The misfit that a term of this order must remove, if it is one of so many that were tried."""
    return 2 * np.log(max(count, 2)) + CHANCE_MARGIN + COST_PER_ORDER * order


def gain_of(regression: Regression, base: Sequence[int], added: Sequence[int]) -> float:
    """How much of the misfit the `added` columns remove. The probes' offsets may take their place."""
    return regression.best_offsets(base)[0] - regression.best_offsets([*base, *added])[0]


def removal(fit: PredictionFit, constant: sympy.Symbol) -> Regression:
    """The regression about the law in which this coefficient is zero."""
    regression, place = fit.regression, fit.law.constants.index(constant)
    rows = regression.rows.copy()
    rows[:, 0] -= fit.iterate.values[place] * rows[:, regression.constants[place]]
    return replace(regression, rows=rows)


def _errors_by_stretch(fit: PredictionFit, offsets: float = 0.0) -> np.ndarray:
    """The squared errors (stretches of runs, variables) at the inner places, in units of the noise.

    With `offsets` at 1, the probes' offsets count as errors.
    """
    keys, squares, step = [], [], fit.last_step
    for segment, predicted, offset in zip(fit.segments, step.predictions, step.offsets, strict=True):
        errors = (segment.values - predicted + offsets * offset) / segment.noise[:, None]
        squares.append(np.nansum(errors[..., segment.is_inner] ** 2, axis=2))
        squares[-1][0] = 0
        keys.append(segment.run * STRETCHES + segment.stretches)
    sums = np.zeros((len(unique := np.unique(labels := np.concatenate(keys))), squares[0].shape[1]))
    np.add.at(sums, np.searchsorted(unique, labels), np.concatenate(squares))
    return sums


def _misfits_of_walls(fit: PredictionFit) -> np.ndarray:
    """The part of each stretch's misfit that is no error of the law, but surprise at the walls."""
    regression = fit.regression
    coefficients = regression.solve(regression.constants, regression.best_offsets(regression.constants)[1])
    return regression.stretch_grams @ coefficients @ coefficients - _errors_by_stretch(fit) @ (
        1 / fit.weights.inner
    )


def helps_in_most(
    regression: Regression, base: Sequence[int], added: Sequence[int], margin: float, of_walls: np.ndarray
) -> bool:
    """Whether the `added` columns improve the prediction of most stretches, each from all the others.

    They must remove the share `margin` of what they leave, beside the misfit `of_walls`. Offsets count as
    errors in that gain, so that they cannot stand in for a term.
    """
    votes, every = [], [*base, *added]
    scale = regression.best_offsets(every)[1]
    for gram, idle in zip(regression.stretch_grams, of_walls, strict=True):
        others = regression.gram - gram
        if not all(gram[column, column] > regression.gram[column, column] / STRETCHES**3 for column in added):
            continue  # The term does nothing in this stretch.
        choices = (base, 0.0), (every, 0.0), (every, scale)
        without, with_it, left = (
            gram @ c @ c for c in (regression.solve(*choice, others) for choice in choices)
        )
        votes.append(without - with_it > margin * max(left - idle, 0))
    return 2 * sum(votes) > len(votes)


def roughness_of(fit: PredictionFit) -> float:
    """The share of the residual's variance that is not white noise."""
    variances = fit.last_step.variances
    return float(np.max(variances.structured / variances.total))


def share_of(fit: PredictionFit, additions: Mapping[str, sympy.Expr]) -> float:
    """The root mean square of an addition to the right sides over that of those. The largest of any field."""
    model, states = fit.models[0], fit.iterate.states[0]
    sample = slice(None, None, -(-len(states) // STRETCHES**3))
    evaluate = model.galerkin.evaluator(fit.values, model.segment.times[sample], states[sample])
    # Halfway to the walls, a high derivative no longer holds their noise.
    inner = model.segment.basis.taper**2 > 1 / 2
    sizes = [
        [np.linalg.norm(evaluate(side)[:, inner]) for side in (additions.get(lhs.field, sympy.S.Zero), right)]
        for lhs, right in model.law.rates.items()
    ]
    return max(float(part / (whole or np.inf)) for part, whole in sizes)


def _refit(
    fit: PredictionFit, law: ParametricLaw, values: Mapping[sympy.Symbol, float]
) -> PredictionFit | None:
    with suppress(Diverged, Unpredictable):
        return converge(warm_start(fit, law, values, fit.segments), most_steps=PILOT_STEPS)
    return None


def _without(fit: PredictionFit, constant: sympy.Symbol, regression: Regression) -> PredictionFit | None:
    """Refit without a term: from the linearised values of the others, or else from their present ones."""
    others = [
        column for c, column in zip(fit.law.constants, regression.constants, strict=True) if c != constant
    ]
    moved = fit.iterate.values + regression.solve(others, 0.0)[regression.constants]
    law = fit.law.with_fixed({constant: 0.0})
    return _refit(fit, law, dict(zip(fit.law.constants, moved, strict=True))) or _refit(fit, law, fit.values)


def _earns(
    fit: PredictionFit, regression: Regression, base: Sequence[int], added: Sequence[int], cost: float
) -> bool:
    """Whether columns remove more misfit than they cost.

    The misfit of a rough law is no chi-square, so there they need only do what offsets cannot.
    """
    if not roughness_of(fit):
        return gain_of(regression, base, added) > cost
    return not regression.best_offsets(base)[1] or gain_of(regression, base, added) > len(added)


def is_supported(fit: PredictionFit, constant: sympy.Symbol, cost: float) -> tuple[bool, float]:
    """To first order, whether a term earns this cost and helps in most stretches, and its gain."""
    regression = removal(fit, constant)
    column = regression.constants[fit.law.constants.index(constant)]
    others = [other for other in regression.constants if other != column]
    is_helpful = helps_in_most(
        regression, others, [column], roughness_of(fit) * NEEDED_GAIN, _misfits_of_walls(fit)
    )
    return is_helpful and _earns(fit, regression, others, [column], cost), gain_of(
        regression, others, [column]
    )


def predicts_worse(simpler: PredictionFit, fit: PredictionFit, cost: float) -> bool:
    """Whether a refitted law misses more than chance allows, and by `HELPFUL_GAIN` more in most stretches.

    It may do so with the offsets of both laws, or only without them, if its own stand in for a term.
    """
    for offsets in (0.0, 1.0):
        without, with_it = (
            _errors_by_stretch(f, offsets) @ (1 / fit.last_step.variances.total) for f in (simpler, fit)
        )
        gains = (without - with_it)[with_it > 0]
        votes = gains > roughness_of(fit) * with_it[with_it > 0] * NEEDED_GAIN
        if votes.mean() > 0.5 and gains.sum() > cost:
            return True
    return False


def prune(fit: PredictionFit, cost: float, log: Log) -> PredictionFit:
    """Drop the weakest unsupported term if a refit confirms that, and repeat. The last term stays."""
    while len(fit.law.coefficients) > 1:
        tests = {constant: is_supported(fit, constant, cost) for constant in fit.law.coefficients}
        for constant in sorted((c for c in tests if not tests[c][0]), key=tests.__getitem__):
            simpler = _without(fit, constant, removal(fit, constant))
            is_offsets = simpler and tests[constant][1] <= cost and simpler.last_step.probe_coefficients.any()
            if simpler and (is_offsets or not predicts_worse(simpler, fit, cost)):
                log(f"Dropped {fit.law.term_text(constant)}, which does not help in most stretches.")
                fit = simpler
                break
        else:
            break
    return fit


def drop_negligible(fit: PredictionFit, log: Log) -> PredictionFit:
    """Drop each declared term that the data neither needs nor allows to be more than small.

    One that may be large stays, so that the intervals of the others allow for it.
    """
    # With a hidden field, what a term can do depends on constants that may be far from their estimates.
    if fit.law.hidden or len(fit.law.coefficients) < 2:
        return fit
    covariance, _, is_noise_dominated = uncertainty_of(fit, False)
    for constant in () if is_noise_dominated else fit.law.coefficients:
        if constant not in fit.law.constants or len(fit.law.coefficients) < 2:
            continue
        place = fit.law.constants.index(constant)
        value, deviation = abs(fit.iterate.values[place]), np.sqrt(covariance[place, place])
        is_small = (value + 2 * deviation) * share_of(fit, fit.models[0].law.slopes(constant)) < SMALL_TERM
        is_allowed = fit.limits[0, place] <= 0 <= fit.limits[1, place]
        is_idle = is_small and is_allowed and (value / deviation) ** 2 < CHANCE_MARGIN
        if is_idle and (simpler := _without(fit, constant, removal(fit, constant))):
            log(f"Dropped {fit.law.term_text(constant)}, which the data shows to be negligible.")
            fit, covariance = simpler, uncertainty_of(simpler, False).covariance
    return fit


def helpful_terms(
    fit: PredictionFit, terms: Sequence[Term], count: int
) -> list[tuple[dict[Term, float], np.ndarray]]:
    """The single terms and pairs that would earn their cost and help in most stretches, the best first.

    Each comes with its coefficients, and with the changes of the law's constants.
    """
    regression = fit.linearise(columns_of(terms, fit.law.scope))[1]
    base, roughness, of_walls = regression.constants, roughness_of(fit), _misfits_of_walls(fit)
    of_column = dict(zip(regression.extras, terms, strict=True))

    def cost(columns: Sequence[int]) -> float:
        return sum(cost_of(count, of_column[column].order) for column in columns)

    def score(columns: Sequence[int]) -> float:
        """Beside a rough law, each term must leave a smaller part of the misfit."""
        left = max(regression.best_offsets([*base, *columns])[0] - of_walls.sum(), 0)
        return -left * (1 + roughness * NEEDED_GAIN) ** len(columns) - cost(columns)

    def helpful(columns: Sequence[int], margin: float) -> list[tuple[int, ...]]:
        return [
            chosen
            for chosen in chain(combinations(columns, 1), combinations(columns, 2))
            if _earns(fit, regression, base, chosen, cost(chosen))
            and helps_in_most(regression, base, chosen, roughness * margin, of_walls)
        ]

    # A nonlinear term can imitate a linear one, so it is tried only once none of those helps.
    # A linearisation understates what a refit gains, and that of a linear term is cheap, so it
    # gets more leeway.
    linear = [column for column, term in of_column.items() if term.is_linear]
    choices = helpful(linear, NEEDED_GAIN / 2) or helpful(regression.extras, NEEDED_GAIN)
    proposals = []
    for chosen in sorted(choices, key=score, reverse=True)[:2]:
        coefficients = regression.solve([*base, *chosen], 0.0)
        proposals.append(({of_column[column]: coefficients[column] for column in chosen}, coefficients[base]))
    return proposals


def grow(fit: PredictionFit, terms: Sequence[Term], log: Log) -> PredictionFit:
    """Stepwise selection: add what the residual asks for, refit, and prune, until the law stays as it is."""
    seen, cost = {fit.law.shape}, cost_of(len(terms))
    for _ in range(MAX_ROUNDS):
        absent = absent_terms(fit.models[0].law, terms)
        for added, changes in helpful_terms(fit, absent, len(terms)) if absent else ():
            law, constants = with_terms(fit.law, list(added))
            moved = dict(
                zip(
                    [*fit.law.constants, *constants],
                    [*(fit.iterate.values + changes), *added.values()],
                    strict=True,
                )
            )
            # A full step may leave the well-posed laws.
            cautious = fit.values | {constant: moved[constant] / MANY_PARAMETERS for constant in constants}
            wider = _refit(fit, law, moved) or _refit(fit, law, cautious)
            # If all its terms do not predict better, fewer of them will not.
            if wider and predicts_worse(fit, wider, cost):
                decisions = [
                    f"Added {', '.join(map(law.term_text, constants))}, as the residual asked for that."
                ]
                wider = prune(wider, cost, decisions.append)
                if wider.law.shape not in seen and predicts_worse(fit, wider, cost):
                    list(map(log, decisions))
                    fit, seen = wider, seen | {wider.law.shape}
                    break
        else:
            break
    return fit


def grow_at_once(fit: PredictionFit, terms: Sequence[Term], log: Log) -> PredictionFit:
    """Give a rough law on some probes all linear terms and the probes' errors, if then only noise is left.

    Each of those alone may remove too little of the error to be taken.
    """
    linear = [term for term in absent_terms(fit.models[0].law, terms) if term.is_linear]
    if not (linear and roughness_of(fit) and fit.regression.offsets and has_enough_probes(fit)):
        return fit
    law, constants = with_terms(fit.law, linear)
    values = fit.values | dict.fromkeys(constants, 0.0)
    with suppress(Diverged, Unpredictable):
        for frames in (TRIAL_FRAMES, None):
            start = warm_start(fit, law, values, [segment.during(slice(frames)) for segment in fit.segments])
            if roughness_of(wider := find_probe_errors(converge(start, most_steps=PILOT_STEPS))):
                return fit
        log(f"Added {', '.join(map(law.term_text, constants))}, which together leave only noise.")
        return prune(wider, cost_of(len(terms)), log)
    return fit
