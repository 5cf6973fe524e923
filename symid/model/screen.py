"""A model on one screen: its law, numbers and verdict, how well it predicts, and a next step."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from math import floor, isclose, log10
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from symid.data.units import displayed
from symid.model.derivation import UNSUPPORTED, with_interval
from symid.model.findings import NO_LAW, reported_forces, rounded
from symid.model.fitted_numbers import Uncertain
from symid.model.law_constants import LawConstant
from symid.model.schema import Forecast, ModelRecord, Parameter
from symid.model.textbook import Line
from symid.printable import WIDTH, lines_within, percent, printable, wrapped
from symid.symbolic.printing import Digits, to_text

# The lines for one equation, and those for each further one.
LINES, LINES_PER_EQUATION = 15, 4
# The prediction and the next step always have a line.
FEWEST_REMARKS, MOST_RIVALS = 2, 2
# Where a free curve is given in numbers, as shares of the range that the data supports.
SAMPLED_SHARES = (0.1, 0.5, 0.9)
TOO_SMALL = "What the law misses is too small to measure."


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)[0]


def _packed(entries: Sequence[str], width: int) -> list[str]:
    """Put as many entries on each line as fit there, and break none."""
    unbreakable = "; ".join(entry.replace(" ", "\0") for entry in entries)
    lines = textwrap.wrap(unbreakable, width - 2, break_long_words=False, break_on_hyphens=False)
    return ["  " + line.replace("\0", " ") for line in lines]


def _term_numbers(
    record: ModelRecord, lines: Sequence[Line], constants: Sequence[LawConstant], digits: Digits
) -> Iterator[Parameter]:
    """Name each fitted number of these lines in words, with its equation if there are several."""
    for equation, terms in lines:
        is_only = len(record.statements or record.equations) == 1 and equation.lhs.is_Derivative
        place = "" if is_only else f" in {to_text(equation.lhs, record.scope.with_eliminated)}"
        for term in terms:
            constant = next((constant for constant in constants if constant.term is term), None)
            namesakes = (p.name for p in record.parameters.values() if isclose(p.value, term.coefficient))
            number = constant.number if constant else term.called(next(namesakes, ""))
            if constant and constant.meaning:
                title = f"{constant.meaning} {number.name}"
            elif term.term == "1":
                title = f"constant term {number.name}{place}"
            else:
                title = f"coefficient {number.name} of {rounded(term.term, digits)}{place}"
            yield replace(number, name=" ".join(title.split()))


def _curve_numbers(record: ModelRecord) -> Iterator[Parameter]:
    """Sample each curve that has no closed form at a few round values of its argument."""
    for curve in {c.name: c for e in record.equations for c in e.curves if not c.form}.values():
        if np.all(np.multiply(curve.low, curve.high) <= 0):  # its band holds zero throughout
            continue
        low, high = curve.support
        decimals = 1 - floor(log10((high - low) / 4 or 1))
        for place in np.round(low + (high - low) * np.array(SAMPLED_SHARES), decimals).tolist():
            value, *ends = (
                float(np.interp(place, curve.at, y)) for y in (curve.value, curve.low, curve.high)
            )
            digits = Uncertain(value, ends[1] - value).digits
            yield Parameter(f"{curve.name}({place + 0:g})", value, ends, digits, curve.units)


def reported_numbers(
    record: ModelRecord, lines: Sequence[Line], constants: Sequence[LawConstant], digits: Digits
) -> list[Parameter]:
    """List each fitted number once: the user's constants in their order, those of `lines`, and others."""
    words, parameters = re.findall(r"\w+", " ".join(record.ansatz)), list(record.parameters.values())
    combined = {word for p in parameters if not p.name.isidentifier() for word in re.findall(r"\w+", p.name)}
    # A constant that the data gives only in a combination, as k in k/c, has no value to show.
    parameters = [p for p in parameters if not (p.name in combined and p.interval[0] < 0 < p.interval[1])]
    named = [p for p in parameters if record.ansatz and "." not in p.name]
    numbers = sorted(named, key=lambda p: words.index(p.name) if p.name in words else len(words))
    for group in (list(_term_numbers(record, lines, constants, digits)), parameters):
        numbers += [new for new in group if not any(isclose(abs(new.value), abs(n.value)) for n in numbers)]
    return [*numbers, *_curve_numbers(record), *reported_forces(record)]


class Screen(NamedTuple):
    """What is shown of a model.

    Attributes:
        law, conditions: Its equations, and any walls and initial state, as text.
        numbers: The constants by name, and the coefficients by their term.
        dropped: The summands of a declared law that the data does not support.
    """

    record: ModelRecord
    law: list[str]
    conditions: list[str]
    numbers: list[Parameter]
    dropped: list[str]

    @property
    def height(self) -> int:
        return LINES + LINES_PER_EQUATION * (len(self.record.equations) - 1)

    @property
    def entries(self) -> list[str]:
        """Each number with its interval and its unit."""
        texts = (
            f"{n.name} = {with_interval(n.value, n.interval)} {displayed(n.units)}" for n in self.numbers
        )
        return [printable(text.rstrip()) for text in texts]

    def _number_lines(self, room: int, width: int) -> list[str]:
        """Give each number a line, or pack them if there is no room for that."""
        entries = self.entries
        entries[:1] = [f"{entry}   (95% interval{'s' * (len(entries) > 1)})" for entry in entries[:1]]
        entries += [printable(f"{name} = {value:g} (fixed)") for name, value in self.record.fixed.items()]
        lines = [f"  {entry}" for entry in entries] if len(entries) <= room else _packed(entries, width)
        return (
            lines
            if len(lines) <= max(room, 1)
            else [*lines[: max(room - 1, 0)], "  The explanation has all numbers."]
        )

    def result(self, room: int, width: int = WIDTH) -> list[str]:
        """The law, its numbers and its verdict, in at most `room` lines if its equations leave that."""
        verdict = wrapped(f"{self.record.status}: {first_sentence(self.record.reason)}", width)
        law = list(map(printable, self.law))
        if self.record.status == "none":
            return [NO_LAW, *verdict, *(f"Best attempt, not to be used: {line}" for line in law)]
        law += _packed(list(map(printable, self.conditions)), width)
        return [*law, *self._number_lines(room - len(law) - len(verdict), width), *verdict]

    def remarks(self, prediction: str, step: str, room: int, width: int = WIDTH) -> list[str]:
        """How well it predicts, as many notes as there is `room` for, and the next step."""
        record, lines = self.record, wrapped(prediction, width)
        notes = [f"Dropped, as the data does not support it: {', '.join(self.dropped)}"] * bool(self.dropped)
        rivals = (f"A close rival: {rival}" for e in record.equations for rival in e.rivals)
        notes += [rival for rival in rivals if len(rival) <= width and record.status != "none"][:MOST_RIVALS]
        notes += [
            n for n in dict.fromkeys(record.remarks) if not (self.dropped and n.startswith(UNSUPPORTED))
        ]
        return [*lines, *lines_within(notes, room - len(lines) - 1, width), printable(step)]


def describe_prediction(record: ModelRecord, forecast: Forecast | None = None) -> str:
    """Say how well a law predicts: by its re-simulation, or else by what its fit left unexplained."""
    if forecast := forecast or record.forecast:
        # The error of a density is all noise. Tracks are judged by their statistics.
        return str(replace(forecast, error=None) if record.is_of_tracks else forecast)
    if record.status == "none" or record.covariance is None:
        return ""
    share = record.unexplained
    if record.evidence in ("weak", "latent", "increments"):
        left = f"{percent(share)} of the rate of change is" if share else "Only noise is"
        size = f"{left} left unexplained." if share or record.status != "approximate" else TOO_SMALL
        return f"{size} Validation would show how well the law predicts."
    if not share:
        return "Its prediction follows the record to within the noise."
    return f"Its prediction misses {percent(share)} of the change, beyond the noise." * (
        percent(share) not in record.reason
    )
