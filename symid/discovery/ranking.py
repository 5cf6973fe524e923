"""The outcome of a comparison of hypotheses, and its tables."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from symid.inference.choices import WINNING_PROBABILITY
from symid.model.model import Model
from symid.model.typesetting import tabular
from symid.printable import percent, printable
from symid.symbolic.escaping import escaped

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
        return {ranked.name: ranked.model for ranked in self.models}[name]

    @property
    def winner(self) -> str | None:
        """None unless the data clearly prefers one."""
        best = self.models[0]
        return best.name if best.probability >= WINNING_PROBABILITY and best.model.status != "none" else None

    @property
    def by_forecast(self) -> list[str]:
        """The names, with the best forecast first. Those that gave none are left out."""
        errors = {
            ranked.name: ranked.forecast_error for ranked in self.models if ranked.forecast_error is not None
        }
        return sorted(errors, key=errors.__getitem__)

    @property
    def verdict(self) -> str:
        undecided = f"The data cannot tell which is best, as that takes {WINNING_PROBABILITY:.0%}."
        choice = f"The data prefers {self.winner}." if self.winner else undecided
        forecast = "".join(f" {name} has the best forecast." for name in self.by_forecast[:1])
        return f"{choice}{forecast} The chance that none of them is the whole law is {_chance(self.none)}."

    def to_dict(self) -> dict[str, Any]:
        models = [
            {
                "name": ranked.name,
                "probability": ranked.probability,
                "forecast_error": ranked.forecast_error,
                "forecast_rank": self.by_forecast.index(ranked.name) + 1
                if ranked.name in self.by_forecast
                else None,
                "status": ranked.model.status,
                "model": ranked.model.to_dict(),
            }
            for ranked in self.models
        ]
        return {"models": models, "winner": self.winner, "none": self.none, "verdict": self.verdict}

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (
                printable(ranked.name),
                _chance(ranked.probability),
                "none" if ranked.forecast_error is None else percent(ranked.forecast_error),
                ranked.model.status,
            )
            for ranked in self.models
        ]

    def latex_table(self) -> str:
        return tabular("lrrl", _HEAD, [list(map(escaped, row)) for row in self._rows()])

    def __repr__(self) -> str:
        rows = [_HEAD, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        laws = []
        for ranked in self.models:
            screen = ranked.model.screen
            laws += [printable(f"{ranked.name}: {'; '.join([*screen.law, *screen.conditions])}")]
            laws += [f"  {'; '.join(screen.entries)}"] * bool(screen.numbers)
        return "\n".join([*table, printable(self.verdict), *laws])

    def _repr_html_(self) -> str:
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in [("th", _HEAD), *(("td", row) for row in self._rows())]
        )
        verdict = html.escape(printable(self.verdict))
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table><p>{verdict}</p></div>'
