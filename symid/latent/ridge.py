"""Profile likelihoods of the constants that a hidden field leaves undetermined.

Other constants and another hidden field can make up for one along a curved ridge, which a linearised misfit
does not show.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symid.inference.choices import DEVIATIONS_FOR_95, STRONG_EVIDENCE
from symid.inference.moments import Moments
from symid.latent.candidate import LatentCandidate
from symid.latent.field import WARM_STEPS
from symid.latent.findings import UNDETERMINED
from symid.operators.orthogonal import orthonormaliser

# Each stride along a ridge goes this many times as far, up to so many times the linearised half-width.
STRIDE, STRIDES = 2.5, 7


class Ridge(NamedTuple):
    """Laws that fit alike, though far outside each other's linearised intervals, and the `best` of them."""

    best: LatentCandidate
    laws: list[LatentCandidate]

    @property
    def moments(self) -> Moments:
        """The best law's moments with its constants pinned, which the linearised misfit leaves free."""
        best, moments = self.best, self.best.estimate.moments
        directions = moments.padded(best.prior.directions(best.support))[:, : len(best.support.atoms)]
        rows, unit = np.linalg.pinv(directions), best.dictionary.lhs[0]
        rows[:, unit] -= rows @ moments.padded(moments.pilot) / moments.pilot[unit]
        sizes = np.sum(directions * (moments.gram.data @ directions), axis=0)
        data = moments.gram.data + rows.T @ (sizes[:, None] * rows)
        changes = np.array([law.assimilation.coefficients - moments.pilot for law in self.laws])
        widest = {*np.abs(changes @ rows[:, : changes.shape[1]].T).argmax(axis=0)}
        gram = replace(moments.gram, data=data, covariance=data)
        return replace(moments, gram=gram, ridge=tuple(changes[sorted(widest)]))


def _walk(start: LatentCandidate, place: int, half_width: float) -> Iterator[LatentCandidate]:
    """Yield the laws that fit as well, as one constant moves by growing multiples of `half_width`."""
    whole = start.family
    direction, others = whole.directions[:, place], np.delete(whole.directions, place, axis=1)
    value = np.linalg.lstsq(whole.directions, start.assimilation.coefficients - whole.fixed)[0][place]
    law, roughness, reached = start, [whole.roughness[0][1:], *whole.roughness[1:]], 0.0
    for distance in half_width * STRIDE ** np.arange(1, STRIDES + 1):
        family = whole._replace(
            fixed=whole.fixed + (value + distance) * direction, directions=others, roughness=roughness
        )
        guess = law.assimilation.coefficients + (distance - reached) * direction
        try:
            assimilation = law.field.assimilate(family, guess, WARM_STEPS)
        except np.linalg.LinAlgError:
            return
        law, reached = replace(start, assimilation=assimilation), distance
        if law.score > start.score + STRONG_EVIDENCE:
            return
        yield law


def ridge_through(start: LatentCandidate) -> Ridge | None:
    """Profile each loose constant. Returns None if all are as certain as their linearised intervals say."""
    directions = start.prior.directions(start.support)
    values = np.linalg.lstsq(directions, start.assimilation.coefficients - start.prior.fixed)[0]
    root = orthonormaliser(start.assimilation.quadratic[1:, 1:])
    half_widths = DEVIATIONS_FOR_95 * np.linalg.norm(root, axis=1)
    loose = np.flatnonzero((half_widths > UNDETERMINED * abs(values))[: len(start.support.atoms)]).tolist()
    laws = [
        law for place in loose for sign in (1, -1) for law in _walk(start, place, sign * half_widths[place])
    ]
    return Ridge(min(start, *laws, key=lambda law: law.score), [start, *laws]) if laws else None
