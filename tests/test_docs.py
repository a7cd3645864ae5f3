"""Each page's Python blocks run, top to bottom, in an empty folder."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_mlexp

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    text = page.read_text(encoding="utf-8")
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_runs(project, page):
    code = code_of(page)
    file = project.write("test_page.py", code)
    if "def test_" in code:
        run = project.run("--mlexp-update-baseline")
        assert run.code == 0, run.output
    if ".no_regression(" in code:
        # The first run only wrote the baseline.
        run = project.run("-v")
        assert run.code == 0, run.output
        assert "changed since the baseline: nothing" in run.output
    if "def test_" not in code or "__main__" in code:
        done = subprocess.run(
            [sys.executable, file], cwd=project.path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")

    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_examples_in_public_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    homes = {getattr(pytest_mlexp, name).__module__ for name in pytest_mlexp.__all__}
    outcomes = [doctest.testmod(importlib.import_module(home)) for home in sorted(homes)]

    assert sum(outcome.attempted for outcome in outcomes) > 5
    assert not any(outcome.failed for outcome in outcomes)
