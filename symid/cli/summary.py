"""A model and its validations as blocks of text for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence

from symid.model.model import Model
from symid.printable import printable
from symid.report.findings import NO_LAW, CheckedRun, Findings, RoundedCurve, RoundedEquation, RoundedNumber

# Prose is hard to read in lines outside these lengths, whatever the terminal's width.
NARROWEST, WIDEST = 40, 110
# The built-in ansatz drops dozens of terms. The report and the JSON list them all.
MOST_DROPPED, MOST_BOUNDS = 12, 3
INDENT = "  "


def headline(model: Model) -> str:
    """The equations with their status. An equation is never broken, so that it can be copied."""
    verdict = _prose(f"{model.status}: {model.reason}")
    if model.status == "none":
        return "\n".join(
            [NO_LAW, verdict, *(f"Best attempt, not to be used: {line}" for line in model.text())]
        )
    return "\n".join([*model.text(), verdict])


def model_summary(model: Model) -> list[str]:
    findings, blocks = Findings.of(model), [headline(model)]
    for equation in findings.equations if model.status != "none" else ():
        if len(findings.equations) > 1:
            blocks.append(_prose(f"Equation for {equation.lhs} is {equation.status}: {equation.reason}"))
        blocks += _equation_blocks(equation)
    return [*blocks, "\n".join([_prose(f"Noise: {findings.noise}"), *_listed("Notes", findings.notes)])]


def validation_summary(run: CheckedRun, named: bool) -> str:
    if check := run.validation:
        lines = [_prose(check.headline), *(_prose(detail, INDENT) for detail in check.details)]
    else:
        lines = [_prose(f"Not re-simulated: {run.outcome}")]
    return "\n".join([f"{printable(run.source)}:", *lines] if named else lines)


def _equation_blocks(equation: RoundedEquation) -> list[str]:
    dropped = equation.dropped[:MOST_DROPPED]
    if more := len(equation.dropped) - len(dropped):
        dropped = [*dropped, f"and {more} more"]
    evidence = [
        *_listed("Rivals that fit about as well", equation.rivals, wrap=False),
        *([_prose(f"Missing from the ansatz: {', '.join(equation.missing)}")] if equation.missing else []),
        *([_prose(f"Dropped: {', '.join(dropped)}")] if dropped else []),
        *_listed("The most that could be hiding", equation.bounds[:MOST_BOUNDS]),
        f"Psi = {equation.psi}; change left unexplained beyond the noise: {equation.unexplained}",
    ]
    tables = [
        _table("term", "coefficient", equation.terms),
        _table("parameter", "value", equation.parameters),
    ]
    return [*tables, *map(_curve_block, equation.curves), "\n".join(evidence)]


def _table(name: str, value: str, numbers: Sequence[RoundedNumber]) -> str:
    if not numbers:
        return ""
    rows = [
        (name, value, "95% interval"),
        *((printable(n.name), n.value, printable(f"{n.interval}   {n.units}".rstrip())) for n in numbers),
    ]
    left, middle = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{INDENT}{row[0]:<{left}}   {row[1]:>{middle}}   {row[2]}" for row in rows)


def _curve_block(curve: RoundedCurve) -> str:
    lines = [
        f"{curve.call} = {curve.form}" if curve.form else f"{curve.call} has no good closed form",
        f"{INDENT}{curve.kind}, supported for {curve.support}",
        *(f"{INDENT}runner-up ({standing}): {form}" for standing, form in curve.runners_up),
    ]
    return "\n".join(INDENT + printable(line) for line in lines)


def _listed(title: str, items: Iterable[str], wrap: bool = True) -> list[str]:
    lines = [_prose(item, INDENT) if wrap else INDENT + printable(item) for item in items]
    return [f"{title}:", *lines] if lines else []


def _prose(text: str, indent: str = "") -> str:
    width = min(max(shutil.get_terminal_size((WIDEST, 0)).columns, NARROWEST), WIDEST)
    return textwrap.fill(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent + INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )
