"""Kaldi's archives of lattices, binary or text, and the script files that point into them."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from fstlm.errors import InputError, error_context
from fstlm.files import decode, reading
from fstlm.formats import kaldi_text, openfst
from fstlm.formats.columns import shown
from fstlm.formats.source import Source
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import from_start

MAX_KEY_LENGTH = 4096
BINARY_MARK = b"\0B"
BINARY_ENTRY = re.compile(rb"\s*(\S+) (?:\0B)?(?=" + re.escape(openfst.MAGIC) + rb")")
SCRIPT_LINE = re.compile(
    rb"\s*\S+[ \t]+(?![-+.\deE]+(?:\s|$))(?:\S.*:\d+|\S.*\||\S*[./]\S*[A-Za-z])[ \t\r]*$", re.M
)
SPECIFIER = re.compile(
    r"(?P<options>(?:[a-z]{1,3},)*(?:ark|scp)(?:,[a-z]{1,3})*):(?P<path>.*)", re.S
)


def split_specifier(name: str) -> tuple[list[str], str]:
    """The options and the path of `ark,t:path` or `scp:path`. A plain path has no options."""
    match = SPECIFIER.fullmatch(name)
    if not match or Path(name).exists():
        return [], name
    _refuse_pipe(match["path"])
    return match["options"].split(","), match["path"]


def _refuse_pipe(path: str) -> None:
    if path.strip().endswith("|") or path.strip().startswith("|"):
        raise InputError(
            f"{path.strip()!r} is a shell pipe, and fstlm runs none; name the file, which may be "
            "compressed, or pipe it in as -"
        )


def is_archive(head: bytes) -> bool:
    return bool(BINARY_ENTRY.match(head)) or kaldi_text.is_archive(head)


def read_archive(source: Source) -> Iterator[Lattice]:
    stream = source.stream
    while not stream.at_end():
        head = stream.peek(MAX_KEY_LENGTH)
        if head.isspace():
            stream.skip(len(head))
            continue
        if not (entry := BINARY_ENTRY.match(head)):
            if stream.position and not kaldi_text.is_archive(head):
                raise InputError(f"expected a key and a lattice at byte {stream.position}")
            yield from (with_times(each, source) for each in kaldi_text.read_archive(source))
            return
        with error_context(f"the key at byte {stream.position}"):
            key = decode(entry[1])
        stream.skip(entry.end())
        try:
            machine = openfst.Machine.read(stream)
        except InputError as error:
            yield source.unreadable(key, f"{error}; nothing after it can be read")
            return
        yield with_times(source.attempt(key, machine.to_lattice, key, source), source)


def is_script(head: bytes) -> bool:
    return bool(SCRIPT_LINE.match(head))


def read_script(source: Source) -> Iterator[Lattice]:
    """Each line is a key, and `archive:offset` or a file."""
    for number, line in enumerate(source.stream.lines(), 1):
        if line:
            key = line.split()[0].decode(errors="replace")
            yield source.attempt(key, _read_entry, source, number, line)


def _read_entry(source: Source, number: int, line: bytes) -> Lattice:
    with error_context(f"line {number}"):
        key, *places = decode(line).split(None, 1)
        if not places:
            raise InputError(f"expected a key and a place, not {shown(line)}")
        _refuse_pipe(places[0])
        name, colon, offset = places[0].rpartition(":")
        if not (colon and re.fullmatch("[0-9]{1,18}", offset)):
            name, offset = places[0], "0"
        # Kaldi looks from the working folder; a script that was moved has its archive beside it.
        candidates = Path(name), Path(source.name).parent / name
        if not (path := next(filter(os.path.isfile, candidates), None)):
            raise InputError(f"{name}: no such file")
        with reading(path, int(offset)) as stream:
            stream.skip(len(BINARY_MARK) * (stream.peek(len(BINARY_MARK)) == BINARY_MARK))
            if openfst.is_fst(stream.peek(len(openfst.MAGIC))):
                return with_times(openfst.Machine.read(stream).to_lattice(key, source), source)
            if stream.at_end() or not stream.peek(1).isspace():
                raise InputError(f"no lattice starts at byte {offset}")
            lines = islice(enumerate(stream.lines()), 1, None)
            block = dict(takewhile(lambda entry: entry[1], lines))
            return with_times(kaldi_text.parse(key, block, source), source)


def with_times(lattice: Lattice, source: Source) -> Lattice:
    """Each transition id is a frame."""
    if lattice.alignment is None or not lattice.acyclic or not lattice.alignment.length.any():
        return lattice
    frames = lattice.alignment.length.astype(np.float64)
    starts = from_start(lattice, frames)[0][lattice.source]
    return replace(lattice, times=np.stack((starts, starts + frames), 1) * source.frame_shift)
