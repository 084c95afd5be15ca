"""Estimated models, against the paper's formula and against lmplz's output."""

import functools
import gzip
import math
import random
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import fstlm
from fstlm.files import read_lines
from fstlm.lattice.words import split_fields
from fstlm.ngram.model import NgramModel
from fstlm.training import estimate_ngrams, ngram_text

KENLM = Path(__file__).with_name("kenlm")
TEXT = KENLM / "text.txt"


def entries(model):
    """Map each n-gram to its log probability and back-off weight."""
    return {
        tuple(model.words[word] for word in words): (log_prob, back_off)
        for section in model.sections()
        for words, log_prob, back_off in zip(*(a.tolist() for a in section), strict=True)
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[n] for n in expected], list(expected.values()), atol=1e-5)


def by_formula(lines, order, thresholds):
    """Section 3 of Heafield, Pouzyrevsky, Clark and Koehn (2013), with lmplz's pruning."""
    counts = Counter()
    for line in lines:
        words = "<s>", *line.split(), "</s>"
        for n in range(1, order + 1):
            counts.update(words[i : i + n] for i in range(len(words) - n + 1))
    extensions = Counter(ngram[1:] for ngram in counts)
    adjusted = {n: counts[n] if len(n) == order or n[0] == "<s>" else extensions[n] for n in counts}
    adjusted["<s>",] = adjusted["<unk>",] = 0
    special = ("<s>",), ("</s>",), ("<unk>",)
    kept = {n for n in adjusted if n in special or counts[n] > thresholds[len(n) - 1]}

    # lmplz tallies the plain counts of the last n-gram in suffix order, and of its suffixes.
    ids = {word: n for n, word in enumerate(dict.fromkeys(["<s>", *" ".join(lines).split()]))}
    last = max(counts, key=lambda ngram: [ids.get(word, 0) for word in reversed(ngram)])
    tallied = adjusted | {last[i:]: counts[last[i:]] for i in range(len(last))}
    discounts = {}
    for n in range(1, order + 1):
        t = Counter(count for ngram, count in tallied.items() if len(ngram) == n)
        discounts[n] = [0, 0.5, 1, 1.5]
        if t[1] and t[2] and t[3]:
            found = [k - (k + 1) * t[1] * t[k + 1] / ((t[1] + 2 * t[2]) * t[k]) for k in (1, 2, 3)]
            discounts[n] = [0, *found] if min(found) >= 0 else discounts[n]

    children = defaultdict(list)
    for ngram in adjusted:
        children[ngram[:-1]].append(ngram)

    def discounted(ngram):
        if ngram not in kept:
            return 0
        count = adjusted[ngram] - discounts[len(ngram)][min(adjusted[ngram], 3)]
        return count / sum(map(adjusted.get, children[ngram[:-1]]))

    @functools.cache
    def back_off(history):
        return 1 - sum(map(discounted, children[history]))

    def probability(ngram):
        if not ngram:
            return 1 / (sum(len(n) == 1 for n in kept) - 1)
        return discounted(ngram) + back_off(ngram[:-1]) * probability(ngram[1:])

    logs = {n: (math.log10(probability(n)), math.log10(back_off(n))) for n in kept}
    return logs | {("<s>",): (0, logs["<s>",][1])}


@pytest.mark.parametrize("prune", [0, 1])
@pytest.mark.parametrize("order", range(1, 7))
def test_random_texts_give_the_papers_probabilities(tmp_path, monkeypatch, order, prune):
    monkeypatch.setattr(ngram_text, "BLOCK_CHARACTERS", 50)
    dice = random.Random(order)
    for line_count, longest in (1, 1), (5, 3), (60, 9):
        lengths = [longest, *(dice.randint(0, longest) for _ in range(line_count - 1))]
        lines = [" ".join(f"w{int(dice.paretovariate(0.6))}" for _ in range(n)) for n in lengths]
        (tmp_path / "text").write_text("".join(f"{line}\n" for line in lines))
        thresholds = [prune * (1 + n // 3) for n in range(order)]
        scorer = fstlm.estimate(tmp_path / "text", order, prune=thresholds)
        assert_same(entries(scorer.model), by_formula(lines, order, thresholds))

        for name in "lm.arpa", "lm.ngram":  # reading ARPA finds each n-gram's link by search
            scorer.save(tmp_path / name)
            reopened = NgramModel.load(tmp_path / name).tables.trie
            assert all(map(np.array_equal, reopened, scorer.model.tables.trie))


@pytest.mark.parametrize(
    ("text", "options", "stored"),
    [
        ("text.txt", [], "trigram.arpa"),
        ("random.txt", ["--order=4", "--prune=1,1,2"], "pruned.arpa"),
    ],
)
def test_the_probabilities_are_lmplzs(run, text, options, stored):
    done = run("ngram", KENLM / text, *options, "-o", "lm.arpa.gz")
    assert done.status == 0
    assert_same(entries(NgramModel.load("lm.arpa.gz")), entries(NgramModel.load(KENLM / stored)))
    for warning in "order 1, 3; falling back to 0.5, 1 and 1.5", "not words: 3 <unk>":
        assert (warning in done.err) == (text == "random.txt")


def test_lmplzs_pruned_model_of_real_text_is_reproduced(data, tmp_path):
    lines = islice(read_lines(data / "earnings" / "lm-train.txt.xz"), 400)
    (tmp_path / "text").write_text("\n".join(lines))
    found = fstlm.estimate(tmp_path / "text", 4, prune=[0, 0, 1]).model
    assert_same(entries(found), entries(NgramModel.load(data / "formats/kenlm/small.arpa")))


def test_how_the_text_was_saved_makes_no_difference(tmp_path):
    lines = TEXT.read_text().splitlines()
    windows = "\ufeff" + "\r\n".join(lines[:5]).replace(" ", " \t")
    (tmp_path / "a.gz").write_bytes(gzip.compress(windows.encode()))
    (tmp_path / "b").write_text("".join(f"<s> {line} </s>\n" for line in lines[5:]))
    parts = fstlm.estimate([tmp_path / "a.gz", tmp_path / "b"])
    assert entries(parts.model) == entries(fstlm.estimate(TEXT).model)


def test_progress_counts_up_to_its_total():
    calls = []
    fstlm.estimate(TEXT, 2, progress=lambda *call: calls.append(call))
    tokens = sum(len(split_fields(line)) + 2 for line in TEXT.read_text().splitlines())
    assert calls == [(tokens, None), (tokens, 2 * tokens), (2 * tokens, 2 * tokens)]


def test_a_model_over_units_demands_its_encoding(run):
    for name, size in ("bpe", 30), ("other", 20):
        fstlm.learn(TEXT, size=size).save(name)
    run("encode", TEXT, "--encoding", "bpe", "-o", "units.txt")
    run("ngram", "units.txt", "-o", "plain.arpa")
    run("ngram", TEXT, "--encoding", "bpe", "-o", "lm.arpa")
    run("ngram", "lm.arpa", "-o", "lm.ngram")
    run("ngram", "lm.ngram", "-o", "back.arpa")
    expected = run("score", "units.txt", "--model", "plain.arpa").out
    in_memory = fstlm.score(TEXT.read_text().splitlines(), fstlm.estimate(TEXT, encoding="bpe"))
    assert list(in_memory) == pytest.approx(list(map(float, expected.split())), abs=1e-3)
    for name in "lm.ngram", "back.arpa":
        assert run("score", TEXT, "--model", f"{name},encoding=bpe").out == expected
        assert run("score", "units.txt", "--model", f"{name},normalise=none").out == expected
        for options, advice in ("", "add ,encoding="), (",encoding=other", "the one given is"):
            done = run("score", TEXT, "--model", name + options)
            assert (done.status, done.out) == (2, "") and advice in done.err


def test_an_encodings_unknown_unit_is_counted():
    model = fstlm.estimate(TEXT, 2, encoding=fstlm.learn(TEXT, "unk", size=3)).model
    assert ("<unk>", "<unk>") in entries(model)


@pytest.mark.parametrize("source", ["trigram.arpa", "trie.bin"])
def test_a_model_is_converted_whatever_its_name(run, source):
    Path("model").write_bytes((KENLM / source).read_bytes())
    assert run("ngram", "model", "-o", "lm.ngram").status == 0
    assert run("ngram", "lm.ngram", "-o", "lm.arpa").status == 0
    expected = entries(NgramModel.load(KENLM / "trigram.arpa"))
    assert_same(entries(NgramModel.load("lm.arpa")), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("text --order 7 -o out.arpa", "from 1 to 6"),
        ("text --prune 0,0,1,1 -o out.arpa", "the order is only 3"),
        ("text --prune 2,1 -o out.arpa", "must not decrease"),
        ("text --prune 0.5 -o out.arpa", "counts between commas"),
        ("text -o out.bin", "must end in .ngram or .arpa"),
        ("blank -o out.arpa", "blank: has no words"),
        ("latin -o out.arpa", "latin: line 2: not UTF-8"),
        ("absent -o out.arpa", "absent: cannot be read"),
        ("lm.arpa -o lm.arpa", "would overwrite an input"),
        ("lm.arpa --prune 1 -o out.ngram", "--prune is for estimating"),
        ("text lm.arpa -o out.ngram", "give it alone"),
        ("probing.bin -o out.ngram", "probing"),
    ],
)
def test_mistakes_are_refused(run, arguments, message):
    files = {"text": b"a b\n", "blank": b"\n<s> </s>\n", "latin": b"a\ncaf\xe9\n"}
    files["lm.arpa"] = (KENLM / "trigram.arpa").read_bytes()
    files["probing.bin"] = (KENLM / "probing.bin").read_bytes()
    for name, content in files.items():
        Path(name).write_bytes(content)
    done = run("ngram", *arguments.split())
    assert done.status == 2 and message in done.err
    assert {path.name for path in Path().iterdir()} == files.keys()


def test_an_arpa_file_is_never_taken_for_text():
    with pytest.raises(fstlm.InputError, match="is an ARPA file, not text"):
        fstlm.estimate(KENLM / "trigram.arpa")


@pytest.mark.parametrize(
    ("free", "advice"), [(1000, "less text, or"), (45_000, "or --order [1-5]")]
)
def test_a_text_too_large_for_the_memory_is_refused(monkeypatch, free, advice):
    monkeypatch.setattr(estimate_ngrams, "_free_memory", lambda: free)
    with pytest.raises(fstlm.InputError, match=f"memory that is free; .*{advice}"):
        fstlm.estimate(TEXT, 6)
