"""The experiment and the benchmark, in their quick forms, on the sample."""

import math
import re
import shutil

import pytest

import fstlm
from recipes import (
    benchmark,
    combinations,
    experiment,
    experiment_speeds,
    future_work,
    kaldi,
    phonemes,
    running,
    speech,
    translation,
)
from recipes.running import Study
from recipes.thesis_decoder import CALLS, decode_all
from tests.conftest import SAMPLE
from tests.oracles import Graph, rescored_strings


@pytest.fixture
def study(tmp_path, sample, monkeypatch):
    monkeypatch.setattr(running, "QUICK_LATTICES", 3)
    lines = (SAMPLE / "sample.ref.de").read_text().splitlines()
    sources = (SAMPLE / "sample.src.en").read_text().splitlines()
    for name, part in {"val": slice(1, 5), "test": slice(5, 9)}.items():
        lattices = list(fstlm.read_lattices(SAMPLE / "sample.far"))[part]
        fstlm.write_lattices(lattices, tmp_path / f"{name}.far")
        running.saved(tmp_path / f"{name}.ref.de", lines[part])
        running.saved(tmp_path / f"{name}.src.en", sources[part])
    running.saved(tmp_path / "train.de", lines[9:])
    running.saved(tmp_path / "train.en", sources[9:])
    shutil.copy(SAMPLE / "words.syms", tmp_path)
    return Study.from_arguments("any", [str(tmp_path), "--quick", "--work", str(tmp_path / "work")])


@pytest.fixture
def sparing_processes(run):
    def command(program, *arguments, core=None):
        if core is not None:
            return running.run(program, *arguments, core=core)
        assert run(*arguments).status == 0
        return running.Usage(1, 1, 1)

    return command


def rows(tables):
    return [line.strip("| ").split(" | ") for line in tables.splitlines() if line]


@pytest.mark.parametrize("calls", CALLS)
def test_the_thesis_decoder_is_exact_when_its_beam_holds_every_path(model, calls):
    graphs, weights = [Graph.random(seed) for seed in range(8)], {"nlm": 1.0, "words": 0.0}
    for graph in graphs:  # it stops at the first whole path, so costs may only grow
        graph.arcs = [(*arc[:3], abs(arc[3])) for arc in graph.arcs]
    found = decode_all([graph.lattice() for graph in graphs], model, weights, calls, 10**6)
    expected = [min(rescored_strings(graph, model, 1, 0).values()) for graph in graphs]
    assert found["costs"] == pytest.approx(expected, abs=1e-3)


def test_the_experiment(study, capfd, monkeypatch, sparing_processes):
    narrow = *experiment_speeds.PRESET, "--cells", 8, "--embedding", 8
    monkeypatch.setattr(experiment_speeds, "PRESET", narrow)
    monkeypatch.setattr(experiment_speeds, "run", sparing_processes)
    tables = experiment.main(study)
    bleu = {tuple(row[:2]): row[3] for row in rows(tables) if row[0].startswith("lattice, ")}
    assert len(bleu) == 10
    assert all(
        bleu["lattice, FST", name] == bleu["lattice, online", name] for name in experiment.MAIN
    )
    assert len(list(study.work.glob("*.png"))) == 5
    capfd.readouterr()
    assert experiment.main(study) == tables and "running" not in capfd.readouterr().err


def test_the_future_work(study, monkeypatch):
    monkeypatch.setattr(future_work, "ENCODINGS", {"bpe": {}, "top-down": {"size": 9, "keep": 9}})
    monkeypatch.setattr(future_work, "CHOICES", {"objective": ("softmax", "nce")})
    found = {row[0]: row[1:] for row in rows(future_work.main(study))}
    assert found["`top-down`"][0] == "21" and "±" in found["`nce`, `--unnormalised`"][1]
    assert 20 < float(phonemes.main(study).partition("%")[0]) < 70


def test_translation(study):
    found = {row[0]: row[1:] for row in rows(translation.main(study, pretrained=False))}
    assert "lm " in found["shallow fusion"][0] and 0 < float(found["Ours"][1]) < 1
    assert float(found["Lattices, both"][1]) > float(found["The model's own beam"][1])


def test_the_benchmark(study, demo, monkeypatch, sparing_processes):
    monkeypatch.setattr(benchmark, "run", sparing_processes)
    monkeypatch.chdir(running.ROOT)
    for name, settings in {"BEAMS": (6, 9), "LISTS": (100,), "WIDTHS": (12,)}.items():
        monkeypatch.setattr(benchmark, name, settings)  # each starts a process
    found = {tuple(row[:2]): row[2:] for row in rows(benchmark.main(study))}
    assert found["fstlm", "9"][0] == "0.0%"
    assert any(re.fullmatch(r"inf (\d) of \1", " ".join(cells)) for cells in found)
    assert (("Kaldi", "8, 12") in found) == kaldi.can_run(demo)
    assert (study.work / "benchmark.png").exists()


def test_the_combinations(study, monkeypatch):
    kept = {name: combinations.SYSTEMS[name] for name in ("LSTM", "LSTM, right-to-left LSTM")}
    monkeypatch.setattr(combinations, "SYSTEMS", kept)
    found = {row[0]: row[1] for row in rows(combinations.main(study))}
    assert "backward" in found["LSTM, right-to-left LSTM"]
    assert any(name.startswith("LSTM, MBR") for name in found)


def test_normalised_cross_entropy_by_its_formula():
    said = fstlm.Hypothesis(tuple("abxd"), 0, {}, confidences=(0.5, 0.5, 0.75, 1.0))
    blind = -3 * math.log2(3 / 4) - math.log2(1 / 4)
    found = speech.normalised_cross_entropy([fstlm.Result("key", [said])], ["a b c d e"])
    assert found == pytest.approx((blind - 4) / blind)
