"""Files that other tools wrote, with the best paths that other tools found in them."""

import csv
import functools
import math
import re

import pytest

import fstlm
from fstlm.formats.weights import read_weights
from tests.oracles import MARKS

pytestmark = pytest.mark.slow


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def weights_for(row, folder):
    scales = dict(re.findall(r"(lmscale|acoustic-scale)=([\d.]+)", row["scales"]))
    if "dot product" in row["scales"]:
        return read_weights(folder / "hifst/tuple/feature-weights.txt")
    return {{"lmscale": "lm", "acoustic-scale": "acoustic"}[n]: float(x) for n, x in scales.items()}


def test_every_dialect(data):
    folder = data / "formats"

    @functools.cache
    def lattices(file, symbols):
        table = folder / symbols if symbols not in ("", "embedded") else None
        return {each.key: each for each in fstlm.read_lattices(folder / file, table)}

    rows = [row for row in rows_of(folder / "expected.tsv") if row["cost"]]
    assert len(rows) > 100
    for row in rows:
        found = lattices(row["file"], row["symbols"])
        (lattice,) = [found[row["key"]]] if row["key"] else found.values()
        best, *others = lattice.nbest(2, weights_for(row, folder))
        assert best.cost == pytest.approx(float(row["cost"]), abs=0.02), row
        if row["margin"]:
            assert others[0].cost - best.cost == pytest.approx(float(row["margin"]), abs=0.02), row
        if not row["margin"] or float(row["margin"]):
            marks = MARKS | {"999999999"} if row["symbols"] else MARKS  # HiFST's deletion
            assert list(best.words) == [w for w in row["best_path"].split() if w not in marks], row


def test_callhome(data):
    lattices = list(fstlm.read_lattices(data / "callhome/callhome_devtest.plf.gz"))
    rows = rows_of(data / "callhome/callhome_devtest.bestpath.tsv")
    for lattice, row in zip(lattices, rows, strict=True):
        best = lattice.best()
        assert lattice.key == row["line"]
        assert (best.cost if best else 0) == pytest.approx(float(row["cost"]), abs=1e-4)
        if float(row["margin"] or 1) > 0.001:
            assert (best.text if best else "") == row["words"]


def test_callhome_oracle(data, run):
    done = run(
        *("oracle", data / "callhome/callhome_devtest.plf.gz", "-o", "out"),
        *("--references", data / "callhome/callhome_devtest.oracle.es"),
    )
    assert "oracle WER = 29.95 (10524 errors" in done.err


def test_an4(data, run):
    tar = data / "an4/lattices-slf.tar.gz"
    lattices = {lattice.key: lattice for lattice in fstlm.read_lattices(tar)}
    rows = rows_of(data / "an4/lattices-expected.tsv")
    assert len(rows) == len(lattices) == 130
    for row in rows:
        best = lattices[row["utterance"]].best()
        assert best.cost == pytest.approx(float(row["acoustic_cost"]), abs=0.01)
        assert best.text == row["acoustic_best_words"] or float(row["margin"]) < 0.001
    trn = ("--references", data / "an4/an4_test.transcription")
    assert "oracle WER = 2.98 (23 errors" in run("oracle", tar, *trn).err
    own = run("eval", data / "an4/pocketsphinx-1best.txt", *trn, "--metric", "wer")
    assert own.out.startswith("WER = 22.77 (176 errors")


def test_moses_own_outputs_hold_its_best_translations(data):
    folder = data / "multi30k"
    expected = [
        line.strip() for line in (folder / "test2016.1best.de").read_text().splitlines()[:20]
    ]
    graphs = fstlm.read_lattices(folder / "moses-native/test2016.search-graph.txt.xz")
    lists = fstlm.read_lattices(folder / "moses-native/test2016.100best.txt")
    for graph, listed, text in zip(graphs, lists, expected, strict=True):
        ours, theirs = graph.nbest(5), listed.nbest(5)
        assert ours[0].text == theirs[0].text == text
        assert [h.cost for h in ours] == pytest.approx([h.cost for h in theirs], abs=0.02)
        assert theirs[0].scores["WordPenalty0"] == len(text.split())


def test_moses_slf_comes_in_numeric_order(data):
    lattices = list(fstlm.read_lattices(data / "multi30k/moses-native/test2016.slf.tar.xz"))
    assert [lattice.key for lattice in lattices] == [f"Sentence_{n}" for n in range(20)]
    assert all(math.isfinite(lattice.best().cost) for lattice in lattices)
    assert lattices[0].weights()["x10"] == -0.828768


def test_alignments_and_times_survive(data, tmp_path):
    """Kaldi's own text of four lattices is what we write for them, and SLF has Kaldi's times."""
    kaldi, symbols = data / "formats/kaldi", data / "formats/kaldi/punjabi.words.txt"
    theirs = {
        each.key: each for each in fstlm.read_lattices(kaldi / "punjabi.compact.txt", symbols)
    }
    binary = [e for e in fstlm.read_lattices(kaldi / "punjabi.lat.gz", symbols) if e.key in theirs]
    fstlm.write_lattices(binary, tmp_path / "a.txt", "kaldi-text", symbols)
    ours, own = (
        sorted(re.findall(r",([\d_]+)\n", path.read_text()))
        for path in (tmp_path / "a.txt", kaldi / "punjabi.compact.txt")
    )
    assert ours == own and ours
    (slf,) = fstlm.read_lattices(data / "formats/slf/kaldi-convert-slf.slf")
    assert sum(theirs[slf.key].best().times, ()) == pytest.approx(sum(slf.best().times, ()))
