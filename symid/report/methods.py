"""A paragraph of methods for a paper, from what a fit really did, with its references."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symid import __version__
from symid.model.conditions import conditions_of
from symid.model.findings import quantity
from symid.model.model import Model
from symid.printable import percent
from symid.validation import Validation

_VOSS = "H. Voss, M. J. Bünner and M. Abel, Phys. Rev. E 57, 2820 (1998)."
_HANSEN = "L. P. Hansen, Econometrica 50, 1029 (1982)."
# For each source of evidence, its sentences with their references.
_ESTIMATORS = {
    "weak": {
        "The equation was integrated against smooth windows, so that noise was not differentiated": (
            "D. A. Messenger and D. M. Bortz, J. Comput. Phys. 443, 110525 (2021)."
        ),
        "Its coefficients were estimated by the generalised method of moments": _HANSEN,
    },
    "latent": {
        "The coefficients were fitted together with a spline field that obeys the equation and approaches "
        "the samples": "J. O. Ramsay, G. Hooker, D. Campbell and J. Cao, J. R. Stat. Soc. B 69, 741 (2007).",
    },
    "prediction": {
        "The coefficients were fitted by the error of a simulation, whose first state and walls were "
        "estimated with them": "L. Ljung, System Identification, 2nd edition (Prentice Hall, 1999).",
    },
    "cells": {
        "The coefficients were fitted by the error of a simulation on binned cells, whose walls followed the "
        "data, with refined instrumental variables": "P. Young, Automatica 6, 271 (1970).",
    },
    "experiment": {
        "The constants were fitted by least squares on a Galerkin simulation of the experiment": (
            "D. M. Bates and D. G. Watts, Nonlinear Regression Analysis and Its Applications (Wiley, 1988)."
        ),
    },
    "steps": {
        "The law was fitted by the exact likelihood of the steps, with errors of localisation and blur": (
            "A. J. Berglund, Phys. Rev. E 82, 011917 (2010)."
        ),
    },
    "series": {
        "The constants, the trajectory and the noise were fitted together, by the likelihood of predicting "
        "each sample from the earlier ones": "H. I. Britt and R. H. Luecke, Technometrics 15, 233 (1973).",
    },
    "increments": {
        "The law and its random force, in Itô's sense, were fitted to the changes between frames": (
            "A. Frishman and P. Ronceray, Phys. Rev. X 10, 021009 (2020)."
        ),
        "Earlier frames served as instruments in the generalised method of moments": _HANSEN,
    },
}


class Methods(NamedTuple):
    paragraph: str
    references: list[str]


def _terms(model: Model) -> Iterator[str]:
    record = model.record
    if record.ansatz:
        yield f"The ansatz was {'; '.join(record.ansatz)}"
    elif model.proposal and not model.proposal.is_declared:
        yield "The terms were selected from the program's built-in library, by their misfit and a prior cost"
    if conditions := [condition.text(model.scope) for condition in conditions_of(record) if condition.where]:
        yield f"The experiment was described by {'; '.join(conditions)}"
    for name, value in record.fixed.items():
        yield f"{name} was fixed at {value:g}"
    for name, ends in record.limits.items():
        limits = (
            f"at {word} {end:g}" for word, end in zip(("least", "most"), ends, strict=True) if end is not None
        )
        yield f"{name} was held to be {' and '.join(limits) or 'real'}"


def _settings(model: Model) -> Iterator[str]:
    record = model.record
    grid = {} if record.is_of_tracks else record.grid
    if steps := [quantity(axis.step, 3, axis.units, name) for name, axis in grid.items() if axis.step]:
        yield f"The samples were spaced by {', '.join(steps)}"
    if record.periodic:
        yield f"The domain was taken to be periodic in {' and '.join(record.periodic)}"
    if record.geometry != "cartesian":
        yield f"The geometry was {record.geometry}"
    if levels := [quantity(level, 2, record.units.get(f), f) for f, level in record.noise.items() if level]:
        yield f"The measurement noise had an estimated standard deviation of {', '.join(levels)}"
    if effects := dict.fromkeys(effect.effect for effect in record.instrument):
        yield f"The fit allowed for these effects of the instrument: {', '.join(effects)}"
    yield "Intervals have a level of 95%, hold given the chosen terms, and were propagated to first order"


def _checks(validations: Sequence[Validation]) -> Iterator[str]:
    finite = [check for check in validations if check.status != "diverged"]
    for check in finite[:1]:
        is_simulated = check.held_out is None
        how = "re-simulation" if is_simulated else "predicting samples that its field was not fitted to"
        worst = " in the worst run" * (len(validations) > 1)
        yield (
            f"The law was checked by {how}, which gave a relative error of {percent(check.error)}{worst}, "
            f"where the noise alone gives {percent(check.noise_floor)}"
        )
        if not check.conclusive:
            yield "That check was inconclusive, as the record would not have shown an error of the law"
    if len(finite) < len(validations):
        yield "A re-simulation of the law diverged"


def methods_of(model: Model, validations: Sequence[Validation] = ()) -> Methods:
    """Write the paragraph. The worst of the `validations` must come first."""
    basis = "which builds on nonparametric regression of its terms"
    cited = {f"The equation was inferred with symid {__version__}, {basis}": _VOSS}
    cited |= _ESTIMATORS["experiment" if model.record.experiment else model.record.evidence]
    first, *estimator = (f"{text} [{number}]" for number, text in enumerate(cited, 1))
    sentences = [first, *_terms(model), *estimator, *_settings(model), *_checks(validations)]
    return Methods(". ".join(sentences) + ".", list(cited.values()))
