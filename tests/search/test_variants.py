"""A word with several spellings has the cost of its best."""

import itertools
import math
from dataclasses import replace

import pytest

import fstlm
from fstlm.encoding.composition import compose
from fstlm.encoding.transducer import Transducer
from fstlm.reports.explain import explain
from tests.conftest import with_random_parameters
from tests.oracles import Graph, lstm_cost, sentence_cost

TABLE = {"read": ["r e d", "r i d"], "red": ["r e d"], "a": ["a", "e i", "e"], "deer": ["d i r"]}
GRAPHS = [Graph.random(seed, [*TABLE, "<eps>"], states=6) for seed in range(20)]
LATTICES = [graph.lattice() for graph in GRAPHS]


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    table = tmp_path_factory.mktemp("table") / "table"
    table.write_text("".join(f"{word} {units}\n" for word in TABLE for units in TABLE[word]))
    return with_random_parameters(fstlm.learn(table, "table", using=table))


def best_cost(model, words):
    choices = itertools.product(*(TABLE[word] for word in words[:: -1 if model.backward else 1]))
    strings = (map(model.encoding.units.index, " ".join(choice).split()) for choice in choices)
    return min(lstm_cost(model, list(units)) for units in strings)


def truth(graph, cost):
    return {words: own + cost(words) - 4 * len(words) for words, own in graph.strings().items()}


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("way", ["fst", "online", "stored", "nbest"])
def test_the_search_takes_the_best_spelling(table_model, way, backward):
    model, lattices = replace(table_model, backward=backward), LATTICES
    if way == "stored":
        lattices = [compose(lattice, Transducer(model.encoding)) for lattice in lattices]
    settings = {"online": {"method": way}, "nbest": {"nbest": 99}}.get(way, {})
    rescorer = fstlm.Rescorer(model, {"words": -4}, beam=math.inf, **settings)
    for result, graph in zip(rescorer.rescore(lattices, 3), GRAPHS, strict=True):
        costs = truth(graph, lambda words: best_cost(model, words))
        found = [hypothesis.cost for hypothesis in result.hypotheses]
        assert found == pytest.approx(sorted(costs.values())[:3], abs=1e-3)
        assert found == pytest.approx([costs[h.words] for h in result.hypotheses], abs=1e-3)


def test_beside_a_model_with_one_spelling(table_model, model):
    rescorer = fstlm.Rescorer({"a": model, "b": table_model}, {"words": -4}, beam=math.inf)
    for result, graph in zip(rescorer.rescore(LATTICES), GRAPHS, strict=True):
        costs = truth(graph, lambda w: best_cost(table_model, w) + sentence_cost(model, w))
        assert result.best.cost == pytest.approx(min(costs.values()), abs=1e-3)


def test_homophones_stay_distinct_and_plain_text_is_scored_alike(table_model):
    lattice = Graph.sausage([["a"], ["red", "read"]]).lattice()
    (result,) = fstlm.Rescorer(table_model).rescore([lattice], 5)
    assert sorted(h.text for h in result.hypotheses) == ["a read", "a red"]
    lines = ["a read a", "", "deer"]
    expected = [best_cost(table_model, line.split()) for line in lines]
    assert list(fstlm.score(lines, table_model)) == pytest.approx(expected, abs=1e-3)
    assert len(explain(lattice, fstlm.Rescorer(table_model)).splitlines()) == 6
