"""A paragraph of methods for a paper, from what a fit really did, with its references."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symid import __version__
from symid.data.units import displayed
from symid.model.model import Model
from symid.printable import percent
from symid.validation import Validation

_REFERENCES = {
    "voss": "H. Voss, M. J. Bünner and M. Abel, Phys. Rev. E 57, 2820 (1998).",
    "weak": "D. A. Messenger and D. M. Bortz, J. Comput. Phys. 443, 110525 (2021).",
    "moments": "L. P. Hansen, Econometrica 50, 1029 (1982).",
    "latent": "J. O. Ramsay, G. Hooker, D. Campbell and J. Cao, J. R. Stat. Soc. B 69, 741 (2007).",
    "increments": "A. Frishman and P. Ronceray, Phys. Rev. X 10, 021009 (2020).",
}
# Each sentence has the key of its reference.
_ESTIMATORS = {
    "weak": [
        ("The equation was integrated against smooth windows, so that noise was not differentiated", "weak"),
        ("Its coefficients were estimated by the generalised method of moments", "moments"),
    ],
    "latent": [
        (
            "The coefficients were fitted together with a spline field that obeys the equation and "
            "approaches the samples",
            "latent",
        ),
    ],
    "increments": [
        (
            "The law and its random force, in Itô's sense, were fitted to the changes between frames",
            "increments",
        ),
        ("Earlier frames served as instruments in the generalised method of moments", "moments"),
    ],
}


class Methods(NamedTuple):
    paragraph: str
    references: list[str]


def _terms(model: Model) -> Iterator[str]:
    record = model.record
    if record.ansatz:
        yield f"The ansatz was {'; '.join(record.ansatz)}"
    elif model.fit and not model.fit.is_declared:
        yield "The terms were selected from the program's built-in library, by their misfit and a prior cost"
    for name, value in record.fixed.items():
        yield f"{name} was fixed at {value:g}"
    for name, ends in record.limits.items():
        limits = (
            f"at {word} {end:g}" for word, end in zip(("least", "most"), ends, strict=True) if end is not None
        )
        yield f"{name} was held to be {' and '.join(limits) or 'real'}"


def _settings(model: Model) -> Iterator[str]:
    record = model.record
    steps = [
        f"{own.step:.3g} {displayed(own.units)}".rstrip() + f" in {a}"
        for a, own in record.grid.items()
        if own.step
    ]
    if steps:
        yield f"The samples were spaced by {', '.join(steps)}"
    if record.periodic:
        yield f"The domain was taken to be periodic in {' and '.join(record.periodic)}"
    if record.geometry != "cartesian":
        yield f"The geometry was {record.geometry}"
    if levels := [
        f"{own:.2g} {displayed(record.units.get(n))}".rstrip() + f" in {n}"
        for n, own in record.noise.items()
        if own
    ]:
        yield f"The measurement noise had an estimated standard deviation of {', '.join(levels)}"
    if effects := dict.fromkeys(one.effect for one in record.instrument):
        yield f"The fit allowed for these effects of the instrument: {', '.join(effects)}"
    yield "Intervals have a level of 95%, hold given the chosen terms, and were propagated to first order"


def _checks(validations: Sequence[Validation]) -> Iterator[str]:
    for check in [one for one in validations if one.status != "diverged"][:1]:
        how = (
            "by re-simulation"
            if check.held_out is None
            else "by predicting samples that its field was not fitted to"
        )
        worst = " in the worst run" * (len(validations) > 1)
        yield (
            f"The law was checked {how}, which gave a relative error of {percent(check.error)}{worst}, where "
            f"the noise alone gives {percent(check.noise_floor)}"
        )
    if any(one.status == "diverged" for one in validations):
        yield "A re-simulation of the law diverged"


def methods_of(model: Model, validations: Sequence[Validation] = ()) -> Methods:
    """The worst of the `validations` comes first."""
    cited = [
        (
            f"The equation was inferred with symid {__version__}, which builds on nonparametric "
            "regression of its terms",
            "voss",
        )
    ]
    cited += _ESTIMATORS[model.record.evidence]
    first, *estimator = (f"{text} [{number}]" for number, (text, _) in enumerate(cited, 1))
    sentences = [first, *_terms(model), *estimator, *_settings(model), *_checks(validations)]
    return Methods(". ".join(sentences) + ".", [_REFERENCES[key] for _, key in cited])
