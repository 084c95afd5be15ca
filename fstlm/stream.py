"""A buffered byte stream with look-ahead, which works on pipes and compressed files too."""

import codecs
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from fstlm.errors import InputError, cause_of

CHUNK_BYTES = 2**18
MAX_LINE_BYTES = 2**29


class Stream:
    """A binary file whose next bytes can be inspected before they are consumed.

    A read error, as from a damaged compressed file, is raised only after all the bytes before the
    damage have been consumed.

    Attributes:
        position: the number of bytes consumed so far.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.position = 0
        self._file = file
        self._read = getattr(file, "read1", file.read)
        self._buffer = bytearray()
        self._read_error: Exception | None = None
        self._start: int | None = None  # the stream's offset in the file; a pipe has none
        with suppress(OSError):
            self._start = file.tell()

    def peek(self, count: int) -> bytes:
        """Return the next `count` bytes without consuming them, or fewer at the end of the file."""
        while len(self._buffer) < count and self._read_error is None:
            try:
                chunk = self._read(CHUNK_BYTES)
            except Exception as error:  # each decompressor has its own exception class
                self._read_error = error
                self._read_up_to_damage()
                break
            if not chunk:
                break
            self._buffer += chunk
        return bytes(memoryview(self._buffer)[:count])

    def _read_up_to_damage(self) -> None:
        """Read a failed chunk again, byte by byte, since a decompressor drops all of it."""
        if self._start is None:
            return
        with suppress(Exception):  # the same error again, or a pipe that cannot go back
            self._file.seek(self._start + self.position + len(self._buffer))
            for _ in range(CHUNK_BYTES):
                self._buffer += self._read(1)

    def take(self, count: int) -> bytes:
        """Consume and return exactly `count` bytes. Raise InputError if the file ends first."""
        data = self.peek(count)
        if len(data) < count:
            raise self.truncation_error()
        self.skip(count)
        return data

    def take_up_to(self, count: int) -> bytes:
        """Consume and return `count` bytes, or fewer at the end of the file."""
        data = self.peek(count)
        self.skip(len(data))
        return data

    def skip(self, count: int) -> None:
        """Consume `count` bytes that `peek` has already returned."""
        del self._buffer[:count]
        self.position += count

    def unpack(self, struct_format: str) -> tuple[Any, ...]:
        """Consume and return little-endian numbers, described by a `struct` format string."""
        little_endian = "<" + struct_format
        return struct.unpack(little_endian, self.take(struct.calcsize(little_endian)))

    def at_end(self) -> bool:
        """Return whether no bytes are left. Raise InputError if damage is what ends the file."""
        if not self.peek(1) and self._read_error:
            raise self.truncation_error()
        return not self._buffer

    def truncation_error(self) -> InputError:
        """Return the error to raise when the file ends, or becomes unreadable, too early."""
        end = self.position + len(self._buffer)
        if self._read_error:
            return InputError(f"cannot be read beyond byte {end}: {cause_of(self._read_error)}")
        return InputError(f"the file is cut short at byte {end}")

    def lines(self) -> Iterator[bytes]:
        """Yield the remaining lines, stripped of byte-order marks and surrounding white space.

        A line ends at a newline, or at a carriage return if the file has no newline before its end.
        """
        has_newline = False
        pieces: list[bytes] = []  # of the line whose newline has not been read yet
        while not self.at_end():
            first, *others = self.take_up_to(CHUNK_BYTES).split(b"\n")
            pieces.append(first)
            if sum(map(len, pieces)) > MAX_LINE_BYTES:
                raise InputError(
                    f"the line at byte {self.position} is beyond the limit of "
                    f"{MAX_LINE_BYTES >> 20} MB"
                )
            if others and not has_newline and not any(others):
                first_line = b"".join(pieces)
                if b"\r" in first_line.strip() and self.at_end():
                    break
            if others:
                has_newline = True
                for line in (b"".join(pieces), *others[:-1]):
                    yield line.removeprefix(codecs.BOM_UTF8).strip()
                pieces = others[-1:]
        rest = b"".join(pieces).removeprefix(codecs.BOM_UTF8)
        if rest:
            last_lines = [rest] if has_newline else rest.splitlines()
            yield from map(bytes.strip, last_lines)
