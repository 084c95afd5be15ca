"""Several devices, mixed precision, the log, and going on from a model."""

import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fstlm
from tests.conftest import DEMO
from tests.training.test_training import TEXT, TINY

pytestmark = pytest.mark.slow

# Adam would hide a gradient of the wrong size, and each device has its own dropout.
PLAIN = TINY | {"dropout": 0, "optimiser": "adagrad", "rate": 0.3, "clip": 1.0, "epochs": 1}
ON_TWO_DEVICES = f"""
import sys, fstlm
from fstlm.networks.backend import tf
two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
text, encoding, folder = sys.argv[1], fstlm.Encoding.load(sys.argv[2]), sys.argv[2]
for changes in ({{}}, {{"batch": 7}}):
    fstlm.train(text, encoding, folder, distribute=True, objective="nce", **{PLAIN} | changes)
"""


def test_two_devices_give_the_model_that_one_gives(tmp_path, model):
    model.encoding.save(tmp_path / "two")
    command = [sys.executable, "-c", ON_TWO_DEVICES, TEXT, tmp_path / "two"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert "a batch of 7 cannot be shared evenly by 2 devices" in said
    one = fstlm.train(TEXT, model.encoding, tmp_path / "one", objective="nce", **PLAIN)
    for name, array in fstlm.Model.load(tmp_path / "two").parameters.items():
        np.testing.assert_allclose(array, one.parameters[name], atol=2e-3)


def test_mixed_precision_is_near_single_and_reports_the_true_perplexity(tmp_path, model):
    single, mixed = (
        fstlm.train(TEXT, model.encoding, tmp_path, valid=TEXT, mixed_precision=mixed, **PLAIN)
        for mixed in (False, True)
    )
    ours, theirs = (m.training["perplexities"][0]["validation"] for m in (mixed, single))
    assert ours != theirs and ours == pytest.approx(theirs, rel=0.02)
    lines = TEXT.read_text().splitlines()
    words = sum(len(line.split()) + 1 for line in lines)
    assert ours == pytest.approx(np.exp(sum(fstlm.score(lines, mixed)) / words), 1e-4)


def test_going_on_from_a_model_with_a_log(run, tmp_path, demo):
    (tmp_path / "text").write_text("Der Zug nach Ulm fällt heute aus .\n" * 40)
    options = "--epochs", 2, "--batch", 8, "--valid", "text", "--log", "log", "-o", "m"
    assert run("train", "text", "--init", DEMO, *options).status == 0
    lines = ["Der Zug nach Ulm fällt heute aus .", "Ein Mann sitzt auf einer Bank ."]
    before, after = (list(fstlm.score(lines, each)) for each in (demo, tmp_path / "m"))
    assert after[0] < before[0] / 3 and after[1] < 4 * before[1]

    events, trained = EventAccumulator("log").Reload(), fstlm.Model.load("m")
    expected = [epoch["validation"] for epoch in trained.training["perplexities"]]
    assert [e.value for e in events.Scalars("perplexity/validation")] == pytest.approx(expected)
    assert [e.step for e in events.Scalars("loss")][:3] == [1, 2, 3]
    assert (
        "has cells 512, not 9" in run("train", "text", "--init", DEMO, "--cells", 9, "-o", "n").err
    )
    assert "needs --encoding" in run("train", "text", "-o", "n").err
