"""Phonemes, and users' own tables and transducers."""

import itertools
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pocketsphinx
import pynini
import pytest

import fstlm
from fstlm.encoding import g2p, graphones
from fstlm.formats.lexicons import read_pronunciations
from tests.oracles import Graph

CMUDICT = ";;; a comment\nREAD  R EH D\nREAD(2)  R IY D # present\nRED  R EH D\nDEER  D IY R\n"
KALDI = "read R EH D #1\nread\tR IY D\n\xa0\nred R EH D #2\r\ndeer D IY R"
WITH_PROBABILITIES = "read 1.0 R EH D\nread 0.5 R IY D\nred 1 R EH D\ndeer 1e-1 D IY R\n"


@pytest.fixture
def learned(tmp_path):
    def learn(kind, content, **settings):
        (tmp_path / "text").write_text("red deer\n")
        using = tmp_path / "using"
        using.write_text(content) if isinstance(content, str) else content.write(using)
        fstlm.learn(tmp_path / "text", kind, using=using, **settings).save(tmp_path / "saved")
        return fstlm.Encoding.load(tmp_path / "saved")

    return learn


def variants(encoding, word):
    return [" ".join(encoding.units[u] for u in units) for units in encoding.variants([word])[0]]


@pytest.mark.parametrize("lexicon", [CMUDICT, KALDI, WITH_PROBABILITIES])
def test_each_layout_of_a_lexicon(learned, lexicon):
    encoding = learned("phonemes", lexicon)
    assert variants(encoding, "Read") == ["R EH D </w>", "R IY D </w>"]
    assert variants(encoding, "red") == ["R EH D </w>"]
    assert variants(encoding, "reed")[0].startswith("R ")
    assert variants(encoding, "ox") == ["<unk>"]


def test_a_table_is_taken_as_it_is(learned, caplog):
    encoding = learned("table", "# 1 #\nred(2) 1 b\nRed a\nred b <eps> c\nJ\u030c j\n")
    spelled = [variants(encoding, word) for word in ("#", "red(0)", "red", "deer", "ǰ")]
    assert spelled == [["1 #"], ["1 b"], ["a", "b c"], ["<unk>"], ["j"]]
    assert "makes 1 the same as another" in caplog.text


def test_phones_may_be_numbers(learned):
    assert variants(learned("phonemes", "red 1 2 3\ndeer 3 4 1\n"), "red") == ["1 2 3 </w>"]


def test_a_transducer_may_have_decomposed_accents(learned):
    pieces = pynini.string_map([("re\u0301", "e\u0301"), ("red", "é d")])
    assert variants(learned("transducer", pieces), "ré") == ["é"]


def test_a_transducer_over_bytes(learned):
    pieces = pynini.string_map(
        [("r", "R ", "0"), ("e", "É ", "0"), ("ee", "I ", "-1"), ("d", "D ")]
    )
    encoding = learned("transducer", pieces.closure())
    assert variants(encoding, "Deer") == ["D I R", "D É É R"]
    assert variants(encoding, "reed") == ["R I D", "R É É D"]
    assert variants(encoding, "[ox") == ["<unk>"]


def test_a_transducer_over_symbols(learned):
    fst = Graph([(0, 1, "red", 0), (0, 1, "r", 0), (1, 2, "e", 0)], {1: 0, 2: 0}).fst()
    units = pynini.SymbolTable()
    for name in ("<eps>", "COLOUR", "R", "E"):
        units.add_symbol(name)
    encoding = learned("transducer", fst.set_output_symbols(units))
    assert [variants(encoding, w) for w in ("red", "re", "x")] == [["COLOUR"], ["R E"], ["<unk>"]]


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("phonemes", "red R EH D\ndeer\n", "using: line 2: the word 'deer' has no phones"),
        ("phonemes", "red 0.5 R EH D\n# note\ndeer D IY R\n", "line 3: lacks the probability"),
        ("phonemes", "red R EH D\rdeer D IY R\ndo D UW", "line 1: has a carriage return"),
        ("table", "red r </s>\n", "line 1: </s> is reserved"),
        ("transducer", pynini.accep("bär", token_type="utf8"), "not bytes"),
        ("transducer", "red" + pynini.accep("", -1).closure(), "'red' in endless ways"),
        ("table", "\n", "using: lists no words"),
        ("transducer", pynini.Fst(), "using: spells no word"),
        ("transducer", pynini.accep("東", token_type="utf8"), "using: .*not bytes"),
        ("transducer", "red" + pynini.cross("", " a").closure(), "'red' in endless ways"),
    ],
)
def test_a_bad_source_is_refused(learned, kind, content, cause):
    with pytest.raises(fstlm.InputError, match=cause):
        learned(kind, content)


@pytest.fixture(scope="module")
def cmudict():
    rows = read_pronunciations(Path(pocketsphinx.get_model_path(), "en-us", "cmudict-en-us.dict"))
    return [(word, tuple(phones)) for word, *phones in random.Random(0).sample(rows, 4200)]


def test_expected_counts_equal_a_sum_over_all_alignments():
    chances, endings = np.random.default_rng(0).random((2, 15)), np.arange(15).reshape(5, 3)
    letters, expected, total = np.array([0, 1, 0]), np.zeros((2, 15)), 0
    for lengths in itertools.product(range(3), repeat=3):
        if sum(lengths) == 4:
            runs = endings[np.cumsum(lengths), lengths]
            np.add.at(expected, (letters, runs), chances[letters, runs].prod())
            total += chances[letters, runs].prod()
    bounds = np.array([[0, 3], [0, 5]])
    counts = graphones._expected_counts(letters, bounds[0], endings, bounds[1], chances)
    np.testing.assert_allclose(counts, expected / total)


def test_the_transducer_gives_kneser_neys_probabilities():
    dice = random.Random(0)
    strings = [(1, *dice.choices([2, 3, 4], k=dice.randint(1, 9)), 0) for _ in range(60)]
    spans = ((s, a, b) for s in strings for a, b in itertools.combinations(range(len(s) + 1), 2))
    seen = Counter(s[a:b] for s, a, b in spans if b - a <= g2p.ORDER and b > 1)

    def count(ngram):
        raw = ngram[0] == 1 or len(ngram) == g2p.ORDER
        return seen[ngram] if raw else sum((n, *ngram) in seen for n in range(5))

    def chance(history, symbol):
        counts = np.array([count((*history, n)) for n in range(5)])
        lower = chance(history[1:], symbol) if history else 1 / 5
        cuts = g2p.DISCOUNTS[counts.clip(max=3)]
        return ((counts - cuts)[symbol] + cuts.sum() * lower) / counts.sum()

    fst = g2p._ngram_transducer(np.concatenate(strings), np.array([0, 0, 2, 3, 4]))
    for string in strings[:10]:  # which need no back-off
        state, cost = fst.start(), 0
        for symbol in string[1:-1]:
            (arc,) = [arc for arc in fst.arcs(state) if arc.ilabel == symbol]
            state, cost = arc.nextstate, cost + float(arc.weight)
        steps = range(1, len(string))
        chances = [chance(string[max(0, n + 1 - g2p.ORDER) : n], string[n]) for n in steps]
        assert cost + float(fst.final(state)) == pytest.approx(-math.log(np.prod(chances)), 1e-4)


@pytest.mark.slow
def test_a_guesser_learns_english(cmudict):
    guesser = g2p.G2PModel(cmudict[200:])
    assert sum(guesser.guess(word) == phones for word, phones in cmudict[:200]) > 70
    assert guesser.guess("blix") == ("B", "L", "IH", "K", "S")


def test_htks_output_symbols_are_no_phones(tmp_path):
    (tmp_path / "dict").write_text("red [Red] 1.0 r eh d\n<s> [] 1.0 sil\n[noise] 1.0 [nsn]\n")
    expected = [["red", "r", "eh", "d"], ["<s>", "sil"], ["[noise]", "[nsn]"]]
    assert read_pronunciations(tmp_path / "dict") == expected
