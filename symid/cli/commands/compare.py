"""`symid compare`: several hypotheses on the same files."""

from argparse import Namespace
from collections.abc import Sequence

from symid.cli.console import Console
from symid.cli.declarations import read_instrument, with_controls
from symid.cli.edges import periodic_axes, read_edges, read_law_options
from symid.cli.reading import read_files
from symid.data import as_runs
from symid.discovery.comparison import compare
from symid.errors import InputError
from symid.observation.scoping import scope_of
from symid.printable import printable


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
    hypotheses = _hypotheses(options.ansatz)
    files = read_files(options.files, options, console, names=" ".join(hypotheses.values()))
    records = with_controls(as_runs(files), options)
    edges = read_edges(options, scope_of(records[:1]).space)
    seen = {"periodic": periodic_axes(edges), "instrument": read_instrument(options), "where": options.where}
    comparison = compare(records, hypotheses, **seen, **read_law_options(options, edges))
    console.say(str(comparison), comparison.latex_table() * options.latex)
    console.emit(comparison.to_dict())
