import math

import jiwer
import pynini
import pytest

from tests.oracles import Graph, strings_of

pytestmark = pytest.mark.usefixtures("either_kernels")

SEEDS = pytest.mark.parametrize("seed", range(40))
WORDS = ["a", "b", "c", "<eps>", "<s>"]


@SEEDS
def test_pruning_is_openfst_pruning(seed):
    lattice = Graph.random(seed, WORDS, states=10).lattice()
    theirs = type(lattice).from_fst(pynini.prune(lattice.to_fst(), weight=1.501))
    assert strings_of(lattice.prune(1.501)) == strings_of(theirs)


@SEEDS
def test_posteriors_are_shares_of_the_paths(seed):
    graph = Graph.random(seed, states=9)
    graph.arcs = [(s, t, f"w{n}", cost) for n, (s, t, _, cost) in enumerate(graph.arcs)]
    chances = {words: math.exp(-cost) for words, cost in graph.strings().items()}
    expected = {
        word: sum(p for words, p in chances.items() if word in words) / sum(chances.values())
        for word in set().union(*chances)
    }
    found = {arc.word: arc.probability for arc in graph.lattice().posteriors()}
    assert found == pytest.approx(expected)


@SEEDS
@pytest.mark.parametrize("reference", ["", "a", "a b d c a"])
def test_the_oracle_is_the_cheapest_of_the_nearest(seed, reference):
    def errors(words):
        found = jiwer.process_words(reference, " ".join(words))
        return found.substitutions + found.deletions + found.insertions

    graph = Graph.random(seed, WORDS, states=9)
    nearest = graph.lattice().oracle(reference)
    expected = min((errors(words), cost) for words, cost in graph.strings().items())
    assert (errors(nearest.words), nearest.cost) == expected
