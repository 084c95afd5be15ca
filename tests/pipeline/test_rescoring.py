"""The hard cases of rescoring."""

import math
import random

import numpy as np
import pytest

import fstlm
from fstlm import InputError, Rescorer
from fstlm.formats.symbol_tables import read_symbols
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble
from fstlm.lattice.graph import Tape
from tests.conftest import DEMO, SAMPLE
from tests.oracles import Graph, sentence_cost

VOCABULARY = sorted(set((SAMPLE / "sample.ref.de").read_text().split()))


def answer(model, graph, weights=None, **settings):
    rescorer = Rescorer(model, weights, method="both", **settings)
    (result,) = rescorer.rescore([graph.lattice()])
    assert rescorer.report.agreed == 1
    return result.best, rescorer.report.summary()


def test_a_sausage_of_390625_paths_takes_few_steps(model):
    dice = random.Random(0)
    best, report = answer(model, Graph.sausage([dice.sample(VOCABULARY, 5) for _ in range(8)]))
    assert len(best.words) == 8
    assert report["methods"]["fst"]["lm_steps"] < 3000


@pytest.mark.slow
def test_2000_words_in_a_row(model):
    words = random.Random(0).choices(["ein", "und", "in"], k=2000)
    best, _ = answer(model, Graph.sausage([[word] for word in words]))
    assert best.words == tuple(words)
    assert best.scores["nlm"] == pytest.approx(sentence_cost(model, words), rel=1e-4)


@pytest.mark.slow
def test_1150_paths_of_38_words(model):
    dice, arcs = random.Random(0), []
    for path in range(1150):
        states = [0, *range(2 + 37 * path, 2 + 37 * (path + 1)), 1]
        arcs += [(*states[n : n + 2], dice.choice(VOCABULARY), 0) for n in range(38)]
    best, _ = answer(model, Graph(arcs, {1: 0}), memory=4)
    assert best.scores["nlm"] == pytest.approx(sentence_cost(model, best.words), rel=1e-4)


@pytest.mark.slow
def test_500000_arcs(model):
    dice, size = np.random.default_rng(0), 500_000
    layer = np.arange(size) // 10_000
    source = np.append(np.where(layer, layer * 200 + dice.integers(200, size=size), 0), 10_000)
    target = np.append((layer + 1) * 200 + dice.integers(200, size=size) * (layer < 49), FINAL)
    words = Tape(np.append(dice.integers(1, 200, size), 0), dict(enumerate(VOCABULARY)))
    lattice = assemble("big", 0, source, target, words, {"lattice": dice.random(size + 1)})
    (result,) = Rescorer(model, memory=8).rescore([lattice])
    assert (lattice.arcs, len(result.best.words)) == (size + 1, 50)
    assert result.best.scores["nlm"] == pytest.approx(sentence_cost(model, result.best.words), 1e-4)


def test_too_many_paths_for_an_unpruned_search_are_refused(model):
    lattice = Graph.sausage([VOCABULARY[:5]] * 30).lattice()
    (result,) = Rescorer(model, beam=math.inf).rescore([lattice])
    assert "use a narrower beam" in result.error


def test_marks_are_not_words_but_their_costs_count(model):
    symbols = ["<s>", "!ENTER", "ein", "<eps>", "</s>", "<sil>", "!SENT_START", "Mann", "!EXIT"]
    graph = Graph([(n, n + 1, symbol, 1) for n, symbol in enumerate(symbols)], {9: 0.5})
    best, _ = answer(model, graph)
    assert best.words == ("ein", "Mann")
    expected = {"lattice": 9.5, "nlm": sentence_cost(model, best.words), "words": 2}
    assert best.scores == pytest.approx(expected, abs=1e-4)


def test_the_empty_sentence_pays_for_its_end(model):
    best, _ = answer(model, Graph([], {0: 1}))
    assert best.cost == pytest.approx(1 + sentence_cost(model, []), abs=1e-4)


def test_words_with_one_spelling_stay_distinct(model):
    lattice = Graph.sausage([["Haus", "haus"], ["1999", "2016"]]).lattice()
    (result,) = Rescorer(model).rescore([lattice], top=9)
    assert sorted(h.text for h in result.hypotheses) == [
        *("Haus 1999", "Haus 2016", "haus 1999", "haus 2016")
    ]
    assert result.text == "Haus 1999"


def test_an_unknown_word_is_counted_and_never_favoured(demo):
    best, report = answer(demo, Graph.sausage([["ein"], ["東", "Marmeladenglas"], ["京"]]))
    assert best.text == "ein Marmeladenglas 京"
    assert (report["unknown_words"], report["unknown_lattices"]) == (1, 1)


def test_failures_keep_their_places(model, caplog):
    cycle = Graph([(0, 0, "ein", 1)], {0: 0}).lattice("round")
    good = Graph.sausage([["ein"]]).lattice()
    rescorer = Rescorer(model)
    results = list(rescorer.rescore([cycle, good, Graph([], {}).lattice("hollow"), good]))
    assert [result.text for result in results] == ["", "ein", "", "ein"]
    assert "lattice round: has a cycle" in results[0].error
    assert "lattice hollow has no path" in caplog.text
    assert (rescorer.report.lattices, rescorer.report.failed, rescorer.report.empty) == (4, 1, 1)


def test_no_lm_weight_gives_the_first_pass(model, sample):
    results = Rescorer(model, {"nlm": 0, "words": 0}).rescore(sample[:30])
    assert [r.best.cost for r in results] == [lattice.best().cost for lattice in sample[:30]]


def test_other_numbers_for_the_words_change_nothing(demo, sample, tmp_path):
    table = read_symbols(SAMPLE / "words.syms")
    moved = {5000 - label: word for label, word in table.items() if label} | {7: "東京"}
    lattices = [
        assemble(
            each.key,
            0,
            each.source,
            np.where(each.target == each.end, FINAL, each.target),
            Tape(np.where(each.labels, 5000 - each.labels, 0), moved),
            each.costs,
        )
        for each in sample[:8]
    ]
    assert list(Rescorer(demo).rescore(lattices)) == list(Rescorer(demo).rescore(sample[:8]))


@pytest.mark.slow
def test_a_model_for_another_language_gets_a_warning(demo, sample, caplog):
    list(Rescorer(demo, beam=0).rescore(sample[:5]))
    assert not caplog.text
    english = (SAMPLE / "sample.src.en").read_text().split()[:100]
    answer(demo, Graph.sausage([[word] for word in english]))
    assert "unknown to the model" in caplog.text and "units per word" in caplog.text


def test_a_weight_for_no_score_is_an_error(model, sample):
    with pytest.raises(InputError, match="no score 'lm' to weigh, only lattice, nlm, words"):
        list(Rescorer(model, {"lm": 1}).rescore(sample))


@pytest.mark.slow
def test_the_demo_model_improves_the_sample_by_both_paths(demo, sample):
    rescorer = Rescorer(demo, DEMO / "weights.json", method="both")
    after = fstlm.evaluate([r.text for r in rescorer.rescore(sample)], SAMPLE / "sample.ref.de")
    before = fstlm.evaluate([each.best().text for each in sample], SAMPLE / "sample.ref.de")
    assert rescorer.report.agreed == 99
    assert before.score == pytest.approx(57.46, abs=0.01)
    assert after.score > before.score + 2
