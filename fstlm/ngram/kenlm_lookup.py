"""Looking n-grams up in place in a KenLM binary file.

KenLM finds an n-gram from its last word backwards, one order at a time. A probing file has a hash
table for each order, and a trie file has a sorted array of bit-packed entries. A state here is the
number of the history's entry, counting through all the orders.

Numba's cache does not notice a change to this file in the kernels that call it from other files.
Delete the `__pycache__` folders after editing it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Ints
from fstlm.lattice.kernel import subroutine
from fstlm.ngram.trie import EMPTY_STATE, LOG_ZERO, MIN_LOG

# Where one order's entries are in the file. Positions and widths are in bits.
LAYOUT = np.dtype(
    [
        (name, np.int64)
        for name in (
            "start",  # the position of the first entry
            "entries",  # how many there are; in a hash table, with the empty ones
            "entry_bits",
            "first_state",  # the state of the first entry
            "word_bits",  # the width of the word that starts a trie's entry; 0 in a probing file
            "prob_at",  # the position of the log probability within an entry
            "prob_bits",
            "prob_bins",  # the position of the table of quantised values, or 0
            "back_off_at",
            "back_off_bits",
            "back_off_bins",
            "pointer_at",  # of the pointer to an entry's first child in a trie
            "pointer_bits",
            "high_bits",  # the position of the table that gives the pointers' high bits, or 0
            "high_bits_count",
        )
    ]
)
SIGN_BIT = 2**31
NO_EXTENSION = SIGN_BIT  # the back-off weight -0.0, of an n-gram that is not needed as a history
NOT_FOUND = -1

# The multipliers of KenLM's hash of an n-gram.
SUFFIX_FACTOR = np.uint64(8978948897894561157)
WORD_FACTOR = np.uint64(17894857484156487943)

WORD_BITS = 28  # in `KenlmTables.histories`, which leaves 35 bits for the state
MAX_WORDS = 2**WORD_BITS - 1
MAX_STATES = 2 ** (63 - WORD_BITS)

Table = Any  # one record of `LAYOUT`


class KenlmTables(NamedTuple):
    """A KenLM binary file, as the kernels read it.

    Attributes:
        file: [bytes - 7], the 64 bits that start at each byte of the file.
        layout: [order], a `LAYOUT` record for each order.
        histories: [states], the first word of each history, and above it the state of the other
            words. The file cannot give these for an entry, so they are written when it is reached.
            Threads may share the array, because they all write the same value to an element.
    """

    file: Ints
    layout: NDArray[np.void]
    histories: Ints


@subroutine
def score_in_kenlm(tables: KenlmTables, state: int, word: int) -> tuple[float, int]:
    """Return log10 P(word | state), and the next state. The word must be in the vocabulary."""
    file, layout, histories = tables
    max_length = len(layout) - 1
    length = 0  # of the history
    while length < max_length and layout[length]["first_state"] <= state < len(histories):
        length += 1

    # Extend the n-gram to the left for as long as it is listed.
    matched = 0  # words of the history
    entry = word
    key = np.uint64(word)
    reached = 1 + word
    next_state = reached if _is_history(file, layout[0], entry) else EMPTY_STATE
    while matched < length:
        suffix = state
        for _ in range(length - matched - 1):
            suffix = int(histories[suffix]) >> WORD_BITS
        earlier_word = int(histories[suffix]) & MAX_WORDS if matched else suffix - 1
        table, longer_table = layout[matched], layout[matched + 1]
        if table["word_bits"]:
            longer = _find_child(file, table, entry, longer_table, earlier_word)
        elif _read_field(file, table, entry, table["prob_at"], 32) & SIGN_BIT:
            longer = NOT_FOUND  # a probing file clears this bit if a longer n-gram ends alike
        else:
            word_hash = np.multiply(np.uint64(earlier_word + 1), WORD_FACTOR)
            key = np.multiply(key, SUFFIX_FACTOR) ^ word_hash
            longer = _probe(file, longer_table, key)
        if longer == NOT_FOUND:
            break
        entry = longer
        matched += 1
        if matched < max_length:
            longer_state = int(longer_table["first_state"]) + entry
            histories[longer_state] = reached << WORD_BITS | earlier_word
            reached = longer_state
            if _is_history(file, longer_table, entry):
                next_state = reached

    log_prob = log_prob_of(file, layout[matched], entry)
    for unmatched in range(length - 1, matched - 1, -1):
        table = layout[unmatched]
        log_prob += back_off_of(file, table, state - int(table["first_state"]))
        state = int(histories[state]) >> WORD_BITS
    return log_prob, next_state


@subroutine
def log_prob_of(file: Ints, table: Table, entry: int) -> float:
    """Return an entry's log10 probability."""
    bits = _read_field(file, table, entry, table["prob_at"], table["prob_bits"])
    if table["prob_bins"]:
        return _to_logarithm(_read_bits(file, table["prob_bins"] + 32 * bits, 32))
    return _to_logarithm(bits | SIGN_BIT)


@subroutine
def back_off_of(file: Ints, table: Table, entry: int) -> float:
    """Return an entry's log10 back-off weight."""
    return _to_logarithm(_back_off_bits(file, table, entry))


@subroutine
def word_of(file: Ints, table: Table, entry: int) -> int:
    """Return the first word of the n-gram in a trie's entry."""
    return _read_field(file, table, entry, 0, table["word_bits"])


@subroutine
def first_child_of(file: Ints, table: Table, entry: int) -> int:
    """Return where the n-grams that end in a trie's entry start, in the next order's table."""
    low_bits = _read_field(file, table, entry, table["pointer_at"], table["pointer_bits"])
    # The table lists the first entry that has each value of the high bits.
    low, high = 0, int(table["high_bits_count"])
    while high - low > 1:
        middle = (low + high) >> 1
        if _read_bits(file, table["high_bits"] + 64 * middle, 57) <= entry:
            low = middle
        else:
            high = middle
    return low << int(table["pointer_bits"]) | low_bits


@subroutine
def _find_child(file: Ints, table: Table, entry: int, children: Table, word: int) -> int:
    """Return the entry that puts a word before an entry's n-gram in a trie, or `NOT_FOUND`."""
    low = first_child_of(file, table, entry)
    high = min(first_child_of(file, table, entry + 1), int(children["entries"]))
    while 0 <= low < high:
        middle = (low + high) >> 1
        found = word_of(file, children, middle)
        if found == word:
            return middle
        if found < word:
            low = middle + 1
        else:
            high = middle
    return NOT_FOUND


@subroutine
def _probe(file: Ints, table: Table, key: np.uint64) -> int:
    """Return the entry of a hash table that has this key, or `NOT_FOUND`."""
    entries = int(table["entries"])
    entry = int(np.int64(key % np.uint64(entries)))
    for _ in range(entries):
        found = np.uint64(file[(table["start"] + entry * table["entry_bits"]) >> 3])
        if found == key:
            return entry
        if not found:
            break
        entry = entry + 1 if entry + 1 < entries else 0
    return NOT_FOUND


@subroutine
def _is_history(file: Ints, table: Table, entry: int) -> bool:
    """Return whether an entry's n-gram affects the next word's probability."""
    return _back_off_bits(file, table, entry) != NO_EXTENSION


@subroutine
def _back_off_bits(file: Ints, table: Table, entry: int) -> int:
    """Return the 32 bits of an entry's back-off weight."""
    bits = _read_field(file, table, entry, table["back_off_at"], table["back_off_bits"])
    if table["back_off_bins"]:
        return _read_bits(file, table["back_off_bins"] + 32 * bits, 32)
    return bits


@subroutine
def _to_logarithm(bits: int) -> float:
    """Return the single-precision number with these bits. The result is finite or NaN."""
    number = float(np.uint32(bits).view(np.float32))
    if number < MIN_LOG:
        return LOG_ZERO
    return number if number < -MIN_LOG else math.nan


@subroutine
def _read_field(file: Ints, table: Table, entry: int, at: int, width: int) -> int:
    """Return the `width` bits that start `at` bits into an entry."""
    return _read_bits(file, table["start"] + entry * table["entry_bits"] + at, width)


@subroutine
def _read_bits(file: Ints, position: int, width: int) -> int:
    """Return up to 57 bits of the file. Whatever the position, nothing outside it is read."""
    byte = min(max(position >> 3, 0), len(file) - 1)
    shift = (position - 8 * byte) & 63
    return int((file[byte] >> shift) & ((1 << width) - 1))
