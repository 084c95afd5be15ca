import math

import pytest

import fstlm
from fstlm.search.prefix_cache import PrefixCache
from tests.networks.translation_oracle import (
    random_translator,
    translation_cost,
    translation_steps,
    units_of,
)
from tests.oracles import Graph, sentence_cost

SOURCES = ["x y z z y", "", "z", "x q y", "y " * 12]
GRAPHS = [Graph.random(seed, ["a", "b", "ab", "bba", "<eps>"]) for seed in range(20)]


@pytest.mark.parametrize(("layers", "fused"), [(1, False), (2, True)])
def test_costs_are_those_of_the_equations(tmp_path, layers, fused):
    (model := random_translator(layers, fused)).save(tmp_path)
    lines = ["a b ab", "b", "", "ba c", "a a a"]
    expected = [
        translation_cost(model, source, units_of(model, line.split()))
        for source, line in zip(SOURCES, lines, strict=True)
    ]
    assert list(fstlm.score(lines, tmp_path, sources=SOURCES)) == pytest.approx(expected, abs=1e-3)
    with PrefixCache(model.scorer) as cache:
        attention = model.scorer.attention(cache.states(cache.roots((), SOURCES)))
    assert attention[0, :6] == pytest.approx(
        translation_steps(model, SOURCES[0], [])[0][1], abs=1e-4
    )
    assert not attention[0, 6:].any()


@pytest.mark.parametrize("memory", [None, 1e-4])
@pytest.mark.slow
def test_lattices_are_rescored_with_their_own_sources(model, memory):
    translator, sources = random_translator(), SOURCES * 4
    lattices = [g.lattice().with_source(s) for g, s in zip(GRAPHS, sources, strict=True)]
    models, weights = {"tm": translator, "lm": model}, {"lm": 0.3, "words": -5}
    results = fstlm.Rescorer(models, weights, beam=math.inf, memory=memory).rescore(lattices, 2)
    for result, graph, source in zip(results, GRAPHS, sources, strict=True):
        costs = [
            cost
            + translation_cost(translator, source, units_of(translator, words))
            + 0.3 * sentence_cost(model, words)
            - 5 * len(words)
            for words, cost in graph.strings().items()
        ]
        assert [h.cost for h in result.hypotheses] == pytest.approx(sorted(costs)[:2], abs=1e-3)


def test_a_source_that_is_missing_or_too_long():
    rescorer, lattice = fstlm.Rescorer(random_translator()), GRAPHS[0].lattice()
    with pytest.raises(fstlm.InputError, match=r"has no source.*--source"):
        next(rescorer.rescore([lattice]))
    long, short = rescorer.rescore([lattice.with_source("x " * 2000), lattice.with_source("x")])
    assert "2001 units" in long.error and short.best
