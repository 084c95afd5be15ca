"""The `.ngram` form: a model's tables as they lie in memory, so that the file can be mapped.

Version 1 has these parts, with little-endian numbers and no padding:

| Part | Content |
| --- | --- |
| `PREFIX` | `MAGIC`, the version, and the CRC-32 of all that follows |
| `SIZES` | The order, and the number of bytes in the vocabulary |
| Counts | The number of n-grams of each order, in 64 bits each |
| Tables | The arrays of `Trie`, in the order of its fields |
| Vocabulary | Each word and a newline, by ID. For a model over units, then their table's name |
"""

import struct
import zlib
from collections.abc import Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.ngram.trie import Trie
from fstlm.ngram.vocabulary import ONLY_HASHES, Vocabulary

MAGIC = b"\x89fstlm ngram\r\n\x1a\n"  # as in PNG, a transfer as text would alter it
VERSION = 1
PREFIX = struct.Struct("<16sII")
SIZES = struct.Struct("<QQ")


def pack_ngram_file(vocabulary: Vocabulary, trie: Trie, counts: Sequence[int]) -> list[memoryview]:
    """Return the parts of the file, in order. Raises InputError if the words are not known."""
    if vocabulary.text is None:
        raise InputError(ONLY_HASHES)
    sizes = SIZES.pack(len(counts), len(vocabulary.text)) + np.array(counts, "<u8").tobytes()
    parts = [memoryview(sizes), *(array.data for array in trie), memoryview(vocabulary.text)]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [memoryview(PREFIX.pack(MAGIC, VERSION, checksum)), *parts]


def unpack_ngram_file(content: memoryview) -> tuple[Vocabulary, Trie, list[int]]:
    """Return a file's vocabulary, tables and counts. The tables are views of `content`.

    Raises:
        InputError: if the file is cut short, damaged or of a later version.
    """
    position = PREFIX.size + SIZES.size
    _check_length(content, position)
    _, version, checksum = PREFIX.unpack_from(content)
    if version != VERSION:
        raise InputError(
            f"has format version {version}, and this fstlm reads up to {VERSION}; upgrade fstlm"
        )
    order, text_bytes = SIZES.unpack_from(content, PREFIX.size)
    _check_length(content, position + 8 * order)
    counts = np.frombuffer(content, "<u8", order, position).tolist()
    position += 8 * order
    if not any(counts[:1]):
        raise InputError("is damaged: it has no unigrams")
    shapes = Trie.shapes(counts)
    size = position + sum(4 * length for length, _ in shapes) + text_bytes
    _check_length(content, size)
    if len(content) > size or zlib.crc32(content[PREFIX.size :]) != checksum:
        raise InputError("is damaged: its checksum does not match; make or copy it again")

    arrays = []
    for length, dtype in shapes:
        arrays.append(np.frombuffer(content, dtype, length, position))
        position += arrays[-1].nbytes
    vocabulary = Vocabulary.from_text(bytes(content[position:]))
    if vocabulary.size != counts[0]:
        raise InputError(f"is damaged: it has {vocabulary.size} words and {counts[0]} unigrams")
    return vocabulary, Trie(*arrays), counts


def _check_length(content: memoryview, needed: int) -> None:
    if len(content) < needed:
        raise InputError(f"is cut short: it has {len(content)} bytes, and needs {needed}")
