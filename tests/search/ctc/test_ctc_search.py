import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pynini
import pytest
from rapidfuzz.distance import Levenshtein
from scipy.special import log_softmax

import fstlm
from fstlm.errors import InputError
from fstlm.ngram.model import NgramModel
from fstlm.scorers.ngram import NgramScorer
from fstlm.search.ctc import workspace
from fstlm.search.ctc.labels import CtcLabels
from fstlm.search.ctc.search import CtcSearch, CtcSettings, guiding_ngram
from fstlm.search.hotwords import Hotwords, add_hotword_costs
from tests.oracles import BackOff
from tests.search.ctc import brute_force

EXACT = CtcSettings(math.inf, 10**6, math.inf, 3.0, 0.7, max_incoming_arcs=10**6)
WEIGHTS = {"ctc": 0.8, "nlm": 0.6, "hotwords": 0.9, "words": -0.4}
WORDS = ["a", "b", "ab", "aa", "bab", "abb"]
PHRASES = ["BA", "a b", "b a b", "ab a"]
CHARACTERS = ["<blank>", "|", "a", "b"]
KINDS = {
    "characters": (CHARACTERS, brute_force.join_characters, 7),
    "blank last": (["a", "<unk>", "b", "|", "<blank>"], brute_force.join_characters, 6),
    "sentencepiece": (
        ["<blank>", "▁", "▁a", "▁ab", "a", "<0x62>"],
        brute_force.join_sentencepiece,
        5,
    ),
    "wordpiece": (["<blank>", "a", "b", "##b", "##ab"], brute_force.join_wordpiece, 5),
    "bpe": (["<blank>", "a@@", "b@@", "b", "ab", "a"], brute_force.join_bpe, 5),
}


@pytest.fixture
def ngram(tmp_path):
    """Return a function from words to a random trigram over them, and the same as an NgramModel."""

    def build(words=WORDS, seed=0):
        back_off = BackOff(words, seed)
        return back_off, NgramModel.load(back_off.save(tmp_path / "lm.arpa"))

    return build


def random_emissions(frames, columns, seed=0, spread=2.0):
    return log_softmax(np.random.default_rng(seed).normal(0, spread, (frames, columns)), axis=1)


def spoken(names, frames):
    """Return logits in which each frame's label is sure, or each of a tuple of labels is likely."""
    logits = np.full((len(frames), len(names)), -30.0)
    for row, labels in zip(logits, frames, strict=True):
        for rank, label in enumerate(labels if isinstance(labels, tuple) else [label_of(labels)]):
            row[names.index(label)] = -0.1 * rank
    return logits


def label_of(character):
    return "<blank>" if character == "_" else character


def all_costs(lattice):
    return {hypothesis.words: hypothesis.cost for hypothesis in lattice.nbest(10**5)}


def expected_scores(kind, emissions, back_off):
    names, join, _ = KINDS[kind]
    return {
        words: {
            "ctc": cost,
            "nlm": brute_force.lm_cost(back_off, words, EXACT),
            "hotwords": brute_force.hotword_cost(words, PHRASES),
            "words": len(words),
        }
        for words, cost in brute_force.best_alignments(emissions, names, join).items()
    }


def total(scores):
    return sum(WEIGHTS[name] * score for name, score in scores.items())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_with_no_pruning_the_lattice_has_every_string_with_its_scores(kind, seed, ngram):
    names, _, frames = KINDS[kind]
    back_off, model = ngram(seed=seed)
    emissions = random_emissions(frames, len(names), seed)
    expected = expected_scores(kind, emissions, back_off)
    search = CtcSearch(CtcLabels(names), model, EXACT)
    lattice = search.decode("key", emissions, WEIGHTS, Hotwords(PHRASES))

    found = {hypothesis.words: hypothesis.scores for hypothesis in lattice.nbest(10**5)}
    assert found.keys() == expected.keys()
    for words, scores in expected.items():
        assert found[words] == pytest.approx(scores, abs=1e-3)
    best = min(expected, key=lambda words: total(expected[words]))
    assert lattice.best().words == best
    assert search.best_words(emissions, WEIGHTS, Hotwords(PHRASES)) == list(best)
    direct = search.best_hypothesis(emissions, WEIGHTS, Hotwords(PHRASES))
    from_lattice = search.decode("u", emissions, WEIGHTS, Hotwords(PHRASES)).best()
    assert (direct.times, list(direct.scores)) == (from_lattice.times, list(from_lattice.scores))
    assert direct.scores == pytest.approx(from_lattice.scores, abs=1e-6)
    assert direct.cost == pytest.approx(from_lattice.cost, abs=1e-6)


def test_the_lattice_beam_keeps_every_string_within_it(ngram):
    back_off, model = ngram()
    emissions = random_emissions(7, 4, seed=5)
    expected = expected_scores("characters", emissions, back_off)
    expected = {words: total(scores) for words, scores in expected.items()}
    search = CtcSearch(CtcLabels(CHARACTERS), model, replace(EXACT, lattice_beam=5.0))
    lattice = search.decode("key", emissions, WEIGHTS, Hotwords(PHRASES))

    limit = min(expected.values()) + 5 * WEIGHTS["ctc"]
    within = {words: cost for words, cost in all_costs(lattice).items() if cost < limit}
    assert 5 < len(within) < len(expected) / 2
    assert within == pytest.approx({w: c for w, c in expected.items() if c < limit}, abs=1e-3)
    assert lattice.prune(5 * WEIGHTS["ctc"] + 1e-3).arcs == lattice.arcs


def test_with_no_lm_the_best_path_is_greedy_decoding():
    names = [" ", "a", "b", "c"]  # and the blank in an extra column
    emissions = random_emissions(300, 5)
    labels = [label for label, _ in itertools.groupby(emissions.argmax(axis=1))]
    greedy = "".join(names[label] for label in labels if label < 4).split()
    best = CtcSearch(CtcLabels(names)).decode("key", emissions).best()
    assert list(best.words) == greedy
    assert best.scores == pytest.approx({"ctc": -emissions.max(axis=1).sum(), "words": len(greedy)})


def fst_of(arcs, finals):
    fst = pynini.Fst()
    states = {}
    for source, target, input_label, output_label, cost in arcs:
        for state in (source, target):
            if state not in states:
                states[state] = fst.add_state()
        fst.add_arc(states[source], pynini.Arc(input_label, output_label, cost, states[target]))
    fst.set_start(0)
    for state, cost in finals.items():
        fst.set_final(states[state], cost)
    return fst


@pytest.mark.parametrize("seed", range(3))
def test_the_best_strings_are_those_of_emissions_topology_lexicon_and_grammar(seed, ngram):
    back_off, model = ngram(seed=seed)
    emissions = random_emissions(24, 4, seed)
    blank, separator, *letters = labels = [1, 2, 3, 4]
    frames = [(t, t + 1, n, n, -row[n - 1]) for t, row in enumerate(emissions) for n in labels]
    topology = [(p, n, n, 0 if n in (blank, p) else n, 0) for p in labels for n in labels]

    lexicon = [("", "", separator, 0, 0)]
    for number, word in enumerate(WORDS, 1):
        for length, letter in enumerate(word):
            source = (word, length) if length else ""
            lexicon.append((source, (word, length + 1), letters["ab".index(letter)], 0, 0))
        lexicon += [((word, len(word)), "end", 0, number, 0)]
    lexicon.append(("end", "", separator, 0, 0))

    # G lists every history, so that it needs no back-off arcs.
    def cost(ngram):
        if ngram in back_off.logs:
            return -math.log(10) * back_off.logs[ngram]
        return -math.log(10) * back_off.back_offs.get(ngram[:-1], 0) + cost(ngram[1:])

    histories = [("<s>",), *itertools.product(["<s>", *WORDS], WORDS)]
    grammar = [
        (history, (history[-1], word), number, number, cost((*history, word)))
        for history in histories
        for number, word in enumerate(WORDS, 1)
    ]
    graph = (
        fst_of(frames, {len(emissions): 0})
        @ fst_of(topology, dict.fromkeys(labels, 0))
        @ fst_of(lexicon, {"": 0, "end": 0})
        @ fst_of(grammar, {history: cost((*history, "</s>")) for history in histories})
    )
    strings = pynini.shortestpath(graph.project("output").rmepsilon(), nshortest=20, unique=True)
    paths = strings.paths()
    expected = {}
    while not paths.done():
        expected[tuple(WORDS[n - 1] for n in paths.olabels() if n)] = float(paths.weight())
        paths.next()

    closed_vocabulary = replace(EXACT, beam=40.0, lattice_beam=15.0, oov_cost=1000.0)
    search = CtcSearch(CtcLabels(CHARACTERS), model, closed_vocabulary)
    lattice = search.decode("key", emissions, {"nlm": 1, "words": 0})
    assert {h.words: h.cost for h in lattice.nbest(20)} == pytest.approx(expected, abs=1e-3)


def test_unspaced_characters_are_words_unless_the_lm_has_longer_ones(ngram):
    names = ["<blank>", "北", "京", "大"]
    back_off, model = ngram(["北", "京", "北京"])
    emissions = random_emissions(5, 4)
    alignments = brute_force.best_alignments(emissions, names, list)
    no_lm = CtcSearch(CtcLabels(names), settings=EXACT).decode("key", emissions)
    assert all_costs(no_lm) == pytest.approx(alignments, abs=1e-3)

    expected = {}
    for characters, cost in alignments.items():
        for gaps in itertools.product(["", " "], repeat=len(characters)):
            words = tuple("".join(map(str.__add__, characters, gaps)).split())
            if all(len(word) == 1 or word == "北京" for word in words):
                expected[words] = cost + brute_force.lm_cost(back_off, words, EXACT)
    lattice = CtcSearch(CtcLabels(names), model, EXACT).decode("key", emissions)
    costs = all_costs(lattice.with_weights({"nlm": 1, "words": 0}))
    assert costs == pytest.approx(expected, abs=1e-3)


def test_byte_pieces_spell_the_words_of_the_lm(ngram):
    names = ["<blank>", "▁caf", "<0xC3>", "<0xA9>", "e"]
    back_off, model = ngram(["café", "x", "y"])
    search = CtcSearch(CtcLabels(names), model)
    best = search.decode("key", spoken(names, names[1:4])).best()
    assert best.words == ("café",)
    assert best.scores["nlm"] == pytest.approx(back_off.cost(["café"]), abs=1e-4)
    assert search.best_words(spoken(names, names[1:3])) == ["caf\ufffd"]


def test_five_thousand_labels_give_what_the_few_possible_ones_give(ngram):
    names, join, frames = KINDS["sentencepiece"]
    back_off, model = ngram()
    fillers = ["".join(letters) for letters in itertools.product("abcdefghi", repeat=4)]
    many = [*fillers[:2500], *names, *("▁" + filler for filler in fillers[:2494])]
    few = random_emissions(frames, len(names))
    emissions = np.full((frames, 5000), -60.0)
    emissions[:, 2500 : 2500 + len(names)] = few

    costs = brute_force.best_alignments(few, names, join)
    totals = {w: c + 0.5 * brute_force.lm_cost(back_off, w, EXACT) for w, c in costs.items()}
    expected = {words: totals[words] for words in sorted(totals, key=totals.get)[:10]}
    search = CtcSearch(CtcLabels(many), model, replace(EXACT, beam=20.0, max_labels=32))
    lattice = search.decode("key", emissions, {"nlm": 0.5, "words": 0})
    assert {h.words: h.cost for h in lattice.nbest(10)} == pytest.approx(expected, abs=1e-3)


def test_words_have_the_times_of_their_letters():
    emissions = spoken(CHARACTERS, "__aab_||_b_bb__")
    lattice = CtcSearch(CtcLabels(CHARACTERS)).decode("key", emissions, frame_shift=0.04)
    best = lattice.best()
    assert (best.words, best.times) == (("ab", "bb"), ((0.08, 0.2), (0.36, 0.52)))
    assert lattice.times[-1].tolist() == [0.52, 0.52]


def test_alignments_of_one_string_share_its_arcs():
    unsure = [("a", "<blank>"), "a", ("a", "<blank>"), ("|", "<blank>"), "|", ("<blank>", "|")]
    emissions = spoken(CHARACTERS, [*unsure, ("a", "b"), "_", *unsure[3:], "b", ("b", "<blank>")])
    lattice = CtcSearch(CtcLabels(CHARACTERS)).decode("key", emissions)
    assert all_costs(lattice).keys() == {("a", "a", "b"), ("a", "b", "b")}
    assert lattice.arcs == 5  # with the closing arc


def test_no_frames_or_only_blanks_give_an_empty_sentence(ngram):
    back_off, model = ngram()
    search = CtcSearch(CtcLabels(CHARACTERS), model)
    for emissions in (np.zeros((0, 4)), spoken(CHARACTERS, "__|_")):
        best = search.decode("key", emissions).best()
        assert best.words == ()
        assert best.scores["nlm"] == pytest.approx(back_off.cost([]), abs=1e-4)
        assert search.best_words(emissions) == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_narrowest_search_still_finds_a_path(kind, ngram):
    names = KINDS[kind][0]
    labels = CtcLabels(names)
    one_hot = np.eye(len(names))[np.random.default_rng(0).integers(len(names), size=200)]
    search = CtcSearch(labels, ngram()[1], CtcSettings(beam=0, max_active=1, max_labels=1))
    assert search.best_words(one_hot) == CtcSearch(labels).best_words(one_hot)
    uniform = np.full((50, len(names)), -1.0)
    for settings in (search.settings, CtcSettings(max_active=5)):
        best = search.with_settings(settings).decode("key", uniform).best()
        assert best.scores["ctc"] == pytest.approx(50 * math.log(len(names)), abs=1e-3)


def test_full_buffers_and_garbage_collection_change_nothing(ngram, monkeypatch):
    search = CtcSearch(CtcLabels(CHARACTERS), ngram()[1])
    emissions = random_emissions(400, 4, spread=4)
    lattices = []
    for size in (2, 1 << 18):
        monkeypatch.setattr(workspace, "INITIAL_TOKENS", min(size, 4096))
        monkeypatch.setattr(workspace, "INITIAL_GRAPH_SIZE", size)
        lattices.append(search.decode("key", emissions, hotwords=Hotwords(PHRASES)))
    small, large = lattices
    assert small.arcs == large.arcs > 1000
    assert small.nbest(20) == large.nbest(20)


def test_a_lattice_can_be_written_and_rescored(ngram, tmp_path):
    back_off, model = ngram()
    lattice = CtcSearch(CtcLabels(CHARACTERS)).decode("key", random_emissions(12, 4, spread=4))
    fstlm.write_lattices([lattice], tmp_path / "lattices", "slf")
    (copy,) = fstlm.read_lattices(tmp_path / "lattices")
    assert copy.best().words == lattice.best().words

    totals = {words: cost + back_off.cost(words) for words, cost in all_costs(lattice).items()}
    rescorer = fstlm.Rescorer(NgramScorer(model), weights={"nlm": 1})
    assert next(iter(rescorer.rescore([lattice]))).best.words == min(totals, key=totals.get)


@pytest.mark.slow
def test_threads_can_share_a_search(ngram):
    search = CtcSearch(CtcLabels(CHARACTERS), ngram()[1])
    recordings = [random_emissions(300, 4, seed) for seed in range(8)]

    def decode(emissions):
        return search.decode("key", emissions).best()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decode, recordings)) == list(map(decode, recordings))


def test_a_hotword_is_spelled_though_the_lm_lacks_it_and_costs_the_same_in_any_lattice(ngram):
    search = CtcSearch(CtcLabels(CHARACTERS), ngram()[1])
    emissions = spoken(CHARACTERS, ["b", "a", ("b", "<blank>"), ("<blank>", "a"), "|", "a"])
    hotwords = Hotwords(["Baba a"])
    assert search.best_words(emissions) == ["bab", "a"]
    best = search.decode("key", emissions, {"hotwords": 3}, hotwords).best()
    assert best.words == ("baba", "a")
    later = add_hotword_costs(search.decode("key", emissions), hotwords)
    assert later.best({"hotwords": 3}).scores == pytest.approx(best.scores)


def test_a_near_miss_of_a_heavy_hotword_pays_its_bonus_back():
    frames = [(letter, "b") if letter == "a" else letter for letter in "a_a_a_a_a_a_"]
    emissions = spoken(CHARACTERS, [label_of(frame) for frame in frames])
    search = CtcSearch(CtcLabels(CHARACTERS))
    best = search.decode("key", emissions, {"hotwords": 50}, Hotwords(["bbbbbbc"])).best()
    assert (best.words, best.scores["hotwords"]) == (("aaaaaa",), 0)


@pytest.mark.parametrize(("lm_case", "label_case"), [(str.upper, str), (str, str.upper)])
def test_an_lm_in_another_case_gives_the_same_costs_in_the_labels_case(lm_case, label_case, ngram):
    emissions = random_emissions(6, 4)
    same_case = CtcSearch(CtcLabels(CHARACTERS), ngram()[1], EXACT).decode("key", emissions)
    labels = CtcLabels(["<blank>", "|", label_case("a"), label_case("b")])
    _, model = ngram(list(map(lm_case, WORDS)))
    found = all_costs(CtcSearch(labels, model, EXACT).decode("key", emissions))
    expected = {tuple(map(label_case, w)): cost for w, cost in all_costs(same_case).items()}
    assert found == pytest.approx(expected)


def test_a_word_in_several_cases_takes_the_best_unless_the_labels_have_both(ngram):
    back_off, model = ngram(["ab", "Ab", "b"])

    def lm_cost(names, text):
        search = CtcSearch(CtcLabels(names), model)
        return search.decode("key", spoken(names, text)).best().scores["nlm"]

    costs = [back_off.cost([word]) for word in ("ab", "Ab", "b")]
    assert lm_cost(CHARACTERS, "ab") == pytest.approx(min(costs[:2]), abs=1e-4)
    both_cases = [*CHARACTERS, "A", "B"]
    found = [lm_cost(both_cases, text) for text in ("ab", "Ab", "B")]
    assert found == pytest.approx(costs, abs=1e-4)


def test_an_lm_in_another_alphabet_is_refused(ngram):
    with pytest.raises(InputError, match=r"cannot spell most .* such as '[дн].* letters ab\."):
        CtcSearch(CtcLabels(CHARACTERS), ngram(["да", "нет", "дом"])[1])


def test_words_outside_a_given_vocabulary_are_oov(ngram):
    back_off, model = ngram()
    labels = CtcLabels(CHARACTERS)
    search = CtcSearch(labels, model, lm_name="trigram", vocabulary=["AB", "ba"])
    back_off.words = ["<s>", "</s>", "<unk>", "ab"]
    best = search.decode("key", spoken(CHARACTERS, "ab|b|ba")).best()
    expected = brute_force.lm_cost(back_off, ["ab", "b", "ba"], search.settings)
    assert best.scores["trigram"] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="none of the words"):
        CtcSearch(labels, model, vocabulary=["ba"])


def test_sentence_boundaries_can_go_unscored(ngram):
    back_off, model = ngram()
    search = CtcSearch(CtcLabels(CHARACTERS), model, CtcSettings(score_boundaries=False))
    best = search.decode("key", spoken(CHARACTERS, "ab")).best()
    assert best.scores["nlm"] == pytest.approx(-math.log(10) * back_off.logs[("ab",)], abs=1e-4)


def test_only_an_ngram_over_plain_words_can_guide_the_search(trigram, model):
    scorer = fstlm.load_scorer(trigram)
    assert guiding_ngram(scorer) is scorer.model
    assert guiding_ngram(fstlm.load_scorer(f"{trigram},normalise=fold")) is None
    assert guiding_ngram(fstlm.load_scorer(model)) is None


def test_unusable_settings_and_weights_are_refused():
    for settings in ({"beam": math.nan}, {"max_active": 0}, {"oov_cost": math.inf}):
        with pytest.raises(InputError, match=next(iter(settings))):
            CtcSettings(**settings)
    search = CtcSearch(CtcLabels(CHARACTERS))
    emissions = random_emissions(3, 4)
    for weights in ({"ctc": 0}, {"words": math.nan}):
        with pytest.raises(InputError, match=f"weight of {next(iter(weights))}"):
            search.decode("key", emissions, weights)
    with pytest.raises(InputError, match="frame shift"):
        search.decode("key", emissions, frame_shift=0)


def test_hotwords_and_the_lattice_improve_on_greedy_decoding_of_real_speech(data):
    folder = data / "librispeech"
    columns = json.loads((folder / "vocab.json").read_text())
    search = CtcSearch(CtcLabels(sorted(columns, key=columns.get)))
    references = dict(line.split(" ", 1) for line in (folder / "text").read_text().splitlines())
    errors = {"greedy": 0, "hotwords": 0, "oracle": 0}
    with np.load(folder / "emissions.npz") as emissions:
        for line in (folder / "hotwords.tsv").read_text().splitlines()[:40]:
            key, *phrases = line.split("\t")
            lattice = search.decode(key, emissions[key], hotwords=Hotwords(phrases))
            hypotheses = {
                "greedy": search.best_words(emissions[key]),
                "hotwords": lattice.best().words,
                "oracle": lattice.oracle(references[key]).words,
            }
            for name, words in hypotheses.items():
                errors[name] += Levenshtein.distance(list(words), references[key].split())
    assert errors["oracle"] < errors["hotwords"] < 0.8 * errors["greedy"]
