"""The numbers and the evidence of a model, rounded, as its explanation and its report show them."""

import math
import re
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from symid.data.units import displayed
from symid.model.fitted_numbers import Uncertain
from symid.model.schema import Bound, Curve, Equation, ModelRecord, Parameter
from symid.printable import percent, range_text
from symid.symbolic.printing import Digits, format_float

NO_LAW = "No law was found."
MEANINGS = {
    "identified": "",
    "ambiguous": "This law fits the data, but the data does not settle it.",
    "approximate": "This law describes the data only roughly, so judge it by its forecast.",
    "none": "No law that was tried describes the data.",
}
# Forms further down the ranking are rarely worth a look. The JSON has them all.
MOST_RUNNERS_UP = 3
# Psi is shown down to its first digit that is not a nine, within these many decimals.
PSI_DECIMALS = (4, 8)

_DECIMAL = re.compile(r"(?<![\w.])\d+\.\d+(?:e[+-]?\d+)?")


@dataclass(frozen=True)
class RoundedNumber:
    name: str
    value: str
    interval: str
    units: str


@dataclass(frozen=True)
class RoundedCurve:
    """Each of the `runners_up` has its kind and how much worse it scores, in words, and its form."""

    call: str
    kind: str
    form: str | None
    support: str
    runners_up: list[tuple[str, str]]


@dataclass(frozen=True)
class RoundedEquation:
    lhs: str
    status: str
    reason: str
    psi: str
    unexplained: str
    terms: list[RoundedNumber]
    parameters: list[RoundedNumber]
    curves: list[RoundedCurve]
    dropped: list[str]
    bounds: list[str]
    rivals: list[str]
    missing: list[str]


@dataclass(frozen=True)
class Findings:
    equations: list[RoundedEquation]
    noise: str
    notes: list[str]

    @classmethod
    def of(cls, record: ModelRecord, digits: Digits) -> Self:
        levels = ", ".join(quantity(level, 2, record.units.get(f), f) for f, level in record.noise.items())
        without = (
            "only that of the positions" if record.evidence == "steps" and record.axes else "taken as zero"
        )
        noise = f"standard deviation {levels}" if any(record.noise.values()) else without
        by_field = {equation.lhs.rpartition("_")[0]: equation for equation in record.equations}
        # The components of a vector share their evidence, which is shown once.
        stated = [
            replace(by_field.get(law.fields[0], record.equations[0]), lhs=law.lhs, terms=law.terms)
            for law in record.statements
        ]
        equations = [_equation(equation, digits) for equation in stated or record.equations]
        return cls(equations, noise, list(dict.fromkeys(record.remarks)))


def quantity(value: float, digits: int, units: str | None, name: str) -> str:
    """Format a size along an axis or of a field, as in "0.05 mm in x"."""
    return f"{value:.{digits}g} {displayed(units)}".rstrip() + f" in {name}"


def _bound(bound: Bound) -> str:
    if bound.coefficient is None or bound.share is None:
        return f"{bound.term}: any amount, as the law's own terms imitate it"
    return (
        f"{bound.term}: a coefficient up to {bound.coefficient:.2g}, or {percent(bound.share)} of the change"
    )


def rounded(text: str, digits: Digits) -> str:
    """Give the numbers in a text the digits that they have in the printed equation."""
    return _DECIMAL.sub(lambda number: format_float(float(number[0]), digits), text)


def _equation(record: Equation, digits: Digits) -> RoundedEquation:
    return RoundedEquation(
        **{key: getattr(record, key) for key in ("lhs", "status", "reason", "dropped", "rivals", "missing")},
        bounds=list(map(_bound, sorted(record.bounds, key=lambda bound: -(bound.share or math.inf)))),
        psi=_psi(record.psi),
        unexplained=percent(record.unexplained),
        terms=[rounded_number(term.called(rounded(term.term, digits))) for term in record.terms],
        parameters=list(map(rounded_number, [*record.parameters, *random_force_of(record)])),
        curves=[_curve(curve, digits) for curve in record.curves],
    )


def random_force_of(record: Equation) -> list[Parameter]:
    if not (force := record.random_force):
        return []
    digits = Uncertain(force.strength, force.interval[1] - force.strength).digits
    return [Parameter("random force", force.strength, force.interval, digits, force.units)]


def reported_forces(record: ModelRecord) -> list[Parameter]:
    """The random forces, without the noise in a density of tracks, which follows from their number."""
    forced = (e for e in record.equations if e.random_force)
    kept = (e for e in forced if not (record.is_of_tracks and e.random_force and e.random_force.conserved))
    is_only = len(record.equations) == 1
    return [
        force if is_only else replace(force, name=f"{force.name} in {equation.lhs}")
        for equation in kept
        for force in random_force_of(equation)
    ]


def rounded_number(number: Parameter) -> RoundedNumber:
    """The ends of the interval show two digits of its half-width."""
    (low, high), value = map(float, number.interval), format_float(float(number.value), number.digits)
    ends = (format_float(end, Uncertain(end, math.inf, (high - low) / 20).digits) for end in (low, high))
    interval = " to ".join(ends if low < high else [value] * 2)
    return RoundedNumber(number.name, value, interval, displayed(number.units))


def _psi(psi: float) -> str:
    fewest, most = PSI_DECIMALS
    decimals = math.ceil(-math.log10(max(1 - psi, 10.0**-most))) + 1
    return f"{psi:.{min(max(decimals, fewest), most)}f}"


def _curve(record: Curve, digits: Digits) -> RoundedCurve:
    ranked, argument = record.alternatives, rounded(record.argument, digits)
    chosen = next((other for other in ranked if other.kind == record.kind), None)
    others = [other for other in ranked if other is not chosen]
    return RoundedCurve(
        call=f"{record.name}({argument})",
        kind=record.kind,
        form=record.form and rounded(record.form, digits),
        support=f"{argument} from {range_text(record.support[0], record.support[1])}",
        runners_up=[
            (f"{other.kind}, score {other.score - (chosen or ranked[0]).score:+.3g}", other.form)
            for other in others[:MOST_RUNNERS_UP]
        ],
    )
