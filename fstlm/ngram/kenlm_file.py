"""KenLM's binary files, format version 5: where their parts are, and listing a trie's n-grams.

A file has a header, the hashes of the words, a table for each order, and then the words
themselves. The header gives only counts, from which the size of every part follows.
"""

import mmap
import struct
from collections.abc import Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import kernel
from fstlm.ngram.fields import Hashes
from fstlm.ngram.kenlm_lookup import (
    LAYOUT,
    MAX_STATES,
    MAX_WORDS,
    KenlmTables,
    back_off_of,
    first_child_of,
    log_prob_of,
    word_of,
)
from fstlm.ngram.trie import Section
from fstlm.ngram.vocabulary import UNKNOWN_WORDS, Vocabulary, to_bytes

MAGIC = b"mmap lm http://kheafield.com/code "
# The version, and sample numbers by which a reader knows the writer's byte order and padding.
SIGNATURE = struct.pack(
    "<56s3f3IQ", MAGIC + b"format version 5\n", 0, 1, -0.5, 1, 2**32 - 1, 0, 1
)  # fmt: skip
PROBING, REST_PROBING, TRIE, QUANTISED_TRIE, ARRAY_TRIE, QUANTISED_ARRAY_TRIE = range(6)
MAX_QUANTISED_BITS = 25
VOCABULARY_ENTRY = np.dtype([("hash", "<u8"), ("id", "<u4")])  # of a probing file

Table = dict[str, int]  # fields of `LAYOUT`; the others are 0


class _Cursor:
    """A position in a file, in bytes, that cannot pass the end."""

    def __init__(self, content: memoryview) -> None:
        self.content = content
        self.position = 0

    def take(self, count: int) -> memoryview:
        start = self.position
        self.position += count
        if self.position > len(self.content):
            raise InputError(
                f"is cut short: it has {len(self.content)} bytes, and its header calls for at "
                f"least {self.position}"
            )
        return self.content[start : self.position]

    def skip(self, count: int) -> int:
        """Move past some bytes, and return where they start, in bits."""
        self.take(count)
        return 8 * (self.position - count)

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))


def unpack_kenlm_file(content: memoryview) -> tuple[Vocabulary, KenlmTables, list[int]]:
    """Return a file's vocabulary, tables and counts. The tables are a view of `content`.

    Raises:
        InputError: if the file is cut short, visibly damaged or of another version.
    """
    cursor = _Cursor(content)
    _check_signature(bytes(cursor.take(len(SIGNATURE))))
    order, multiplier, kind, has_words, search_version = cursor.unpack("<B3xfI?3xI")
    counts = list(cursor.unpack(f"<{order}Q"))
    cursor.skip(-cursor.position % 8)
    is_trie = kind >= TRIE
    if kind > QUANTISED_ARRAY_TRIE or search_version != int(is_trie):
        raise InputError(f"is a KenLM binary of an unknown kind: {kind}, version {search_version}")
    if order < 2 or not counts[0] or not 1 <= multiplier < 2**32:
        raise InputError("is damaged: its header is not a model's")

    if is_trie:
        size, hashes, ids = _sorted_vocabulary(cursor, counts[0])
        layout = _trie_layout(cursor, counts, kind)
    else:
        size, hashes, ids = _probing_vocabulary(cursor, counts[0], multiplier)
        layout = _probing_layout(cursor, counts, multiplier, kind)
    layout[0]["entries"] = size
    states = 1
    for table in layout:
        table["first_state"] = states
        states += table["entries"]
    if size > MAX_WORDS or states > MAX_STATES:
        raise InputError(f"is too large: the limits are {MAX_WORDS} words and {MAX_STATES} entries")

    text = _read_words(content[cursor.position :], size) if has_words else None
    records = [tuple(table.get(name, 0) for name in LAYOUT.names or ()) for table in layout]
    tables = KenlmTables(
        file=np.ndarray(len(content) - 7, "<i8", content, strides=(1,)),
        layout=np.array(records, LAYOUT),
        histories=_zeros_paged_on_demand(layout[-1]["first_state"]),
    )
    return Vocabulary(size, text, hashes, ids), tables, counts


def _check_signature(signature: bytes) -> None:
    if signature.startswith(MAGIC + b"incomplete"):
        raise InputError("is a KenLM binary that build_binary did not finish; build it again")
    if signature != SIGNATURE:
        raise InputError(
            "is a KenLM binary, but not of format version 5 from a little-endian machine; "
            "build it again, or use its ARPA file"
        )


def _bucket_count(entries: int, multiplier: float) -> int:
    """Return the size of a hash table, which KenLM computes in single precision."""
    return max(entries + 1, int(np.float32(multiplier) * np.float32(entries)))


def _probing_vocabulary(cursor: _Cursor, count: int, multiplier: float) -> tuple[int, Hashes, Ints]:
    """Read a probing file's vocabulary: its size, and the hash and ID of all but `<unk>`."""
    version, size = cursor.unpack("<II")
    buckets = _bucket_count(count, multiplier)
    entries = np.frombuffer(cursor.take(buckets * VOCABULARY_ENTRY.itemsize), VOCABULARY_ENTRY)
    entries = entries[entries["hash"] != 0]
    rows = np.argsort(entries["id"])
    if version or len(rows) != size - 1 or size > count + 1:
        raise InputError("is damaged: its vocabulary is not the size that its header gives")
    if not np.array_equal(entries["id"][rows], np.arange(1, size)):
        raise InputError("is damaged: its words are not numbered in turn")
    hashes, first_rows = np.unique(entries["hash"][rows], return_index=True)  # KenLM finds these
    return size, hashes, 1 + first_rows


def _sorted_vocabulary(cursor: _Cursor, count: int) -> tuple[int, Hashes, Ints]:
    """Read a trie file's vocabulary: its size, and the hash and ID of all but `<unk>`."""
    (hash_count,) = cursor.unpack("<Q")
    listed = np.frombuffer(cursor.take(8 * count), "<u8")[: min(hash_count, count)]
    if hash_count >= count or (listed[1:] < listed[:-1]).any():
        raise InputError("is damaged: its vocabulary is not a sorted list of its words")
    hashes, rows, copies = np.unique(listed, return_index=True, return_counts=True)
    for repeated in np.flatnonzero(copies > 1):
        rows[repeated] = _interpolation_search(listed, int(hashes[repeated]))
    return 1 + hash_count, hashes, 1 + rows


def _interpolation_search(hashes: Hashes, wanted: int) -> int:
    """Find a listed hash as KenLM does. Of a repeated word, only that copy has n-grams."""
    below, below_hash = -1, 0
    above, above_hash = len(hashes), 2**64 - 1
    while True:
        width = above - below - 1
        offset, span = np.array([wanted - below_hash, above_hash - below_hash], np.uint64)
        share = np.float32(offset) / np.float32(span)
        row = below + 1 + min(int(share * np.float32(width)), width - 1)
        found = int(hashes[row])
        if found == wanted:
            return row
        if found < wanted:
            below, below_hash = row, found
        else:
            above, above_hash = row, found


def _probing_layout(
    cursor: _Cursor, counts: Sequence[int], multiplier: float, kind: int
) -> list[Table]:
    """Locate the tables of a probing file. Rest costs, if it has them, are of no use here."""
    layout = []
    for order, count in enumerate(counts, 1):
        key_bits = 64 if order > 1 else 0
        value_bits = 32 if order == len(counts) else 96 if kind == REST_PROBING else 64
        entries = _bucket_count(count, multiplier) if order > 1 else count + 1
        start = cursor.skip(entries * (key_bits + value_bits) // 8)
        table = {"start": start, "entries": entries, "entry_bits": key_bits + value_bits}
        layout.append(table | _plain_weights(key_bits, key_bits + 32))
    return layout


def _trie_layout(cursor: _Cursor, counts: Sequence[int], kind: int) -> list[Table]:
    """Locate the tables of a trie file. An entry has a word, its weights and then a pointer."""
    word_bits = counts[0].bit_length()
    if kind in (QUANTISED_TRIE, QUANTISED_ARRAY_TRIE):
        weights = _quantised_weights(cursor, len(counts), word_bits)
    else:
        weights = [_plain_weights(word_bits, word_bits + 31) for _ in counts[1:]]
        weights[-1]["back_off_bits"] = 0
    unigrams = {"start": cursor.skip(16 * (counts[0] + 2)), "entry_bits": 128}
    unigrams |= {"word_bits": word_bits, "pointer_at": 64, "pointer_bits": 56}
    layout = [unigrams | _plain_weights(0, 32)]
    for order, table in enumerate(weights, 2):
        count = counts[order - 1]
        entry_bits = word_bits + table["prob_bits"] + table["back_off_bits"]
        if order < len(counts):
            table |= {"pointer_at": entry_bits, "pointer_bits": counts[order].bit_length()}
            if kind in (ARRAY_TRIE, QUANTISED_ARRAY_TRIE):
                table |= _compressed_pointers(cursor, count, counts[order])
            entry_bits += table["pointer_bits"]
        start = cursor.skip(((count + 1) * entry_bits + 7) // 8 + 8)
        table |= {"start": start, "entries": count, "entry_bits": entry_bits}
        layout.append(table | {"word_bits": word_bits})
    return layout


def _plain_weights(prob_at: int, back_off_at: int) -> Table:
    """Describe two single-precision numbers. A log probability's sign bit is not part of it."""
    return {"prob_at": prob_at, "prob_bits": 31, "back_off_at": back_off_at, "back_off_bits": 32}


def _quantised_weights(cursor: _Cursor, model_order: int, word_bits: int) -> list[Table]:
    """Describe the weights of each order from 2 up, which are indices into tables of values."""
    version, prob_bits, back_off_bits = cursor.unpack("<3B5x")
    if version != 2 or max(prob_bits, back_off_bits) > MAX_QUANTISED_BITS:
        raise InputError("is damaged, or is quantised in a way that KenLM no longer uses")
    weights = []
    for order in range(2, model_order + 1):
        table = {"prob_bits": prob_bits, "prob_bins": cursor.skip(4 << prob_bits)}
        table |= {"back_off_at": word_bits, "back_off_bits": 0}
        if order < model_order:
            table["back_off_bits"] = back_off_bits
            table["back_off_bins"] = cursor.skip(4 << back_off_bits)
        weights.append(table | {"prob_at": word_bits + table["back_off_bits"]})
    return weights


def _compressed_pointers(cursor: _Cursor, count: int, child_count: int) -> Table:
    """Describe pointers whose high bits are kept in a table (Raj and Whittaker, 2003)."""
    high_bits_start = cursor.position + -cursor.position % 8 + 8
    version, max_high_bits = cursor.unpack("<2B")
    if version:
        raise InputError("is damaged, or compresses its pointers in an unknown way")
    width = child_count.bit_length()

    def bits_added(high_bits: int) -> int:
        return 64 * (child_count >> (width - high_bits)) - (count + 1) * high_bits

    low_bits = width - min(range(min(width, max_high_bits) + 1), key=bits_added)
    table_length = (child_count >> low_bits) + 1
    cursor.skip(8 * (1 + table_length) + 7 - 2)  # with its header and room to align it
    return {
        "pointer_bits": low_bits,
        "high_bits": 8 * high_bits_start,
        "high_bits_count": table_length,
    }


def _read_words(rest: memoryview, size: int) -> bytes:
    """Return the words that end the file, each followed by a newline in place of a NUL."""
    text = bytes(rest).replace(b"\0", b"\n")
    if not text.startswith(to_bytes(UNKNOWN_WORDS[0]) + b"\n") or text.count(b"\n") != size:
        raise InputError(f"is cut short or damaged: it should end with its {size} words")
    return text


def _zeros_paged_on_demand(count: int) -> Ints:
    """Return an array that takes memory a page at a time, as it is written."""
    pages = mmap.mmap(-1, 8 * count, flags=mmap.MAP_PRIVATE)
    return np.frombuffer(pages, np.int64)


def kenlm_sections(tables: KenlmTables) -> list[Section]:
    """List the n-grams of each order.

    Raises:
        InputError: for a probing file, which holds only their hashes, or a damaged one.
    """
    if not tables.layout[0]["word_bits"]:
        raise InputError(
            "a KenLM probing binary holds only the hashes of its n-grams, so they cannot be "
            "listed; use its ARPA file, or a binary from `build_binary trie`"
        )
    sections: list[Section] = []
    suffixes = np.zeros((tables.layout[0]["entries"], 0), np.int32)
    for order, count in enumerate(tables.layout["entries"].tolist(), 1):
        words, log_probs, back_offs, first_child = _read_entries(tables, order - 1, count)
        first_words = words if order > 1 else np.arange(count)
        ngrams = np.column_stack([first_words.astype(np.int32), suffixes])
        is_intact = (first_words < tables.layout[0]["entries"]).all()
        is_intact &= np.isfinite(log_probs + back_offs).all()
        if order < len(tables.layout):
            child_counts = np.diff(first_child)
            is_intact &= child_counts.min(initial=0) >= 0 and first_child[0] == 0
            is_intact &= first_child[-1] == tables.layout[order]["entries"]
        if not is_intact:
            raise InputError(f"the model's {order}-grams are damaged")
        sections.append(Section(ngrams, log_probs, back_offs))
        if order < len(tables.layout):
            suffixes = ngrams.repeat(child_counts, axis=0)
    return sections


@kernel
def _read_entries(tables: KenlmTables, row: int, count: int) -> tuple[Ints, Floats, Floats, Ints]:
    """Return the first word, the two weights and the first child of each entry in a table."""
    file, table = tables.file, tables.layout[row]
    words, first_child = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    log_probs, back_offs = np.empty(count), np.empty(count)
    for entry in range(count):
        words[entry] = word_of(file, table, entry)
        log_probs[entry] = log_prob_of(file, table, entry)
        back_offs[entry] = back_off_of(file, table, entry)
        first_child[entry] = first_child_of(file, table, entry)
    first_child[count] = first_child_of(file, table, count)
    return words, log_probs, back_offs, first_child
