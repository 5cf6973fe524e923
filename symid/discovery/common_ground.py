"""Hypotheses under one design and one noise, so that their misfits can be subtracted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symid.discovery.api import fit
from symid.discovery.driver import reweighed
from symid.discovery.fit import Fit
from symid.errors import InputError
from symid.inference.choices import LATENT_CAUTION
from symid.inference.hypotheses import excess_misfit, whole_estimate
from symid.inference.nomination import Nominee
from symid.inference.posterior import Posterior
from symid.latent.finalist import MOST_STEPS, Finalist
from symid.latent.source import LatentSource
from symid.model.model import Model
from symid.printable import printable
from symid.weakform.source import WeakForm

# The first weights under another design are those of a rough law.
REWEIGHINGS = 2


class Hypothesis(NamedTuple):
    name: str
    ansatz: Any
    constants: Mapping[str, Any]
    fit: Fit
    posteriors: Sequence[Posterior]
    model: Model


def _fitted(
    name: str, every: Mapping[str, Any], data: Any, constants: Mapping[str, Any], options: Mapping[str, Any]
) -> Hypothesis:
    words = set(re.findall(r"\w+", str(every[name])))
    own, others = (
        {key: one for key, one in constants.items() if key in words},
        [a for n, a in every.items() if n != name],
    )
    try:
        if every[name] is None:
            raise InputError("It needs an ansatz. symid.discover searches without one.")
        found = fit(data, every[name], constants=own, beside=others, **options)
        return Hypothesis(
            name, every[name], own, found, posteriors := found.posteriors(), found.model_of(posteriors)
        )
    except InputError as error:
        raise InputError(f"The hypothesis {printable(name)}: {error}") from None


def on_common_ground(
    data: Any, every: Mapping[str, Any], constants: Mapping[str, Any], options: Mapping[str, Any]
) -> list[Hypothesis]:
    """If one needs a latent field, all get one."""
    if unused := [name for name in constants if name not in re.findall(r"\w+", str(list(every.values())))]:
        raise InputError(f"{unused[0]} is no constant of any hypothesis.")
    found = [_fitted(name, every, data, constants, options) for name in every]
    if any(one.model.record.evidence == "latent" for one in found):
        latent = {**options, "evidence": "latent"}
        found = [
            one
            if one.model.record.evidence == "latent"
            else _fitted(one.name, every, data, constants, latent)
            for one in found
        ]
    explained = {
        frozenset(
            one.model.record.measured or [f for p in one.posteriors for f in p.law.dictionary.library.fields]
        )
        for one in found
    }
    if len(explained) > 1:
        names = " and ".join(sorted(", ".join(sorted(own)) for own in explained))
        raise InputError(
            f"The hypotheses explain different fields: {names}. Give each an equation for the same ones."
        )
    return found


def _risks(every: Sequence[Hypothesis]) -> np.ndarray:
    """Each with its own latent field, under the weights of the one that fits best.

    A true law leaves a misfit of the number of samples less the field's degrees of freedom, so these are
    added.
    """
    fields = [
        source.field for one in every if isinstance(source := one.fit.solutions[0].source, LatentSource)
    ]
    best, laws = min(fields, key=lambda field: np.sum(np.log(field.weights.variances))), []
    for one, field in zip(every, fields, strict=True):
        estimate, law = whole_estimate(one.posteriors[0]), one.posteriors[0].law
        # A finer grid would fit a little more of the noise, so laws of the same fields share one.
        is_alike = field.problem.library.lhs == best.problem.library.lhs
        field = replace(best, problem=field.problem) if is_alike else replace(field, weights=best.weights)
        field = field.with_precisions([run.precisions for run in best.runs])
        nominee = Nominee(estimate.support, law.coefficients[: law.dictionary.size])
        try:
            laws.append(Finalist.of(estimate.dictionary, estimate.prior, nominee, field, MOST_STEPS))
        except np.linalg.LinAlgError:
            raise InputError(
                f"No latent field obeys the hypothesis {printable(one.name)}. Leave it out."
            ) from None
    risks = np.array([law.found.misfit + law.found.freedom for law in laws])
    return risks / LATENT_CAUTION / (1 + laws[int(np.argmin(risks))].estimate.for_selection.discrepancy)


def _excesses(every: Sequence[Hypothesis]) -> np.ndarray:
    """Of each misfit over the number of moments, under the design of the hypothesis that fits best."""
    best = min(
        every,
        key=lambda one: (
            not one.fit.solutions[0].forces,
            max(p.diagnostics.unexplained for p in one.posteriors),
        ),
    )
    source = best.fit.solutions[0].source
    assert isinstance(source, WeakForm)
    estimates = [[whole_estimate(posterior) for posterior in one.posteriors] for one in every]
    for _ in range(REWEIGHINGS):
        estimates = [[reweighed(source, one, one.support) for one in own] for own in estimates]
    share = min(max(one.lack_of_fit / abs(one.moments.signal) for one in own) for own in estimates)
    return np.array([sum(excess_misfit(one, share) for one in own) for own in estimates])


def misfits(every: Sequence[Hypothesis]) -> np.ndarray:
    """-2 ln of the likelihood of each, up to a common constant."""
    return _risks(every) if every[0].model.record.evidence == "latent" else _excesses(every)
