"""A toy speech: each letter is a tone."""

import numpy as np
import pytest
import soundfile

import fstlm
from fstlm.networks.shape import SpeechShape
from fstlm.scorers.sources import SourceAudio
from tests.translation.oracle import learned

PITCHES = {"a": 400, "b": 1500, "c": 3200, " ": 0}


def spoken(text, rate=16000):
    time, dice = np.arange(int(0.12 * rate)) / rate, np.random.default_rng(len(text))
    tones = [np.sin(2 * np.pi * PITCHES[c] * time) * np.hanning(len(time)) for c in f" {text} "]
    return 0.3 * np.concatenate(tones) + dice.normal(0, 1e-3, len(time) * len(tones))


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for text in ("a", "ab c"):
        soundfile.write(folder / f"{text}.wav", spoken(text), 16000)
    return [folder / "a.wav", folder / "ab c.wav"]


@pytest.fixture(scope="session")
def listener():
    """Tiny and untrained."""
    encoding, dice = learned("a b"), np.random.default_rng(3)
    shape = SpeechShape(len(encoding.units), 4, 3, 3, False, filters=2, reach=3)
    parameters = {
        n: dice.normal(0, 0.8, size).astype("f4") for n, size in shape.parameter_shapes().items()
    }
    parameters["listener_0_input"] /= 20
    return fstlm.Model(encoding, shape, parameters, {"ctc": 0.5}, source=SourceAudio())
