"""Fills the page's template and writes it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from symid import __version__
from symid.data import as_dataset
from symid.data.writing import atomic_path
from symid.errors import InputError
from symid.model.model import Model
from symid.observation.observations import Experiment
from symid.printable import printable
from symid.report.findings import MEANINGS, NO_LAW, CheckedRun, Findings, worst_first
from symid.report.methods import methods_of
from symid.validation import Validation

Outcome = Validation | str

# Of many runs only the worst get pictures, which take about 300 kB a run.
MOST_PICTURED_RUNS = 4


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
        data: A path, Dataset or Experiment, or a list in the order of `validation`. The page says how it was
            read, and shows it if there is no validation. Only the pictured values are read.
        command: The command or code that reproduces the result.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"A report needs a Model, not a {type(model).__name__}. Use discover or closed_form."
        )
    runs = _runs(validation, data)
    with atomic_path(path) as temporary:
        temporary.write_text(_render(model, runs, command), encoding="utf-8")


def write_figures(
    model: Model,
    folder: str | os.PathLike[str],
    *,
    validation: Outcome | Sequence[Outcome] | None = None,
    data: Any = None,
) -> list[Path]:
    """Save each picture of the report as a PDF, in a folder that is made if need be. Returns their paths."""
    from symid.report import pictures

    runs = worst_first(_runs(validation, data))[:MOST_PICTURED_RUNS]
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


def _runs(validation: Any, data: Any) -> list[CheckedRun]:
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
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value, keep="\n"),
    )
    environment.filters["address"] = pictures.data_address
    runs = worst_first(runs)
    return environment.get_template("report.html").render(
        model=model,
        findings=Findings.of(model),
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
        sources=[os.path.basename(os.path.normpath(run.source)) for run in runs if run.source],
        command=command,
        no_law=NO_LAW,
        version=__version__,
    )
