import gzip
import math
import pickle
import random
import unicodedata
from itertools import chain

import kenlm
import numpy as np
import pytest

import fstlm
from fstlm.ngram.model import NgramModel
from fstlm.scorers.lexicon import with_lexicon
from fstlm.search.session import ScorerSession
from tests.conftest import ROOT
from tests.ngram.models import costs_of

pytestmark = pytest.mark.slow

KENLM = ROOT / "tests" / "ngram" / "kenlm"
BINARIES = sorted(path.name for path in KENLM.glob("*.bin"))
TEXT = (KENLM / "text.txt").read_text().splitlines()


def spliced(lines, count):
    """The lines, and others made of their parts, so that every order is backed off from."""
    dice, word_lists = random.Random(0), [[*line.split(" "), "new"] for line in lines]
    parts = [words[dice.randrange(4) :][: dice.randrange(9)] for words in word_lists * 3]
    return ["", *lines, *(" ".join(chain(*dice.sample(parts, 3))) for _ in range(count))]


SENTENCES = spliced(TEXT, 40)


def kenlm_costs(path, sentences):
    model = kenlm.Model(str(path))
    return pytest.approx([-math.log(10) * model.score(each) for each in sentences], rel=1e-5)


@pytest.mark.parametrize("name", BINARIES)
def test_costs_are_kenlms(either_kernels, name):
    scorer = fstlm.load_scorer(KENLM / name)
    expected = kenlm_costs(KENLM / name, SENTENCES)
    assert list(fstlm.score(SENTENCES, scorer)) == expected
    decomposed = [unicodedata.normalize("NFD", sentence) for sentence in SENTENCES]
    assert list(fstlm.score(decomposed, pickle.loads(pickle.dumps(scorer)))) == expected


@pytest.mark.parametrize("name", ["small.arpa", "probing.bin", "trie.bin", "quantised.bin"])
def test_a_real_pruned_model(data, name):
    folder = data / "formats" / "kenlm"
    sentences = spliced((folder / "text.txt").read_text().splitlines(), 300)
    assert list(fstlm.score(sentences, folder / name)) == kenlm_costs(folder / name, sentences)


@pytest.mark.parametrize("name", ["probing-6.bin", "quantised-array-6.bin", "trigram.arpa"])
def test_states_are_equal_where_kenlms_are(name):
    ours, theirs = NgramModel.load(KENLM / name), kenlm.Model(str(KENLM / name))
    pairs = set()
    for sentence in SENTENCES:
        states, their_state = np.array([ours.start_state]), kenlm.State()
        theirs.BeginSentenceWrite(their_state)
        for word in filter(None, sentence.split(" ")):
            _, states = ours.score(states, ours.word_ids([word]))
            theirs.BaseScore(their_state, word, their_state := kenlm.State())
            pairs.add((states[0], their_state))
    assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}) > 100


@pytest.mark.parametrize("name", ["probing.bin", "trie-no-words.bin"])
def test_lattices_are_rescored_as_with_the_arpa_file(tmp_path, name):
    words = ["the", "ferry", "café", "10\xa0000", "new"]
    arcs = [f"{n} {n + 1} {word} {k / 4}" for n in range(6) for k, word in enumerate(words)]
    (tmp_path / "lattice.txt").write_text("\n".join([*arcs, "6\n"]))
    (tmp_path / "lm.gz").write_bytes(gzip.compress((KENLM / name).read_bytes()))
    lattices = list(fstlm.read_lattices(tmp_path / "lattice.txt"))
    found, expected = (
        next(iter(fstlm.Rescorer(path, beam=math.inf).rescore(lattices, 20))).hypotheses
        for path in (tmp_path / "lm.gz", KENLM / "trigram.arpa")
    )
    assert [each.cost for each in found] == pytest.approx([each.cost for each in expected])
    fstlm.check_scorer(KENLM / name)


@pytest.mark.parametrize("name", ["trie.bin", "trie-odd.bin", "quantised-array-6.bin"])
@pytest.mark.parametrize("converted", ["lm.arpa", "lm.ngram"])
def test_a_trie_converts(tmp_path, name, converted):
    fstlm.load_scorer(KENLM / name).save(tmp_path / converted)
    costs = list(fstlm.score(SENTENCES, tmp_path / converted))
    assert costs == kenlm_costs(KENLM / name, SENTENCES)


def test_characters_are_scored_as_with_the_arpa_file():
    characters = fstlm.learn(KENLM / "text.txt", "char", normalise="none")
    beginnings = [units[:-3] for units in characters.encode(SENTENCES[1:])]
    costs = []
    for name in ("trigram.arpa", "probing.bin", "trie.bin"):
        with ScorerSession(with_lexicon(fstlm.load_scorer(KENLM / name), characters)) as session:
            costs.append(session.read(session.roots([()] * len(beginnings)), beginnings)[1])
    assert costs[1] == pytest.approx(costs[0]) and costs[2] == pytest.approx(costs[0])
    with pytest.raises(fstlm.InputError, match="built with `build_binary -v`"):
        with_lexicon(fstlm.load_scorer(KENLM / "trie-no-words.bin"), characters)


@pytest.mark.parametrize(
    ("name", "message"),
    [("probing.bin", "only the hashes of its n-grams"), ("trie-no-words.bin", "of its words")],
)
def test_hashes_cannot_be_converted(tmp_path, name, message):
    with pytest.raises(fstlm.InputError, match=message):
        fstlm.load_scorer(KENLM / name).save(tmp_path / "lm.arpa")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("new", "message"),
    [(b"format version 4\n", "not of format version 5"), (b"incomplete\n      ", "did not finish")],
)
def test_other_headers_are_refused(tmp_path, new, message):
    content = (KENLM / "trie.bin").read_bytes().replace(b"format version 5\n", new)
    (tmp_path / "lm.bin").write_bytes(content)
    with pytest.raises(fstlm.InputError, match=f"lm.bin: .*{message}"):
        fstlm.load_scorer(tmp_path / "lm.bin")


@pytest.mark.parametrize("name", BINARIES)
def test_a_cut_file_is_an_error(tmp_path, name):
    whole = (KENLM / name).read_bytes()
    for length in [*range(40, len(whole), 197), len(whole) - 1]:
        (path := tmp_path / f"{length}.bin").write_bytes(whole[:length])
        with pytest.raises(fstlm.InputError, match="is cut short"):
            fstlm.load_scorer(path)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", ["probing-6.bin", "trie.bin", "quantised-array-6.bin"])
def test_a_damaged_file_neither_crashes_nor_hangs(either_kernels, tmp_path, name):
    """As plain Python, a read beyond an array would be an IndexError."""
    whole, dice = (KENLM / name).read_bytes(), random.Random(0)
    sentences = [line.split() for line in TEXT[:4]]
    scored = 0
    for number in range(60):
        at = dice.randrange(88, 170) if number % 4 == 0 else dice.randrange(len(whole))
        length = 1 if number % 4 == 0 else dice.choice([4, 400])
        damage = dice.choice([dice.randbytes(length), b"\xff" * length, bytes(length)])
        (path := tmp_path / f"{number}.bin").write_bytes(whole[:at] + damage + whole[at + length :])
        try:
            model = NgramModel.load(path)
            assert np.isfinite(costs_of(model, sentences)).all()
            scored += 1
            if number % 5 == 0:
                model.save(tmp_path / "lm.ngram")
        except fstlm.InputError:
            continue
    assert 10 < scored < 60
