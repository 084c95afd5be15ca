"""Rescoring one lattice of a whole recording."""

import itertools
import math
import random

import numpy as np
import pytest

import fstlm
from fstlm.lattice.segments import MAX_SENTENCE_WORDS
from fstlm.scorers.loading import load_scorer
from tests.oracles import BackOff, Graph, sentence_cost

WORDS = ["ein", "Mann", "mit", "Hund", "Frau", "auf"]
LENGTH = MAX_SENTENCE_WORDS + 50


def recording(seed=0, length=LENGTH):
    dice = random.Random(seed)
    arcs = [
        (n, n + 1, word, 9 * dice.random()) for n in range(length) for word in dice.sample(WORDS, 3)
    ]
    return Graph(arcs, {length: 0})


class Opaque(fstlm.Scorer):
    """An n-gram model that looks like a neural one: each history has a handle of its own."""

    state_bytes = 8
    recombines = False

    def __init__(self, path, max_units=2**31, backward=False):
        self.inner = load_scorer(path)
        self.encoding = self.inner.encoding
        self.max_units = max_units
        self.backward = backward
        self.histories = []  # the n-gram's handle, and the number of units

    def added(self, handles, depths):
        assert max(depths) < self.max_units
        self.histories += zip(handles, depths, strict=True)
        return np.arange(len(self.histories) - len(handles), len(self.histories))

    def start(self):
        return int(self.added([self.inner.start()], [0])[0])

    def advance(self, states, units):
        if not len(states):
            return states
        handles, depths = np.array([self.histories[state] for state in states]).T.copy()
        return self.added(self.inner.advance(handles, units), depths + 1)

    def cost(self, states, units):
        return self.inner.cost(np.array([self.histories[state][0] for state in states]), units)


@pytest.fixture(scope="module")
def back_off():
    return BackOff(WORDS, gaps=False)


@pytest.fixture(scope="module")
def arpa(back_off, tmp_path_factory):
    return back_off.save(tmp_path_factory.mktemp("long") / "lm.arpa")


@pytest.mark.parametrize("max_units", [2**31, 40])
def test_windows_come_close_to_an_exact_search(arpa, back_off, max_units):
    lattice = recording().lattice()
    (exact,) = fstlm.Rescorer(arpa, {"nlm": 0.5}, beam=math.inf).rescore([lattice])
    rescorer = fstlm.Rescorer(Opaque(arpa, max_units), {"nlm": 0.5}, beam=12)
    short = Graph.sausage([["ein"], ["Mann"]]).lattice()
    before, found, after = rescorer.rescore([short, lattice, short], 3)
    assert before.text == after.text == "ein Mann"
    first_pass = lattice.best()
    possible_gain = first_pass.cost + 0.5 * back_off.cost(first_pass.words) - exact.best.cost
    assert -1e-3 < found.best.cost - exact.best.cost < 0.05 * possible_gain
    assert len({each.words for each in found.hypotheses}) == 3
    for each in found.hypotheses:
        assert each.scores["nlm"] == pytest.approx(back_off.cost(each.words), abs=1e-3)

    (rescored,) = rescorer.rescore_lattices([lattice], math.inf)
    assert rescored.best().words == found.best.words
    assert rescored.best().cost == pytest.approx(found.best.cost, abs=1e-3)
    other = recording().lattice().best({"lattice": -1})
    assert rescored.oracle(other.text).words == other.words


def test_a_backward_model_scores_the_whole_recording(arpa, back_off):
    models = {"forward": arpa, "backward": Opaque(arpa, backward=True)}
    (result,) = fstlm.Rescorer(models).rescore([recording(1).lattice()])
    words = result.best.words
    assert result.best.scores["forward"] == pytest.approx(back_off.cost(words), abs=1e-3)
    assert result.best.scores["backward"] == pytest.approx(back_off.cost(words[::-1]), abs=1e-3)


def test_an_lstm_gives_its_cost_for_the_whole_recording(model):
    (result,) = fstlm.Rescorer(model, {"nlm": 0.2}).rescore([recording(2).lattice()], mbr="wer")
    expected = sentence_cost(model, result.best.words)
    assert result.best.scores["nlm"] == pytest.approx(expected, rel=1e-4)


def test_a_lattice_with_no_cut_state_is_cut_with_a_warning_or_refused(arpa, caplog):
    graph = recording()
    graph.arcs.append((0, LENGTH, "ein", 999))
    rescorer = fstlm.Rescorer(Opaque(arpa, 100), beam=3)
    cut, without_the_arc = rescorer.rescore([graph.lattice(), recording().lattice()])
    assert cut.text == without_the_arc.text
    assert f"drops 1 of its {3 * LENGTH + 2} arcs" in caplog.text
    (result,) = fstlm.Rescorer(Opaque(arpa, 100), nbest=2).rescore([graph.lattice()])
    assert f"has a path of {LENGTH} units, and nlm has room for 99" in result.error


@pytest.mark.parametrize("neural", [False, True])
def test_mbr_and_confidences_see_every_sentence_of_a_recording(tmp_path, neural):
    """In each sentence the likeliest string is not the one of least risk."""
    shares = {"x y z": 0.36, "a b c": 0.34, "a b d": 0.30}
    sentence_count = 40
    arcs = []
    states = itertools.count(1)
    start = 0
    for _ in range(sentence_count):
        end = next(states)
        for text, share in shares.items():
            path = [start, *itertools.islice(states, 5), end]
            costs = [-math.log(share), 0, 0, 0, 0, 0]
            arcs += zip(path, path[1:], [*text.split(), "p", "q", "r"], costs, strict=False)
        start = end
    flat = tmp_path / "flat.arpa"
    unigrams = "".join(f"-1 {word}\n" for word in ["<s>", "</s>", *"abcdxyzpqr"])
    flat.write_text(f"\\data\\\nngram 1=12\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    rescorer = fstlm.Rescorer(Opaque(flat) if neural else flat)
    lattice = Graph(arcs, {start: 0}).lattice()
    (result,) = rescorer.rescore([lattice], 2, mbr="wer", confidences=True)
    best, second = result.hypotheses
    assert best.words == tuple("abcpqr") * sentence_count
    assert second.words.count("d") == 1
    means = np.reshape(best.confidences, (-1, 6)).mean(axis=0)
    assert means == pytest.approx([0.64, 0.64, 0.34, 1, 1, 1], abs=0.02)
