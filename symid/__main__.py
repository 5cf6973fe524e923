"""`python -m symid` is the command `symid`."""

import sys

from symid.cli import program

if __name__ == "__main__":
    sys.exit(program())
