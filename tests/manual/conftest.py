import os
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt


@pytest.fixture(scope="session")
def run():
    """Runs a command in a folder, as a user whose environment is active, and returns its stdout."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PATH": path}

    def run_in(folder, *command):
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    return run_in


@pytest.fixture(scope="session")
def blocks_of():
    """Gives the language and the code of each fenced block of a page."""

    def read(page):
        tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
        return [(token.info, token.content) for token in tokens if token.type == "fence"]

    return read
