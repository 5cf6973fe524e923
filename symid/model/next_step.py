"""The one thing that is most worth doing with a result, as an option or a call that can be pasted."""

import json
import shlex
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from symid.data.units import COUNTS
from symid.model.schema import ModelRecord
from symid.symbolic.geometry import radius_in
from symid.symbolic.printing import to_text

# A longer ansatz would not fit on a line.
LONGEST_ANSATZ = 90


class Step(NamedTuple):
    """A purpose, such as "To see why", and how to reach it in Python and on the command line."""

    purpose: str
    in_python: str
    in_shell: str


EXPLAIN = Step("To see why", "print(model.explain())", "--explain")
PUBLISH = Step(
    "For figures and LaTeX", 'symid.report.write_report(model, "report.html")', "--report report.html"
)


def _quoted(value: str) -> str:
    return f'"{value}"' if not set(value) & set('"$`\\!') else shlex.quote(value)


def _with_options(purpose: str, **options: str) -> Step:
    return Step(
        purpose,
        ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items()),
        " ".join(f"--{name} {_quoted(value)}" for name, value in options.items()),
    )


def _wider_ansatz(record: ModelRecord) -> str:
    """Add to each declared equation the terms that its fit called for, each with a new constant."""
    names = (name for n in count(1) if (name := f"k{n}") not in " ".join(record.ansatz))
    missing = {equation.lhs: equation.missing for equation in record.equations}
    equations = []
    ansatz, scope = record.declared
    for text, equation in zip(record.ansatz, ansatz, strict=True):
        terms = missing.get(to_text(equation.lhs, scope), [])[:2]
        products = (
            f"{next(names)}*({term})" if " + " in term or " - " in term else f"{next(names)}*{term}"
            for term in terms
        )
        equations.append(" + ".join([text, *(product.removesuffix("*1") for product in products)]))
    return "; ".join(equations).replace("= 0 + ", "= ")


def _ansatz_to_try(record: ModelRecord, law: Callable[[], list[str]]) -> tuple[str, str]:
    """Return a purpose and an ansatz, which is empty if none suggests itself."""
    if record.ansatz:
        wider = _wider_ansatz(record)
        return "To add what is missing", wider * (wider != "; ".join(record.ansatz))
    if record.status == "none":
        laws = (f"{name}_t = D*laplacian({name}) + f({name})" for name in record.fields)
        has_laplacian = bool(record.axes) and len(record.fields) == 1 and record.geometry != "radial"
        return "To fit a law that you expect", next(laws) * has_laplacian
    is_plain = not (record.vectors or record.hidden or any(equation.rivals for equation in record.equations))
    equations = law() if is_plain and record.geometry != "sphere" else []
    return "To fit a form of your own, start from", "; ".join(equations)


def next_step(record: ModelRecord, law: Callable[[], list[str]]) -> Step:
    """Suggest a remedy for a law in doubt, and for a settled one its units, or else its report.

    `law` gives the equations with names for their numbers.
    """
    if record.status == "identified":
        counted = [axis for axis, points in record.grid.items() if points.units in COUNTS]
        steps = ",".join(f"{axis}=1" for axis in counted)
        return _with_options("For physical units, give your steps", spacing=steps) if counted else PUBLISH
    purpose, ansatz = _ansatz_to_try(record, law)
    is_usable = (
        record.covariance and (record.ansatz or not record.experiment) and 0 < len(ansatz) <= LONGEST_ANSATZ
    )
    if not is_usable:
        return EXPLAIN
    # A search finds the geometry along a radius, but an ansatz must be told.
    is_found = radius_in(tuple(record.axes)) and not record.ansatz and record.geometry != "radial"
    return _with_options(purpose, ansatz=ansatz, **{"geometry": record.geometry} if is_found else {})
