import csv
import io

import pytest
from subword_nmt.apply_bpe import BPE

import fstlm
from tests.conftest import SAMPLE

TEXT = SAMPLE / "sample.ref.de"
FILES = [
    *("subword-nmt-v0.1.codes", "subword-nmt-v0.2.codes"),
    *("fastbpe.codes.gz", "sentencepiece-unigram.model"),
]


@pytest.mark.parametrize("name", FILES)
def test_text_is_segmented_as_by_the_files_own_tool(data, run, tmp_path, name):
    path = data / "formats" / "subword" / name
    with path.with_name("expected.tsv").open() as table:
        rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        pairs = [(row["input"], row["output"]) for row in rows if row["model"].endswith(name)]
    texts, expected = zip(*pairs, strict=True)
    (tmp_path / "text").write_text("\n".join(texts))
    assert run("encode", "text", "--encoding", path).out.splitlines() == list(expected)

    run("learn", "text", "--encoding", path, "--normalise", "none", "-o", "kept")
    kept, direct = fstlm.Encoding.load("kept"), fstlm.Encoding.load(path)
    assert [u for word in texts[0].split() for u in direct.spell(word)] == expected[0].split()
    if kept.kind == "codes":  # which have gained the text's characters
        texts, expected = " ".join(texts), " ".join(expected)
        assert [u for word in texts.split() for u in kept.spell(word)] == expected.split()
    else:
        assert kept.fingerprint == direct.fingerprint
        assert kept.spell("联合国") == ["▁", "<unk>"]


def test_exported_codes_make_subword_nmt_segment_as_fstlm_does(run, tmp_path):
    lines = [*TEXT.read_text().splitlines(), *["a<b \\x<b a<b\\"] * 40]
    (tmp_path / "text").write_text("\n".join(lines))
    run("learn", "text", "--size", 300, "--normalise", "none", "-o", "bpe")
    assert run("export", "bpe", "-o", "codes") == (0, "", "")
    theirs = BPE(io.StringIO((tmp_path / "codes").read_text()))
    ours, back = fstlm.Encoding.load("bpe"), fstlm.Encoding.load("codes")
    for word in set(" ".join(lines).split()):
        units = [u.removesuffix("</w>") for u in ours.spell(word) if u != "</w>"]
        plain = [unit.replace("\\<", "<").replace("\\\\", "\\") for unit in units]
        assert theirs.segment(word) == "@@ ".join(plain) == " ".join(back.segment([word]))


def test_export_says_what_it_cannot_carry_over(run):
    run("learn", TEXT, "-o", "folded")
    assert "normalised by fold" in run("export", "folded").err
    run("learn", TEXT, "--encoding", "unk", "-o", "unk")
    assert "only bpe can be exported" in run("export", "unk").err


def test_codes_however_they_were_saved(tmp_path):
    (tmp_path / "clean").write_text("#version: 0.2\nt é\nté e</w>\n")
    (tmp_path / "odd").write_text("\ufeff#version: 0.2 \r\nt\te\u0301\r\n\r\nte\u0301  e</w>")
    clean, odd = (fstlm.Encoding.load(tmp_path / name) for name in ("clean", "odd"))
    assert clean.spell("tétée") == ["té@@", "tée"]
    assert odd.fingerprint == clean.fingerprint


def test_no_word_is_spelled_as_the_end_of_a_sentence(tmp_path):
    (tmp_path / "codes").write_text("< /\n</ s\n</s >\n")
    assert "</s>" not in fstlm.Encoding.load(tmp_path / "codes").spell("s</s>")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an encoding: the file is empty"),
        (b"a b\na b c\n", "line 2: not an encoding"),
        (b"<eps> 0\nword 1\n", "not an encoding: it lists words and numbers"),
        (b"#version: 0.3\n", "line 1: codes have version 0.1 or 0.2"),
        pytest.param(
            b"\n\x0e\n\x05<unk>\x15\0\0",
            "the SentencePiece model is damaged",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(fstlm.InputError, match=f"file: {message}"):
        fstlm.Encoding.load(tmp_path / "file")
