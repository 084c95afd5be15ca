import gzip
import math
import random

import numpy as np
import pytest

import fstlm
from fstlm.ngram import arpa
from fstlm.ngram.fields import Fields
from fstlm.ngram.model import NgramModel
from tests.ngram.models import RandomModel, costs_of

TEA = b"""\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.3
-0.7\t</s>
-0.5\tgreen\t-0.25
-0.6\ttea\t-0.1

\\2-grams:
-0.2\t<s> green
-0.3\tgreen tea
-0.4\ttea </s>

\\end\\
"""


@pytest.fixture
def minus_log10(tmp_path):
    """Score a sentence with TEA after replacing each old text with the new."""

    def score(sentence, *changes):
        content = TEA
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in content
            content = content.replace(old, new)
        (tmp_path / "lm.arpa").write_bytes(content)
        return pytest.approx(next(fstlm.score(sentence, tmp_path / "lm.arpa")) / math.log(10))

    return score


def test_numbers_are_read_as_python_reads_them():
    dice = random.Random(0)
    texts = ["".join(dice.choices("0123456789.-+e", k=dice.randint(1, 6))) for _ in range(3000)]
    texts += [f"{-dice.random() * 100:.{decimals}f}" for decimals in range(300)]
    texts += ["-inf", "-Infinity", "1E-5", "0x1", "1,5", "1\x001", "١"]

    def number(text):
        try:
            return float(text.encode())
        except ValueError:
            return math.nan

    fields, _ = Fields.split(" ".join([*texts, "\n"]).encode())
    np.testing.assert_allclose(fields.numbers(), list(map(number, texts)), rtol=1e-14)


@pytest.mark.parametrize("block_bytes", [8, 100, 2**19])
@pytest.mark.parametrize("order", [1, 3, 5])
def test_a_shuffled_file_with_missing_histories_and_any_spacing(
    tmp_path, monkeypatch, order, block_bytes
):
    monkeypatch.setattr(arpa, "BLOCK_BYTES", block_bytes)
    oracle, dice = RandomModel(order, 3), random.Random(0)
    sections = [[n for n in oracle.logs if len(n) == length + 1] for length in range(order)]
    lines = [["made by a tool"], ["\\data\\"]]
    lines += [["ngram", f"{n}=", str(len(each))] for n, each in enumerate(sections, 1)]
    for length, ngrams in enumerate(sections, 1):
        lines.append([f"\\{length}-grams:"])
        for ngram in dice.sample(ngrams, len(ngrams)):
            back_off = [str(oracle.back_offs[ngram])] if oracle.back_offs.get(ngram) else []
            lines.append([format(oracle.logs[ngram], dice.choice("fe")), *ngram, *back_off])
    ends = "\n", "\r\n", " \n\n", "\n\t"
    text = "".join(dice.choice([" ", "\t", " \t "]).join(f) + dice.choice(ends) for f in lines)
    (tmp_path / "lm.arpa").write_text(text + "\\end\\", "utf-8-sig")
    sentences = oracle.sentences()
    costs = costs_of(NgramModel.load(tmp_path / "lm.arpa"), sentences)
    assert costs == pytest.approx(list(map(oracle.cost, sentences)))


def test_the_first_copy_of_an_ngram_counts(minus_log10, caplog):
    bigram = b"2=3", b"2=4", b"tea </s>\n", b"tea </s>\n-5 green tea\n"
    unigram = b"1=5", b"1=6", b"-0.7\t</s>", b"-0.05 </s> -1\n-0.7 </s>"
    assert minus_log10("green tea", *bigram) == 0.9
    assert minus_log10("green", *bigram, *unigram) == 0.5
    assert "lm.arpa: repeats 2 of its n-grams" in caplog.text


def test_a_header_that_promises_too_much(minus_log10, caplog):
    assert minus_log10("green tea", b"2=3", b"2=999999999999\nngram 3=0") == 0.9
    assert "lm.arpa: lists only 3 of the 999999999999 2-grams in its header" in caplog.text
    empty_trigrams = b"2=3", b"2=3\nngram 3=0", b"\\end", b"\\3-grams:\n\\end"
    assert minus_log10("green tea", *empty_trigrams, b"green tea", b"green tea -1") == 1.9


def test_spellings_of_the_unknown_word(minus_log10):
    oov = 0.3 + 2 + 0.7
    assert minus_log10("new") == minus_log10("new", b"<unk>", b"<UNK>").expected == oov
    assert minus_log10("new", b"<unk>", b"other") == oov + 98
    assert minus_log10("green <UNK>", b"tea", b"<UNK>") == 0.9
    assert minus_log10("new", b"tea", b"<UNK>") == oov
    assert minus_log10("new tea", b"<unk>", b"other", b"green tea", b"<unk> tea") == 101


def test_the_unknown_word_stands_in_for_sentence_marks(minus_log10, caplog):
    assert minus_log10("green tea", b"<s>", b"x", b"</s>", b"y") == 0.5 + 0.3 + 0.1 + 2
    assert "lm.arpa: has no <s> or </s>" in caplog.text


@pytest.mark.parametrize(
    "word", [b"th\xe9", b"t\va", b"t\fa", b"t\0a", b"t\xc2\xa0a", b"t\xc2\x85a", b"-1", b"\\end\\"]
)
def test_a_word_is_any_bytes_but_blanks(minus_log10, tmp_path, word):
    text = word.decode(errors="surrogateescape")
    assert minus_log10(f"green {text}", b"tea", word) == 0.9
    scorer = fstlm.load_scorer(tmp_path / "lm.arpa")
    assert scorer.encoding.spell(text) == [text]
    scorer.save(tmp_path / "saved.arpa")
    assert b"green " + word + b"\n" in (tmp_path / "saved.arpa").read_bytes()


def test_lines_may_end_in_carriage_returns(minus_log10):
    assert minus_log10("green tea", b"\n", b"\r") == 0.9


def test_words_match_by_bytes_and_else_in_nfc(minus_log10):
    composed, decomposed, mixed = "\u1ec7", "e\u0323\u0302", "\xea\u0323"
    for listed in (composed, decomposed, mixed):
        for asked in (composed, decomposed, mixed):
            assert minus_log10(f"green {asked}", b"tea", listed.encode()) == 0.9
    both = b"green", decomposed.encode(), b"tea", composed.encode()
    assert minus_log10(f"{decomposed} {composed}", *both) == 0.9
    assert minus_log10(f"{decomposed} {mixed}", *both) == 0.9


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"\\data\\", b"data", "not a model"),
        (b"\\data\\", b"\niARPA\r\n\\data\\", "is IRSTLM's iARPA form.*compile-lm"),
        (b"\\data\\", b"Trie Language Model", "is a binary CMU Sphinx model"),
        (TEA, TEA.decode().encode("utf-16"), "is UTF-16 text"),
        (b"1=5", b"1=4", "line 10: there are more 1-grams than the 4"),
        (b"ngram 1=5", b"", "line 3: expected `ngram 1=`"),
        (b"ngram 2=3", b"", r"line 12: expected \\end\\, not .*2-grams"),
        (b"\\2-grams:", b"\\3-grams:", r"line 12: expected \\2-grams:"),
        (b"\\end\\", b"", "the file is cut short"),
        (b"a </s>\n\n\\end\\\n", b"", "the file is cut short"),
        (b"-0.4", b"nan", "line 15: expected a 2-gram"),
        (b"-0.4", b"-0,4", "line 15: expected a 2-gram .* not '-0,4"),
        (b"-0.25", b"inf", "line 9: expected a 1-gram"),
        (b"green tea", b"green", "line 14: expected a 2-gram"),
        (b"green tea", b"green tea 0 0", "line 14: expected a 2-gram"),
        (b"green tea", b"green pea", "line 14: 'pea' has no unigram"),
    ],
)
@pytest.mark.parametrize("block_bytes", [32, 2**19])
def test_a_faulty_file_is_refused_with_its_line(
    minus_log10, monkeypatch, block_bytes, old, new, message
):
    monkeypatch.setattr(arpa, "BLOCK_BYTES", block_bytes)
    with pytest.raises(fstlm.InputError, match=f"lm.arpa: {message}"):
        minus_log10("", old, new)


def test_a_compressed_files_checksum_is_tested(tmp_path):
    stored = gzip.compress(TEA, compresslevel=0)
    (tmp_path / "lm.arpa.gz").write_bytes(stored.replace(b"-0.4", b"-0.5"))
    with pytest.raises(fstlm.InputError, match=r"lm.arpa.gz: cannot be read"):
        fstlm.load_scorer(tmp_path / "lm.arpa.gz")


def test_mutated_files_load_or_are_refused(minus_log10):
    dice, refused = random.Random(0), 0
    for _ in range(300):
        at, extra = dice.randrange(len(TEA)), bytes(dice.choices(b"-0e9\n\t\\\xff\0", k=2))
        mutated = TEA[:at] + extra + TEA[at + dice.choice([0, 2, 30]) :]
        try:
            assert math.isfinite(minus_log10("green tea", TEA, mutated).expected)
        except fstlm.InputError:
            refused += 1
    assert 150 < refused < 300
