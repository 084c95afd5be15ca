import pynini
import pytest

from fstlm import InputError, Lattice
from fstlm.lattice.paths import best_path
from fstlm.lattice.pruning import prune_to_size
from tests.oracles import Graph, strings_of

pytestmark = pytest.mark.usefixtures("either_kernels")


@pytest.mark.parametrize("seed", range(60))
def test_best_and_nbest_equal_brute_force(seed):
    graph = Graph.random(seed, ["a", "b", "<eps>", "<s>"], states=9)
    truth = {words: cost + 0.5 * len(words) for words, cost in graph.strings().items()}
    lattice, weights = graph.lattice(), {"words": 0.5}
    assert lattice.best(weights).cost == min(truth.values())
    assert {h.words: h.cost for h in lattice.nbest(10**6, weights)} == truth
    top = lattice.nbest(4, weights)
    assert [h.cost for h in top] == [truth[h.words] for h in top] == sorted(truth.values())[:4]


def test_nbest_equals_openfst(sample):
    for lattice in sample[:20]:
        paths = pynini.shortestpath(lattice.to_fst(), nshortest=50, unique=True).paths()
        expected = sorted(float(weight) for weight in paths.weights())
        assert [h.cost for h in lattice.nbest(50)] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("seed", range(20))
def test_an_fst_comes_back_with_its_strings(seed):
    graph = Graph.random(seed)
    assert strings_of(Lattice.from_fst(graph.lattice().to_fst())) == graph.strings()


def test_a_start_that_is_final_is_the_empty_sentence():
    best = Graph([], {0: 1.5}).lattice().best()
    assert (best.words, best.cost) == ((), 1.5)


def test_no_path_is_no_hypothesis():
    for lattice in (Graph([(0, 1, "a", 0)], {}).lattice(), Lattice.from_fst(pynini.Fst())):
        assert (lattice.best(), lattice.nbest(3)) == (None, [])


def test_cycles():
    lattice = Graph([(0, 1, "a", 1), (1, 0, "b", 2), (1, 1, "<eps>", 0)], {1: 0}).lattice()
    assert [(h.text, h.cost) for h in lattice.nbest(2)] == [("a", 1), ("a b a", 4)]
    with pytest.raises(InputError, match="cycle of negative cost"):
        lattice.best({"words": -2})


def test_a_weight_must_name_a_score():
    with pytest.raises(InputError, match="no score 'lm' to weigh, only lattice, words"):
        Graph.random(0).lattice().best({"lm": 2})


def test_pruning_to_a_size_keeps_the_best_paths(sample):
    for lattice in sample[:10]:
        small = lattice.take(*prune_to_size(lattice, 40, [best_path(lattice)]))
        assert len([t for t in small.target if t != small.end]) <= 40
        assert [h.cost for h in small.nbest(2)] == pytest.approx([h.cost for h in lattice.nbest(2)])
