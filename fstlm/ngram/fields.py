"""Splitting a block of text into fields, and reading them as numbers or hashes, all at once.

This is NumPy and not a kernel, because starting Numba would take a third of the time that opening
a large ARPA file does, and more memory than the model.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats, Ints, offsets

Hashes = NDArray[np.uint64]

BLANKS = b" \t\r\n"  # as in KenLM, so a vertical tab or a no-break space is part of a word
MAX_DIGITS = 22  # a longer number is left to Python
PADDING = bytes(MAX_DIGITS + 2)  # so that no read from the start of a field leaves the text
POWERS_OF_TEN = 10.0 ** np.arange(MAX_DIGITS + 1)

# The constants of Austin Appleby's MurmurHash64A, and tables by the number of bytes left over.
MURMUR_FACTOR = np.uint64(0xC6A4A7935BD1E995)
MURMUR_SHIFT = np.uint64(47)
TAIL_MASKS = np.array([2 ** (8 * count) - 1 for count in range(8)], np.uint64)
TAIL_FACTORS = np.array([1, *[int(MURMUR_FACTOR)] * 7], np.uint64)


class Fields(NamedTuple):
    """Ranges of bytes in a text.

    Attributes:
        text: the text, followed by `PADDING`.
        starts: [fields], where each starts.
        lengths: [fields], the number of bytes in each.
    """

    text: bytes
    starts: Ints
    lengths: Ints

    @classmethod
    def split(cls, text: bytes) -> tuple["Fields", Ints]:
        """Split a text that ends in a newline at `BLANKS`.

        Returns:
            The fields, and [lines], the number of fields up to the end of each line.
        """
        codes = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(codes <= ord(" "))
        separators = codes.take(ends)
        is_blank = np.logical_or.reduce([separators == blank for blank in BLANKS])
        if not is_blank.all():
            ends, separators = ends[is_blank], separators[is_blank]
        fields = cls.ending_at(text, ends)
        line_ends = 1 + np.flatnonzero(separators == ord("\n"))
        if fields.lengths.all():
            return fields, line_ends
        is_field = fields.lengths > 0
        return fields.take(np.flatnonzero(is_field)), offsets(is_field)[line_ends]

    @classmethod
    def ending_at(cls, text: bytes, ends: Ints) -> "Fields":
        """Return the fields that the separators at these positions end, empty ones included."""
        starts = np.zeros_like(ends)
        np.add(ends[:-1], 1, out=starts[1:])
        return cls(text + PADDING, starts, ends - starts)

    @classmethod
    def of(cls, strings: list[bytes]) -> "Fields":
        """Return a field for each string."""
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls(b"".join([*strings, PADDING]), offsets(lengths)[:-1], lengths)

    def take(self, indices: Ints) -> "Fields":
        """Return the fields with these indices."""
        return Fields(self.text, self.starts.take(indices), self.lengths.take(indices))

    def strings(self) -> list[bytes]:
        """Return the bytes of each field."""
        ranges = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [self.text[start : start + length] for start, length in ranges]

    def first_bytes(self) -> NDArray[np.uint8]:
        """Return the first byte of each field."""
        return np.frombuffer(self.text, np.uint8).take(self.starts)

    def numbers(self) -> Floats:
        """Return the value of each field, or NaN where it is not a number."""
        codes = np.frombuffer(self.text, np.uint8)
        is_negative = self.first_bytes() == ord("-")
        starts = self.starts + is_negative
        lengths = np.minimum(self.lengths - is_negative, MAX_DIGITS + 1).astype(np.uint8)
        values = np.zeros(len(starts))
        digits, points, decimals = np.zeros((3, len(starts)), np.uint8)
        for column in range(min(lengths.max(initial=0), MAX_DIGITS)):
            characters = codes[column:].take(starts) * (column < lengths)
            digit = characters - np.uint8(ord("0"))
            is_digit = digit < 10
            values *= np.uint8(1) + np.uint8(9) * is_digit
            values += digit * is_digit
            digits += is_digit
            points += characters == ord(".")
            decimals += is_digit & (points > 0)
        values /= POWERS_OF_TEN.take(decimals)
        values *= np.int8(1) - np.int8(2) * is_negative
        is_plain = (digits + points == lengths) & (points <= 1) & (digits > 0)
        others = np.flatnonzero(~is_plain)  # such as 1e-05 and -inf
        values[others] = list(map(_to_float, self.take(others).strings()))
        return values

    def hashes(self) -> Hashes:
        """Return the MurmurHash64A of each field with seed 0, which is how KenLM knows words."""
        chunks = np.ndarray(len(self.text) - 7, "<u8", self.text, strides=(1,))  # at each byte
        hashes = self.lengths.astype(np.uint64) * MURMUR_FACTOR
        rows = np.flatnonzero(self.lengths >= 8)
        done = 0
        while len(rows):
            chunk = chunks[self.starts[rows] + done] * MURMUR_FACTOR
            chunk ^= chunk >> MURMUR_SHIFT
            hashes[rows] = (hashes[rows] ^ (chunk * MURMUR_FACTOR)) * MURMUR_FACTOR
            done += 8
            rows = rows[self.lengths[rows] >= done + 8]
        tail_lengths = self.lengths & 7
        hashes ^= chunks[self.starts + (self.lengths & ~7)] & TAIL_MASKS.take(tail_lengths)
        hashes *= TAIL_FACTORS.take(tail_lengths)
        hashes ^= hashes >> MURMUR_SHIFT
        hashes *= MURMUR_FACTOR
        hashes ^= hashes >> MURMUR_SHIFT
        return hashes


def _to_float(field: bytes) -> float:
    """Return a field's value, or NaN."""
    try:
        return float(field)
    except ValueError:
        return math.nan
