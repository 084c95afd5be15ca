"""Reading Kaldi's lattice archives (ark), binary or text, and the scripts (scp) that index them."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fstlm.errors import InputError, error_context
from fstlm.files import decode_utf8, reading
from fstlm.formats import kaldi_text, openfst
from fstlm.formats.columns import quote_field
from fstlm.formats.lattice_file import LatticeFile
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import distances_from_start
from fstlm.stream import Stream

MAX_KEY_BYTES = 4096
BINARY_MARKER = b"\0B"
# The key of a binary entry, up to where its FST starts.
BINARY_KEY = re.compile(rb"\s*(\S+) (?:\0B)?(?=" + re.escape(openfst.MAGIC) + rb")")
# A key, then something that is not a number: `archive:offset`, a shell pipe or a path.
SCRIPT_LINE = re.compile(
    rb"\s*\S+[ \t]+(?![-+.\deE]+(?:\s|$))(?:\S.*:\d+|\S.*\||\S*[./]\S*[A-Za-z])[ \t\r]*$", re.M
)
# Kaldi's rspecifiers and wspecifiers.
SPECIFIER = re.compile(
    r"(?P<options>(?:[a-z]{1,3},)*(?:ark|scp)(?:,[a-z]{1,3})*):(?P<path>.*)", re.S
)


def split_specifier(specifier: str) -> tuple[list[str], str]:
    """Split `ark,t:path` or `scp:path` into its options and path. A plain path has no options."""
    match = SPECIFIER.fullmatch(specifier)
    if not match or Path(specifier).exists():
        return [], specifier
    _refuse_pipe(match["path"])
    return match["options"].split(","), match["path"]


def _refuse_pipe(path: str) -> None:
    """Raise InputError if a path is a command in Kaldi's pipe syntax."""
    command = path.strip()
    if command.endswith("|") or command.startswith("|"):
        raise InputError(
            f"{command!r} is a shell pipe, and fstlm runs none; name the file, which may be "
            "compressed, or pipe it in as -"
        )


def is_archive(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a Kaldi archive, binary or text."""
    return bool(BINARY_KEY.match(head)) or kaldi_text.is_archive(head)


def read_archive(file: LatticeFile) -> Iterator[Lattice]:
    """Yield the lattices of an archive. From the first text entry on, the rest must be text."""
    stream = file.stream
    while not stream.at_end():
        head = stream.peek(MAX_KEY_BYTES)
        if head.isspace():
            stream.skip(len(head))
            continue
        key_match = BINARY_KEY.match(head)
        if not key_match:
            if stream.position and not kaldi_text.is_archive(head):
                raise InputError(f"expected a key and a lattice at byte {stream.position}")
            for lattice in kaldi_text.read_archive(file):
                yield _add_times(lattice, file.frame_shift)
            return
        with error_context(f"the key at byte {stream.position}"):
            key = decode_utf8(key_match[1])
        stream.skip(key_match.end())
        try:
            fst = openfst.BinaryFst.read(stream)
        except InputError as error:
            yield file.unreadable(key, f"{error}; nothing after it can be read")
            return
        lattice = file.try_build(key, fst.to_lattice, key, file)
        yield _add_times(lattice, file.frame_shift)


def is_script(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a Kaldi script file."""
    return bool(SCRIPT_LINE.match(head))


def read_script(file: LatticeFile) -> Iterator[Lattice]:
    """Yield the lattices that a script lists. A line is a key, then `archive:offset` or a path."""
    for line_number, line in enumerate(file.stream.lines(), 1):
        if line:
            key = line.split()[0].decode(errors="replace")
            yield file.try_build(key, _read_script_entry, file, line_number, line)


def _read_script_entry(script: LatticeFile, line_number: int, line: bytes) -> Lattice:
    """Read the lattice that one line of a script points to."""
    with error_context(f"line {line_number}"):
        fields = decode_utf8(line).split(None, 1)
        if len(fields) < 2:
            raise InputError(f"expected a key and a path, not {quote_field(line)}")
        key, location = fields
        path, offset = _resolve_location(location, script.name)
        with reading(path, offset) as stream:
            lattice = _read_one_lattice(stream, offset, key, script)
            return _add_times(lattice, script.frame_shift)


def _resolve_location(location: str, script_name: str) -> tuple[Path, int]:
    """Return the existing file, and the byte offset in it, that `path[:offset]` refers to."""
    _refuse_pipe(location)
    name, colon, digits = location.rpartition(":")
    if colon and re.fullmatch("[0-9]{1,18}", digits):
        offset = int(digits)
    else:
        name = location
        offset = 0
    # Kaldi resolves paths from the working folder. Beside the script is the second choice, in case
    # the two were moved together.
    candidates = (Path(name), Path(script_name).parent / name)
    path = next(filter(os.path.isfile, candidates), None)
    if path is None:
        raise InputError(f"{name}: no such file")
    return path, offset


def _read_one_lattice(stream: Stream, offset: int, key: str, script: LatticeFile) -> Lattice:
    """Read one binary or text lattice from a stream that was opened at `offset`, after the key."""
    if stream.peek(len(BINARY_MARKER)) == BINARY_MARKER:
        stream.skip(len(BINARY_MARKER))
    if openfst.is_fst(stream.peek(len(openfst.MAGIC))):
        return openfst.BinaryFst.read(stream).to_lattice(key, script)
    if stream.at_end() or not stream.peek(1).isspace():
        raise InputError(f"no lattice starts at byte {offset}")
    remaining_lines = stream.lines()
    next(remaining_lines, None)  # the end of the key's line
    lines = {}
    for line_number, line in enumerate(remaining_lines, 1):
        if not line:
            break
        lines[line_number] = line
    return kaldi_text.parse_lattice(key, lines, script)


def _add_times(lattice: Lattice, frame_shift: float) -> Lattice:
    """Return the lattice with arc times, if it has an alignment. A transition id is one frame."""
    if lattice.alignment is None or not lattice.acyclic or not lattice.alignment.length.any():
        return lattice
    arc_frames = lattice.alignment.length.astype(np.float64)
    frames_before_state, _ = distances_from_start(lattice, arc_frames)
    start_frames = frames_before_state[lattice.source]
    frame_spans = np.stack((start_frames, start_frames + arc_frames), axis=1)
    return replace(lattice, times=frame_spans * frame_shift)
