"""`symid info`: how files are understood."""

from argparse import Namespace

from symid.cli.console import Console
from symid.cli.reading import read_files


def run(options: Namespace, console: Console) -> None:
    read_files(options.files, options, console)
