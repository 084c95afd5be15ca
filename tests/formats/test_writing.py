import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fstlm
from fstlm import read_lattices, write_lattices
from fstlm.formats.symbol_tables import read_symbols
from tests.conftest import DEMO, SAMPLE
from tests.formats.test_dialects import KALDI, SLF, TABLE
from tests.oracles import WORDS, Graph, strings_of

UNSPACED = [word for word in WORDS if " " not in word] + ["'em", "it's", "a=b", "(", "#", ","]
GRAPHS = [*(Graph.random(seed, UNSPACED) for seed in range(40)), Graph([], {0: 2}), Graph([], {})]
WEIGHTS = {"lattice": 0.5, "words": 0.25, "extra": -2, "acoustic": 1, "x": 3, "y": 1}


def with_many_scores(lattice):
    dice = np.random.default_rng(0)
    more = {n: dice.integers(-8, 8, lattice.arcs) / 4 for n in ("extra", "acoustic", "x", "y")}
    return replace(lattice, costs={**lattice.costs, **more}).with_weights(WEIGHTS)


def written(lattices, folder, format):
    write_lattices(lattices, folder / "out.lat.gz", format)
    table = folder / "out.lat.gz.words.txt"
    return list(read_lattices(folder / "out.lat.gz", table if table.exists() else None))


@pytest.mark.parametrize("format", ["far", "kaldi", "kaldi-text", "slf", "plf", "nbest"])
def test_every_string_keeps_its_cost(tmp_path, format):
    lattices = [with_many_scores(graph.lattice(f"k{n}")) for n, graph in enumerate(GRAPHS)]
    for before, after in zip(lattices, written(lattices, tmp_path, format), strict=True):
        expected = strings_of(before)
        if len(expected) <= 100:
            assert strings_of(after) == pytest.approx(expected, abs=1e-5)
        assert after.key == before.key or format in ("plf", "nbest")


def test_slf_keeps_names_weights_times_and_any_word(tmp_path):
    (tmp_path / "a.slf").write_text(SLF.replace("W=c", r'W="\"c \\d"').replace("W=!NULL", "W=<s>"))
    (before,) = map(with_many_scores, read_lattices(tmp_path / "a.slf"))
    for lattice in (before, before.with_weights({"marks": 0.25})):
        (after,) = written([lattice], tmp_path, "slf")
        assert (after.key, after.weights()) == ("a talk", lattice.weights())
        assert after.nbest(2) == lattice.nbest(2) and after.best().words[1] == '"c \\d'


@pytest.mark.parametrize("format", ["kaldi", "kaldi-text"])
def test_kaldi_keeps_numbers_unscaled_acoustics_and_alignments(tmp_path, format):
    (tmp_path / "in").write_text(KALDI)
    before = next(read_lattices(tmp_path / "in", TABLE)).with_weights({"acoustic": 0.1})
    write_lattices([before], tmp_path / "out", format, TABLE)
    write_lattices(read_lattices(tmp_path / "out"), f"ark,t:{tmp_path}/again", "kaldi")
    expected = "one \n0 1 1 1,2,7_7\n0 1 2 3,1,7_8\n1 2 3 0,0,\n2 0.5,0,9\n\n"
    assert (tmp_path / "again").read_text().replace("\t", " ") == expected


def test_a_state_with_two_final_costs_keeps_both(tmp_path):
    (tmp_path / "in").write_text(
        "0 ||| a ||| acoustic= -9 ||| -1\n0 ||| a ||| acoustic= -1 ||| -2\n"
    )
    (after,) = written(read_lattices(tmp_path / "in"), tmp_path, "kaldi")
    assert [after.best({"acoustic": scale}).cost for scale in (0, 1)] == [1, 3]


@pytest.fixture(scope="module")
def rescored(demo, sample):
    rescorer = fstlm.Rescorer(demo, DEMO / "weights.json")
    return list(rescorer.rescore_lattices(sample[:12])), list(rescorer.rescore(sample[:12]))


@pytest.mark.parametrize("format", ["far", "kaldi", "slf", "plf"])
def test_a_rescored_lattice_has_the_answer_as_its_best_path(tmp_path, rescored, format):
    lattices, results = rescored
    for lattice, result in zip(written(lattices, tmp_path, format), results, strict=True):
        assert lattice.best().words == result.best.words
        assert lattice.best().cost == pytest.approx(result.best.cost, abs=1e-3)
        if format == "slf":
            assert lattice.best().scores == pytest.approx(result.best.scores, abs=1e-3)


def tool(*command):
    if not (program := shutil.which(command[0])):
        pytest.skip(f"{command[0]} is not on the path; conda-forge's kaldi package has it")
    plugins = {"LD_LIBRARY_PATH": str(Path(program).parents[1] / "lib" / "fst")}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | plugins)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("format", ["kaldi", "kaldi-text"])
def test_kaldi_finds_the_same_best_paths(tmp_path, rescored, format):
    (lattices, results), table = rescored, read_symbols(SAMPLE / "words.syms")
    write_lattices([*lattices, Graph([], {}).lattice()], tmp_path / "a.ark", format, table)
    lines = tool("lattice-best-path", f"ark:{tmp_path}/a.ark", "ark,t:-").splitlines()
    found = [(key, tuple(table[int(n)] for n in ids)) for key, *ids in map(str.split, lines)]
    assert found == [(result.key, result.best.words) for result in results]


@pytest.mark.parametrize("compact", ["true", "false"])
@pytest.mark.parametrize("mode", ["ark,scp", "ark,t,scp"])
def test_we_read_what_kaldi_writes(tmp_path, compact, mode):
    (tmp_path / "in").write_text(KALDI)
    paths = f"{mode}:{tmp_path}/a.ark,{tmp_path}/a.scp"
    tool("lattice-copy", f"--write-compact={compact}", f"ark:{tmp_path}/in", paths)
    expected = [strings_of(each) for each in read_lattices(tmp_path / "in", TABLE)]
    for name in ("a.ark", "a.scp"):
        assert [strings_of(each) for each in read_lattices(tmp_path / name, TABLE)] == expected


@pytest.mark.parametrize("align", ["false", "true"])
@pytest.mark.parametrize(
    "layout",
    ["const", "const8", "const16", "const64", "compact_acceptor", "compact8_unweighted"]
    + [f"compact{kind}" for kind in ("16_unweighted_acceptor", "_string", "64_weighted_string")],
)
def test_we_read_every_layout_that_openfst_writes(tmp_path, layout, align):
    graph = Graph.sausage([["a"], ["b"], ["c"]]) if "string" in layout else Graph.random(3)
    if "unweighted" in layout:
        graph = replace(
            graph, arcs=[(*arc[:3], 0) for arc in graph.arcs], finals=dict.fromkeys(graph.finals, 0)
        )
    graph.fst().write(str(tmp_path / "a.fst"))
    flags = f"--fst_type={layout}", f"--fst_align={align}"
    tool("fstconvert", *flags, tmp_path / "a.fst", tmp_path / "b.fst")
    assert [strings_of(each) for each in read_lattices(tmp_path / "b.fst")] == [graph.strings()]


def test_our_plf_is_never_taken_for_probabilities(tmp_path):
    graph = Graph([(0, 1, "a", -0.5), (0, 2, "b", 0), (2, 1, "c", -0.75)], {1: 0})
    assert strings_of(*written([graph.lattice()], tmp_path, "plf")) == graph.strings()
