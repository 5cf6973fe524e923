"""Time symid beside its peers, and on growing data. Name the rows to run, or none for all of them."""

import argparse
import os
from importlib import import_module
from pathlib import Path

from measuring import Settings, Unavailable

# Each row's module and function. They are imported late, because BLAS reads its thread count at import.
ROWS = {
    "discover": ("against_peers", "discovery"),
    "start": ("small_and_large_files", "start"),
    "compare": ("comparison_speed", "four_hypotheses"),
    "files": ("small_and_large_files", "large_files"),
    "ace": ("against_peers", "additive"),
    "simulate": ("against_peers", "resimulation"),
    "deepymod": ("latent_speed", "beside_deepymod"),
    "latent": ("latent_speed", "latent_growth"),
    "sfi": ("force_peer", "beside_sfi"),
    "growth": ("scaling", "growth"),
    "cores": ("scaling", "cores"),
    "memory": ("scaling", "memory"),
    "flow": ("scaling", "flow"),
    "cluster": ("scaling", "cluster"),
}
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# A smaller movie is too short, once it is cut to a quarter, or too narrow to show its law.
SMALLEST_MOVIE = 32


def _read_command_line() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("SYMID_DATA"), help="folder of public files"
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each quick job (3)")
    parser.add_argument(
        "--points", type=int, default=512, help="side of the movie for cores and memory (512)"
    )
    parser.add_argument("--frames", type=int, default=1000, help="length of that movie (1000)")
    given = parser.parse_args()
    if unknown := [name for name in given.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if given.repeats < 1 or min(given.points, given.frames) < SMALLEST_MOVIE:
        parser.error(f"--repeats must be at least 1, and --points and --frames at least {SMALLEST_MOVIE}")
    return given.rows or list(ROWS), Settings(given.data, given.repeats, given.points, given.frames)


def main() -> None:
    names, settings = _read_command_line()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # R and other child processes inherit these
    for name in names:
        module, function = ROWS[name]
        row = getattr(import_module(module), function)
        print(f"{name}: {row.__doc__}", flush=True)
        try:
            for line in row(settings):
                print(f"  {line}", flush=True)
        except Unavailable as reason:
            print(f"  skipped: {reason}", flush=True)


if __name__ == "__main__":
    main()
