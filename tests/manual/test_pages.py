"""The `python` and `sh` blocks of a page run in order, in one empty folder. `text` blocks are only shown."""

import os
import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LANGUAGES = {"python", "sh", "text", "json", "math", "mermaid"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)


def as_python(language, code):
    if language == "python":
        return code
    return f"import subprocess; subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"


@each_page
def test_examples_run(page, blocks_of, run, tmp_path):
    blocks = blocks_of(page)
    assert {language for language, _ in blocks} <= LANGUAGES, "A block of another language would not be run."
    # The commands that make an environment need a clone, and test_installation gives them one.
    examples = [block for block in blocks if block[0] in ("python", "sh") and "-m venv" not in block[1]]
    examples = [block for block in examples if "SYMID_DATA" in os.environ or "SYMID_DATA" not in block[1]]
    script = tmp_path / "examples.py"
    script.write_text("\n".join(as_python(*example) for example in examples), encoding="utf-8")
    run(tmp_path, sys.executable, script)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
