"""Cut states, the oracle, counts and drawings of long lattices."""

import itertools
import math
import random
from pathlib import Path

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

import fstlm
from fstlm.lattice import oracle, oracle_band
from fstlm.lattice.segments import concatenate, cut_states, segment
from tests.oracles import Graph, strings_of

WORDS = ["a", "b", "c", "d", "<eps>"]


def braid(seed, states, reach):
    """A lattice whose arcs skip up to `reach` states. With a high reach it has no cut state."""
    dice = random.Random(seed)
    arcs = []
    for source in range(states):
        for step in 1, dice.randint(1, reach):
            arcs.append((source, min(source + step, states), dice.choice(WORDS), dice.random()))
    return Graph(arcs, {states: 0})


@pytest.mark.parametrize("seed", range(10))
def test_every_path_passes_the_cut_states_and_no_others(seed):
    lattice = braid(seed, 8, 2).lattice()

    def paths(state):
        if state == lattice.end:
            return [{state}]
        targets = lattice.target[lattice.source == state]
        return [{state} | rest for target in targets for rest in paths(target)]

    cuts = cut_states(lattice).tolist()
    assert cuts == sorted(set.intersection(*paths(0)))
    segments = [segment(lattice, *ends) for ends in itertools.pairwise(cuts)]
    assert strings_of(lattice.take(*concatenate(segments))) == pytest.approx(strings_of(lattice))


@pytest.mark.slow
def test_the_band_keeps_the_oracle_exact(monkeypatch):
    monkeypatch.setattr(oracle_band, "FIRST_LIMIT", 1)
    for seed in range(150):
        dice = random.Random(seed)
        lattice = braid(seed, dice.randint(1, 120), dice.choice([1, 2, 9])).lattice()
        reference = dice.choices(["a", "b", "c", "x"], k=dice.choice([0, 3, 30, 60, 200]))
        monkeypatch.setattr(oracle, "MAX_UNBANDED_CELLS", math.inf)
        expected = oracle.oracle_path(lattice, reference)
        monkeypatch.setattr(oracle, "MAX_UNBANDED_CELLS", 0)
        assert np.array_equal(oracle.oracle_path(lattice, reference), expected), seed


def test_the_oracle_of_a_recording_with_a_missing_minute():
    dice = random.Random(0)
    spoken = [str(dice.randrange(500)) for _ in range(16_000)]
    heard = [word if dice.random() < 0.97 else "?" for word in spoken[:5000] + spoken[5200:]]
    lattice = Graph.sausage([["uh", word] for word in heard]).lattice()
    found = lattice.oracle(" ".join(spoken))
    assert Levenshtein.distance(found.words, spoken) == Levenshtein.distance(heard, spoken)


def test_a_refused_oracle_has_no_wer(run, monkeypatch):
    monkeypatch.setattr(oracle, "MAX_CELLS", 10)
    fstlm.write_lattices([Graph.sausage([["a", "b"]] * 4).lattice()], "in.far")
    Path("references").write_text("a b a b\n")
    done = run("oracle", "in.far", "--references", "references")
    assert (done.status, done.out) == (1, "\n")
    assert "WER is not known" in done.err and "WER =" not in done.err


@pytest.mark.filterwarnings("error")
def test_info_counts_more_paths_than_a_float_holds(run, either_kernels):
    fstlm.write_lattices([Graph.sausage([["a", "b", "c"]] * 1000).lattice()], "in.far")
    digits = str(3**1000)
    assert f"most {digits[0]}.{digits[1:3]}e+{len(digits) - 1}" in run("info", "in.far").out


def test_only_the_beginning_of_a_long_lattice_is_drawn(tmp_path):
    lattice = Graph.sausage([[f"w{n}", "uh"] for n in range(1000)]).lattice()
    fstlm.draw(lattice, tmp_path / "long.dot")
    text = (tmp_path / "long.dot").read_text()
    assert text.count("->") == 40 and "w0" in text and "only the beginning" in text
