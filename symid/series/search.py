"""The search for the law of a series: polynomials first, and then the terms of the wider steps.

The prediction of the best law so far is linearised, each equation in turn is screened for other right
sides, and the few best of those get a fit of their own.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from symid.inference.choices import (
    CHANCE_MARGIN,
    DOMINANCE,
    MAX_RIVALS,
    MAX_ROUNDS,
    NEGLIGIBLE_SHARE,
    NUMERICAL_ERROR,
    ROUGH_SHARE,
    SHORTLIST,
    STRONG_EVIDENCE,
    WORTHWHILE_GAIN,
)
from symid.operators.orthogonal import orthonormal
from symid.series.fitting import (
    SMOOTH_FREEDOM,
    Diverged,
    Iterate,
    Linearisation,
    Regression,
    SeriesFit,
    fit_series,
    tempered,
    with_best_hold,
)
from symid.series.likelihood import PROCESS
from symid.series.record import Series
from symid.series.screening import Screening
from symid.series.sums import Equation, Summand, SumOfTerms, size_of, term_values
from symid.series.terms import Step, Term, TermLibrary

# The first laws are screened as if they missed these shares of the rates.
PILOT_SHARES = (0.3, 0.03, 0.003)
# The fit of a right side that a screen has passed takes at most so many steps.
TRIAL_STEPS = 10
# A right side is fitted if the screen puts it within this deviance of the best.
SCREENING_MARGIN = 25.0
# A term that another equation has too costs this much less: what one variable loses, another often gains.
SHARED_DISCOUNT = 3.0
# A summand is usually between these multiples of the rate that it is a part of.
USUAL_SIZES = 0.03, 5.0
# Laws are compared at states that lie this share of the way to other states of the record.
ASIDE = 0.5
# So many variables may have equations of second order, which doubles their states.
MOST_OSCILLATORS = 2
# The terms of the wider steps are screened on at most so many values.
SCREENED_VALUES = 1200
# The work of one search, in fits of a hundred values.
BUDGET = 1500


@dataclass(frozen=True, eq=False)
class Candidate:
    """A law with its fit."""

    law: SumOfTerms
    fit: SeriesFit
    library: TermLibrary

    @cached_property
    def sizes(self) -> list[float]:
        """The root mean square of each summand, as a share of that of its equation's rate."""
        series, spans = self.fit.series, self.law.spans
        arguments, rates = series.arguments(self.fit.iterate.stages), series.rate_sizes[series.driven]
        summands = (
            (place, s.coefficient * term_values(s.term, arguments, s.coordinates, spans))
            for place, s in self.law
        )
        return [float(np.sqrt(np.mean(values**2)) / rates[place]) for place, values in summands]

    @cached_property
    def cost(self) -> float:
        """-2 ln of its prior probability. Tiny summands are unlikely, and so are large ones that cancel."""
        terms = [summand.term for _, summand in self.law]
        cost = sum(self.library.cost(place, summand.term) for place, summand in self.law)
        shared = sum(terms.count(term) - 1 for term in set(terms) if len(term.factors) + len(term.places) > 1)
        sizes = np.array(self.sizes)
        unusual = np.log1p((sizes / USUAL_SIZES[1]) ** 2) + np.log1p(USUAL_SIZES[0] / sizes)
        return cost - SHARED_DISCOUNT * shared + 2 * float(unusual.sum())

    @property
    def price(self) -> float:
        """The part of the cost that is for terms of the wider steps."""
        return sum(s.term.step + s.term.shape.surcharge for _, s in self.law if s.term.shape)

    def differs_from(self, other: "Candidate") -> bool:
        """Whether the rates differ by more than a negligible share, a little off the other's path."""
        series, stages = other.fit.series, other.fit.iterate.stages
        others = np.random.default_rng(0).permuted(stages, axis=0)
        moved = stages + ASIDE * (others - stages)
        first, second = (c.law.linearised(series.arguments(moved), c.law.values)[0] for c in (self, other))
        shares = np.sqrt(np.mean((first - second) ** 2, axis=(1, 2))) / series.rate_sizes[series.driven]
        return not shares.max() < NEGLIGIBLE_SHARE

    def is_rough(self, place: int) -> bool:
        """Whether this equation is no more than roughly true."""
        return bool(self.fit.missed_shares[place] > ROUGH_SHARE)

    def advances(self, earlier: "Candidate", place: int) -> bool:
        """Whether an equation has new terms or half its error variance. A rough one must just miss less."""
        old, new = earlier.fit, self.fit
        gain = old.regression.log_variances[place] - new.regression.log_variances[place]
        if self.is_rough(place):
            is_closer = new.missed_shares[place] < (1 - WORTHWHILE_GAIN) * old.missed_shares[place]
            return bool(is_closer or gain > WORTHWHILE_GAIN)
        return bool(gain >= np.log(2)) or self.law.key[place] != earlier.law.key[place]

    @cached_property
    def score(self) -> float:
        return float(np.nan_to_num(self.fit.deviance + self.cost, nan=np.inf))


class SeriesSearch:
    """`fitted` keeps every law that got a fit, and `best` is the one of the least score."""

    def __init__(self, series: Series, starts: Sequence[SumOfTerms] = ()) -> None:
        self.series, self.library = series, TermLibrary(series)
        self.fitted: dict[tuple, Candidate] = {}
        self._tried: set[tuple] = set()
        self._work = 0.0
        self.try_all(starts)
        if not self.fitted:
            self._start()

    @property
    def leaders(self) -> list[SumOfTerms]:
        """The few laws that may be the best on other frames."""
        ranked = sorted(self.fitted.values(), key=lambda candidate: candidate.score)[:SHORTLIST]
        return [candidate.law for candidate in ranked if candidate.score < ranked[0].score + SCREENING_MARGIN]

    @property
    def is_rough(self) -> bool:
        return self.best.fit.missed_share > ROUGH_SHARE

    @property
    def best(self) -> Candidate:
        return min(self.fitted.values(), key=lambda candidate: candidate.score)

    def try_all(self, laws: Sequence[SumOfTerms]) -> None:
        """Fit laws that were found on other frames, the best first, and stop if the result is rough."""
        for law in laws:
            law = law.rebased(self.library.spans)
            self._try(law, Iterate.of_pilot(self.series, law.values, PILOT_SHARES[1]))
            if law.key in self.fitted and self.is_rough:
                break

    def _try(self, law: SumOfTerms, near: Iterate, ceiling: float = np.inf) -> None:
        if law.key in self._tried or self._work > BUDGET:
            return
        self._tried.add(law.key)
        self._work += 1 + self.series.values.size / 100 / 2
        cost = sum(self.library.cost(place, summand.term) - SHARED_DISCOUNT for place, summand in law)
        with suppress(Diverged):
            start = near._replace(values=law.values)
            fit = fit_series(self.series, law, start, ceiling=ceiling - cost, most_steps=TRIAL_STEPS)
            if fit.change < SCREENING_MARGIN or not law.values.size:
                self.fitted[law.key] = Candidate(law.at(fit.iterate.values), fit, self.library)

    def _screen(
        self, regression: Regression, place: int, terms: Sequence[Term], is_alone: bool
    ) -> Iterator[Equation]:
        """The most promising right sides of an equation.

        One that `is_alone` is judged by its own errors only, as befits a law whose errors exceed the noise.
        """
        series, linearisation = self.series, regression.linearisation
        law, state = linearisation.dynamics, series.driven[place]
        assert isinstance(law, SumOfTerms)
        present, spans = law.at(linearisation.iterate.values).equations[place], list(law.spans)
        signals = np.column_stack([regression.by_variable[:, place], series.smooth_rates[:, place]])
        spans[-1] = spans[-1]._replace(frequencies=series.peak_frequencies(signals))
        arguments, weights = (
            series.arguments(linearisation.iterate.stages),
            linearisation.steps.weights[..., state],
        )
        rows = np.tile([variable == place or not is_alone for variable, _ in series.states], len(weights))
        others = orthonormal(regression.table[rows, 1:][:, (law.owners != place) & (not is_alone)])
        misfit = np.sum(regression.innovations[rows] ** 2)
        count = regression.counts[place] if is_alone else regression.counts.sum()
        elsewhere = {s.term for other, s in law if other != place and len(s.term.factors + s.term.places) > 1}

        def whitened(defects: np.ndarray) -> np.ndarray:
            columns = regression.covariance.whitened(defects)
            columns = columns[rows] if is_alone else columns
            return columns - others @ (others.T @ columns) if others.size else columns

        def deviance(misfits: np.ndarray) -> np.ndarray:
            logs = regression.log_variances[place] + np.log(misfits / misfit)
            return tempered(logs, logs, count)

        screening = Screening(
            arguments,
            spans,
            lambda values: whitened(weights @ values),
            whitened(linearisation.defects + weights @ linearisation.rates[place][..., None])[:, 0],
            cache(lambda term: self.library.cost(place, term) - SHARED_DISCOUNT * (term in elsewhere)),
            deviance,
        )
        (least, best), *_ = ranked = screening.ranked(terms, present)
        shortlist = [equation for score, equation in ranked[:SHORTLIST] if score < least + SCREENING_MARGIN]
        # The screen overrates what more constants gain, so the best with each smaller number is fitted too.
        shorter = {size_of(e): (score, e) for score, e in reversed(ranked) if size_of(e) < size_of(best)}
        bar = deviance(misfit) + sum(screening.cost(summand.term) for summand in present) + SCREENING_MARGIN
        # Those that are as long or one longer, and are not the best with a further term, may be its rivals.
        keys = {summand.key for summand in best}
        unlike = {size_of(e): e for _, e in reversed(ranked) if not keys <= {summand.key for summand in e}}
        shortlist += [unlike[size] for size in (size_of(best), size_of(best) + 1) if size in unlike]
        return iter(shortlist + [equation for score, equation in shorter.values() if score < bar])

    def _try_screened(self, law: SumOfTerms, near: Iterate) -> None:
        """Fit the polynomials that a screen of each equation alone puts first."""
        with suppress(Diverged, np.linalg.LinAlgError):
            regression = Linearisation(self.series, law, near).under(near.variances)
            places = range(len(law.equations))
            equations = [next(self._screen(regression, p, self.library.polynomials(p), True)) for p in places]
            self._try(replace(law, equations=tuple(equations)), near)

    def _start(self) -> None:
        """Screen the smoothed samples, and the trajectory under all quadratic terms.

        The latter is far better between frames that lie too far apart for a spline.
        """
        series, count = self.series, len(self.series.orders)
        nothing = SumOfTerms.nothing(series, self.library.spans)
        quadratic = tuple(Summand(term, 0.0) for term in self.library.polynomials(0) if len(term.factors) < 3)
        generous = replace(nothing, equations=(quadratic,) * count)
        for share in PILOT_SHARES:
            self._try_screened(nothing, Iterate.of_pilot(series, nothing.values, share))
        with suppress(Diverged):
            fit = fit_series(series, generous, Iterate.of_pilot(series, generous.values, PILOT_SHARES[0]))
            self._try_screened(generous, fit.iterate)
        self._try(nothing, Iterate.of_pilot(series, nothing.values, 1.0))
        if not self.fitted:
            raise Diverged

    def _challenge(self, place: int, is_wide: bool) -> None:
        """Fit other right sides of one equation, beside the best law's other equations."""
        best, terms = self.best, self.library.polynomials(place) + self.library.shaped * is_wide
        with suppress(Diverged, np.linalg.LinAlgError):
            linearisation = Linearisation(self.series, best.law, best.fit.iterate)
            variances, strict = best.fit.iterate.variances, best.fit.iterate.variances.copy()
            strict[PROCESS:, self.series.driven[place]] = 0
            loose, tight = linearisation.under(variances), linearisation.under(strict)
            is_rough = tight.deviance > loose.deviance + STRONG_EVIDENCE
            is_noisy = (
                loose.covariance.log_determinants - tight.covariance.log_determinants
            ).sum() < loose.counts[place]
            proposals = [*(self._screen(loose, place, terms, True) if is_rough or not is_noisy else ())]
            proposals += self._screen(tight, place, terms, False) if is_noisy else ()
            for equation in proposals:
                self._try(
                    best.law.replaced(place, equation),
                    best.fit.iterate,
                    self.best.score + 2 * SCREENING_MARGIN,
                )
        if self.best is not best:
            # The winner may owe its lead to further steps of the variances, so the loser gets them too.
            self._tried.discard(best.law.key)
            self._try(best.law, self.best.fit.iterate, self.best.score + 2 * SCREENING_MARGIN)

    def rivals(self) -> list[tuple[float, Candidate]]:
        """The other laws that predict about as well, each with its handicap, the best first.

        A wider step's price keeps its law from winning, but not from being a rival. Where only a solver's
        errors are left, one path holds few independent numbers, and many a short formula can follow it. A law
        must then be far closer than any other of its size, and a formula than any with one more constant.
        """
        best, rivals = self.best, []
        is_numerical = best.fit.regression.log_variances.min() < 2 * np.log(NUMERICAL_ERROR)
        for other in self.fitted.values():
            is_longer = all(map(frozenset.issubset, best.law.key, other.law.key))
            excess = len(other.law.values) - len(best.law.values)
            handicap = other.score - best.score + CHANCE_MARGIN * is_longer
            is_near = handicap - max(other.price - best.price, 0) * (excess <= 0) < STRONG_EVIDENCE
            if is_numerical and not is_longer and excess <= (best.price > 0):
                is_near |= other.fit.deviance - best.fit.deviance < SMOOTH_FREEDOM * 2 * np.log(DOMINANCE)
            if is_near and other is not best and other.differs_from(best):
                rivals.append((handicap, other))
        return sorted(rivals, key=lambda pair: pair[0])[:MAX_RIVALS]

    def improve(self, is_wide: bool) -> None:
        """Challenge each equation, the roughest first, and again for as long as it makes progress.

        It ends at a rough equation that these terms do not improve, as no change of the others can then make
        the law adequate.
        """
        challenged: dict[int, Candidate] = {}
        places = np.argsort(-np.maximum(self.best.fit.missed_shares, ROUGH_SHARE), kind="stable").tolist()
        for _, place in product(range(MAX_ROUNDS), places):
            is_due = place not in challenged or self.best.advances(challenged[place], place)
            if is_due and self._work < BUDGET:
                challenged[place] = self.best
                self._challenge(place, is_wide)
                if self.best.is_rough(place) and not self.best.advances(challenged[place], place):
                    return


def _other_readings(best: Candidate) -> Iterator[Series]:
    """The series with another first guess or another hold of its inputs, where this law asks for one."""
    series = best.fit.series
    if not best.fit.exact and series.noise_shares.max() > ROUGH_SHARE:
        yield replace(series, is_raw=True)
    if (held := with_best_hold(best.fit)) is not best.fit:
        yield held.series


@np.errstate(all="ignore")
def search_series(series: Series) -> SeriesSearch:
    """The finished search. It raises `Diverged` if no law can be fitted.

    A long series is searched on a part first. It widens even if polynomials leave only noise, as enough
    powers can follow any function.
    """
    search = SeriesSearch(part := series.bounded(SCREENED_VALUES))
    search.improve(is_wide=False)
    for reading in _other_readings(search.best):
        with suppress(Diverged):
            if (other := SeriesSearch(reading)).best.score < search.best.score + SCREENING_MARGIN:
                other.improve(is_wide=False)
                search = min(search, other, key=lambda search: search.best.score)
    if part is series:
        search.improve(is_wide=True)
        return search
    whole = SeriesSearch(
        replace(series, hold=search.series.hold, is_raw=search.series.is_raw), search.leaders[:1]
    )
    if not search.is_rough:
        whole.improve(is_wide=False)
    # All the frames may show a hold that the part does not.
    if (held := with_best_hold(whole.best.fit)) is not whole.best.fit:
        whole = SeriesSearch(held.series, whole.leaders[:1])
    search.try_all(whole.leaders[:1])
    search.improve(is_wide=True)
    leader = whole.best
    whole.try_all(search.leaders)
    if whole.best is not leader and not search.is_rough:
        whole.improve(is_wide=False)
    return whole


def search_orders(series: Series) -> SeriesSearch:
    """The search of first order, or that of second if the first leaves something over or needs a drive."""
    first = search_series(series)
    # One variable that a drive alone moves may as well swing by itself.
    is_driven = len(series.orders) == 1 and any(
        summand.term.step == Step.DRIVE for _, summand in first.best.law
    )
    if len(series.orders) > MOST_OSCILLATORS or not (first.best.fit.leaves_structure or is_driven):
        return first
    with suppress(Diverged):
        second = search_series(replace(series, orders=(2,) * len(series.orders)))
        return second if second.best.score < first.best.score - STRONG_EVIDENCE else first
    return first
