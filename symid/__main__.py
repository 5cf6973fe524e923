"""`python -m symid` is the command `symid`."""

import sys

from symid.cli import main

if __name__ == "__main__":
    sys.exit(main())
