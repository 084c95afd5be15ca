import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import jiwer
import pytest

from fstlm.demo.sample import DATA, copy_sample


@pytest.mark.slow
def test_the_demo_prints_true_figures_and_a_command_that_repeats_it(run):
    folder = Path("my demo")
    demo = run("demo", "-o", folder)
    assert (demo.status, demo.err) == (0, "")

    references = (folder / "references.txt").read_text().splitlines()
    before = run("best", folder / "lattices.far").out.splitlines()
    after = (folder / "rescored.txt").read_text().splitlines()
    printed = [float(wer) for wer in re.findall(r"WER \w+ +([\d.]+)%", demo.out)]
    measured = [100 * jiwer.wer(references, texts) for texts in (before, after)]
    assert printed == pytest.approx(measured, abs=0.005)
    assert measured[1] < measured[0] - 5

    old, new = re.findall(r"^  (?:before|after) +(.*)", demo.out, re.M)
    assert old != new and (old, new) in zip(before, after, strict=True)
    drawn = " ".join(ElementTree.parse(folder / "lattice.svg").getroot().itertext())
    assert {*old.split(), *new.split()} <= {*drawn.split()}
    assert "<details" in (folder / "report.html").read_text()

    (folder / "rescored.txt").unlink()
    command = demo.out[demo.out.index("fstlm rescore") :].replace("\\\n", "")
    assert run(*shlex.split(command)[1:]).status == 0
    assert (folder / "rescored.txt").read_text().splitlines() == after

    copy_sample(folder, ["rescored.txt", "report.html"])  # a second demo may use the same folder
    assert sum(path.stat().st_size for path in DATA.rglob("*") if path.is_file()) < 1_000_000


@pytest.mark.parametrize("name", ["LICENSE", "model/model.json", "report.html"])
def test_the_demo_overwrites_no_file_of_the_users(run, name):
    mine = Path("fstlm-demo", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    refused = run("demo")
    assert refused.status == 2 and f"would overwrite {name};" in refused.err
    assert [path for path in Path().rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"
