import bz2
import gzip
import lzma
import os

import pytest

from fstlm import InputError, stream
from fstlm.files import read_lines, writing

LINES = ["Größe\u2028eins", "", "zwei\u0085drei\u00a0vier"]
CLEAN = ("\n".join(LINES) + "\n").encode()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN[:-1],
        b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b" \t\r\n"),
        *(pack(CLEAN) for pack in (gzip.compress, lzma.compress, bz2.compress)),
    ],
    ids=["clean", "no last newline", "windows", "gz", "xz", "bz2"],
)
@pytest.mark.parametrize("chunk", [1, 5, 1000])
def test_only_a_newline_ends_a_line(tmp_path, monkeypatch, content, chunk):
    monkeypatch.setattr(stream, "CHUNK_BYTES", chunk)
    (tmp_path / "text").write_bytes(content)
    assert list(read_lines(tmp_path / "text")) == LINES


@pytest.mark.parametrize("ending", [b"", b"\r", b"\n", b"\r\n"])
@pytest.mark.parametrize("chunk", [1, 5, 1000])
def test_carriage_returns_end_lines_if_no_newline_does(tmp_path, monkeypatch, ending, chunk):
    monkeypatch.setattr(stream, "CHUNK_BYTES", chunk)
    (tmp_path / "text").write_bytes("\r".join(LINES).encode() + ending)
    assert list(read_lines(tmp_path / "text")) == LINES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\nGröße\n".encode("latin-1"), "line 2: not UTF-8"),
        ("a\n".encode("utf-16"), "line 1: not UTF-8"),
        (gzip.compress(CLEAN, mtime=0)[:-12], "cannot be read beyond"),
        (gzip.compress(CLEAN, mtime=0)[:10] + b"\xff" * 40, "cannot be read beyond"),
        (lzma.compress(CLEAN)[:30], "cannot be read beyond"),
    ],
)
def test_bad_text_is_named(tmp_path, content, cause):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(InputError, match=f"text: {cause}"):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress, bz2.compress])
def test_standard_input_may_be_compressed(monkeypatch, pack):
    read_end, write_end = os.pipe()
    os.write(write_end, pack(CLEAN))
    os.close(write_end)
    with os.fdopen(read_end) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert list(read_lines("-")) == LINES


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(InputError, match="beyond the limit of 1 MB"):
        list(read_lines("/dev/zero"))


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
