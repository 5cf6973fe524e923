"""Measure symid's accuracy, and print it as Markdown. Name the tables to make, or none for all of them."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from measuring import Unavailable
from speed import THREAD_VARIABLES
from tables import Bench, markdown

# Each table's module and function, and its seeds by default. They are imported late, because BLAS reads
# its thread count at import.
TABLES = {
    "noise": ("under_noise", "public_files", 20),
    "pysindy": ("under_noise", "beside_pysindy", 3),
    "curves": ("under_noise", "curves", 10),
    "paper": ("under_noise", "paper", 10),
    "plane": ("under_noise", "two_dimensions", 5),
    "noise-kinds": ("under_noise", "kinds_of_noise", 10),
    "coverage": ("trust", "coverage", 1),
    "verdicts": ("trust", "verdicts", 1),
    "awkward": ("trust", "awkward_records", 1),
    "flaws": ("flawed", "false_identifications", 1),
    "forecasts": ("forecasts", "forecasts", 1),
    "sparse": ("latent_fields", "sparse_cases", 10),
    "sparse-trust": ("latent_fields", "sparse_trust", 1),
    "laws": ("kinds_of_law", "laws", 3),
    "vectors": ("vector_laws", "vector_laws", 4),
    "forces": ("random_forces", "forces", 10),
    "force-trust": ("random_forces", "force_trust", 1),
    "tracks": ("random_forces", "tracks", 10),
    "tracking-trust": ("tracked_particles", "tracking_trust", 1),
    "traps": ("tracked_particles", "traps", 1),
    "trackpy": ("tracked_particles", "beside_trackpy", 1),
    "constants": ("named_constants", "constants", 1),
    "hypotheses": ("named_constants", "hypotheses", 20),
    "spiral": ("spiral", "spiral", 1),
    "hand-fit": ("hand_fit", "against_hand_fit", 1),
    "experiments": ("described_experiments", "described_experiments", 20),
    "raw-movies": ("raw_movies", "raw_movies", 10),
    "laboratory": ("laboratory", "laboratory", 1),
    "outside": ("outside", "outside_benchmarks", 1),
}
PROCESSES = 2


def _read_command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("SYMID_DATA"), help="folder of public files"
    )
    parser.add_argument("--seeds", type=int, help="draws of the noise for each row (1 to 20, by table)")
    parser.add_argument("--rounds", type=int, default=4, help="rounds of generated problems (4)")
    parser.add_argument("--first-round", type=int, default=0, help="seed of the first of those rounds (0)")
    given = parser.parse_args()
    if unknown := [name for name in given.tables if name not in TABLES]:
        parser.error(f"there is no table {unknown[0]}; choose from {', '.join(TABLES)}")
    if given.rounds < 1 or given.first_round < 0 or (given.seeds is not None and given.seeds < 1):
        parser.error("--seeds and --rounds must be at least 1, and --first-round at least 0")
    return given


def main() -> None:
    given = _read_command_line()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # the workers inherit these
    rounds = range(given.first_round, given.first_round + given.rounds)
    with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
        for name in given.tables or TABLES:
            module, function, seeds = TABLES[name]
            table = getattr(import_module(module), function)
            print(f"## {name}\n\n{table.__doc__}\n", flush=True)
            try:
                for line in markdown(table(Bench(pool, given.data, given.seeds or seeds, rounds))):
                    print(line, flush=True)
            except Unavailable as reason:
                print(f"Skipped: {reason}")
            print(flush=True)


if __name__ == "__main__":
    main()
