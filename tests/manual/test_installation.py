"""Installs symid as its users do. The tests share one environment, to fetch the dependencies once."""

import json
import shutil
from pathlib import Path

import pytest

from symid.systems.scoring import score

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("installation")]

ROOT = Path(__file__).parents[2]
SWIFT_HOHENBERG = "u_t = -0.9*u - u**3 - 2*u_xx - 2*u_yy - u_xxxx - 2*u_xxyy - u_yyyy"


@pytest.fixture(scope="module")
def clone(tmp_path_factory, run):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run(folder, "git", "init")
    run(folder, "git", "add", ".")
    run(
        folder, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Copy"
    )
    return folder


@pytest.fixture(scope="module")
def readme_commands(blocks_of):
    return [code.strip() for _, code in blocks_of(ROOT / "README.md") if "-m venv" in code]


@pytest.fixture(scope="module")
def first_output(clone, readme_commands, run):
    """What the README's first command prints. It leaves an environment in the clone's .venv."""
    return run(clone, "bash", "-c", readme_commands[0])


def test_readme_installs_and_runs_the_demo(first_output):
    assert "identified" in first_output and "Re-simulation agrees" in first_output


@pytest.mark.usefixtures("first_output")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_runs_outside_the_checkout(source, clone, run, tmp_path):
    pip, symid = clone / ".venv/bin/pip", clone / ".venv/bin/symid"
    if source == "wheel":
        run(tmp_path, pip, "wheel", "--no-deps", clone)
        (requirement,) = tmp_path.glob("symid-*.whl")
    else:
        requirement = f"git+{clone.as_uri()}"
    run(tmp_path, pip, "uninstall", "--yes", "symid")
    assert not symid.exists()
    run(tmp_path, pip, "install", requirement)

    # The report needs the templates, which are the package's only files that are not Python.
    record = json.loads(run(tmp_path, symid, "demo", "--json", "--report", "report.html"))
    assert record["status"] == "identified" and score(record, SWIFT_HOHENBERG).right
    assert "<math" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_readme_test_command_finds_the_tests(clone, readme_commands, run):
    """Collecting imports every test, which shows that the extra is complete without running them twice."""
    _, command = readme_commands
    assert command.endswith("pytest -n 2")
    assert "tests collected" in run(clone, "bash", "-c", f"{command} --collect-only --quiet")
