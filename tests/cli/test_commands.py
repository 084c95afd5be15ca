import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fstlm
from tests.conftest import DEMO, ROOT, SAMPLE

TEXT, SYMBOLS = SAMPLE / "sample.ref.de", ("--symbols", SAMPLE / "words.syms")
WHOLE = (SAMPLE / "sample.far", *SYMBOLS)
COMMAND = Path(sys.executable).with_name("fstlm")


@pytest.fixture
def few(run, sample):
    fstlm.write_lattices(sample[:5], "few.far")
    Path("few.ref").write_text("".join(TEXT.read_text().splitlines(keepends=True)[:5]))
    return "few.far"


def objects(done):
    assert done.status == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


@pytest.mark.slow
def test_from_text_to_rescored_lattices(run, few):
    for command in [
        ("learn", TEXT, "--encoding", "bpe", "--size", 50, "-o", "bpe"),
        ("train", TEXT, "--encoding=bpe", "--epochs=1", "--cells=8", "--valid", TEXT, "-o", "m"),
        ("compile", "m", *SYMBOLS, "-o", "M.fst"),
        ("compose", few, *SYMBOLS, "--encoding", "bpe", "--transducer", "M.fst", "-o", "H.far"),
        ("tune", few, "--model", "m", "--references", "few.ref", "--beam", 2, "-o", "w.json"),
        ("draw", "M.fst", "-o", "M.svg"),
        ("draw", "H.far", "--key", "0002", "-o", "H.svg"),
        ("convert", few, "--to", "text", "-o", "texts"),
    ]:
        done = run(*command)
        assert (done.status, done.out) == (0, ""), done.err
    rescore = ("rescore", "--model", "m", "--weights", "w.json", "--output-format", "jsonl")
    expected = [entry["cost"] for entry in objects(run(*rescore, few))]
    for lattices in ("H.far", "texts"):
        found = objects(run(*rescore, lattices, "--method", "both", "--report", "r.json"))
        assert [entry["cost"] for entry in found] == pytest.approx(expected, abs=1e-3)
    report = json.loads(Path("r.json").read_text())
    assert (report["lattices"], report["failed"], report["agreed"]) == (5, 0, 5)
    assert report["seconds"] > report["lm_seconds"] > report["methods"]["online"]["lm_seconds"] > 0
    assert "epoch 1" in run("info", "m").out and "bpe" in run("info", "bpe").out

    wrong = run("rescore", "H.far", "--model", DEMO)
    assert wrong.status == 2 and "was made with the encoding" in wrong.err
    Path("other.syms").write_text("<eps> 0\nanders 1\n")
    wrong = run(
        "compose",
        few,
        "--symbols",
        "other.syms",
        "--encoding",
        "m",
        "--transducer",
        "M.fst",
        "-o",
        "x",
    )
    assert wrong.status == 2 and "M.fst: was compiled for another symbol table" in wrong.err


def test_weights_come_from_the_file_and_then_the_flags(run, few):
    Path("w.json").write_text('\ufeff{"big": 9, "words": 4, "lattice": 3}')
    flags = ("--weight", "lattice=0.5", "--lm-weight", 2, "--output-format", "jsonl")
    for entry in objects(
        run("rescore", few, "--model", f"big={DEMO}", "--weights", "w.json", *flags)
    ):
        scores = entry["scores"]
        assert scores["words"] == len(entry["words"])
        assert entry["cost"] == pytest.approx(
            scores["lattice"] / 2 + 2 * scores["big"] + 4 * scores["words"]
        )


def test_score_agrees_with_rescore(run, few):
    found = objects(run("rescore", few, "--model", DEMO, "--output-format", "jsonl"))
    Path("said").write_text("".join(" ".join(entry["words"]) + "\n" for entry in found))
    done = run("score", "said", "--model", DEMO)
    expected = [entry["scores"]["nlm"] for entry in found]
    assert list(map(float, done.out.split())) == pytest.approx(expected, abs=1e-3)
    assert "perplexity per word" in done.err


def test_nbest_lists_are_moses_lists(run, few, sample):
    rows = [line.split(" ||| ") for line in run("nbest", few, "-n", 2).out.splitlines()]
    assert [row[0] for row in rows] == list("0011223344")
    assert (rows[0][1], -float(rows[0][3])) == (
        sample[0].best().text,
        pytest.approx(sample[0].best().cost),
    )
    top = run("rescore", few, "--model", DEMO, "--top", 3).out.splitlines()
    assert len(top) == 15 and " nlm= -" in top[0]


def test_info_counts_as_openfst_does(run):
    assert "35022 (median 282, most 1143)" in run("info", *WHOLE).out


def test_failures_keep_their_lines_and_set_the_status(run):
    for number, text in enumerate(["0 1 ein\n1", "", "0 1 a x y z", "0 0 a\n0", "0 1 Mann\n1"], 1):
        Path(f"{number}.txt").write_text(text)
    done = run("rescore", ".", "--model", DEMO)
    assert (done.status, done.out) == (1, "ein\n\n\n\nMann\n")
    assert "3.txt: line 1" in done.err and "lattice 4: has a cycle" in done.err
    done = run("best", "1.txt", "2.txt", "--output-format", "jsonl")
    assert objects(done)[1] == {"key": "2", "words": [], "cost": None, "scores": {}}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("best", "absent.far"), "absent.far: no such file"),
        (("best", TEXT), "sample.ref.de: is in no lattice format"),
        (("best", SAMPLE / "sample.far", "--symbols", TEXT), "line 1: expected a symbol"),
        (("best", *WHOLE, "--weight", "words"), "--weight takes NAME=X"),
        (("best", *WHOLE, "--weight", "words=nan"), "must be a finite number"),
        (("best", *WHOLE, "--weight", "lm=2"), "no score 'lm'"),
        (("best", *WHOLE, "--output-format", "xml"), "no output format"),
        (("rescore", SAMPLE / "sample.far", "--model", DEMO), "--symbols"),
        (("rescore", *WHOLE, "--model", SAMPLE), "not a model"),
        (("rescore", *WHOLE, "--model", DEMO, "--beam", "nan"), "--beam must be"),
        (("rescore", *WHOLE, "--model", DEMO, "--weights", TEXT), "line 1: not JSON"),
        (
            ("tune", *WHOLE, "--model", DEMO, "--references", DEMO / "units.txt"),
            "4063 lines, and there are 99",
        ),
        (("learn", TEXT, "--encoding", "char", "--size", 5), "no use for --size"),
        (("train", TEXT, "--encoding", DEMO, "--epochs", 0), "epochs must be above 0"),
        (("draw", *WHOLE, "--key", "x"), "keys go from '0001' to '0099'"),
        (("convert", *WHOLE, "--to", "fst"), "holds exactly one lattice"),
    ],
)
def test_a_wrong_call_says_why_and_writes_nothing(run, arguments, cause):
    done = run(*arguments, "-o", "out.svg")
    assert done.status == 2 and cause in done.err
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_pipes(tmp_path):
    best = f"gzip < {WHOLE[0]} | {COMMAND} best - --symbols {SYMBOLS[1]}"
    done = subprocess.run(
        f"{best} | {COMMAND} eval - --references {TEXT}", shell=True, capture_output=True, text=True
    )
    assert done.stdout.startswith("BLEU = 57.46") and "tok:none" in done.stdout
    endless = f"{COMMAND} nbest {WHOLE[0]} -n 500 | head -1"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", endless], capture_output=True)
    assert (done.returncode, done.stderr) == (141, b"")
    appending = f"echo before > {tmp_path}/all; {best} -o /dev/stdout >> {tmp_path}/all"
    subprocess.run(appending, shell=True, check=True)
    assert len((tmp_path / "all").read_text().splitlines()) == 100


@pytest.mark.parametrize("name", ["rescore", "draw"])
def test_the_scripts_are_the_commands(name):
    done = subprocess.run(
        [ROOT / "bin" / f"{name}_lattice.py", "--help"], capture_output=True, text=True
    )
    assert done.stdout.startswith(f"Usage: fstlm {name} ")


def test_info_on_an_encoding_and_a_text(run):
    Path("train").write_text("ab ab <c\n")
    Path("test").write_text("ab AB ba ba z\n")
    run("learn", "train", "--size", 2, "-o", "bpe")
    lines = run("info", "bpe", "--text", "test").out.splitlines()
    facts = dict(map(str.strip, line.split("  ", 1)) for line in lines)
    assert facts["units, by characters"] == "0:1 1:5 2:1"
    assert facts["text: words"] == "5, in 10 units; 80.00% covered"
    assert facts["text: distinct words, by units"] == "1:2 2:1 3:1"


def test_a_word_may_have_two_labels(run):
    Path("syms").write_text("<eps> 0\nein 1\n<sil> 2\n<sil> 3\nein 4\n")
    Path("a.txt").write_text("0 1 3\n1 2 4\n2\n")
    run("compile", DEMO, "--symbols", "syms", "-o", "M.fst")
    run(
        "compose",
        "a.txt",
        "--symbols",
        "syms",
        "--encoding",
        DEMO,
        "--transducer",
        "M.fst",
        "-o",
        "H",
    )
    assert run("rescore", "H", "--model", DEMO).out == "ein\n"


def test_a_name_that_is_not_utf8_and_a_huge_count(run):
    name = os.fsdecode(b"caf\xe9.txt")
    Path(name).write_text("0 1 a\n1\n")
    for path in (name, "."):
        done = run("nbest", path, "-n", 10**30, "--output-format", "jsonl")
        assert objects(done)[0]["key"] == "caf\ufffd"


def test_why_it_picked_that(run, few):
    flags = ("--model", DEMO, "--lm-weight", 1.5, "--word-penalty", -2)
    lines = run("explain", few, "--key", 5, *flags).out.splitlines()
    first, winner = ([line.split("|")[side].split() for line in lines] for side in (0, 1))
    assert [row[0] for row in first[3:6]] == ["drei", "Männer", "schiebt"]
    expected = objects(run("rescore", few, *flags, "--output-format", "jsonl"))[4]
    _, _, total, *rows = filter(None, winner)
    assert [row[0] for row in rows] == [*expected["words"], "</s>"]
    figures = pytest.approx([*expected["scores"].values(), expected["cost"]], abs=0.05)
    assert list(map(float, total[1:])) == figures
    assert [sum(float(row[n]) for row in rows) for n in (1, 2, 3, 4)] == figures
