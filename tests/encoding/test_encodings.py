import io
import random
from collections import Counter

import pytest
from subword_nmt import apply_bpe, learn_bpe

import fstlm
from fstlm.encoding import bpe
from fstlm.encoding.normalisation import Normaliser
from tests.conftest import ENCODINGS, SAMPLE, random_model
from tests.oracles import WORDS

TEXT = SAMPLE / "sample.ref.de"


@pytest.mark.parametrize(
    ("name", "word", "tokens"),
    [
        ("thesis", "Größe-2016?", "groesse-0 ?"),
        ("thesis", "3,141.5", "0"),
        ("thesis", "(Café)", "( cafe )"),
        ("fold", "Größe-2016?", "größe-0000?"),
        ("fold", "ΣΟΦΌΣ", "σοφόσ"),
        ("fold", "МОСКВА٢٠東京", "москва00東京"),
        ("fold", "[A\\]", "[a\\]"),
        ("none", "Größe-2016?", "Größe-2016?"),
        ("none", "New York", "New York"),
    ],
)
def test_normalisation(name, word, tokens):
    assert Normaliser.load(name).tokens([word, "", word]) == [tokens.split(), [], tokens.split()]


def test_bpe_spells_as_subword_nmt_does():
    encoding = fstlm.learn(TEXT, "bpe", size=300, normalise="none")
    codes = "".join(f"{left} {right}\n" for left, right in encoding.speller.rows())
    theirs = apply_bpe.BPE(io.StringIO(codes))  # with no header they are read as version 0.1
    for word in set(TEXT.read_text().split()) | {"aaaaa", "einein"}:
        ours = [unit.removesuffix("</w>") for unit in encoding.spell(word) if unit != "</w>"]
        assert "@@ ".join(ours) == theirs.segment(word)


@pytest.mark.parametrize("seed", range(10))
def test_incremental_learning_equals_counting_afresh(seed):
    dice = random.Random(seed)
    counts = Counter("".join(dice.choices("aab", k=dice.randint(1, 7))) for _ in range(150))
    vocabulary, expected = [((*word, "</w>"), count) for word, count in counts.items()], []
    for _ in range(40):
        pairs, holders = learn_bpe.get_pair_statistics(vocabulary)
        best = max(pairs, key=lambda pair: (pairs[pair], pair))
        if pairs[best] < 2:
            break
        expected.append(best)
        learn_bpe.replace_pair(best, vocabulary, holders)
    assert bpe.learn_bpe(counts, 40).rows() == expected


def test_what_each_encoding_makes_of_a_word(tmp_path):
    (tmp_path / "text").write_text("ab ab ab ab ba ba c d\n<s> e </s>\n")

    def spell(kind, **sizes):
        encoding = fstlm.learn(tmp_path / "text", kind, **sizes)
        return [" ".join(encoding.spell(word)) for word in ("AB", "ba", "cz")]

    assert spell("unk", size=1) == ["ab", "<unk>", "<unk>"]
    assert spell("huffman", size=2, keep=1)[::2] == ["ab", "<unk>"]
    assert spell("huffman", size=9, keep=1)[1] == "<p0>"
    assert spell("char") == ["a b </w>", "b a </w>", "c <unk> </w>"]
    assert spell("bpe", size=2) == ["ab</w>", "b a </w>", "c <unk> </w>"]
    assert spell("bpe-unk", size=2, keep=2) == ["ab</w>", "b a </w>", "<unk>"]


@pytest.mark.parametrize("kind", ENCODINGS)
def test_no_word_passes_for_a_special_unit(tmp_path, kind):
    (tmp_path / "text").write_text("<unk> </w> <p0> a</w> a \\ # [ <unk> </w> <p0> a</w> a\n")
    fstlm.learn(tmp_path / "text", kind).save(tmp_path / "encoding")
    words = ["<unk>", "</w>", "<p0>", "a</w>", "a", "\\", "#", "["]
    spellings = fstlm.Encoding.load(tmp_path / "encoding").encode(words)
    assert len(set(map(tuple, spellings))) == len(words)
    assert min(map(min, spellings)) > 2


@pytest.mark.parametrize("kind", ENCODINGS)
def test_a_saved_encoding_spells_the_same(tmp_path, kind):
    encoding = random_model(kind).encoding
    encoding.save(tmp_path)
    for path in tmp_path.iterdir():  # as a checkout on Windows leaves them
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    words = [*WORDS, *TEXT.read_text().split()]
    assert fstlm.Encoding.load(tmp_path).encode(words) == encoding.encode(words)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("encoding.json", '"version": 1', '"version": 2', "format version 2.*upgrade"),
        ("encoding.json", '"bpe"', '"zip"', "damaged"),
        ("units.txt", "ein", "aus", "tables were changed"),
    ],
)
def test_a_changed_encoding_is_refused(tmp_path, model, name, old, new, cause):
    model.encoding.save(tmp_path)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(fstlm.InputError, match=cause):
        fstlm.Encoding.load(tmp_path)
