"""The back-off acceptor, composed by Pynini, against the model's own costs."""

import math
import random
from pathlib import Path

import pynini
import pytest

import fstlm
from fstlm.lattice.words import split_fields
from fstlm.ngram.acceptor import compile_acceptor
from tests.ngram.models import WORDS, RandomModel

KENLM = Path(__file__).with_name("kenlm")
TEXT = KENLM / "text.txt"
VOCABULARY = sorted(set(split_fields(TEXT.read_text())))


def paths_of(acceptor, labels, back_off=0):
    """Return the input labels and the cost of each path that reads a sentence."""
    sentence = pynini.Fst()
    sentence.add_states(len(labels) + 1)
    sentence.set_start(0).set_final(len(labels))
    for state, label in enumerate(labels):
        sentence.add_arc(state, pynini.Arc(label, label, 0, state + 1))
    for state in sentence.states() if back_off else ():
        sentence.add_arc(state, pynini.Arc(back_off, back_off, 0, state))
    paths = pynini.compose(sentence, acceptor).paths()
    found = []
    while not paths.done():
        found.append((paths.ilabels(), float(paths.weight())))
        paths.next()
    return found


def exact_cost(acceptor, labels, back_off):
    """Return the cost of the path that backs off only where it must."""
    paths = paths_of(acceptor, labels, back_off)
    return min(paths, key=lambda path: [label == back_off for label in path[0]])[1]


def shuffled_sentences():
    dice = random.Random(0)
    lines = [split_fields(line)[:4] for line in TEXT.read_text().splitlines()]
    return [[], *lines[:8], *(dice.sample(VOCABULARY, 3) for _ in range(8))]


def write_table(words):
    labels = {word: label for label, word in enumerate(["<eps>", *words])}
    Path("words.txt").write_text("".join(f"{word} {label}\n" for word, label in labels.items()))
    return labels


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("order", [1, 2, 4])
def test_backing_off_only_where_needed_gives_the_models_costs(order, seed):
    model = RandomModel(order, seed)
    symbols = dict(enumerate(["<eps>", "#0", *reversed(WORDS), "a"]))  # `a` has two labels
    acceptor = compile_acceptor(model.build(), symbols)
    assert acceptor.verify() and acceptor.properties(pynini.I_LABEL_SORTED, False)
    dice = random.Random(seed)
    word_labels = [label for label in list(symbols)[2:] if symbols[label] not in ("<s>", "</s>")]
    for length in [0, 1, 2, 3, 4] * 6:
        labels = dice.choices(word_labels, k=length)
        expected = model.cost([symbols[label] for label in labels])
        assert exact_cost(acceptor, labels, 1) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["trigram.arpa", "trie.bin"])
def test_the_command_says_which_words_are_left_out(run, name):
    labels = write_table([*VOCABULARY[2:], "unseen", "<UNK>", "#0", "#1", "<s>", "</s>"])
    done = run("compile", KENLM / name, "--symbols", "words.txt", "-o", "G.fst")
    assert done.status == 0
    assert "the table lacks 2 words" in done.err and "the model lacks 1 word (unseen)" in done.err

    acceptor = pynini.Fst.read("G.fst")
    assert acceptor.num_states() == acceptor.copy().connect().num_states()
    arcs = [arc for state in acceptor.states() for arc in acceptor.arcs(state)]
    assert {(a.ilabel, a.olabel) for a in arcs if a.ilabel != a.olabel} == {(labels["#0"], 0)}
    assert paths_of(acceptor, [labels["unseen"]], labels["#0"]) == []
    sentences = [words for words in [*shuffled_sentences(), ["<UNK>"]] if {*words} <= {*labels}]
    costs = [exact_cost(acceptor, [labels[w] for w in words], labels["#0"]) for words in sentences]
    expected = fstlm.score(map(" ".join, sentences), KENLM / name)
    assert costs == pytest.approx(list(expected), abs=1e-3)


def test_with_epsilons_an_interpolated_bigrams_shortest_path_is_exact(run):
    labels = write_table(VOCABULARY)
    run("ngram", TEXT, "--order", 2, "-o", "lm.ngram")
    assert run("compile", "lm.ngram", "--symbols", "words.txt", "-o", "G.fst") == (0, "", "")
    acceptor = pynini.Fst.read("G.fst")
    for words in shuffled_sentences():
        paths = paths_of(acceptor, [labels[word] for word in words])
        (expected,) = fstlm.score([" ".join(words)], "lm.ngram")
        assert math.isclose(min(cost for _, cost in paths), expected, abs_tol=1e-3)


@pytest.mark.parametrize(
    ("name", "message"), [("probing.bin", "hashes"), ("trigram.arpa", "none of the model's words")]
)
def test_what_cannot_be_compiled_is_refused(run, name, message):
    write_table(["unseen"])
    done = run("compile", KENLM / name, "--symbols", "words.txt", "-o", "G.fst")
    assert done.status == 2 and message in done.err and not Path("G.fst").exists()
