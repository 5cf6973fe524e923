"""Nuisance parameters in Gaussian blocks, whose prior scales maximise the marginal likelihood.

A solver's truncation error, a blur and the errors of probes are all of this kind: columns beside the law's,
whose coefficients are integrated out. See D. J. C. MacKay, Neural Comput. 4, 415 (1992).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from symid.symbolic.flux_form import Feature

# By the name of a block, the factor on its prior deviations. With 0 the block is left out.
Scales = Mapping[str, float]


class NuisanceBlock(NamedTuple):
    """Columns whose coefficients have independent priors N(mean, (scale * spread)**2).

    Attributes:
        scale: The factor under which terms are selected.
        choices: The factors among which the marginal likelihood chooses for the intervals, if it may.
        cost: -2 ln of the prior odds that the block is present at all.
        is_positive: Whether its first coefficient is a variance, which cannot be negative.
    """

    name: str
    features: tuple[Feature, ...]
    spreads: tuple[float, ...]
    mean: float = 0.0
    scale: float = 1.0
    choices: tuple[float, ...] = ()
    cost: float = 0.0
    is_positive: bool = False


def likeliest_scales(
    deviance: Callable[[Scales], float], choices: Mapping[str, Sequence[float]], starts: Sequence[Scales]
) -> Scales:
    """The scales that minimise `deviance`, which is -2 ln of the marginal likelihood times the prior.

    From each start, the one scale whose change gains most is changed until none gains. Each start names all
    the blocks that `choices` does.
    """

    @cache
    def deviance_at(scales: tuple[tuple[str, float], ...]) -> float:
        return deviance(dict(scales))

    def descend(best: Scales) -> Scales:
        neighbours = [{**best, name: scale} for name, scales in choices.items() for scale in scales]
        better = min([best, *neighbours], key=lambda scales: deviance_at(tuple(scales.items())))
        return best if better is best else descend(better)

    return min(map(descend, starts), key=lambda scales: deviance_at(tuple(scales.items())))
