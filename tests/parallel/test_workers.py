"""Local processes and a Dask cluster on loopback, against one process."""

import os
import pickle
import shutil
import signal
import socket
from functools import partial
from itertools import islice
from pathlib import Path

import pytest

import fstlm
from fstlm.parallel import dask_workers, local_workers, workers
from recipes.local_cluster import local_cluster
from tests.conftest import ROOT, SAMPLE, random_model
from tests.oracles import Graph
from tests.parallel.watched_scorers import Failing, Watched

pytestmark = pytest.mark.slow

ENCODING = random_model().encoding
STORED = ROOT / "tests" / "stored" / "1"


@pytest.fixture(scope="module")
def dask():
    """Its scheduler gives a task up when two workers have died of it."""
    scheduler = {"allowed_failures": 1, "dashboard": False}
    with local_cluster(2, silence_logs=50, scheduler_kwargs=scheduler) as started:
        yield started


@pytest.fixture(params=["jobs", "scheduler"])
def spread(request):
    if request.param == "jobs":
        return {"jobs": 2}
    return {"scheduler": request.getfixturevalue("dask").scheduler_address}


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


def test_a_killed_worker_loses_nothing_and_repeats_nothing(mixed, tmp_path, spread):
    model, taken = Watched(ENCODING, tmp_path), []
    alone = fstlm.Rescorer(model)
    expected = list(alone.rescore(mixed, 2))
    with fstlm.Rescorer(model, **spread) as rescorer:
        results = rescorer.rescore((taken.append(each) or each for each in mixed), 2)
        found = list(islice(results, 4))
        assert len(taken) <= 4 + 3 * (2 * workers.PENDING_PER_WORKER + 1)
        os.kill(model.loaders()[0], signal.SIGKILL)
        assert [*found, *results] == expected
        assert counts(rescorer) == counts(alone) and rescorer.report.failed == 2

        rescorer.weights["nlm"] = alone.weights["nlm"] = 3
        assert list(rescorer.rescore(mixed)) == list(alone.rescore(mixed))
    assert len(model.loaders()) == len(set(model.loaders())) <= 4


def test_a_lattice_that_kills_every_worker_stops_the_run(sample, tmp_path, spread, monkeypatch):
    monkeypatch.setattr(local_workers, "MAX_ATTEMPTS", 2)
    with (
        fstlm.Rescorer(Failing(ENCODING, tmp_path, partial(os._exit, 1)), **spread) as rescorer,
        pytest.raises(fstlm.InputError, match="workers keep dying"),
    ):
        list(rescorer.rescore(sample[:1]))


@pytest.mark.parametrize(("call", "kind"), [(int, ValueError), (os.stat, FileNotFoundError)])
def test_a_workers_error_is_not_put_down_to_the_scheduler(sample, tmp_path, dask, call, kind):
    model = Failing(ENCODING, tmp_path, partial(call, "absent"))
    with (
        fstlm.Rescorer(model, scheduler=dask.scheduler_address) as rescorer,
        pytest.raises(kind, match="absent") as raised,
    ):
        list(rescorer.rescore(sample[:1]))
    assert raised.type is kind


@pytest.mark.parametrize(
    "command",
    [
        "compose few.far --encoding bpe",
        "rescore few.far --model lm.arpa --top 3 --output-format jsonl",
        "tune few.far --model lm.arpa --references meant",
    ],
)
def test_a_cluster_writes_what_one_process_does(run, dask, sample, model, trigram, command):
    fstlm.write_lattices(sample[:10], "few.far")
    Path("meant").write_text("\n".join((SAMPLE / "sample.ref.de").read_text().splitlines()[:10]))
    Path("lm.arpa").symlink_to(trigram)
    model.encoding.save("bpe")
    assert run(*command.split(), "-o", "one").status == 0
    assert run(*command.split(), "-o", "many", "--scheduler", dask.scheduler_address).status == 0
    assert Path("many").read_bytes() == Path("one").read_bytes()


def test_an_lstm_gives_the_same_answers_in_any_chunk(demo, sample):
    rescorer = fstlm.Rescorer(demo)
    for lattice, together in zip(sample[:6], list(rescorer.rescore(sample[:6])), strict=True):
        (alone,) = rescorer.rescore([lattice])
        assert alone.text == together.text
        assert alone.hypotheses[0].cost == pytest.approx(together.hypotheses[0].cost, abs=1e-3)


@pytest.mark.parametrize("name", ["lstm", "translation", "fused", "speech"])
def test_each_kind_of_model_can_be_sent(name):
    scorer = fstlm.load_scorer(STORED / name)
    (lattice,) = fstlm.read_lattices(STORED / "words.far")
    if scorer.reads:
        lattice = lattice.with_source(STORED / "tones.flac" if name == "speech" else "x y")
    (expected,) = fstlm.Rescorer(scorer).rescore([lattice], 3)
    assert expected.hypotheses
    assert [*fstlm.Rescorer(pickle.loads(pickle.dumps(scorer))).rescore([lattice], 3)] == [expected]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--jobs 0", "--jobs must be from 1"),
        ("--jobs 2 --scheduler {}", "cannot go with --scheduler"),
        ("--scheduler {}", "no Dask scheduler answers"),
    ],
)
def test_a_wrong_call(run, trigram, monkeypatch, flags, cause):
    monkeypatch.setattr(dask_workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        flags = flags.format(f"127.0.0.1:{silent.getsockname()[1]}").split()
        done = run("rescore", STORED / "words.far", "--model", trigram, *flags)
    assert done.status == 2 and cause in done.err


def test_a_model_that_cannot_be_sent(tmp_path):
    model = Watched(ENCODING, tmp_path)
    model.hook = lambda: None
    with pytest.raises(fstlm.InputError, match="cannot be sent to workers"):
        fstlm.Rescorer(model, jobs=2)


def test_workers_open_a_named_model_themselves(sample, trigram, spread):
    scorer = fstlm.load_scorer(trigram)
    scorer.unknown = 3.0
    scorer.unpicklable = lambda: None
    expected = list(fstlm.Rescorer(scorer).rescore(sample[:7]))
    with fstlm.Rescorer(scorer, **spread) as rescorer:
        assert list(rescorer.rescore(sample[:7])) == expected


def test_a_model_is_sent_to_workers_that_cannot_see_it(sample, trigram, spread, tmp_path):
    copy = Path(shutil.copy(trigram, tmp_path))
    expected = list(fstlm.Rescorer(copy).rescore(sample[:7]))
    with fstlm.Rescorer(copy, **spread) as rescorer:
        copy.unlink()
        assert list(rescorer.rescore(sample[:7])) == expected
