"""The origin about which a polynomial law is shortest: 293 for Fisher's law of a temperature in kelvin.

A law and all its lower powers fit alike about any origin. Each coefficient is then a polynomial in the
origin, and at each of its roots the law has one term fewer. Those roots are the candidates.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from symid.inference.choices import (
    CONSTANT_SURCHARGE,
    CONVERGED,
    FORBIDDING_COST,
    MAX_ROUNDS,
    SHORTLIST,
    STRONG_EVIDENCE,
)
from symid.inference.dictionary import Origins
from symid.inference.estimate import Estimate
from symid.inference.prior import Support, parameter_cost
from symid.inference.projection import project_out
from symid.inference.subsets import Subset, SubsetSearch
from symid.operators.least_squares import scaled_lstsq
from symid.operators.orthogonal import orthonormal

# A coefficient that is rounding error has roots beyond this, whose fifth powers, squared, would overflow.
FARTHEST = 1e25
# Scores this close belong to one law in two spellings.
TIE = 0.5
# The roots are only near the best origins, so more of them are refined than go on.
REFINED_ORIGINS = 3 * SHORTLIST


class _Spelling(NamedTuple):
    """Atoms, as places in the family, about some origins."""

    score: float
    origins: Origins
    places: Subset


class _Fit:
    """The least squares of some atoms of a family, about some origins."""

    def __init__(self, family: "_Family", origins: Origins, places: Subset) -> None:
        self.design = partial(family.design, origins, places)
        self.fitted = [name for name in family.names(places) if origins.get(name)]
        self._columns = self.design()
        self._theta = scaled_lstsq(self._columns, family.target)
        self.misfit = float(np.sum((family.target - self._columns @ self._theta) ** 2))

    @cached_property
    def slopes(self) -> dict[str, np.ndarray]:
        """For each fitted origin, what a change of it does that the atoms and earlier origins cannot."""
        basis, slopes = orthonormal(self._columns), dict[str, np.ndarray]()
        for name in self.fitted:
            slope = self.design(name) @ -self._theta
            span = np.column_stack([basis, *slopes.values(), slope])
            if orthonormal(span).shape[1] == span.shape[1]:
                slopes[name] = project_out(basis, slope)
        return slopes


class _Family:
    """The atoms of a law with all their lower powers, under the law's weights."""

    def __init__(self, estimate: Estimate) -> None:
        self.dictionary = dictionary = estimate.dictionary
        kept, prior = estimate.support.atoms, estimate.prior
        columns = {summand.column for atom in kept for summand in dictionary.series_of(atom)}
        allowed = dictionary.selectable_atoms
        self.atoms = [i for i, atom in enumerate(dictionary.atoms) if allowed[i] and atom.column in columns]
        self.kept = tuple(self.atoms.index(atom) for atom in kept)
        self.costs, self.cost_of_origin = prior.costs[self.atoms], parameter_cost(dictionary)
        matrix = estimate.for_selection.matrix[:, : dictionary.size]
        self.matrix = project_out(matrix @ prior.directions(Support((), estimate.support.curves)), matrix)
        self.target = self.matrix @ prior.fixed
        self._fits: dict[tuple, _Fit] = {}

    def names(self, places: Subset) -> list[str]:
        """The fields and coordinates on whose origin these atoms depend."""
        return self.dictionary.names_moving([self.atoms[place] for place in places])

    def design(self, origins: Origins, places: Subset, slope_in: str | None = None) -> np.ndarray:
        atoms = [self.atoms[place] for place in places]
        return -self.matrix @ self.dictionary.atoms_about(origins, atoms, slope_in)

    def fit(self, origins: Origins, places: Subset) -> _Fit:
        """Kept, as each refinement starts where another has ended."""
        key = frozenset(item for item in origins.items() if item[1]), places
        if key not in self._fits:
            self._fits[key] = _Fit(self, origins, places)
        return self._fits[key]

    def _presumption(self, name: str) -> float:
        """The further cost of a fitted origin: positive for a field near zero, and negative for a far one."""
        return -STRONG_EVIDENCE if name in self.dictionary.centres else STRONG_EVIDENCE

    def spelling(self, origins: Origins, places: Subset) -> _Spelling:
        fit = self.fit(origins, places)
        score = fit.misfit + self.costs[list(places)].sum()
        if fit.fitted:
            columns = {self.dictionary.atoms[self.atoms[place]].column for place in places}
            score += CONSTANT_SURCHARGE * len(columns & set(self.dictionary.constants))
            score += self.cost_of_origin * len(fit.slopes)
            score += sum(map(self._presumption, fit.fitted))
        return _Spelling(float(score), origins, places)

    def refined(self, origins: Origins, places: Subset) -> Origins:
        """Move each origin that is not zero to its best value for these atoms, by Gauss-Newton."""
        for _ in range(MAX_ROUNDS):
            fit = self.fit(origins, places)
            if not (slopes := fit.slopes):
                break
            steps = scaled_lstsq(np.column_stack(list(slopes.values())), -self.target).tolist()
            moved = {**origins, **{name: origins[name] + s for name, s in zip(slopes, steps, strict=True)}}
            is_bounded = max(map(abs, steps)) <= FARTHEST
            if not (is_bounded and self.fit(moved, places).misfit < fit.misfit - CONVERGED):
                break
            origins = moved
        return origins

    def roots(self, origins: Origins, name: str) -> list[float]:
        """The origins of `name` at which some coefficient vanishes."""
        all_places = tuple(range(len(self.atoms)))
        rows = [self.dictionary.atoms[atom].column for atom in self.atoms]
        atoms, slopes = (self.dictionary.atoms_about(origins, self.atoms, s)[rows] for s in (None, name))
        generator = -np.linalg.solve(atoms, slopes)
        series = [-scaled_lstsq(self.design(origins, all_places), self.target)]
        for power in range(1, self.dictionary.degree_in(name, self.atoms) + 1):
            series.append(generator @ series[-1] / power)
        shifts = [root.real for row in np.transpose(series) for root in np.roots(row[::-1])]
        return sorted({origins.get(name, 0.0) + float(root) for root in shifts if abs(root) < FARTHEST})

    def _polished(self, origins: Origins, places: Subset) -> _Spelling:
        """The best subset near these places. Its score lacks the cost of the origins."""
        all_places = tuple(range(len(self.atoms)))
        search = SubsetSearch(self.design(origins, all_places), self.target, self.costs, self.matrix[:, :0])
        places = search.polish(places, np.ones(len(all_places), bool))
        return _Spelling(search.score(places), origins, places)

    def shortest(self, trials: Iterable[Origins]) -> Iterator[_Spelling]:
        """The best subset of the family about each of the more promising origins, which then follow it."""
        rough = [self._polished(origins, tuple(range(len(self.atoms)))) for origins in trials]
        for _, origins, places in nsmallest(REFINED_ORIGINS, rough, key=lambda trial: trial.score):
            _, origins, places = self._polished(self.refined(origins, places), places)
            yield self.spelling(self.refined(origins, places), places)

    def pruned(self, spelling: _Spelling) -> _Spelling:
        """Drop each atom that only makes up for an origin that is a little off."""
        subsets = filter(None, Support(spelling.places).one_atom_fewer)
        fewer = [self.spelling(self.refined(spelling.origins, places), places) for places in subsets]
        best = min(fewer, key=lambda trial: trial.score, default=spelling)
        return self.pruned(best) if best.score < spelling.score else spelling

    def least_score(self, origins: Origins) -> float:
        """A lower bound on the score with a fitted origin, which must keep the highest powers."""
        atoms = [self.atoms[place] for place in self.kept]
        lower = {s.column for atom in atoms for s in self.dictionary.series_of(atom) if any(s.powers)}
        highest = [p for p in self.kept if self.dictionary.atoms[self.atoms[p]].column not in lower]
        origin = self.cost_of_origin + min(map(self._presumption, self.names(self.kept)))
        return self.fit(origins, tuple(range(len(self.atoms)))).misfit + self.costs[highest].sum() + origin


def about_best_origins(estimate: Estimate) -> Estimate:
    """The same law about the origins that make it shortest. Its weights stay as they are."""
    dictionary, origins = estimate.dictionary, estimate.prior.origins
    if not dictionary.names_moving(estimate.support.atoms):
        return estimate
    family = _Family(estimate)
    if family.costs.max() >= FORBIDDING_COST:
        # About a distant origin, a higher power would stand in for the one that is ruled out.
        return estimate
    best = family.spelling(family.refined(origins, family.kept), family.kept)
    if not origins and family.least_score(origins) > best.score:
        return estimate
    names, beam = family.names(family.kept), [best]
    for name in names:
        trials = family.shortest(
            {**start.origins, name: origin}
            for start in beam
            for origin in [0.0, *family.roots(start.origins, name)]
        )
        # The best origin of one field shows only once the next has its own, so several are followed.
        beam = nsmallest(SHORTLIST, trials, key=lambda trial: trial.score)
    beam = list(map(family.pruned, beam))
    lowest = min(trial.score for trial in beam)
    if best.score > lowest + TIE:
        # Of equal spellings the lowest origin is taken, as for a concentration.
        equal = [trial for trial in beam if trial.score < lowest + TIE]
        best = min(equal, key=lambda trial: [trial.origins.get(name, 0.0) for name in names])
    origins = {name: origin for name, origin in best.origins.items() if origin}
    if origins == estimate.prior.origins:
        return estimate
    support = Support(tuple(family.atoms[place] for place in best.places), estimate.support.curves)
    return replace(estimate, prior=estimate.prior.about(origins, dictionary), support=support)
