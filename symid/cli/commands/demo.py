"""`symid demo`: the paper's first example, from generating the data to re-simulating the equation."""

from argparse import Namespace

from symid.cli.console import Console
from symid.cli.delivery import deliver
from symid.cli.outputs import check_outputs
from symid.cli.summary import show_remarks, show_result
from symid.data import as_dataset
from symid.discovery.api import fit
from symid.observation.observations import Experiment
from symid.progress import stage
from symid.report.runs import check_run
from symid.symbolic.builders import derivatives, transformations
from symid.systems import paper_swift_hohenberg

PAPER_OPERATORS = [*derivatives("u", "xy", 4), "u*u_x", "u*u_y", "u_x*u_y"]


def run(options: Namespace, console: Console) -> None:
    check_outputs({"--save": options.save, "--report": options.report})
    with stage("Generating the data"):
        data = as_dataset(paper_swift_hohenberg())
    console.say(
        "Three generated frames of the Swift-Hohenberg equation\n"
        f"  {data.attrs['understood']}\n"
        f"  The truth, which the fit is not told: {data.attrs['equation']}"
    )
    experiment = Experiment.of(data, periodic=("x", "y"))
    with stage(f"Fitting {len(PAPER_OPERATORS)} transformations"):
        fitted = fit(experiment, transformations("u_t", PAPER_OPERATORS, free_lhs=True))
        rows = [
            f"  {curve.term:<16} slope {curve.slope:z8.4f}{'' if curve.kept else '   redundant'}"
            for curve in fitted.transformations.values()
        ]
    console.say("\n".join([f"An unknown curve for each operator gives Psi = {fitted.psi:.6f}", *rows]))
    with stage("Choosing closed forms"):
        model = fitted.select().closed_form()
    show_result(model, console)
    runs = [check_run(model, experiment)]
    show_remarks(model, runs, options, console)
    deliver(model, runs, options, console)
