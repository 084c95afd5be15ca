"""Local processes, against one process."""

import os
import signal
from itertools import islice

import pytest

import fstlm
from fstlm.pipeline import workers
from tests.conftest import random_model
from tests.oracles import Graph


class Watched(fstlm.Scorer):
    """Notes each process that loads it."""

    def __init__(self, folder):
        self.encoding, self.folder = random_model().encoding, folder

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / "loaded").open("a") as file:
            print(os.getpid(), file=file)

    def start(self):
        return 0

    def advance(self, states, units):
        return units

    def cost(self, states, units):
        return (states * 7 + units) % 11.0

    def loaders(self):
        return list(map(int, (self.folder / "loaded").read_text().split()))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(workers, "CHUNK_LATTICES", 3)


@pytest.fixture(scope="module")
def mixed(sample):
    """With lattices that fail, each at the start of a chunk."""
    broken, cyclic = fstlm.Lattice.unreadable("broken", "is broken"), Graph.random(1)
    cyclic.arcs += [(target, source, word, 9.0) for source, target, word, _ in cyclic.arcs]
    return [*sample[:3], broken, *sample[3:5], cyclic.lattice(), *sample[5:50]]


def counts(rescorer):
    report = rescorer.report.summary()
    del report["lm_steps"]  # lattices share them within a group
    return {name: value for name, value in report.items() if "seconds" not in str(value) + name}


def test_a_killed_worker_loses_nothing_and_repeats_nothing(mixed, tmp_path):
    model, taken = Watched(tmp_path), []
    alone = fstlm.Rescorer(model)
    expected = list(alone.rescore(mixed, 2))
    with fstlm.Rescorer(model, jobs=2) as rescorer:
        results = rescorer.rescore((taken.append(each) or each for each in mixed), 2)
        found = list(islice(results, 4))
        assert len(taken) <= 4 + 3 * (2 * workers.AHEAD + 1)
        os.kill(model.loaders()[0], signal.SIGKILL)
        assert [*found, *results] == expected
        assert counts(rescorer) == counts(alone) and rescorer.report.failed == 2

        rescorer.weights["nlm"] = alone.weights["nlm"] = 3
        assert list(rescorer.rescore(mixed)) == list(alone.rescore(mixed))
    assert len(model.loaders()) == len(set(model.loaders())) <= 4
