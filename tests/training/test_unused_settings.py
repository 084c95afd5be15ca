"""Training says which settings it ignores, and measures only the pairs that it uses."""

import pytest

import fstlm
from fstlm.training.design import Design
from fstlm.training.pairs import MAX_UNITS


@pytest.fixture
def encoding(tmp_path):
    (tmp_path / "short").write_text("ab a\nb\nba b\n")
    return fstlm.learn(tmp_path / "short", "char")


@pytest.mark.parametrize(
    ("changes", "unused"),
    [
        ({"samples": 5}, ["samples"]),
        ({"samples": 5, "objective": "self-normalised"}, ["samples"]),
        ({"samples": 5, "objective": "nce", "smoothing": "uniform"}, ["smoothing"]),
        ({"objective": "nce", "unigram_bias": False}, ["unigram_bias"]),
        ({"augment": True}, ["augment"]),
        ({"augment": False, "steps": 4, "smoothing": "uniform"}, []),
    ],
)
def test_a_setting_with_no_effect_gets_a_warning(encoding, caplog, changes, unused):
    Design(encoding, None, False, None, None).settings(None, changes)
    assert [record.args[0] for record in caplog.records] == unused


def test_a_speech_model_cannot_be_tied(encoding, tmp_path):
    with pytest.raises(fstlm.InputError, match="cannot be tied"):
        fstlm.train(tmp_path / "short", encoding, tmp_path / "am", audio="wav.scp", tied=True)


@pytest.mark.slow
def test_perplexities_leave_out_the_pairs_that_training_does(encoding, tmp_path):
    """At a rate of almost 0, the training perplexity is that of the same text as validation."""
    short, long = tmp_path / "short", tmp_path / "long"
    long.write_text(short.read_text() + "ab?" * MAX_UNITS + "\n")
    sizes = {"cells": 4, "embedding": 4, "epochs": 1, "batch": 4}
    model = fstlm.train(
        long, encoding, tmp_path / "mt", source=long, valid=short, valid_source=short,
        smoothing="none", dropout=0, rate=1e-9, **sizes,
    )  # fmt: skip
    (perplexities,) = model.training["perplexities"]
    assert perplexities["training"] == pytest.approx(perplexities["validation"], rel=1e-3)
