import functools
import math
from dataclasses import replace

import pytest

import fstlm
from fstlm.encoding.composition import compose
from fstlm.encoding.transducer import Transducer
from fstlm.reports.explain import explain
from tests.conftest import random_model
from tests.oracles import BackOff, Graph, lstm_cost, sentence_cost, strings_of

GRAPHS = [Graph.random(seed) for seed in range(25)]
LATTICES = [graph.lattice(str(number)) for number, graph in enumerate(GRAPHS)]
TRIGRAM = BackOff(["ein", "Mann", "Haus", "1999", "New", "York", "["])
LSTMS = {
    "bpe": random_model("bpe"),
    "char": random_model("char"),
    "back": replace(random_model("huffman"), backward=True),
    "back2": replace(random_model("bpe"), backward=True),
}
MIXTURES = [
    {"bpe": 0.2, "char": 0.05},
    {"bpe": 0.3, "trigram": -0.7},
    {"trigram": -0.5},
    {"back": 0.3},
    {"bpe": 0.1, "back": 0.1, "back2": 0.1, "trigram": 0.4},
    {"trigram": -0.3, "back2": 0.3},
]


@pytest.fixture(scope="module")
def rescorer(tmp_path_factory):
    models = LSTMS | {"trigram": TRIGRAM.save(tmp_path_factory.mktemp("lm") / "lm.arpa")}
    return lambda weights, **settings: fstlm.Rescorer(
        {name: models[name] for name in weights}, weights | {"words": -3}, **settings
    )


@functools.cache
def own_cost(name, words):
    if name == "trigram":
        return TRIGRAM.cost(words)
    return sentence_cost(LSTMS[name], words[::-1] if LSTMS[name].backward else words)


def brute_force(graph, weights):
    return {
        words: cost - 3 * len(words) + sum(w * own_cost(n, words) for n, w in weights.items())
        for words, cost in graph.strings().items()
    }


@pytest.mark.parametrize("weights", MIXTURES, ids="+".join)
@pytest.mark.slow
def test_the_unpruned_search_equals_brute_force(rescorer, weights):
    both = rescorer(weights, beam=math.inf, method="both")
    for top in (1, 4):
        for result, graph in zip(both.rescore(LATTICES, top), GRAPHS, strict=True):
            expected = sorted(brute_force(graph, weights).values())[:top]
            assert [h.cost for h in result.hypotheses] == pytest.approx(expected, abs=1e-3)
        assert both.report.agreed == len(GRAPHS)


@pytest.mark.slow
@pytest.mark.parametrize("weights", MIXTURES, ids="+".join)
@pytest.mark.parametrize("settings", [{"beam": 0}, {"beam": 3}, {"nbest": 4}], ids=str)
def test_whatever_is_pruned_each_score_is_its_models_own(rescorer, weights, settings):
    pruned = rescorer(weights, **settings)
    found = [result.best for result in pruned.rescore(LATTICES)]
    found += [each for result in pruned.rescore(LATTICES, 3) for each in result.hypotheses]
    lattices = list(pruned.rescore_lattices(LATTICES, math.inf))
    for each in (*found, *(lattice.best() for lattice in lattices)):
        expected = [own_cost(name, each.words) for name in weights]
        assert [each.scores[name] for name in weights] == pytest.approx(expected, abs=1e-3)
    if "beam" in settings:
        assert [strings_of(x).keys() for x in lattices] == [g.strings().keys() for g in GRAPHS]


def test_a_subword_lattice_serves_its_own_model_among_others(rescorer):
    stored = [compose(each, Transducer(LSTMS["char"].encoding)) for each in LATTICES]
    both = rescorer(MIXTURES[0])
    expected = [result.best.cost for result in both.rescore(LATTICES)]
    assert [result.best.cost for result in both.rescore(stored)] == pytest.approx(expected)


class Forgetful(fstlm.Scorer):
    """Gives a history a new handle each time, and knows nothing of threads."""

    def __init__(self, cost=None):
        self.encoding, self.last, self.fixed = LSTMS["bpe"].encoding, [0], cost

    def start(self):
        return 0

    def advance(self, states, units):
        self.last += units.tolist()
        return list(range(len(self.last) - len(units), len(self.last)))

    def cost(self, states, units):
        return [
            self.fixed or (7 * self.last[s] + u) % 11 for s, u in zip(states, units, strict=True)
        ]


def test_a_scorer_need_not_give_equal_histories_equal_handles(sample):
    results = list(fstlm.Rescorer(Forgetful(), beam=1).rescore(sample[:8]))
    expected = list(fstlm.score([result.text for result in results], Forgetful()))
    assert [result.best.scores["nlm"] for result in results] == pytest.approx(expected)


def test_a_scorer_must_give_finite_costs():
    with pytest.raises(fstlm.InputError, match="Forgetful must give each unit a finite cost"):
        list(fstlm.Rescorer(Forgetful(math.inf)).rescore(LATTICES))


def test_an_explanation_has_each_models_cost_on_each_word(rescorer):
    lattice = Graph.sausage([["ein", "Haus"], ["Mann"]]).lattice()
    weights = {"trigram": 5.0, "back": 0.1}
    rows = [line.split("|")[1].split() for line in explain(lattice, rescorer(weights)).splitlines()]
    (_, *names), _, (_, *totals), first, second, _ = rows
    words, back = (first[0], second[0]), names.index("back")
    for name in weights:
        assert float(totals[names.index(name)]) == pytest.approx(own_cost(name, words), abs=0.01)
    units = LSTMS["back"].encoding.encode(["Mann"])[0]  # which it reads first
    alone = lstm_cost(LSTMS["back"], units) - lstm_cost(LSTMS["back"], units, skip=len(units))
    assert float(second[1 + back]) == pytest.approx(alone, abs=0.01)
