"""The Scorer's contract: what scorers must keep to, and what the search promises them."""

import itertools
import math
import threading

import numpy as np
import pytest

import fstlm
from fstlm.scorers.lexicon import with_lexicon
from tests.conftest import ROOT, random_model

STORED = ROOT / "tests" / "stored" / "1"
SOURCES = {"text": "x y", "audio": STORED / "tones.flac", None: None}
WORDS = "ein", "Mann", "Hund"


class Trigram(fstlm.Scorer):
    """Random costs for characters. A history's handle is its last two units."""

    def __init__(self, **attributes):
        self.encoding = random_model("char").encoding
        self.size = len(self.encoding.units)
        self.costs_asked = 0
        vars(self).update(attributes)

    def start(self):
        return 0

    def advance(self, states, units):
        return states % self.size * self.size + units

    def cost(self, states, units):
        self.costs_asked += len(units)
        return 2 + np.sin(states * 12.9898 + units * 78.233)

    def sentence_cost(self, words):
        units = np.array([*itertools.chain(*self.encoding.encode(words)), 1])
        padded = np.r_[0, 0, units]
        return Trigram.cost(self, padded[:-2] * self.size + padded[1:-1], units).sum()


class Strict(Trigram):
    """Gives out the lowest free number as a handle, and fails on one that is not live."""

    state_bytes = 2**10

    def __init__(self, **attributes):
        super().__init__(**attributes)
        self.histories = {}  # by live handle

    def handle_of(self, history):
        live = {known: handle for handle, known in self.histories.items()}
        free = next(number for number in itertools.count() if number not in self.histories)
        handle = live.get(history, free)
        self.histories[handle] = history
        return handle

    def histories_of(self, states):
        return np.array([self.histories[state] for state in states.tolist()], np.int64)

    def start(self):
        return self.handle_of(0)

    def advance(self, states, units):
        longer = super().advance(self.histories_of(states), units)
        return np.array([self.handle_of(history) for history in longer.tolist()], np.int64)

    def cost(self, states, units):
        return super().cost(self.histories_of(states), units)

    def release(self, states):
        for state in states.tolist():
            del self.histories[state]


def sausage(slots, tmp_path):
    slot = "(" + "".join(f"('{word}',0,1)," for word in WORDS) + "),"
    (tmp_path / "sausage.plf").write_text(f"({slot * slots})\n")
    return list(fstlm.read_lattices(tmp_path / "sausage.plf", scores="costs"))


@pytest.mark.parametrize(
    "name", ["lstm", "translation", "fused", pytest.param("speech", marks=pytest.mark.slow)]
)
def test_our_networks_conform(name):
    scorer = fstlm.load_scorer(STORED / name)
    fstlm.check_scorer(scorer, SOURCES[scorer.reads])


def test_ngram_and_lexicon_scorers_conform(trigram):
    fstlm.check_scorer(trigram)
    lexicon = with_lexicon(fstlm.load_scorer(trigram), random_model("char").encoding)
    assert type(lexicon).__name__ == "LexiconScorer"
    fstlm.check_scorer(lexicon)


def test_the_ctc_scorer_conforms():
    from fstlm.scorers.ctc import CTCScorer

    encoding = random_model("char").encoding
    emissions = np.log(np.random.default_rng(0).dirichlet(np.ones(len(encoding.units)), 20))
    fstlm.check_scorer(CTCScorer(encoding, list), emissions)


def test_simple_scorers_conform():
    fstlm.check_scorer(Trigram())
    fstlm.check_scorer(Strict())


class KeepsACursor(Trigram):
    def advance(self, states, units):
        self.last = super().advance(states, units)
        return self.last

    def cost(self, states, units):
        return super().cost(np.resize(getattr(self, "last", states), len(states)), units)


class MixesRows(Trigram):
    def cost(self, states, units):
        return super().cost(states, units) + 0.01 * len(states)


class WritesInPlace(Trigram):
    def advance(self, states, units):
        states[:] = super().advance(states, units)
        return states


class Overflows(Trigram):
    def cost(self, states, units):
        return np.where(units == 1, np.inf, 1.0)


class ForgetsAllOnRelease(Trigram):
    state_bytes, shift = 8, 0

    def start(self):
        self.shift = 0
        return 0

    def cost(self, states, units):
        return super().cost(states + self.shift, units)

    def release(self, states):
        self.shift = 1


class ForksAnotherModel(Trigram):
    def fork(self):
        return MixesRows()


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (KeepsACursor, "must give the"),
        (MixesRows, "a batch must give"),
        (WritesInPlace, "must not change"),
        (Overflows, "must be finite"),
        (ForgetsAllOnRelease, "after other handles are released"),
        (ForksAnotherModel, "forks on two threads"),
        (lambda: Trigram(recombines=False), "must be a new one"),
        (lambda: Trigram(advance=lambda states, units: -units), "from 0 up"),
    ],
)
def test_a_broken_rule_is_named(kind, rule):
    with pytest.raises(AssertionError, match=rule):
        fstlm.check_scorer(kind())


@pytest.mark.parametrize("memory", [0.01, 100])
def test_a_shared_handle_is_released_once_and_the_search_is_exact(tmp_path, memory):
    scorer = Strict()
    (result,) = fstlm.Rescorer(scorer, beam=math.inf, memory=memory).rescore(sausage(5, tmp_path))
    assert not scorer.histories
    best = min(map(scorer.sentence_cost, itertools.product(WORDS, repeat=5)))
    assert result.best.scores["nlm"] == pytest.approx(best)
    assert scorer.sentence_cost(result.best.words) == pytest.approx(best)


def test_a_cached_scorer_that_recombines_takes_any_number_of_paths(tmp_path):
    lattices = sausage(60, tmp_path)
    plain, cached = Trigram(), Strict(recombines=True)
    (expected,) = fstlm.Rescorer(plain, beam=math.inf).rescore(lattices)
    (found,) = fstlm.Rescorer(cached, beam=math.inf).rescore(lattices)
    assert found.best.cost == pytest.approx(expected.best.cost)
    assert cached.costs_asked < plain.costs_asked / 10

    (undeclared,) = fstlm.Rescorer(Strict(), beam=math.inf).rescore(lattices)
    assert "could need more than" in undeclared.error


def test_an_expensive_scorer_is_cached_though_its_handles_hold_no_memory(tmp_path):
    cheap, expensive = Trigram(), Trigram(expensive=True)
    costs = [
        next(fstlm.Rescorer(scorer, beam=math.inf).rescore(sausage(20, tmp_path))).best.cost
        for scorer in (cheap, expensive)
    ]
    assert costs[0] == pytest.approx(costs[1])
    assert expensive.costs_asked < cheap.costs_asked / 5


def test_a_scorer_may_use_fstlm_while_it_is_searched(tmp_path):
    inner = Trigram()

    class Outer(Trigram):
        def cost(self, states, units):
            return np.full(len(units), next(fstlm.score(["ein"], inner)))

    results = []
    rescoring = fstlm.Rescorer(Outer()).rescore(sausage(1, tmp_path))
    thread = threading.Thread(target=lambda: results.extend(rescoring), daemon=True)
    thread.start()
    thread.join(120)
    assert results[0].best.scores["nlm"] == pytest.approx(5 * inner.sentence_cost(["ein"]))


@pytest.mark.slow
def test_each_model_reads_the_input_of_its_own_name():
    (lattice,) = fstlm.read_lattices(STORED / "words.far")
    models = {"tm": fstlm.load_scorer(STORED / "translation"), "am": STORED / "speech"}
    both = lattice.with_inputs(text=SOURCES["text"], audio=SOURCES["audio"])
    (result,) = fstlm.Rescorer(models).rescore([both])
    for name, kind in {"tm": "text", "am": "audio"}.items():
        (alone,) = fstlm.score([result.text], models[name], sources=[SOURCES[kind]])
        assert result.best.scores[name] == pytest.approx(alone, abs=1e-3)


def test_a_scorer_may_read_an_input_of_any_name(tmp_path):
    scorer = Trigram(reads="topic", start_from=np.array)
    (lattice,) = sausage(1, tmp_path)
    rescorer = fstlm.Rescorer(scorer)
    first, second = rescorer.rescore([lattice.with_inputs(topic=n) for n in (0, 7)])
    assert first.best.cost == pytest.approx(min(scorer.sentence_cost([word]) for word in WORDS))
    assert second.best.cost != pytest.approx(first.best.cost)
    with pytest.raises(fstlm.InputError, match=r"with_inputs\(topic="):
        list(rescorer.rescore([lattice]))
