"""Kaldi's pipes name files, and no command is run."""

import gzip
import lzma
from pathlib import Path

import numpy as np
import pytest

from fstlm import InputError, read_lattices, write_lattices
from fstlm.formats.audio import read_samples, read_wav_scp

TABLE = {1: "north", 2: "south"}


@pytest.fixture(autouse=True)
def archives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    Path("lat.1.gz").write_bytes(gzip.compress(b"a \n0 1 1 0,0,\n1\n\n"))
    Path("lat.2.gz").write_bytes(gzip.compress(b"b \n0 1 2 0,0,\n1\n\n"))
    Path("my lat.xz").write_bytes(lzma.compress(b"c \n0 1 2 0,0,\n1\n\n"))


@pytest.mark.parametrize(
    ("specifier", "keys"),
    [
        ("ark:gunzip -c lat.2.gz|", "b"),
        ("ark,s,cs: /bin/gzip --decompress --stdout lat.2.gz lat.1.gz |", "ba"),
        ("ark:gunzip -c lat.*.gz|", "ab"),
        ("ark:gunzip <lat.1.gz |", "a"),
        ("ark:xz -dc 'my lat.xz' |", "c"),
        ("zcat lat.1.gz |", "a"),
        ("ark:cat lat.*.gz | gunzip -c |", "ab"),
        ("ark:cat lat.2.gz|gzip -d -|", "b"),
        ("ark:gunzip -c -- lat.1.gz|", "a"),
    ],
)
def test_a_decompressor_names_its_files(specifier, keys):
    assert [lattice.key for lattice in read_lattices(specifier)] == list(keys)


@pytest.mark.parametrize(
    "command",
    [
        *("gzip -c lat.1.gz", "gunzip lat.1.gz", "gunzip -cl lat.1.gz", "gunzip -c", "zcat -"),
        *("zcat lat.1.gz | head", "zcat lat.1.gz; ls", "zcat $LAT", "zcat 'lat", "flac -cd a", ""),
        *("cat lat.1.gz | gzip -c", "cat lat.1.gz | zcat lat.2.gz", "zcat lat.1.gz || cat"),
    ],
)
def test_any_other_pipe_is_refused(command):
    with pytest.raises(InputError, match="shell pipe"):
        read_lattices(f"ark:{command} |")


def test_a_pipe_in_a_script():
    Path("one.gz").write_bytes(gzip.compress(b"\n0 1 2 0,0,\n1\n\n"))
    Path("a.scp").write_text("u\xa01 gunzip -c one.gz |\nu2 zcat lat.1.gz lat.2.gz |\n")
    first, second = read_lattices("a.scp", TABLE, keep_going=True)
    assert (first.key, first.best().text) == ("u\xa01", "south")
    assert "several files" in second.error


def test_a_compressing_pipe_names_the_output():
    write_lattices(read_lattices("lat.1.gz"), "ark,t:|gzip -c > out.gz", "kaldi")
    assert gzip.decompress(Path("out.gz").read_bytes()).startswith(b"a \n0\t1\t1\t")
    with pytest.raises(InputError, match="shell pipe"):
        write_lattices([], "ark:|lattice-copy ark:- ark:out", "kaldi")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_pipes_in_a_wav_scp(line_end):
    soundfile = pytest.importorskip("soundfile")
    samples = np.random.default_rng(0).integers(-999, 999, 4000).astype(np.int16)
    for name in ("a.flac", "b.wav"):
        soundfile.write(name, samples, 16000)
    Path("b.wav.gz").write_bytes(gzip.compress(Path("b.wav").read_bytes()))
    lines = ["a flac -c -d -s a.flac |", "b zcat b.wav.gz |", "c flac -cd --skip=9 a.flac |", ""]
    Path("wav.scp").write_bytes(line_end.join(lines).encode())
    recordings = read_wav_scp("wav.scp")
    for key in "ab":
        assert np.array_equal(read_samples(recordings[key]), samples / 2**15)
    with pytest.raises(InputError, match="shell pipe"):
        read_samples(recordings["c"])
