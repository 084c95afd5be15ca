"""The manual's commands run, and its links lead somewhere."""

import re
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_tutorial(follow):
    for folder in ("lattices", "models"):
        Path(folder).symlink_to(ROOT / folder)
    first, _, rescored = map(float, re.findall(r"^BLEU = ([\d.]+)", follow("tutorial.md"), re.M))
    assert rescored > first + 2 and "<details" in Path("build/report.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_version_and_completion(run, monkeypatch):
    assert run("--version")[:2] == (0, f"fstlm {version('fstlm')}\n")
    asked = {
        "_FSTLM_COMPLETE": "complete_bash",
        "COMP_WORDS": "fstlm rescore --sch",
        "COMP_CWORD": "2",
    }
    for name, value in asked.items():
        monkeypatch.setenv(name, value)
    assert run().out == "--scheduler\n"
