import json

import numpy as np
import pytest
import soundfile

import fstlm
from fstlm.formats.audio import read_samples
from fstlm.networks.backend import ops
from fstlm.networks.kinds import build_network
from fstlm.scorers.features import filterbanks
from fstlm.training.smoothing import smoothing_costs
from tests.conftest import toy_speech
from tests.networks.speech_oracle import SpeechOracle

pytestmark = pytest.mark.slow

SAID = {"u1": "ab c", "u2": "c ba", "u3": "b", "u4": "ca a"}
TINY = {"cells": 16, "layers": 2, "batch": 4, "rate": 0.02, "dropout": 0.0, "epochs": 50}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    for key, text in SAID.items():
        soundfile.write(folder / f"{key}.flac", toy_speech(text), 16000)
    (folder / "wav.scp").write_text("".join(f"{key} {key}.flac\n" for key in SAID))
    (folder / "text").write_text("".join(f"{key} {text}\n" for key, text in SAID.items()))
    (folder / "words").write_text("\n".join(SAID.values()))
    encoding = fstlm.learn(folder / "words", "char")
    fstlm.train(folder / "text", encoding, folder / "am", audio=folder / "wav.scp", **TINY)
    return folder


def test_a_tiny_model_learns_a_few_recordings_by_heart(run, folder, tmp_path):
    given = folder / "wav.scp", "--model", folder / "am"
    done = run("transcribe", *given, "--no-ctc", "--output-format", "kaldi", "--attention", "a.png")
    assert done.out == (folder / "text").read_text() and (tmp_path / "a.png").exists()
    assert run("transcribe", *given, "--top", 3, "-o", "list").status == 0
    assert run("rescore", "list", "--audio", *given).out.splitlines() == list(SAID.values())
    tuned = run("tune", "--audio", *given, "--references", folder / "text", "--metric", "wer")
    assert json.loads(tuned.out).keys() == {"version", "ctc", "coverage", "words"}


def test_a_bad_recording_keeps_its_line(run, folder, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(8000), 16000)
    (tmp_path / "noise.wav").write_bytes(b"RIFF" + bytes(range(200)))
    files = ["silent.wav", "noise.wav", "absent.wav", "touch made |", "", folder / "u3.flac"]
    (tmp_path / "wav.scp").write_text("".join(f"{n} {file}\r\n" for n, file in enumerate(files)))
    done = run("transcribe", "wav.scp", "--model", folder / "am")
    assert (done.status, done.out) == (1, "\n" * 5 + "b\n")
    assert all(f"warning: recording {n}: " in done.err for n in range(5))
    assert "shell pipe" in done.err and not (tmp_path / "made").exists()


def test_any_rate_loudness_and_number_of_channels_sound_alike(tmp_path):
    soundfile.write(tmp_path / "usual.wav", toy_speech("ab c"), 16000)
    soundfile.write(tmp_path / "other.flac", np.outer(toy_speech("ab c", 44100), [0.2, 0.4]), 44100)
    usual, other = (filterbanks(read_samples(tmp_path / n)) for n in ("usual.wav", "other.flac"))
    assert usual.shape == other.shape == (70, 80)
    assert np.corrcoef(usual.ravel(), other.ravel())[0, 1] > 0.9


def test_the_ctc_loss_is_the_forward_algorithms(speech_model, recordings):
    network = build_network(speech_model.shape, speech_model.parameters)
    frames = speech_model.source.encode(recordings[0])  # 9 places
    inputs = np.array([[0, 4, 4, 3, 1, 0, 0], [0, 5, 3, 4, 5, 4, 3], [0, 4, 4, 4, 4, 4, 4]]).T
    source = np.stack([frames] * 3, axis=1), np.full((1, 3), len(frames), np.int32)
    given = ops.convert_to_tensor(inputs, "int32"), list(map(ops.convert_to_tensor, source))
    oracle = SpeechOracle(speech_model, recordings[0])
    expected = [oracle.ctc_cost([4, 4, 3]), oracle.ctc_cost([5, 3, 4, 5, 4, 3]), 0]
    assert network.forward(None, *given, lambda x: x).ctc.numpy() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("kind", ["uniform", "unigram", "temporal"])
def test_smoothing_is_the_cross_entropy_with_its_targets(speech_model, kind):
    network = build_network(speech_model.shape, speech_model.parameters)
    dice = np.random.default_rng(0)
    units, frequencies = [4, 5, 5, 3, 1], dice.dirichlet(np.ones(6))
    features = dice.normal(size=(6, 3)).astype("f4")
    costs = -ops.log_softmax(network.logits(features)).numpy()
    targets = np.array([[*units, -1]], np.int32).T
    added = smoothing_costs(kind, network, features, targets, frequencies).numpy()
    for step, unit in enumerate(units):
        near = [{1: 5, 2: 2}.get(abs(other - step), 0) for other in range(len(units))]
        share, spread = {
            "uniform": (0.1, np.ones(6) / 6),
            "unigram": (0.05, frequencies),
            "temporal": (0.1, np.bincount(units, near, 6) / sum(near)),
        }[kind]
        wanted = (1 - share) * np.eye(6)[unit] + share * spread
        assert costs[step, unit] + added[step] == pytest.approx(wanted @ costs[step], abs=1e-4)
