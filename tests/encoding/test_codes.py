"""The thesis's future work: Huffman's schemes, codes from vectors, and other ways to learn BPE."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from subword_nmt import learn_bpe

import fstlm
from fstlm.encoding import bpe, clusters
from fstlm.encoding.huffman import huffman_codes
from tests.conftest import DEMO, SAMPLE

TEXT = SAMPLE / "sample.ref.de"
WORDS = sorted(set(TEXT.read_text().split()))


def is_prefix_free(codes):
    return not any(a == b[: len(a)] for a, b in itertools.pairwise(sorted(codes)))


@pytest.mark.parametrize(("radix", "first"), [(2, 2), (3, 3), (4, 4), (3, 2), (4, 2), (4, 3)])
@pytest.mark.parametrize("size", range(2, 7))
def test_huffman_codes_are_prefix_free_and_shortest(radix, first, size):
    counts = random.Random(size).choices(range(1, 40), k=size)
    codes = huffman_codes(counts, radix, first)
    assert is_prefix_free(codes)
    assert all(code[0] < first and max(code) < radix for code in codes)
    possible = (  # by Kraft's inequality
        lengths
        for lengths in itertools.product(range(1, size), repeat=size)
        if sum(radix ** (size - length) for length in lengths) <= first * radix ** (size - 1)
    )
    least = min(sum(c * n for c, n in zip(counts, lengths, strict=True)) for lengths in possible)
    assert sum(c * len(code) for c, code in zip(counts, codes, strict=True)) == least


def spellings(kind, **settings):
    encoding = fstlm.learn(TEXT, kind, size=3, keep=10, normalise="none", **settings)
    return [tuple(encoding.units[unit] for unit in units) for units in encoding.encode(WORDS)]


def test_each_huffman_scheme_takes_its_own_symbols():
    def pools(kind):
        codes = spellings(kind)
        assert is_prefix_free(codes)
        return [{c[n] for c in codes if c[0].startswith("<p") and c[n:]} for n in range(3)]

    pseudo = {"<p0>", "<p1>", "<p2>"}
    assert pools("huffman") == [pseudo] * 3
    assert len(set.union(*pools("huffman-no-repeats"))) == 9
    kept = {word for word, _ in Counter(TEXT.read_text().split()).most_common(5)}
    first, second, _ = pools("huffman-repeat-all")
    assert first == pseudo and second > pseudo | kept


@pytest.mark.parametrize("kind", ["top-down", "bottom-up"])
def test_codes_from_a_model_are_uniquely_decodable(kind):
    codes = spellings(kind, using=DEMO)
    assert is_prefix_free(codes) and ("<unk>",) not in codes


@pytest.mark.parametrize("coder", [clusters.top_down, clusters.bottom_up])
@pytest.mark.parametrize("count", [1, 2, 4, 5, 17, 100])
def test_equal_vectors_get_short_codes_of_their_own(coder, count):
    codes = coder(np.zeros((count, 3)), 4)
    assert len(codes) == count and is_prefix_free(codes)
    assert max(map(max, codes)) < 4 and 4 ** (max(map(len, codes)) - 1) < max(count, 2)


@pytest.mark.parametrize("kind", ["top-down", "bottom-up"])
@pytest.mark.parametrize("header", ["8 2\n", ""])
def test_like_words_start_alike(tmp_path, kind, header):
    angles = dict(zip("AbCdefgh", [0, 3, 0.1, 3.1, 0.2, 3.2, 0.3, 3.3], strict=True))
    rows = (f"{word} {np.cos(a):f} {np.sin(a):f} \r\n" for word, a in angles.items())
    (tmp_path / "vectors").write_text(header + "".join(rows))
    (tmp_path / "text").write_text("a b c d e f g h")
    encoding = fstlm.learn(tmp_path / "text", kind, size=2, keep=0, using=tmp_path / "vectors")
    starts = [encoding.spell(word)[0] for word in "abcdefgh"]
    assert starts == starts[:2] * 4 and starts[0] != starts[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a 1 2\nb 1\n", "vectors: line 2: expected a word and 2"),
        ("a 1 2\n. . . 1 2\nb 1 2 3\n", "vectors: line 3: expected a word and 2"),
        ("a 1 x\n", "vectors: line 1: not a word and its vector"),
        ("a 1 nan\n", "line 1: .*finite"),
        ("z 1 2\n", "for none"),
    ],
)
def test_bad_vectors(tmp_path, content, cause):
    (tmp_path / "vectors").write_text(content)
    with pytest.raises(fstlm.InputError, match=cause):
        fstlm.learn(TEXT, "top-down", keep=0, using=tmp_path / "vectors")


@pytest.mark.parametrize(
    ("prior", "chance"),
    [(bpe.poisson, stats.poisson(3).pmf), (bpe.geometric, stats.geom(1 / 3).pmf)],
)
def test_a_prior_multiplies_each_pairs_count(prior, chance):
    counts = Counter(TEXT.read_text().split())
    vocabulary = [((*word, "</w>"), count) for word, count in counts.items()]
    chances = chance(np.arange(40))
    merges = bpe.learn_bpe(counts, 150, prior=prior).rows()
    for merge in merges:
        pairs, holders = learn_bpe.get_pair_statistics(vocabulary)
        merits = {
            pair: count * chances[len("".join(pair).removesuffix("</w>"))]
            for pair, count in pairs.items()
            if count > 1
        }
        assert merits[merge] == pytest.approx(max(merits.values()))
        learn_bpe.replace_pair(merge, vocabulary, holders)
    assert len(merges) == 150 and merges != bpe.learn_bpe(counts, 150).rows()


def test_bpe_keeps_frequent_words_whole_and_learns_from_the_rest(tmp_path):
    (tmp_path / "text").write_text("abc abc abc abc xy xyz xyz")
    fstlm.learn(tmp_path / "text", "bpe", size=1, keep=1).save(tmp_path / "bpe")
    encoding = fstlm.Encoding.load(tmp_path / "bpe")
    assert encoding.spell("abc") == ["abc</w>"]
    assert encoding.spell("abcxy") == ["a", "b", "c", "xy", "</w>"]
