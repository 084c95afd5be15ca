"""A file's bytes, which can be looked at before they are taken."""

import codecs
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from fstlm.errors import InputError, cause_of

CHUNK = 2**18
MAX_LINE_BYTES = 2**29


class Stream:
    """Damage to a compressed file is an error only once the bytes before it have been taken."""

    def __init__(self, file: BinaryIO) -> None:
        self.position = 0
        self._read = getattr(file, "read1", file.read)
        self._buffer = bytearray()
        self._damage: Exception | None = None

    def peek(self, count: int) -> bytes:
        """The next bytes; fewer at the end of the file."""
        while len(self._buffer) < count and self._damage is None:
            try:
                chunk = self._read(CHUNK)
            except Exception as error:  # each decompressor has a class of its own
                self._damage, chunk = error, b""
            if not chunk:
                break
            self._buffer += chunk
        return bytes(memoryview(self._buffer)[:count])

    def take(self, count: int) -> bytes:
        taken = self.peek(count)
        if len(taken) < count:
            raise self.cut_short()
        self.skip(count)
        return taken

    def skip(self, count: int) -> None:
        """Pass over bytes that have been peeked at."""
        del self._buffer[:count]
        self.position += count

    def unpack(self, layout: str) -> tuple[Any, ...]:
        """Little-endian numbers, as `struct` names them."""
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def at_end(self) -> bool:
        if not self.peek(1) and self._damage:
            raise self.cut_short()
        return not self._buffer

    def cut_short(self) -> InputError:
        place = f"byte {self.position + len(self._buffer)}"
        if self._damage:
            return InputError(f"cannot be read beyond {place}: {cause_of(self._damage)}")
        return InputError(f"the file is cut short at {place}")

    def lines(self) -> Iterator[bytes]:
        """The lines that are left, less blanks at either end and byte-order marks."""
        unfinished: list[bytes] = []
        while not self.at_end():
            first, *others = self.take(len(self.peek(CHUNK))).split(b"\n")
            unfinished.append(first)
            if sum(map(len, unfinished)) > MAX_LINE_BYTES:
                raise InputError(
                    f"the line at byte {self.position} is beyond the limit of "
                    f"{MAX_LINE_BYTES >> 20} MB"
                )
            if others:
                for line in (b"".join(unfinished), *others[:-1]):
                    yield line.removeprefix(codecs.BOM_UTF8).strip()
                unfinished = others[-1:]
        if last := b"".join(unfinished).removeprefix(codecs.BOM_UTF8):
            yield last.strip()
