"""All that a model knows of itself, as text: its numbers, its evidence, its search and its checks."""

from collections.abc import Iterable, Iterator, Sequence

from symid.model.findings import Findings, RoundedCurve, RoundedEquation, RoundedNumber
from symid.model.schema import ModelRecord
from symid.printable import printable

_NOT_SAVED = ["None were saved with this model."]


def explanation(
    record: ModelRecord, law: Sequence[str], in_numbers: Sequence[str], findings: Findings
) -> str:
    """Explain a model, whose law is given as lines of text: as it was written, and in numbers."""
    lines = [*law, *_listed("In numbers", (line for line in in_numbers if line not in law))]
    lines.append(f"{record.status}: {record.reason}")
    for equation in findings.equations:
        lines += ["", f"The equation for {equation.lhs}, term by term:", *_evidence(equation)]
    lines += ["", f"Noise: {findings.noise}", *_listed("Notes", findings.notes), ""]
    lines += _listed(
        "Decisions", [f"{n}. {text}" for n, text in enumerate(record.decisions, 1)] or _NOT_SAVED
    )
    for stored in record.equations:
        title = f"Checks of the equation for {stored.lhs}, which is {stored.status}"
        lines += _listed(title, list(map(str, stored.checks)) or _NOT_SAVED)
    return "\n".join(map(printable, lines))


def _evidence(equation: RoundedEquation) -> Iterator[str]:
    yield from _table("term", "coefficient", equation.terms)
    yield from _table("parameter", "value", equation.parameters)
    for curve in equation.curves:
        yield from _curve_lines(curve)
    yield from _listed("Rivals that fit about as well", equation.rivals)
    for title, terms in (("Missing from the ansatz", equation.missing), ("Dropped", equation.dropped)):
        yield from [f"{title}: {', '.join(terms)}"] * bool(terms)
    yield from _listed("The most that could be hiding", equation.bounds)
    yield f"Psi = {equation.psi}; change left unexplained beyond the noise: {equation.unexplained}"


def _table(name: str, value: str, numbers: Sequence[RoundedNumber]) -> list[str]:
    rows = [(name, value, "95% interval"), *((n.name, n.value, f"{n.interval}   {n.units}") for n in numbers)]
    left, middle = (max(len(row[column]) for row in rows) for column in (0, 1))
    return [f"  {row[0]:<{left}}   {row[1]:>{middle}}   {row[2]}".rstrip() for row in rows if numbers]


def _curve_lines(curve: RoundedCurve) -> list[str]:
    return [
        f"  {curve.call} = {curve.form}" if curve.form else f"  {curve.call} has no good closed form",
        f"    {curve.kind}, supported for {curve.support}",
        *(f"    runner-up ({standing}): {form}" for standing, form in curve.runners_up),
    ]


def _listed(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"  {item}" for item in items]
    return [f"{title}:", *lines] if lines else []
