import functools
import logging
import os
import re
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import fstlm
from fstlm.cli import main
from fstlm.lattice.kernel import Kernel
from fstlm.networks.shape import LSTMShape
from tests.oracles import BackOff

Kernel.interpreted_budget = 0  # kernels are tested as compiled, but where a test says otherwise

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "lattices" / "sample"
DEMO = ROOT / "models" / "demo"
ENCODINGS = {
    "unk": {"size": 40},
    "huffman": {"size": 3, "keep": 10},
    "bpe": {"size": 60},
    "char": {},
    "huffman-repeat-all": {"size": 2, "keep": 10},
    "bpe-unk": {"size": 30, "keep": 40, "normalise": "thesis"},
}


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("FSTLM_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"the public data is not at {folder}; FSTLM_DATA names its folder")
    return folder


@functools.cache
def random_model(kind="bpe", layers=1, tied=True):
    """Tiny and untrained, with weights so large that every unit of a history matters."""
    encoding = fstlm.learn(SAMPLE / "sample.ref.de", kind, **ENCODINGS[kind])
    return with_random_parameters(encoding, layers, tied)


def with_random_parameters(encoding, layers=1, tied=True):
    shape = LSTMShape(len(encoding.units), 6, 8, layers, tied)
    dice = np.random.default_rng(1)
    sizes = shape.parameter_shapes().items()
    parameters = {name: dice.normal(0, 0.7, size).astype(np.float32) for name, size in sizes}
    return fstlm.Model(encoding, shape, parameters, {})


@pytest.fixture(scope="session")
def model():
    return random_model()


@pytest.fixture(scope="session")
def demo():
    return fstlm.Model.load(DEMO)


@pytest.fixture(scope="session")
def sample():
    return list(fstlm.read_lattices(SAMPLE / "sample.far", SAMPLE / "words.syms"))


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run a command in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        return Run(end.value.code, *capfd.readouterr())

    return command


@pytest.fixture(autouse=True)
def _undo_a_command():
    """A command takes the package's log, which would hide it from `caplog`, and some signals."""
    changed = signal.SIGINT, signal.SIGTERM, signal.SIGPIPE
    handlers = {number: signal.getsignal(number) for number in changed}
    yield
    log = logging.getLogger("fstlm")
    log.handlers, log.propagate = [], True
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(params=["compiled", "plain"])
def either_kernels(request, monkeypatch):
    monkeypatch.setattr(Kernel, "interpreted_budget", 1e18 if request.param == "plain" else 0)


@pytest.fixture
def follow(run):
    """Run a page's shell commands, fstlm's in this process, and give what each of those printed."""

    def commands(page):
        script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))
        printed = []
        for line in script.replace("\\\n", "").splitlines():
            expanding = re.sub("^fstlm", r"printf '%s\\n'", line)
            words = subprocess.run(
                expanding, shell=True, check=True, capture_output=True, text=True
            )
            if expanding != line:
                done = run(*words.stdout.splitlines())
                assert done.status == 0, (line, done.err)
                printed.append(done.out)
        return "".join(printed)

    return commands


@pytest.fixture(scope="session")
def trigram(tmp_path_factory, sample):
    """A model that needs no TensorFlow, with random costs for some of the sample's words."""
    words = list(dict.fromkeys((SAMPLE / "sample.ref.de").read_text().split()))[:12]
    return BackOff(words).save(tmp_path_factory.mktemp("trigram") / "lm.arpa")
