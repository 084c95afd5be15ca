import functools
import math
from collections import defaultdict

import numpy as np
import pytest

from fstlm import Rescorer
from fstlm.encoding.spelled import Dictionary
from fstlm.search.beam import search, width_of
from fstlm.search.cache import PrefixCache
from tests.conftest import ENCODINGS, random_model
from tests.oracles import Graph, rescored_strings, sentence_cost, strings_of

GRAPHS = [Graph.random(seed) for seed in range(40)]
LATTICES = [graph.lattice(str(number)) for number, graph in enumerate(GRAPHS)]
WEIGHTS = {"nlm": 0.3, "words": -3.0}


@functools.cache
def brute_force(kind, unknown=20):
    return [rescored_strings(g, random_model(kind), *WEIGHTS.values(), unknown) for g in GRAPHS]


@pytest.mark.parametrize("method", ["fst", "online"])
@pytest.mark.parametrize("kind", ENCODINGS)
def test_the_unpruned_search_equals_brute_force(kind, method):
    rescorer = Rescorer(random_model(kind), WEIGHTS, method=method, beam=math.inf)
    for top in (1, 5):
        for result, truth in zip(rescorer.rescore(LATTICES, top), brute_force(kind), strict=True):
            costs = [h.cost for h in result.hypotheses]
            assert costs == pytest.approx(sorted(truth.values())[:top], abs=1e-3)
            assert costs == pytest.approx([truth[h.words] for h in result.hypotheses], abs=1e-3)


@pytest.mark.parametrize("unknown", [0, "free"])
def test_other_rules_for_unknown_words(unknown):
    rescorer = Rescorer(random_model("huffman"), WEIGHTS, beam=math.inf, unknown=unknown)
    expected = [min(truth.values()) for truth in brute_force("huffman", unknown)]
    assert [r.best.cost for r in rescorer.rescore(LATTICES)] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ENCODINGS)
def test_nbest_rescoring_by_dictionary_and_transducer(kind):
    fst, online = (
        list(Rescorer(random_model(kind), WEIGHTS, method=method, nbest=3).rescore(LATTICES, 9))
        for method in ("fst", "online")
    )
    assert fst == online
    for result, graph, truth in zip(fst, GRAPHS, brute_force(kind), strict=True):
        first_pass = sorted(h.scores["lattice"] for h in result.hypotheses)
        assert first_pass == sorted(graph.strings().values())[:3]
        assert all(h.cost == pytest.approx(truth[h.words], abs=1e-3) for h in result.hypotheses)


@pytest.mark.parametrize("beam", [0, 1, 4])
def test_a_pruned_search_reports_true_costs(model, sample, beam):
    for result in Rescorer(model, WEIGHTS, beam=beam).rescore(sample[:6], top=3):
        for found in result.hypotheses:
            assert found.scores["nlm"] == pytest.approx(sentence_cost(model, found.words), abs=1e-3)


def plain_search(lattice, model, beam):
    """The two sweeps, a state at a time and with no kernels. Returns the best cost."""
    words, places = lattice.vocabulary
    spellings = [tuple(units) for units in model.encoding.encode(words)]
    own, weight = lattice.weigh({"nlm": 0}), WEIGHTS["nlm"]

    @functools.cache
    def prefix_cost(units):
        with PrefixCache(model.scorer) as cache:
            prefix, total = np.zeros(1, int), 0.0
            for unit in units:
                prefix, cost = cache.extend(prefix, np.array([unit]))
                total += cost[0]
        return total

    def sweep(width, allows, pinned):
        arrivals, estimates = defaultdict(list), {}
        arrivals[0].append((0.0, (), {}))
        for state in range(lattice.end):
            survivors = {}
            for cost, units, trail in sorted(arrivals[state], key=lambda entry: entry[0]):
                if len(survivors) < width or units == pinned.get(state):
                    survivors.setdefault(units, (cost, trail | {state: units}))
            for arc in np.flatnonzero(lattice.source == state):
                target = lattice.target[arc]
                for units, (cost, trail) in survivors.items():
                    if allows(arc, cost):
                        longer = units + ((1,) if target == lattice.end else spellings[places[arc]])
                        estimates[arc] = own[arc] + weight * (
                            prefix_cost(longer) - prefix_cost(units)
                        )
                        total = cost + estimates[arc]
                        if allows(None, total, target) or longer == pinned.get(target):
                            arrivals[target].append((total, longer, trail | {target: longer}))
        return min(arrivals[lattice.end], key=lambda entry: entry[0]), estimates

    (cost, _, trail), estimates = sweep(1, lambda *_: True, {})
    ahead = defaultdict(lambda: math.inf, {lattice.end: 0})
    for arc in reversed(range(lattice.arcs)):
        source, target = lattice.source[arc], lattice.target[arc]
        ahead[source] = min(ahead[source], estimates[arc] + ahead[target])

    def within_beam(arc, cost, state=None):
        rest = ahead[state] if arc is None else estimates[arc] + ahead[lattice.target[arc]]
        return cost + rest <= ahead[0] + beam + 1e-4

    return sweep(width_of(beam), within_beam, trail)[0][0] if beam else cost


@pytest.mark.parametrize("beam", [0, 1, 3])
def test_the_kernels_equal_their_plain_twin(beam):
    model, words = random_model("unk"), ["ein", "Mann", "Frau", "Hund", "mit", "<eps>"]
    lattices = [Graph.random(seed, words, states=12).lattice() for seed in range(25)]
    weights = WEIGHTS | {"lattice": 0.1}
    found = [r.best.cost for r in Rescorer(model, weights, beam=beam).rescore(lattices)]
    ready = [each.with_cost("nlm", np.zeros(each.arcs)).with_weights(weights) for each in lattices]
    assert found == pytest.approx([plain_search(each, model, beam) for each in ready], abs=1e-3)


@pytest.mark.parametrize("beam", [0, 2, 6])
def test_a_rescored_lattice_has_every_string_and_the_answer_as_its_best(model, beam):
    ready = [each.with_cost("nlm", np.zeros(each.arcs)).with_weights(WEIGHTS) for each in LATTICES]
    with PrefixCache(model.scorer) as cache:
        trellis = search(list(map(Dictionary(model.encoding).spell, ready)), cache, "nlm", beam)
    for graph, path, whole in zip(GRAPHS, trellis.best_paths(), trellis.lattices(), strict=True):
        strings = strings_of(whole.lattice)
        assert strings.keys() == graph.strings().keys()
        assert min(strings.values()) == pytest.approx(path.lattice.best().cost, abs=1e-4)


class Watched:
    """A scorer that fails on a released handle, and notes the most states held at once."""

    def __init__(self, scorer):
        self.scorer, self.state_bytes, self.held, self.most = scorer, 2**10, set(), 0

    def hold(self, states):
        self.held.update(np.atleast_1d(states).tolist())
        self.most = max(self.most, len(self.held))
        return states

    def start(self):
        return self.hold(self.scorer.start())

    def advance(self, states, units):
        assert self.held.issuperset(states.tolist())
        return self.hold(self.scorer.advance(states, units))

    def cost(self, states, units):
        assert self.held.issuperset(states.tolist())
        return self.scorer.cost(states, units)

    def release(self, states):
        self.held.difference_update(states.tolist())
        self.scorer.release(states)


def test_a_small_memory_budget_is_kept_and_changes_no_answer(model, sample):
    spelled = [
        Dictionary(model.encoding).spell(lattice.with_cost("nlm", np.zeros(lattice.arcs)))
        for lattice in sample[:4]
    ]
    costs, most = [], []
    for memory in (0.125, 100):
        scorer = Watched(model.scorer)
        with PrefixCache(scorer, memory=memory) as cache:
            costs.append(
                [p.lattice.best().cost for p in search(spelled, cache, "nlm", 8).best_paths()]
            )
        assert not scorer.held
        most.append(scorer.most)
    assert most[0] <= 128 < most[1] / 10
    assert costs[0] == pytest.approx(costs[1], abs=1e-3)
