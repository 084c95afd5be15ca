"""A journal resumes only the run that wrote it, even an older one, and serves one run at a time."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from fstlm.cli.parallel_options import ParallelOptions
from fstlm.errors import InputError
from fstlm.lattice.constructors import lattice_of_words
from tests.cli.test_file_arguments import pipe  # noqa: F401
from tests.conftest import ROOT

COMMAND = "rescore", "lattices.slf", "--model", "lm.arpa", "-o", "out.txt"


@pytest.fixture(autouse=True)
def files(run):
    shutil.copytree(ROOT / "tests" / "stored" / "journal-1", ".", dirs_exist_ok=True)


def test_a_version_1_journal_resumes(run, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "0.1.0")
    Path("journal").rename(".out.txt.journal")
    assert "since --beam has changed" in run(*COMMAND, "--resume", "--beam", "3").err
    done = run(*COMMAND, "--resume")
    assert done.status == 0 and "resuming after 3 finished" in done.err
    assert Path("out.txt").read_text() == "right\nleft\nright\nleft\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("W=left", "W=lefty"),
        ("t=0.5", "t=0.7"),
        ("N=2", "acscale=0.5\nN=2"),
        ('"nlm": 1', '"nlm": 2'),
    ],
)
def test_resuming_notices_what_changed_in_a_pipe(run, pipe, old, new):  # noqa: F811
    contents = {"lattices": Path("lattices.slf").read_text(), "weights": '{"nlm": 1}'}

    def rescore(*options):
        for name, content in contents.items():
            Path(name).unlink(missing_ok=True)
            Path(name).symlink_to(pipe(content))
        command = "rescore lattices --weights weights --model lm.arpa -o out --resume"
        return run(*command.split(), *options)

    assert "has no times" in rescore("--output-format", "ctm").err
    contents = {name: content.replace(old, new) for name, content in contents.items()}
    done = rescore()
    assert done.status == (2 if old else 0)
    assert ("lattice one has changed" if old else "resuming after 3") in done.err


def test_a_new_option_stops_an_older_journal_only_if_it_is_used():
    @dataclass
    class NewOptions:
        boost: float = 1.5

    resuming = ParallelOptions(resume=True)
    with pytest.raises(KeyboardInterrupt), resuming.journal("out") as journal:
        list(
            journal.replay_or_process(
                [lattice_of_words("1", ["up"])], lambda each: (7 for _ in each)
            )
        )
        raise KeyboardInterrupt
    with (
        pytest.raises(InputError, match="--boost has changed"),
        resuming.journal("out", NewOptions(2)),
    ):
        pass
    with resuming.journal("out", NewOptions(), hotwords=None) as journal:
        assert list(journal.replay_or_process([lattice_of_words("1", ["up"])], list)) == [7]


@pytest.mark.parametrize("options", [[], ["--resume"]])
def test_a_second_run_leaves_the_first_alone(run, options):
    with ParallelOptions().journal("out.txt"):
        kept = Path(".out.txt.journal").read_bytes()
        done = run(*COMMAND, *options)
        assert done.status == 2 and "another run is writing it" in done.err
        assert Path(".out.txt.journal").read_bytes() == kept
    assert run(*COMMAND, *options).status == 0
