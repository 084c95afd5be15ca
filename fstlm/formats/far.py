"""OpenFst's archives: each entry is a key and an FST."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from fstlm.errors import InputError
from fstlm.formats.openfst import Machine, fst_bytes
from fstlm.formats.source import Source
from fstlm.formats.symbol_tables import pack_string, read_string
from fstlm.lattice.lattice import Lattice
from fstlm.stream import Stream

# A table ends with the number of entries, the position of each, and that number again.
TABLE = struct.pack("<ii", 2125656924, 1)
# A list ends with an empty key.
LIST = struct.pack("<ii", 5656924, 1)


def is_far(head: bytes) -> bool:
    return head.startswith((TABLE, LIST))


def read_far(source: Source) -> Iterator[Lattice]:
    stream, entries = source.stream, 0
    kind = stream.take(len(TABLE))
    if kind not in (TABLE, LIST):
        raise InputError("is not an OpenFst archive")
    while not _is_past_last(stream, kind, entries):
        key = read_string(stream)
        try:
            machine = Machine.read(stream)
        except InputError as error:
            yield source.unreadable(key, f"{error}; nothing after it can be read")
            return
        yield source.attempt(key, machine.to_lattice, key, source)
        entries += 1


def _is_past_last(stream: Stream, kind: bytes, entries: int) -> bool:
    ending = bytes(4) if kind == LIST else struct.pack("<qq", entries, len(TABLE) * (entries > 0))
    return stream.peek(len(ending)) == ending


def write_far(lattices: Iterable[Lattice], file: BinaryIO) -> None:
    """A table, in the order given. OpenFst can look keys up only if that is their sorted order."""
    positions, position = [], file.write(TABLE)
    for lattice in lattices:
        positions.append(position)
        position += file.write(pack_string(lattice.key) + fst_bytes(lattice))
    file.write(struct.pack(f"<{len(positions) + 2}q", len(positions), *positions, len(positions)))
