"""The look-up kernel: a word's cost after a state, in any kind of n-gram model.

Numba's cache does not notice a change to this file in the kernels that call it from other files.
Delete the `__pycache__` folders after editing it.
"""

import math
from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import kernel, subroutine
from fstlm.ngram.kenlm_lookup import LAYOUT, KenlmTables, score_in_kenlm
from fstlm.ngram.trie import EMPTY_STATE, Trie
from fstlm.ngram.trie_lookup import score_in_trie, score_many_in_trie

LN_10 = math.log(10)
BATCH_SIZE = 512  # look-ups that are in progress at once
MIN_BATCH_SIZE = 16  # fewer are quicker one by one


class NgramTables(NamedTuple):
    """A model's arrays. They have one Numba type for every kind of file, so callers compile once.

    Attributes:
        vocabulary_size: word IDs are below this.
        trie: fstlm's own tables, or empty arrays for a KenLM binary.
        kenlm: a KenLM binary, or a layout of length 0 for any other model.
    """

    vocabulary_size: int
    trie: Trie
    kenlm: KenlmTables

    @classmethod
    def of(cls, vocabulary_size: int, tables: Trie | KenlmTables) -> "NgramTables":
        """Wrap either kind of tables, and make their arrays read-only, as mapped ones are."""
        trie = tables if isinstance(tables, Trie) else Trie.allocate([0])
        no_file = np.zeros(4, np.int64)[::2]  # with strides, as a file has
        no_kenlm = KenlmTables(no_file, np.zeros(0, LAYOUT), np.zeros(0, np.int64))
        kenlm = tables if isinstance(tables, KenlmTables) else no_kenlm
        for array in (*trie, kenlm.file, kenlm.layout):
            array.flags.writeable = False
        return cls(vocabulary_size, trie, kenlm)


@subroutine
def score_word(tables: NgramTables, state: int, word: int) -> tuple[float, int]:
    """Score one word with exact back-off. Call this from other kernels, and from any thread.

    Args:
        tables: the model's `tables`.
        state: the model's `start_state`, `EMPTY_STATE`, or a state that this function returned for
            these very tables.
        word: a word's ID in the model's vocabulary.

    Returns:
        -ln P(word | state), and the next state. That stands for the longest end of the history
        that can affect a later cost, so histories that differ only before it share a state. The
        cost is finite, except that it is NaN for a word ID out of range or a damaged entry.
    """
    if not 0 <= word < tables.vocabulary_size:
        return math.nan, EMPTY_STATE
    if len(tables.kenlm.layout):
        log_prob, next_state = score_in_kenlm(tables.kenlm, state, word)
    else:
        log_prob, next_state = score_in_trie(tables.trie, state, word)
    return -LN_10 * log_prob, next_state


@kernel
def score_words(tables: NgramTables, states: Ints, words: Ints) -> tuple[Floats, Ints]:
    """Return what `score_word` does for each state and word, but faster. All arrays are [n]."""
    costs = np.empty(len(words))
    next_states = np.empty(len(words), np.int64)
    for first in range(0, len(words), BATCH_SIZE):
        stop = min(first + BATCH_SIZE, len(words))
        is_batched = len(tables.kenlm.layout) == 0 and stop - first >= MIN_BATCH_SIZE
        for row in range(first, stop):
            is_batched &= 0 <= words[row] < tables.vocabulary_size
        if is_batched:
            log_probs, after = score_many_in_trie(
                tables.trie, states[first:stop], words[first:stop]
            )
            for row in range(stop - first):
                costs[first + row], next_states[first + row] = -LN_10 * log_probs[row], after[row]
        else:
            for row in range(first, stop):
                costs[row], next_states[row] = score_word(tables, int(states[row]), int(words[row]))
    return costs, next_states


@kernel
def score_sentences(
    tables: NgramTables, start_and_end: tuple[int, int], words: Ints, bounds: Ints
) -> Floats:
    """Return the cost of each sentence `words[bounds[i] : bounds[i + 1]]`, with its end.

    `start_and_end` is the state in which a sentence starts, and the ID of the word that ends it.
    A batch of sentences advances a word at a time, and a new one takes the place of one that ends.
    """
    start_state, end_id = start_and_end
    totals = np.zeros(len(bounds) - 1)
    sentences = np.empty(BATCH_SIZE, np.int64)
    positions = np.empty(BATCH_SIZE, np.int64)
    states = np.empty(BATCH_SIZE, np.int64)
    next_words = np.empty(BATCH_SIZE, np.int64)
    size = started = 0
    while size or started < len(totals):
        while size < BATCH_SIZE and started < len(totals):
            sentences[size], positions[size], states[size] = started, bounds[started], start_state
            size, started = size + 1, started + 1
        for row in range(size):
            has_ended = positions[row] == bounds[sentences[row] + 1]
            next_words[row] = end_id if has_ended else words[positions[row]]
        costs, next_states = score_words(tables, states[:size], next_words[:size])
        size = 0
        for row in range(len(costs)):
            sentence, position = sentences[row], positions[row] + 1
            totals[sentence] += costs[row]
            sentences[size], positions[size], states[size] = sentence, position, next_states[row]
            size += int(position <= bounds[sentence + 1])
    return totals
