"""A model and its validations as lines for a terminal."""

from argparse import Namespace
from collections.abc import Sequence

from symid.cli.console import Console
from symid.model.model import Model
from symid.model.next_step import EXPLAIN, PUBLISH
from symid.model.schema import Forecast
from symid.model.screen import FEWEST_REMARKS, describe_prediction
from symid.printable import printable, wrapped
from symid.report.runs import CheckedRun, worst_first


def _lines_left(model: Model, console: Console) -> int:
    """Count the lines that are left on the screen, less one for the files that are written."""
    return model.screen.height - console.lines - 1


def show_result(model: Model, console: Console) -> None:
    """Print the law, its numbers and its verdict. An equation is never broken, so that it can be copied."""
    console.say(
        "\n".join(model.screen.result(_lines_left(model, console) - 1 - FEWEST_REMARKS, console.width))
    )


def show_remarks(model: Model, runs: Sequence[CheckedRun], options: Namespace, console: Console) -> None:
    """Print how well the law predicts its worst run, the notes that fit, and a step that is not yet taken."""
    worst = worst_first(runs)[0]
    if worst.validation:
        prediction = describe_prediction(model.record, Forecast.of(worst.validation))
        prediction += f" Worst of {len(runs)} runs." * (len(runs) > 1)
    else:
        is_wanted = model.status != "none" and not getattr(options, "no_validate", False)
        prediction = f"Not re-simulated: {worst.outcome}" if is_wanted else describe_prediction(model.record)
    step = model.next_step
    is_taken = {EXPLAIN: getattr(options, "explain", True), PUBLISH: options.report or options.figures}.get(
        step
    )
    advice = "" if is_taken else f"{step.purpose}: {step.in_shell}"
    console.add(
        *filter(None, model.screen.remarks(prediction, advice, _lines_left(model, console), console.width))
    )


def show_validations(runs: Sequence[CheckedRun], console: Console) -> None:
    """Print the validation of each run in full."""
    for run in runs:
        lines = [f"{printable(run.source)}:"] * (len(runs) > 1)
        lines += wrapped(
            run.validation.headline if run.validation else f"Not re-simulated: {run.outcome}", console.width
        )
        for detail in run.validation.details if run.validation else ():
            lines += wrapped(detail, console.width, "  ")
        console.say("\n".join(lines))
