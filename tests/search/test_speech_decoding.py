"""Each term of the beam search for speech against its formula."""

import itertools
import math

import numpy as np
import pynini
import pytest

import fstlm
from fstlm.encoding.transducer import compile_transducer
from fstlm.scorers.ctc import CTCScorer
from fstlm.scorers.lexicon import with_lexicon
from fstlm.search.session import ScorerSession
from tests.conftest import learn_encoding
from tests.networks.speech_oracle import SpeechOracle, ctc_strings
from tests.networks.translation_oracle import units_of
from tests.oracles import BackOff, Graph

TEXTS = {2: "<unk>", 3: " ", 4: "a", 5: "b"}
WORDS = ["a", "ab", "abb", "b", "baa", "bab"]


@pytest.mark.parametrize(("temperature", "margin"), [(1, math.inf), (1.7, 1.0)])
def test_a_beam_that_holds_everything_equals_brute_force(
    speech_model, recordings, tmp_path, temperature, margin
):
    lm, weights = BackOff(WORDS), {"lm": 0.3, "ctc": 0.2, "coverage": -0.4, "words": -3}
    settings = {"temperature": temperature, "end_margin": margin, "coverage_threshold": 0.2}
    models = {"am": speech_model, "lm": lm.save(tmp_path / "lm.arpa")}
    decoder = fstlm.Decoder(models, weights, beam=200, max_length=3, **settings)
    for result, path in zip(decoder.decode(recordings, 6), recordings, strict=True):
        oracle, best = SpeechOracle(speech_model, path), {}
        for units in (list(u) for n in range(4) for u in itertools.product(TEXTS, repeat=n)):
            words = tuple("".join(map(TEXTS.get, units)).split())
            costs, attention = zip(*oracle.steps(units, temperature), strict=True)
            if len(units) == 3 or costs[-1][1] <= costs[-1].min() + margin:
                cost = oracle.cost(units, temperature) + 0.2 * oracle.ctc_cost(units)
                cost += 0.3 * (lm.cost(words) + 20 * sum(word not in WORDS for word in words))
                cost -= 0.4 * (np.sum(attention, axis=0) > 0.2).sum() + 3 * len(words)
                best[words] = min(cost, best.get(words, math.inf))
        expected = dict(sorted(best.items(), key=lambda pair: pair[1])[:6])
        assert {h.words: h.cost for h in result.hypotheses} == pytest.approx(expected, abs=2e-3)


def test_ctc_pays_for_all_the_strings_that_start_with_a_prefix():
    dice = np.random.default_rng(0)
    sources = [dice.dirichlet(np.ones(6), size) for size in (4, 3)]
    scorer = CTCScorer(learn_encoding("a b"), lambda given: list(map(np.log, given)))
    with ScorerSession(scorer, 0.0) as reader:
        for root, chances in zip(reader.roots((), sources), sources, strict=True):
            strings = ctc_strings(chances)
            for prefix in [(4,), (4, 4), (5, 3), (4, 5, 4)]:
                _, costs = reader.read(np.array([root, root]), [prefix, (*prefix, 1)])
                longer = sum(p for string, p in strings.items() if string[: len(prefix)] == prefix)
                assert np.exp(-costs) == pytest.approx([longer, strings[prefix]])


@pytest.mark.parametrize("seed", range(2))
def test_the_lexicon_has_the_weights_that_openfst_pushes(tmp_path, seed):
    """For the word after each history: M composed with the model, in the log semiring."""
    lm, encoding = BackOff(WORDS, seed, gaps=seed), learn_encoding("a b")
    words = fstlm.load_scorer(lm.save(tmp_path / "lm.arpa"))
    mapping = pynini.arcmap(compile_transducer(encoding, dict(enumerate(WORDS, 1))), 1e-6, "to_log")
    spell = lambda words: [u for units in encoding.encode(words) for u in units]  # noqa: E731
    with ScorerSession(with_lexicon(words, encoding)) as reader, ScorerSession(words) as whole:
        for history in [[], ["ab"], ["b", "baa"]]:
            last, before = whole.read(
                whole.roots([()]), whole.dictionary.encode_sentences([history])
            )
            costs = whole.read(last.repeat(len(WORDS)), words.encoding.encode(WORDS))[1]
            grammar = pynini.Fst("log")
            grammar.add_states(2)
            grammar.set_start(0).set_final(1)
            for label, cost in enumerate(costs, 1):
                grammar.add_arc(0, pynini.Arc(label, label, pynini.Weight("log", cost), 1))
            spelled = (grammar @ mapping).project("output").rmepsilon()
            pushed = pynini.push(pynini.determinize(spelled, 1e-7), 1e-7, push_weights=True)
            names, ways = mapping.output_symbols(), [(pushed.start(), spell(history), before[0])]
            for state, units, paid in ways:
                assert reader.read(reader.roots([()]), [units])[1] == pytest.approx(paid, abs=1e-3)
                for arc in pushed.arcs(state):
                    unit = encoding.units.index(names.find(arc.olabel))
                    ways.append((arc.nextstate, [*units, unit], paid + float(arc.weight)))
            assert len(ways) > 2 * len(WORDS)


@pytest.mark.slow
def test_a_model_in_another_case_is_refused(speech_model, tmp_path):
    path = BackOff([word.upper() for word in WORDS]).save(tmp_path / "lm.arpa")
    with pytest.raises(fstlm.InputError, match="lm: the first model cannot write"):
        fstlm.Decoder({"am": speech_model, "lm": path})


def test_lattices_are_rescored_with_their_recordings(speech_model, recordings, tmp_path):
    speech_model.save(tmp_path)
    graphs = [Graph.random(seed, ["a", "b", "ab", "<eps>"]) for seed in range(2)]
    lattices = [g.lattice().with_source(r) for g, r in zip(graphs, recordings, strict=True)]
    results = fstlm.Rescorer(tmp_path, beam=math.inf).rescore(lattices)
    for result, graph, path in zip(results, graphs, recordings, strict=True):
        oracle = SpeechOracle(speech_model, path)
        costs = (own + oracle.cost(units_of(speech_model, w)) for w, own in graph.strings().items())
        assert result.best.cost == pytest.approx(min(costs), abs=1e-3)
