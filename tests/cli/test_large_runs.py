"""Shards, and going on after a kill."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fstlm
from fstlm.pipeline.journal import Journal
from tests.conftest import SAMPLE

COMMAND = Path(sys.executable).with_name("fstlm")
JOURNAL = Path(".out.journal")


@pytest.fixture
def files(run, sample, trigram, model):
    fstlm.write_lattices(sample[:20], "all.far")
    for part in range(3):
        fstlm.write_lattices(sample[:20][7 * part : 7 * part + 7], f"{part}.far")
    lines = (SAMPLE / "sample.ref.de").read_text().splitlines(keepends=True)
    Path("meant").write_text("".join(lines[:20]))
    shutil.copy(trigram, "lm.arpa")
    model.encoding.save("bpe")


@pytest.fixture
def stopped(run, files, monkeypatch):
    """Run a command until it has finished so many lattices, as if Ctrl-C came then."""

    def command(count, *arguments):
        def append(self, content, append=Journal._append):
            if self.finished == count:
                raise KeyboardInterrupt
            append(self, content)

        with monkeypatch.context() as patch:
            patch.setattr(Journal, "_append", append)
            assert "--resume goes on" in run(*arguments).err
        assert not Path("out").exists()

    return command


@pytest.mark.parametrize("among", [2, 3, pytest.param(23, marks=pytest.mark.slow)])
@pytest.mark.parametrize("given", ["all.far", "0.far 1.far 2.far", "0.far 1.far 2.far --top 2"])
@pytest.mark.slow
def test_shards_make_up_the_whole(run, files, given, among):
    command = "rescore", *given.split(), "--model", "lm.arpa"
    parts = [run(*command, "--shard", f"{n + 1}/{among}") for n in range(among)]
    whole = run(*command).out
    assert "".join(part.out for part in parts) == whole
    assert {part.status for part in parts} == {0} and parts[-1].out and parts[0].out != whole


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/0", "a/b", ""])
def test_a_wrong_shard(run, files, shard):
    done = run("rescore", "all.far", "--model", "lm.arpa", "--shard", shard)
    assert done.status == 2 and "I from 1 to N" in done.err


@pytest.mark.parametrize(
    ("count", "command"),
    [
        (8, "rescore all.far --model lm.arpa --top 3 --confidences"),
        (8, "rescore 0.far meant 1.far --model lm.arpa --to kaldi-text"),
        (8, "compose all.far --encoding bpe"),
        (28, "tune all.far --model lm.arpa --references meant"),
    ],
)
@pytest.mark.slow
def test_resuming_gives_what_one_run_gives(run, stopped, count, command):
    whole = run(*command.split(), "-o", "whole")
    stopped(count, *command.split(), "-o", "out")
    JOURNAL.write_bytes(JOURNAL.read_bytes()[:-5] + bytes(9))  # as a crash may leave it
    stopped(count + 2, *command.split(), "-o", "out", "--resume")
    done = run(*command.split(), "-o", "out", "--resume")
    assert f"resuming after {(count + 2) % 20} finished" in done.err and done.status == whole.status
    assert Path("out").read_bytes() == Path("whole").read_bytes() and not JOURNAL.exists()


@pytest.mark.parametrize("changed", ["--beam", "--weight", "2.far", "lm.arpa"])
def test_resuming_refuses_a_change(run, stopped, changed):
    command = ["rescore", "0.far", "2.far", "--model", "nlm=lm.arpa", "-o", "out"]
    stopped(3, *command)
    kept = JOURNAL.read_bytes()
    if changed.startswith("--"):
        command += [changed, "3" if changed == "--beam" else "words=1"]
    else:
        Path(changed).write_bytes(Path(changed).read_bytes() + b"\n")
    done = run(*command, "--resume")
    assert done.status == 2 and f"since {changed} has changed" in done.err
    assert JOURNAL.read_bytes() == kept and not Path("out").exists()
    assert run(*command).status == 0 and not JOURNAL.exists()


@pytest.mark.slow
def test_a_killed_run_does_not_search_its_finished_lattices_again(run, files, sample):
    """It reads a pipe that stays open, so it cannot end before the kill."""
    fstlm.write_lattices(sample[:20], "all.plf", "plf")
    fstlm.write_lattices(sample[1:21], "other.plf", "plf")
    command = [COMMAND, "rescore", "-", "--model", "lm.arpa", "--memory", "1", "-o", "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdin.write(Path("all.plf").read_bytes() * 3)
        process.stdin.flush()
        while process.poll() is None and not (JOURNAL.exists() and JOURNAL.stat().st_size > 3000):
            time.sleep(0.05)
        process.kill()

    def resume(name):
        further = "--resume", "--report", "resumed.json"
        return subprocess.run(
            [*command, *further], input=Path(name).read_bytes() * 3, capture_output=True
        )

    assert b"since lattice 1 has changed" in resume("other.plf").stderr
    assert resume("all.plf").returncode == 0
    whole = run("rescore", *["all.plf"] * 3, "--model", "lm.arpa", "--report", "whole.json")
    resumed, once = (json.loads(Path(f"{name}.json").read_text()) for name in ("resumed", "whole"))
    assert Path("out").read_text() == whole.out and not list(Path().glob(".*"))
    assert resumed["lattices"] == 60 and resumed["lm_steps"] < once["lm_steps"]


def test_resuming_needs_a_file(run, files):
    done = run("rescore", "all.far", "--model", "lm.arpa", "--resume")
    assert done.status == 2 and "name one with -o" in done.err
