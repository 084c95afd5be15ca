import itertools
from dataclasses import replace

import pytest

import fstlm
from fstlm.encoding.surfaces import surface_forms
from tests.conftest import SAMPLE, learn_encoding, with_random_parameters
from tests.networks.translation_oracle import random_translator, translation_cost
from tests.oracles import lstm_cost, sentence_cost

SOURCES = ["x y z z y", "z", "x q y", "y y x y y x z z"]


@pytest.fixture(scope="module")
def lm():
    return with_random_parameters(learn_encoding("a b"))


def test_a_beam_that_holds_everything_equals_brute_force(lm, model):
    """With one LM on the same units, and one that reads whole words in its own."""
    translator, weights = random_translator(), {"same": 0.4, "other": 0.2, "words": -6}
    models = {"same": lm, "tm": translator, "other": model}
    decoder = fstlm.Decoder(models, weights, beam=200, max_length=3)
    texts = {2: "<unk>", 3: " ", 4: "a", 5: "b"}
    for result, source in zip(decoder.decode(SOURCES[:2], 5), SOURCES, strict=False):
        best = {}
        for units in (list(u) for n in range(4) for u in itertools.product(texts, repeat=n)):
            words = tuple("".join(map(texts.get, units)).split())
            cost = translation_cost(translator, source, units) - 6 * len(words)
            cost += 0.4 * (lstm_cost(lm, units) + 20 * units.count(2))
            best[words] = min(cost + 0.2 * sentence_cost(model, words), best.get(words, 1e9))
        expected = dict(sorted(best.items(), key=lambda pair: pair[1])[:5])
        assert {h.words: h.cost for h in result.hypotheses} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("beam", [1, 4])
def test_a_weight_of_0_gives_the_baseline_and_batching_changes_nothing(lm, beam):
    def found(results):
        return [[(h.words, round(h.cost, 3)) for h in each.hypotheses] for each in results]

    alone = fstlm.Decoder({"tm": random_translator()}, {"words": -2}, beam=beam)
    fused = fstlm.Decoder({"tm": random_translator(), "lm": lm}, {"words": -2, "lm": 0}, beam=beam)
    baseline = found(alone.decode(SOURCES, 4))
    assert found(fused.decode(SOURCES, 4)) == baseline
    assert found(next(alone.decode(source, 4)) for source in SOURCES) == baseline
    fused.weights["lm"] = 3
    assert found(fused.decode(SOURCES, 4)) != baseline


def test_lattices_hold_the_beam_and_no_line_shifts():
    decoder = fstlm.Decoder(random_translator(), {"words": -2}, beam=5)
    sources = ["x y", " ", "x " * 2000, "z"]
    results, lattices = list(decoder.decode(sources, 5)), list(decoder.decode_lattices(sources))
    assert [(bool(r.best), bool(r.error)) for r in results] == [(1, 0), (0, 0), (0, 1), (1, 0)]
    for result, lattice in zip(results, lattices, strict=True):
        expected = {h.words: h.cost for h in result.hypotheses}
        assert {h.words: h.cost for h in lattice.nbest(9)} == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["bpe", "char", "unk", "bpe-unk"])
def test_units_turn_back_into_their_words(kind):
    words = [*(SAMPLE / "sample.ref.de").read_text().split(), "a</w>", "\\", "<unk>", "a\\"] * 2
    encoding = learn_encoding(" ".join(words), kind)
    texts = surface_forms(encoding)
    assert "".join(texts[u] for units in encoding.encode(words) for u in units).split() == words


def test_models_that_cannot_decode(model):
    with pytest.raises(fstlm.InputError, match="no model reads a source"):
        fstlm.Decoder(model)
    with pytest.raises(fstlm.InputError, match=r"lm: a backward.*fstlm rescore"):
        fstlm.Decoder({"tm": random_translator(), "lm": replace(model, backward=True)})
    with pytest.raises(fstlm.InputError, match="units of huffman are not pieces"):
        surface_forms(learn_encoding("a b", "huffman"))
