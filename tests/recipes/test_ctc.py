"""The CTC recipe on made-up emissions, without the other decoders."""

import json
import string

import numpy as np
import pytest

from recipes import ctc, ctc_speed
from recipes.ctc_data import Corpus
from recipes.ctc_decoders import Fstlm, Greedy, climb
from recipes.ctc_rescoring import Rescoring
from recipes.running import write_lines

LABELS = ["<pad>", "|", *string.ascii_uppercase]
SENTENCES = ["THE CAT SAT", "A CAT RAN", "THE DOG SAT", "A DOG RAN"]


def write_test_set(folder):
    """Write a set in which each recording's first letter sounds a little more like Z."""
    write_lines(folder / "vocab.json", [json.dumps(LABELS)])
    write_lines(folder / "lm-train.txt", SENTENCES)
    write_lines(folder / "text", (f"u{n} {sentence}" for n, sentence in enumerate(SENTENCES)))
    emissions = {}
    for number, sentence in enumerate(SENTENCES):
        columns = [LABELS.index(letter) for letter in sentence.replace(" ", "|")]
        logits = 30 * np.eye(len(LABELS))[columns]
        logits[0, -1] = 31
        emissions[f"u{number}"] = logits
    np.savez(folder / "emissions.npz", **emissions)


@pytest.mark.slow
def test_the_stages_with_greedy_decoding_and_fstlm(tmp_path, monkeypatch):
    monkeypatch.setattr(ctc, "SETS", {"earnings": "Earnings"})
    monkeypatch.setattr(ctc, "DECODERS", (Greedy, Fstlm))
    monkeypatch.setattr(ctc_speed, "MIN_SECONDS", 0)
    corpus = Corpus(tmp_path / "earnings", tmp_path / "work" / "earnings")
    write_test_set(corpus.folder)
    tables = ctc.main([str(tmp_path), "timing", "oracle", "--work", str(corpus.work.parent)])
    for row in "| Greedy | 33.33 |", "| fstlm | 0.00 |", "| lattice | 0.00 |":
        assert row in tables
    assert (corpus.work.parent / "ctc.png").exists()

    (compared,) = Rescoring(corpus, "second trigram", corpus.arpa).compare()
    assert compared["100-best"]["texts"] == compared["lattice"]["texts"] == corpus.references


def test_biased_wers_count_an_insertion_by_the_hotword_list():
    references = {"u": "ada met the king today"}
    texts = {"u": "aid met the oslo king today um"}
    wers = ctc_speed.biased_wers(references, texts, {"u": ["ada"]}, {"u": ["ada", "oslo"]})
    assert wers == (200, 25)


def test_the_climb_follows_a_diagonal_valley():
    axes = [range(9), range(9)]
    assert climb(axes, lambda point: 10 * abs(point[0] - point[1]) + abs(point[0] - 7)) == (7, 7)
