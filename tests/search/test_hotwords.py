import random

import numpy as np
import pytest

from fstlm.errors import InputError
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble, empty_lattice, lattice_of_words
from fstlm.lattice.graph import Tape
from fstlm.search.defaults import HOTWORD_WEIGHT
from fstlm.search.hotwords import Hotwords, add_hotword_costs
from fstlm.search.trie import NO_NODE, ROOT, build_trie, find_child, minimum_below
from tests.search.ctc.brute_force import hotword_cost

SYMBOLS = {0: "<eps>", 1: "a", 2: "Bb", 3: "ccc", 4: "<sil>"}


def lattice_of(arcs, symbols=SYMBOLS):
    source, target, labels, costs = map(np.array, zip(*arcs, strict=True))
    return assemble("key", 0, source, target, Tape(labels, symbols), {"lattice": costs})


def test_a_trie_has_a_node_for_each_prefix(either_kernels):
    dice = random.Random(0)
    words = sorted(bytes(dice.choices(b"abc", k=dice.randint(0, 5))) for _ in range(40))
    costs = np.array([dice.random() for _ in words])
    trie, nodes = build_trie(words)
    lowest = minimum_below(trie, nodes, costs, np.inf)

    node_of = {b"": ROOT}
    for prefix in sorted({word[:length] for word in words for length in range(1, 6)} - {b""}):
        node_of[prefix] = find_child(trie, node_of[prefix[:-1]], prefix[-1])
    assert sorted(node_of.values()) == list(range(len(trie.symbols)))
    assert nodes.tolist() == [node_of[word] for word in words]
    for prefix, node in node_of.items():
        assert lowest[node] == costs[[word.startswith(prefix) for word in words]].min()
        assert find_child(trie, node, ord("d")) == NO_NODE


@pytest.mark.parametrize("seed", range(10))
def test_each_path_earns_the_letters_of_the_phrases_that_it_has(seed, either_kernels):
    dice = random.Random(seed)
    arcs = [
        (state, min(state + step, 6), dice.randrange(5), dice.random())
        for state in range(6)
        for step in (1, 1, 2)
    ]
    lattice = lattice_of([*arcs, (5, FINAL, 0, 0.5), (6, FINAL, 0, 0.0)])
    phrases = [" ".join(dice.choices(["A", "bb", "ccc"], k=dice.randint(1, 3))) for _ in range(5)]
    biased = add_hotword_costs(lattice, Hotwords(phrases))

    expected = {
        hypothesis.words: hypothesis.cost + HOTWORD_WEIGHT * hotword_cost(hypothesis.words, phrases)
        for hypothesis in lattice.nbest(10_000)
    }
    assert {h.words: h.cost for h in biased.nbest(10_000)} == pytest.approx(expected)


def test_a_lattice_may_have_a_cycle():
    lattice = lattice_of([(0, 0, 1, 9.0), (0, 1, 2, 0.0), (1, FINAL, 0, 0.0)])
    biased = add_hotword_costs(lattice, Hotwords(["a a bb"]))
    assert [h.scores["hotwords"] for h in biased.nbest(4)] == [0, 0, -4, -4]


def test_earlier_hotword_costs_are_replaced_and_their_weight_is_kept():
    lattice = add_hotword_costs(lattice_of_words("key", ["new", "york"]), Hotwords(["new"]))
    lattice = add_hotword_costs(lattice.with_weights({"hotwords": 3}), Hotwords(["york", " "]))
    assert lattice.best().cost == 3 * -4


@pytest.mark.parametrize(
    ("words", "phrase", "cost"),
    [
        (["cafe\u0301"], "CAF\u00c9", -4),
        (["Straße"], "STRASSE", -7),
        (["在", "北", "京"], "北京", -2),
        (["在", "北京"], "北京", -2),
        (["a", "b"], "ab", 0),
        (["newer", "york"], "new york", 0),
    ],
)
def test_words_match_whole_in_any_case_and_form(words, phrase, cost):
    best = add_hotword_costs(lattice_of_words("key", words), Hotwords([phrase])).best()
    assert (list(best.words), best.scores["hotwords"]) == (words, cost)


def test_empty_and_unusable_inputs():
    assert add_hotword_costs(empty_lattice("key"), Hotwords(["a"])).best() is None
    assert add_hotword_costs(lattice_of_words("key", ["a"]), Hotwords([])).best().cost == 0
    with pytest.raises(InputError, match="no symbol table"):
        add_hotword_costs(lattice_of([(0, 1, 1, 0.0), (1, FINAL, 0, 0.0)], None), Hotwords(["1"]))
    with pytest.raises(InputError, match="must be a list"):
        Hotwords("new york")
