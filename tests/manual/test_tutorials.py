"""Each tutorial asserts its own results."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

TUTORIALS = sorted((Path(__file__).parents[2] / "tutorials").glob("*.py"))


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial_runs_to_its_end(tutorial, run, tmp_path):
    output = run(tmp_path, sys.executable, tutorial)
    if output.startswith("Skipped: "):
        pytest.skip(output.removeprefix("Skipped: ").strip())
