#!/usr/bin/env bash
# The readers' tests, with the lowest version of each direct dependency that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "$0")/../.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH"
python - > "$scratch/lowest.txt" <<'END'
import re
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = [project["optional-dependencies"][name] for name in ("dask", "video", "microscopy", "vtk", "pde")]
for requirement in sum(extras, project["dependencies"]):
    print(re.sub(r"\[.*\]", "", requirement).replace(">=", "=="))
END
pip install --quiet --disable-pip-version-check --constraint "$scratch/lowest.txt" ".[test]"
pytest -n 2 tests/data
