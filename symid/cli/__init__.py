"""The command line. A command's module, and with it numpy, is imported only once the arguments are read."""

from symid.cli.entry import main, program

__all__ = ["main", "program"]
