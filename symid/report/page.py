"""Fills the page's template and writes it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from symid import __version__
from symid.data import as_dataset
from symid.data.writing import atomic_path
from symid.errors import InputError
from symid.model.findings import MEANINGS, NO_LAW, rounded_number
from symid.model.model import Model
from symid.model.schema import Forecast, ModelRecord
from symid.model.screen import describe_prediction
from symid.observation.observations import Experiment
from symid.printable import printable
from symid.progress import entry_point
from symid.report.methods import methods_of
from symid.report.runs import CheckedRun, check_run, file_name, worst_first
from symid.validation import Validation

Outcome = Validation | str

# Of many runs only the worst get pictures, which take about 300 kB a run.
MOST_PICTURED_RUNS = 4


@entry_point("Writing the report")
def write_report(
    model: Model,
    path: str | os.PathLike[str],
    *,
    validation: Outcome | Sequence[Outcome] | None = None,
    data: Any = None,
    command: str | None = None,
) -> None:
    """Write one self-contained HTML page. If that fails, an existing file stays whole.

    Args:
        model: One that was loaded from a file has no fit, so its curves are drawn without the data's density.
        validation: What `model.validate` gave, or a sentence on why it was not run. A list for several runs.
            With neither this nor `data`, a model is validated on the record to which it was fitted.
        data: A path, Dataset or Experiment, or a list in the order of `validation`. The page says how it was
            read, and shows it if there is no validation. Only the pictured values are read.
        command: The command or code that reproduces the result.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"A report needs a Model, not a {type(model).__name__}. Use discover or closed_form."
        )
    runs = _runs(model, validation, data)
    with atomic_path(path) as temporary:
        temporary.write_text(_render(model, runs, command), encoding="utf-8")


@entry_point("Drawing")
def write_figures(
    model: Model,
    folder: str | os.PathLike[str],
    *,
    validation: Outcome | Sequence[Outcome] | None = None,
    data: Any = None,
) -> list[Path]:
    """Save each picture of the report as a PDF, in a folder that is made if need be. Returns their paths."""
    from symid.report import pictures

    runs = worst_first(_runs(model, validation, data))[:MOST_PICTURED_RUNS]
    groups = {
        "function": pictures.of_functions(model),
        "field": pictures.of_latent_fields(model),
        "region": pictures.of_region(model, runs),
        "delay": pictures.of_delays(model),
        "forecast": [panel for run in runs for panel in pictures.of_run(run)],
    }
    files = {
        Path(folder, f"{kind}{n}.pdf"): panel
        for kind, panels in groups.items()
        for n, panel in enumerate(panels, 1)
    }
    try:
        Path(folder).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {os.fspath(folder)}: {error.strerror}.") from None
    for path, panel in files.items():
        with atomic_path(path) as temporary:
            temporary.write_bytes(pictures.rendered(panel, "pdf"))
    return list(files)


def _runs(model: Model, validation: Any, data: Any) -> list[CheckedRun]:
    if validation is None and data is None and (fitted := model.experiment):
        return [check_run(model, replace(fitted, runs=(run,))) for run in fitted.runs]
    data = data.records if isinstance(data, Experiment) else data
    outcomes, records = (
        [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        for given in (validation, data)
    )
    if not all(isinstance(outcome, Validation | str) for outcome in outcomes):
        raise InputError("validation= takes what model.validate(data) returns, or a list of them.")
    if outcomes and records and len(outcomes) != len(records):
        raise InputError(
            f"There are {len(records)} records for {len(outcomes)} validations. Give one for each."
        )
    count = max(len(outcomes), len(records), 1)
    datasets = [None if record is None else as_dataset(record) for record in records or [None] * count]
    return list(map(CheckedRun, datasets, outcomes or ["The report was given no validation."] * count))


def _as_shown(paths: Sequence[str], value: Any) -> Any:
    """Make a value of the page printable, and take the folders out of any of these paths in it."""
    if hasattr(value, "__html__"):
        return value
    text = str(value)
    for path in (path for path in paths if os.path.isabs(path) or os.path.exists(path)):
        text = text.replace(path, file_name(path))
    return printable(text, keep="\n")


def _walls(record: ModelRecord) -> Iterator[str]:
    """Describe the walls that are no equations of a described experiment."""
    for axis in record.periodic if record.is_of_tracks else record.wrapping:
        yield f"{axis} was taken to be periodic{'' if axis in record.periodic else ', as the record shows'}."
    for axis, by_field in record.walls.items():
        for name, walls in by_field.items():
            for wall in walls:
                quantity = f"{name}_{axis}" if wall.kind == "neumann" else name
                condition = "follows the data" if wall.kind == "data" else f"= {wall.value:g}"
                yield f"{quantity} {condition} at the wall by {axis} = {wall.place:g}, as was declared."


def _render(model: Model, runs: list[CheckedRun], command: str | None) -> str:
    # The terminal summary shares this package, and should not wait for matplotlib.
    import jinja2

    from symid.report import pictures, typesetting

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("symid.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=partial(_as_shown, [run.source.rsplit(", run ", 1)[0] for run in runs if run.source]),
    )
    environment.filters["address"] = pictures.data_address
    runs = worst_first(runs)
    return environment.get_template("report.html").render(
        model=model,
        findings=model.findings,
        formulas=typesetting.formulas(model),
        meaning=MEANINGS[model.status],
        methods=methods_of(model, [run.validation for run in runs if run.validation]),
        functions=pictures.of_functions(model),
        transformations=pictures.of_transformations(model),
        redundant=pictures.of_redundant_terms(model),
        latent_fields=pictures.of_latent_fields(model),
        region=pictures.of_region(model, runs),
        delays=pictures.of_delays(model),
        runs=[(run, pictures.of_run(run) if n < MOST_PICTURED_RUNS else []) for n, run in enumerate(runs)],
        sources=list(dict.fromkeys(run.name for run in runs if run.name)),
        numbers=list(map(rounded_number, model.screen.numbers)),
        prediction=describe_prediction(
            model.record, Forecast.of(worst) if (worst := runs[0].validation) else None
        ),
        walls=list(_walls(model.record)),
        command=command,
        no_law=NO_LAW,
        version=__version__,
    )
