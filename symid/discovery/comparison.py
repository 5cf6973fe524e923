"""Several ansätze on the same data: their probabilities, and their forecasts of what was held out."""

import html
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, softmax

from symid.discovery.api import fit
from symid.discovery.common_ground import Hypothesis, misfits, on_common_ground
from symid.errors import InputError
from symid.inference.choices import WINNING_PROBABILITY
from symid.inference.hypotheses import cost_of, log_odds_against
from symid.model.model import Model
from symid.model.typesetting import tabular
from symid.printable import percent, printable
from symid.symbolic.escaping import escaped
from symid.threads import one_blas_thread
from symid.validation.hold_out import HELD_SHARE

# Each hypothesis takes a fit, and lends its terms to all others as instruments.
MOST_HYPOTHESES = 12
# A shorter record is not cut for a forecast. A latent field then holds out samples by itself.
FEWEST_FRAMES = 15
_HEAD = ("Hypothesis", "Probability", "Forecast error", "Status")


@dataclass(frozen=True)
class Ranked:
    """`probability` is given that one of the hypotheses is true.

    `forecast_error` is relative, on held-out data.
    """

    name: str
    probability: float
    forecast_error: float | None
    model: Model


def _chance(probability: float) -> str:
    """The odds are known no better than this."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


@dataclass(frozen=True, repr=False)
class Comparison:
    """The `models`, most probable first, and the probability that `none` of them is the law.

    `comparison["name"]` is that hypothesis as a `Model`.
    """

    models: Sequence[Ranked]
    none: float

    def __getitem__(self, name: str) -> Model:
        return {one.name: one.model for one in self.models}[name]

    @property
    def winner(self) -> str | None:
        """None unless the data clearly prefers one."""
        best = self.models[0]
        return best.name if best.probability >= WINNING_PROBABILITY and best.model.status != "none" else None

    @property
    def by_forecast(self) -> list[str]:
        """The names, with the best forecast first. Those that gave none are left out."""
        errors = {one.name: one.forecast_error for one in self.models if one.forecast_error is not None}
        return sorted(errors, key=errors.__getitem__)

    @property
    def verdict(self) -> str:
        choice = f"The data prefers {self.winner}." if self.winner else "The data cannot tell which is best."
        forecast = "".join(f" {name} has the best forecast." for name in self.by_forecast[:1])
        return f"{choice}{forecast} The chance that none of them is the whole law is {_chance(self.none)}."

    def to_dict(self) -> dict[str, Any]:
        models = [
            {
                "name": one.name,
                "probability": one.probability,
                "forecast_error": one.forecast_error,
                "forecast_rank": self.by_forecast.index(one.name) + 1
                if one.name in self.by_forecast
                else None,
                "status": one.model.status,
                "model": one.model.to_dict(),
            }
            for one in self.models
        ]
        return {"models": models, "winner": self.winner, "none": self.none, "verdict": self.verdict}

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (
                printable(one.name),
                _chance(one.probability),
                "none" if one.forecast_error is None else percent(one.forecast_error),
                one.model.status,
            )
            for one in self.models
        ]

    def latex_table(self) -> str:
        return tabular("lrrl", _HEAD, [list(map(escaped, row)) for row in self._rows()])

    def __repr__(self) -> str:
        rows = [_HEAD, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        laws = [f"{printable(one.name)}: {'; '.join(one.model.text())}" for one in self.models]
        return "\n".join([*table, printable(self.verdict), *laws])

    def _repr_html_(self) -> str:
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", _HEAD), *(("td", row) for row in self._rows())]
        )
        verdict = html.escape(printable(self.verdict))
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table><p>{verdict}</p></div>'


def _forecast_error(hypothesis: Hypothesis, options: Mapping[str, Any]) -> float | None:
    """The root mean square over the runs. On a grid, the law is fitted again without the last frames."""
    model, runs, errors = hypothesis.model, list(hypothesis.fit.experiment.records), []
    walls = {key: options[key] for key in ("boundary",) if options.get(key) is not None}
    spans: list[dict[str, Any]] = [{}] * len(runs)
    with suppress(InputError):
        if all(run.sizes.get("t", 0) >= FEWEST_FRAMES for run in runs):
            cuts = [round((1 - HELD_SHARE) * run.sizes["t"]) for run in runs]
            parts = [run.isel(t=slice(cut)) for run, cut in zip(runs, cuts, strict=True)]
            model = fit(
                parts, hypothesis.ansatz, **_without_reading(options), constants=hypothesis.constants
            ).closed_form()
            spans = [{"span": tuple(run["t"].values[[cut, -1]])} for run, cut in zip(runs, cuts, strict=True)]
        for run, span in zip(runs, spans, strict=True):
            check = model.validate(run, **walls, **span)
            errors.append(check.error if check.status != "diverged" else np.nan)
    return (
        float(np.sqrt(np.mean(np.square(errors))))
        if len(errors) == len(runs) and np.isfinite(errors).all()
        else None
    )


def _without_reading(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that still apply to records that were read and calibrated."""
    kept = ("periodic", "vectors", "geometry", "steady_force", "accuracy", "evidence", "boundary")
    return {key: options[key] for key in kept if key in options}


@one_blas_thread()
def compare(
    data: Any, hypotheses: Mapping[str, Any], *, constants: Mapping[str, Any] | None = None, **options: Any
) -> Comparison:
    """Rank ansätze, given by name, on the same data. Each is fitted whole: no constant is dropped.

    `constants` apply to each ansatz that has them. The other options are those of `fit`.
    """
    if not (isinstance(hypotheses, Mapping) and 2 <= len(hypotheses) <= MOST_HYPOTHESES):
        raise InputError(
            f"Give from 2 to {MOST_HYPOTHESES} hypotheses by name, "
            'as in {"Fisher": "u_t = ...", "porous": "u_t = ..."}.'
        )
    every = on_common_ground(
        data, {str(name): own for name, own in hypotheses.items()}, constants or {}, options
    )
    scores = misfits(every) + [sum(map(cost_of, one.posteriors)) for one in every]
    probabilities = softmax(-scores / 2)
    ranked = [
        Ranked(one.name, float(probability), _forecast_error(one, options), one.model)
        for one, probability in zip(every, probabilities, strict=True)
    ]
    best = int(np.argmin(scores))
    against = logsumexp(list(map(log_odds_against, every[best].posteriors))) + np.log(probabilities[best])
    return Comparison([ranked[place] for place in np.argsort(scores, kind="stable")], float(expit(against)))
