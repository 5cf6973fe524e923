"""`symid compare`: several hypotheses on the same files."""

from argparse import Namespace
from collections.abc import Sequence

from symid.cli.console import Console
from symid.cli.declarations import read_constants, read_vectors, with_controls
from symid.cli.edges import periodic_axes, read_edges, read_experiment
from symid.cli.reading import read_files, read_instrument
from symid.data import as_runs
from symid.discovery.comparison import compare
from symid.errors import InputError
from symid.observation.scoping import scope_of
from symid.printable import printable
from symid.progress import stage


def _hypotheses(texts: Sequence[str]) -> dict[str, str]:
    """Split each "name: ansatz" at its last colon, as no ansatz has one. The default name is its number."""
    hypotheses = {}
    for number, text in enumerate(texts, 1):
        name, _, ansatz = text.rpartition(":")
        if (name := name.strip() or str(number)) in hypotheses:
            raise InputError(f"Two hypotheses are called {printable(name)}. Give each a name of its own.")
        hypotheses[name] = ansatz
    if len(hypotheses) < 2:
        raise InputError('Give --ansatz once for each of two or more hypotheses, as in "Fisher: u_t = ...".')
    return hypotheses


def run(options: Namespace, console: Console) -> None:
    hypotheses, constants = _hypotheses(options.ansatz), read_constants(options)
    files = read_files(options.files, options, console, names=" ".join(hypotheses.values()))
    records = with_controls(as_runs(files), options)
    edges = read_edges(options, scope_of(records[:1]).space)
    with stage("Fitting"):
        comparison = compare(
            records,
            hypotheses,
            constants=constants,
            periodic=periodic_axes(edges),
            boundary=edges,
            instrument=read_instrument(options),
            vectors=read_vectors(options),
            geometry=options.geometry,
            evidence=options.evidence,
            where=options.where,
            **read_experiment(options),
        )
    console.say(str(comparison), comparison.latex_table() * options.latex)
    console.emit(comparison.to_dict())
