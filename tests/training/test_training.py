import functools
import math
from collections import Counter

import numpy as np
import pytest

import fstlm
from fstlm.training import loop
from fstlm.training.corpus import PADDING, Corpus
from fstlm.training.settings import PRESETS
from tests.conftest import SAMPLE

TEXT = SAMPLE / "sample.ref.de"
TINY = {"cells": 24, "embedding": 16, "batch": 8, "steps": 6, "rate": 0.02, "epochs": 2}


def test_an_epoch_holds_each_unit_once_after_its_predecessor(tmp_path, model):
    corpus = Corpus.encode(TEXT, model.encoding, tmp_path / "units")
    expected = Counter()
    for line in TEXT.read_text().splitlines():
        units = [unit for spelling in model.encoding.encode(line.split()) for unit in spelling]
        expected.update(zip([0, *units], [*units, 1], strict=True))
    for windows in (corpus.windows(7, 5, np.random.default_rng(0)), corpus.sentence_windows(7, 5)):
        pairs = (pair for i, t in windows for pair in zip(i.flat, t.flat, strict=True))
        assert Counter(pair for pair in pairs if pair[1] != PADDING) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "rate"), [("small", 0.02), ("thesis", 0.5)])
def test_training_learns_and_reports_the_true_perplexity(tmp_path, model, preset, rate):
    settings = TINY | {"rate": rate, "epochs": 3}
    trained = fstlm.train(
        TEXT, model.encoding, tmp_path / "m", preset=preset, valid=TEXT, **settings
    )
    first, *_, last = (epoch["validation"] for epoch in trained.training["perplexities"])
    lines = TEXT.read_text().splitlines()
    words = sum(len(line.split()) + 1 for line in lines)
    assert last < first
    assert last == pytest.approx(math.exp(sum(fstlm.score(lines, tmp_path / "m")) / words), 1e-4)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.fixture(scope="module")
def trained_with(tmp_path_factory, model):
    """A function that returns the model trained on TEXT with an objective, and trains it once."""

    @functools.cache
    def train(objective):
        folder = tmp_path_factory.mktemp(objective)
        return fstlm.train(TEXT, model.encoding, folder, objective=objective, **TINY)

    return train


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["softmax", "blackout"])
def test_an_interrupted_run_resumes_to_the_same_model(
    tmp_path, model, trained_with, monkeypatch, objective
):
    settings = TINY | {"objective": objective}
    whole = trained_with(objective)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "MAX_TIME_ON_CHECKPOINTS", math.inf)

    def interrupt(done, total):
        if done == total - 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fstlm.train(TEXT, model.encoding, tmp_path / "m", progress=interrupt, **settings)
    assert not (tmp_path / "m").exists()
    with pytest.raises(fstlm.InputError, match="differs in seed"):
        fstlm.train(TEXT, model.encoding, tmp_path / "m", seed=1, **settings)
    updates = []
    resumed = fstlm.train(
        TEXT,
        model.encoding,
        tmp_path / "m",
        progress=lambda done, _: updates.append(done),
        **settings,
    )
    assert len(updates) == 9
    for name, array in whole.parameters.items():
        np.testing.assert_allclose(resumed.parameters[name], array, atol=1e-6)


def test_the_thesis_preset_is_that_of_its_section_5_1():
    preset = PRESETS["thesis"]
    assert (preset.layers, preset.cells, preset.dropout, preset.batch) == (3, 1024, 0.5, 256)
    assert (preset.optimiser, preset.rate, preset.steps, preset.clip) == ("adagrad", 0.2, 20, 1)


def test_training_removes_only_its_own_files(tmp_path, model):
    (tmp_path / "m.training").mkdir()
    (tmp_path / "m.training" / "mine").write_text("ein Mann\n")
    with pytest.raises(fstlm.InputError, match="absent"):
        fstlm.train(tmp_path / "absent", model.encoding, tmp_path / "m")
    fstlm.train(tmp_path / "m.training" / "mine", model.encoding, tmp_path / "m", **TINY)
    assert [path.name for path in (tmp_path / "m.training").iterdir()] == ["mine"]


@pytest.mark.slow
def test_a_backward_model_is_a_forward_one_on_reversed_sentences(tmp_path, model, trained_with):
    lines = TEXT.read_text().splitlines()
    mirrored = [" ".join(line.split()[::-1]) for line in lines]
    (tmp_path / "mirrored").write_text("\n".join(mirrored))
    fstlm.train(tmp_path / "mirrored", model.encoding, tmp_path / "backward", backward=True, **TINY)
    expected = list(fstlm.score(lines, trained_with("softmax")))
    assert list(fstlm.score(mirrored, tmp_path / "backward")) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_model_trained_in_order_learns_from_the_sentence_before(tmp_path):
    (text := tmp_path / "text").write_text("a\nb\nc\n" * 1000)
    model = fstlm.train(text, fstlm.learn(text, "unk"), tmp_path / "m", in_order=True, **TINY)
    assert next(fstlm.score("b", model, context="a")) < 0.2
    assert next(fstlm.score("b", model)) == pytest.approx(math.log(3), abs=0.3)
    assert next(fstlm.score("b", model, context="b")) > 3
